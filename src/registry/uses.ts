// Who uses what. Requests are numbered in order of arrival, by their lease's turn. Whether a use is current,
// superseded or done follows from comparing turns, so the order in which requests finish cannot matter.
import * as v from "valibot";
import type { Database } from "./database.ts";

export interface Consumer {
  readonly workspace: string;
  readonly stack: string;
}

/** A scope that runs on a snapshot uses its stack under a name of its own, so that neither supersedes the other. */
export function ownLane(stack: string, scope: string): string {
  return `${stack}@${scope}`;
}

export function stackOfLane(lane: string): string {
  return lane.replace(/@sb-[0-9a-f]{12}$/, "");
}

/** The door uses things under a name that no stack can have, and each `wrap --done` under one of its own. */
export function doorLane(wrap?: string): string {
  return wrap === undefined ? "(door)" : `(door ${wrap})`;
}

const use = v.object({
  resource: v.string(),
  workspace: v.string(),
  stack: v.string(),
  /** The latest request that needed the resource; 0 if the use was read back from labels. */
  turn: v.number(),
  /** The latest request that converged this stack, and the generation that it reached. */
  currentTurn: v.nullable(v.number()),
  currentGeneration: v.nullable(v.string()),
  /** The latest request before the workspace was declared done. */
  doneTurn: v.nullable(v.number()),
});

export type Use = Readonly<v.InferOutput<typeof use>>;

const knownWorkspace = v.object({
  path: v.string(),
  doneTurn: use.entries.doneTurn,
  /** Where its directory was. */
  device: v.nullable(v.string()),
});

export type KnownWorkspace = Readonly<v.InferOutput<typeof knownWorkspace>>;

const SELECT = `
  SELECT resource, uses.workspace, stack, uses.turn, stacks.turn AS currentTurn, generation AS currentGeneration,
    done_turn AS doneTurn
  FROM uses
  LEFT JOIN stacks ON stacks.workspace = uses.workspace AND stacks.name = uses.stack
  LEFT JOIN workspaces ON path = uses.workspace`;

export class Uses {
  readonly #database: Database;

  constructor(database: Database) {
    this.#database = database;
  }

  all(): Use[] {
    return this.#database.all(use, SELECT);
  }

  of(workspace: string): Use[] {
    return this.#database.all(use, `${SELECT} WHERE uses.workspace = :workspace`, { workspace });
  }

  workspaces(): KnownWorkspace[] {
    return this.#database.all(knownWorkspace, "SELECT path, done_turn AS doneTurn, device FROM workspaces");
  }

  record(resource: string, { workspace, stack }: Consumer, turn: number): void {
    this.#database.run(
      `INSERT INTO uses VALUES (:resource, :workspace, :stack, :turn)
       ON CONFLICT DO UPDATE SET turn = max(turn, excluded.turn)`,
      { resource, workspace, stack, turn },
    );
  }

  /** Lets what the same request claims next supersede it. */
  demote(resource: string): void {
    this.#database.run("UPDATE uses SET turn = turn - 1 WHERE resource = :resource", { resource });
  }

  /** The latest request that converged the stack; 0 if none is known. */
  currentTurn({ workspace, stack }: Consumer): number {
    const sql = "SELECT turn FROM stacks WHERE workspace = :workspace AND name = :stack";
    return this.#database.all(v.object({ turn: v.number() }), sql, { workspace, stack })[0]?.turn ?? 0;
  }

  end(resource: string): void {
    this.#database.run("DELETE FROM uses WHERE resource = :resource", { resource });
  }

  locate(workspace: string, device: string | null): void {
    this.#database.run(
      `INSERT INTO workspaces (path, device) VALUES (:workspace, :device)
       ON CONFLICT DO UPDATE SET device = :device WHERE device IS NOT :device`,
      { workspace, device },
    );
  }

  /** Supersedes whatever the stack used before this turn. Returns whether its generation changed. */
  promote({ workspace, stack }: Consumer, generation: string, turn: number): boolean {
    const [before] = this.#database.all(
      v.object({ generation: v.string() }),
      "SELECT generation FROM stacks WHERE workspace = :workspace AND name = :stack",
      { workspace, stack },
    );
    this.#database.run("INSERT OR IGNORE INTO workspaces (path) VALUES (:workspace)", { workspace });
    this.#database.run(
      `INSERT INTO stacks VALUES (:workspace, :stack, :generation, :turn)
       ON CONFLICT DO UPDATE SET generation = :generation, turn = :turn WHERE turn < :turn`,
      { workspace, stack, generation, turn },
    );
    return before?.generation !== generation;
  }

  /** Covers every request so far, including those still in flight. A later one takes back what it needs. */
  markDone(workspace: string): void {
    this.#database.run(
      `INSERT INTO workspaces (path, done_turn)
       VALUES (:workspace, coalesce((SELECT seq FROM sqlite_sequence WHERE name = 'leases'), 0))
       ON CONFLICT DO UPDATE SET done_turn = excluded.done_turn`,
      { workspace },
    );
  }

  /** Keeps the tables bounded on a host where workspaces come and go. `builders` still have build cache. */
  forgetFinishedWorkspaces(builders: readonly string[]): void {
    this.#database.transaction(() => {
      // A machine's cache outlives its users, and needs just one of them to be shown under.
      this.#database.run(`
        DELETE FROM uses WHERE rowid IN (
          SELECT rowid FROM (
            SELECT uses.rowid, row_number() OVER (PARTITION BY resource ORDER BY turn DESC) AS recency
            FROM uses JOIN resources ON key = resource WHERE scope = 'machine' OR role IN ('pack', 'snapshot')
          ) WHERE recency > 100)`);
      this.#database.run("DELETE FROM stacks WHERE name LIKE '(door %' AND name NOT IN (SELECT stack FROM uses)");
      // A request that holds nothing yet may have just recorded where its workspace is.
      this.#database.run(
        `DELETE FROM workspaces
         WHERE path NOT IN (SELECT workspace FROM uses UNION SELECT value FROM json_each(:builders))
           AND NOT EXISTS (SELECT 1 FROM leases WHERE turn <= done_turn OR turn NOT IN (SELECT lease FROM holds))`,
        { builders: JSON.stringify(builders) },
      );
    });
  }
}
