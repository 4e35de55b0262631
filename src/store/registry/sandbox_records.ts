// What the registry remembers of each sandbox, and of its `setup`.
import * as v from "valibot";
import type { Database } from "./database.ts";

const text = v.optional(v.string());

/** What is needed to find and recreate a scope's sandbox from any directory. */
const sandboxRecord = v.object({
  key: v.string(),
  stack: v.string(),
  isolation: v.string(),
  /** The workspace's directory. */
  workspace: v.string(),
  workspaceId: v.string(),
  session: text,
  inside: v.boolean(),
  /** The manifest's path or, for `--image`, the image. */
  manifest: text,
  image: text,
  /** The root of the worktree, if the manifest is another checkout's. */
  borrowedBy: text,
  /** For a fork, the scope that it was made from. */
  parent: text,
  /** The resource that it starts from, in place of its stack's image. */
  snapshot: text,
  /** Rises when it is to be made afresh. */
  epoch: v.optional(v.number(), 0),
  /** Under `repo` isolation, the linked worktrees that it shows. */
  shown: v.optional(v.array(v.object({ root: v.string(), inode: v.string() })), []),
  /** Set by `done`, and cleared by the sandbox's next command. */
  done: v.optional(v.boolean()),
  /** The container in which its services run. */
  servingIn: text,
  /** What the next daemon needs to take them over. A command line may hold a secret, so only its hash is here. */
  served: v.optional(v.object({
    volumes: v.array(v.string()),
    services: v.array(v.object({ hash: v.string(), marker: v.string(), user: v.string(), leader: v.number() })),
  })),
  /** The sandbox's Compose project, and a hash of the project's state when it last came up. */
  compose: v.optional(v.object({ directory: v.string(), project: v.string(), state: v.string() })),
  /** Whether it has its workspace's door mounted. */
  hasDoor: v.optional(v.boolean()),
  /** When `up --rebuild` last asked for unpinned sources to be fetched again. */
  refetchedAt: v.optional(v.number()),
});

export type SandboxRecord = Readonly<v.InferOutput<typeof sandboxRecord>>;

const setupRecord = v.object({
  commands: v.string(),
  /** Hashes, by path. */
  inputs: v.record(v.string(), v.string()),
  directory: v.string(),
  /** The `instanceId` of each volume that had content afterwards, by destination. */
  filled: v.record(v.string(), v.string()),
  succeeded: v.boolean(),
});

export type SetupRecord = Readonly<v.InferOutput<typeof setupRecord>>;

function stored<T>(schema: v.GenericSchema<unknown, T>): v.GenericSchema<unknown, T> {
  return v.pipe(v.object({ record: v.pipe(v.string(), v.parseJson(), schema) }), v.transform(({ record }) => record));
}

const SANDBOX_ROW = stored(sandboxRecord);
const SETUP_ROW = stored(setupRecord);

export class SandboxRecords {
  constructor(private readonly database: Database) {}

  all(): SandboxRecord[] {
    return this.database.all(SANDBOX_ROW, "SELECT record FROM sandboxes ORDER BY scope, stack");
  }

  get(scope: string, stack: string): SandboxRecord | undefined {
    return this.database.all(SANDBOX_ROW, "SELECT record FROM sandboxes WHERE scope = :scope AND stack = :stack", {
      scope,
      stack,
    })[0];
  }

  of(workspaceId: string): SandboxRecord[] {
    const sql = "SELECT record FROM sandboxes WHERE record ->> 'workspaceId' = :workspaceId";
    return this.database.all(SANDBOX_ROW, sql, { workspaceId });
  }

  /** Applies the change to the record as it is now, or to `first` if there is none. */
  update(first: SandboxRecord, change: Partial<SandboxRecord> = {}): SandboxRecord {
    const record = { ...this.get(first.key, first.stack) ?? first, ...change };
    this.database.run(
      "INSERT INTO sandboxes VALUES (:scope, :stack, :record) ON CONFLICT DO UPDATE SET record = :record WHERE record <> :record",
      { scope: record.key, stack: record.stack, record: JSON.stringify(v.parse(sandboxRecord, record)) },
    );
    return record;
  }

  forget({ key: scope, stack }: SandboxRecord): void {
    this.database.run("DELETE FROM sandboxes WHERE scope = :scope AND stack = :stack", { scope, stack });
  }

  setupOf(worktree: string, stack: string): SetupRecord | undefined {
    return this.database.all(SETUP_ROW, "SELECT record FROM setups WHERE worktree = :worktree AND stack = :stack", {
      worktree,
      stack,
    })[0];
  }

  recordSetup(worktree: string, stack: string, record: SetupRecord): void {
    this.database.run("INSERT OR REPLACE INTO setups VALUES (:worktree, :stack, :record)", {
      worktree,
      stack,
      record: JSON.stringify(record),
    });
  }

  forgetSetups(isOver: (worktree: string) => boolean): void {
    for (
      const { worktree } of this.database.all(
        v.object({ worktree: v.string() }),
        "SELECT DISTINCT worktree FROM setups",
      )
    ) {
      if (isOver(worktree)) this.database.run("DELETE FROM setups WHERE worktree = :worktree", { worktree });
    }
  }
}
