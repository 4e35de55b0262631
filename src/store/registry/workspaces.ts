// The workspaces that have made or used something. Each has an id that stays the same when its directory moves.
import * as v from "valibot";
import type { Database } from "./database.ts";

const checkoutIdentity = v.object({
  /** Outside git, the workspace's own directory stands for the checkout. */
  root: v.string(),
  kind: v.picklist(["main", "linked", "directory"]),
  /** The root's inode and birth time, which a rename keeps. Absent where the filesystem has no birth times. */
  inode: v.optional(v.string()),
  /** Of a linked worktree: git's directory for it, and the random token that we keep there. */
  adminDir: v.optional(v.string()),
  token: v.optional(v.string()),
  /** A bare repository's worktree that has had the default branch. Its data is kept as a main checkout's is. */
  standsForMain: v.optional(v.boolean()),
  /** Another checkout has taken its path. */
  displaced: v.optional(v.boolean()),
});

export type CheckoutIdentity = Readonly<v.InferOutput<typeof checkoutIdentity>>;

const requestId = v.nullable(v.number());
const knownWorkspace = v.object({
  /** The workspace's first directory, with a suffix if that id was taken. Volume names and scope keys come from the id. */
  id: v.string(),
  directory: v.string(),
  /** The device that it was on, by which its deletion is told from an unplugged disk. */
  device: v.nullable(v.string()),
  /** Null until its directory has been seen. */
  checkout: v.nullable(v.pipe(v.string(), v.parseJson(), checkoutIdentity)),
  /** Since when the directory of a linked worktree has been missing. */
  missingSince: v.nullable(v.number()),
  /** The latest request before a `done` that reached data, caches and pins. */
  doneRequestId: requestId,
  cachesDoneRequestId: requestId,
  unpinnedRequestId: requestId,
});

export type KnownWorkspace = Readonly<v.InferOutput<typeof knownWorkspace>>;
export type Workspace = Pick<KnownWorkspace, "id" | "directory" | "device" | "checkout">;

/** Whether it is a linked worktree, whose data goes to the trash when the worktree is finished or deleted. */
export function isWorktree({ checkout }: Pick<Workspace, "checkout">): boolean {
  return checkout?.kind === "linked" && !checkout.standsForMain;
}

/** How much a `done` takes. Each includes the one before it. */
export type DoneReach = "caches" | "data" | "pins";

const SELECT = `
  SELECT id, directory, device, checkout, done_request_id AS doneRequestId, caches_done_request_id AS cachesDoneRequestId,
    unpinned_request_id AS unpinnedRequestId, missing_since AS missingSince
  FROM workspaces`;

/** SQL that changes the start of a path from :from to :to, and leaves any other path alone. */
function movedPath(path: string): string {
  return `iif(substr(${path} || :separator, 1, length(:from) + 1) = :from || :separator,
    :to || substr(${path}, length(:from) + 1), ${path})`;
}

export class Workspaces {
  constructor(private readonly database: Database) {}

  all(): KnownWorkspace[] {
    return this.database.all(knownWorkspace, SELECT);
  }

  get(id: string): KnownWorkspace | undefined {
    return this.database.all(knownWorkspace, `${SELECT} WHERE id = :id`, { id })[0];
  }

  /** All that were last seen in this directory. */
  at(directory: string): KnownWorkspace[] {
    return this.database.all(knownWorkspace, `${SELECT} WHERE directory = :directory`, { directory });
  }

  /** All whose checkout has this one's inode or token. */
  alike({ inode, token }: CheckoutIdentity): KnownWorkspace[] {
    return this.database.all(
      knownWorkspace,
      `${SELECT} WHERE checkout ->> 'inode' = :inode OR checkout ->> 'token' = :token`,
      { inode: inode ?? null, token: token ?? null },
    );
  }

  save({ id, directory, device, checkout }: Workspace): void {
    this.database.run(
      `INSERT INTO workspaces (id, directory, device, checkout) VALUES (:id, :directory, :device, :checkout)
       ON CONFLICT DO UPDATE SET directory = :directory, device = :device, checkout = :checkout
       WHERE (directory, device, checkout) IS NOT (:directory, :device, :checkout)`,
      { id, directory, device, checkout: checkout && JSON.stringify(checkout) },
    );
  }

  setMissingSince(id: string, at: number | null): void {
    this.database.run("UPDATE workspaces SET missing_since = :at WHERE id = :id AND missing_since IS NOT :at", {
      id,
      at,
    });
  }

  /** A pass may have forgotten a workspace that had no use yet. */
  ensure(workspace: Workspace): void {
    if (!this.get(workspace.id)) this.save(workspace);
  }

  /** Rewrites the other paths that are stored for a workspace whose checkout has moved. */
  movePaths(id: string, from: string, to: string, separator: string): void {
    const paths = { from, to, separator };
    this.database.run(`UPDATE stacks SET manifest = ${movedPath("manifest")} WHERE workspace = :id`, { id, ...paths });
    for (const field of ["workspace", "manifest", "borrowedBy"]) {
      this.database.run(
        `UPDATE sandboxes SET record = json_replace(record, '$.${field}', ${movedPath(`(record ->> '${field}')`)})
         WHERE record ->> 'workspaceId' = :id`,
        { id, ...paths },
      );
    }
    this.database.run(`UPDATE OR REPLACE setups SET worktree = ${movedPath("worktree")}`, paths);
    this.database.run(`UPDATE OR REPLACE compose_projects SET directory = ${movedPath("directory")}`, paths);
  }

  /** Covers every request so far, including those still in flight. A later one takes back what it needs. */
  markDone(id: string, reach: DoneReach): void {
    const latest = "coalesce((SELECT seq FROM sqlite_sequence WHERE name = 'leases'), 0)";
    this.database.run(
      `UPDATE workspaces SET caches_done_request_id = ${latest},
         done_request_id = iif(:reach = 'caches', done_request_id, ${latest}),
         unpinned_request_id = iif(:reach = 'pins', ${latest}, unpinned_request_id)
       WHERE id = :id`,
      { id, reach },
    );
  }

  /** Keeps the table bounded on a host where workspaces come and go. `needed` have build cache, an open door or entries in the trash. */
  forgetUnused(needed: readonly string[]): void {
    // A request that has no use yet may have just recorded where its workspace is.
    this.database.run(
      `DELETE FROM workspaces
       WHERE id NOT IN (SELECT workspace FROM uses UNION SELECT value FROM json_each(:needed))
         AND NOT EXISTS (SELECT 1 FROM leases WHERE request_id <= caches_done_request_id OR request_id NOT IN (SELECT request_id FROM uses))`,
      { needed: JSON.stringify(needed) },
    );
  }
}
