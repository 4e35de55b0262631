import * as v from "valibot";
import { BosnError } from "../base/errors.ts";
import type { Database } from "./database.ts";

/** Step N takes the schema from version N to N + 1. A released step never changes. Times are epoch milliseconds. */
export const MIGRATIONS: readonly string[] = [
  `
  CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT;

  CREATE TABLE resources (
    key TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    role TEXT NOT NULL,
    name TEXT NOT NULL,
    engine_id TEXT,
    scope TEXT NOT NULL,
    generation TEXT NOT NULL,
    sandbox TEXT,
    state TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    last_used INTEGER NOT NULL,
    quiet_until INTEGER NOT NULL DEFAULT 0,
    revision INTEGER NOT NULL DEFAULT 0,
    bytes INTEGER,
    tags TEXT NOT NULL DEFAULT '[]'
  ) STRICT;

  CREATE INDEX resources_by_sandbox ON resources (sandbox);

  CREATE TABLE uses (
    resource TEXT NOT NULL REFERENCES resources ON DELETE CASCADE,
    workspace TEXT NOT NULL,
    stack TEXT NOT NULL,
    turn INTEGER NOT NULL,
    PRIMARY KEY (resource, workspace, stack)
  ) STRICT;
  CREATE INDEX uses_by_workspace ON uses (workspace, stack);

  CREATE TABLE workspaces (path TEXT PRIMARY KEY, device TEXT, done_turn INTEGER) STRICT;

  CREATE TABLE stacks (
    workspace TEXT NOT NULL REFERENCES workspaces ON DELETE CASCADE,
    name TEXT NOT NULL,
    generation TEXT NOT NULL,
    turn INTEGER NOT NULL,
    PRIMARY KEY (workspace, name)
  ) STRICT;

  CREATE TABLE leases (
    turn INTEGER PRIMARY KEY AUTOINCREMENT,
    pid INTEGER NOT NULL,
    started_at TEXT,
    purpose TEXT NOT NULL,
    renewed_at INTEGER NOT NULL,
    command TEXT
  ) STRICT;

  CREATE TABLE holds (
    resource TEXT NOT NULL REFERENCES resources ON DELETE CASCADE,
    lease INTEGER NOT NULL REFERENCES leases ON DELETE CASCADE,
    PRIMARY KEY (resource, lease)
  ) STRICT;
  CREATE INDEX holds_by_lease ON holds (lease);

  CREATE TABLE sandboxes (scope TEXT NOT NULL, stack TEXT NOT NULL, record TEXT NOT NULL, PRIMARY KEY (scope, stack)) STRICT;

  CREATE TABLE setups (worktree TEXT NOT NULL, stack TEXT NOT NULL, record TEXT NOT NULL, PRIMARY KEY (worktree, stack)) STRICT;

  CREATE TABLE events (
    id INTEGER PRIMARY KEY,
    at INTEGER NOT NULL,
    kind TEXT NOT NULL,
    subject TEXT NOT NULL,
    detail TEXT NOT NULL
  ) STRICT;

  CREATE TABLE samples (at INTEGER PRIMARY KEY, managed_bytes INTEGER, free_bytes INTEGER) STRICT;

  CREATE TABLE build_cache (part TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (part, key)) STRICT;
  `,
];

/** Refuses a schema from a later release before anything is written. */
export function schemaVersion(database: Database, path: string, steps: readonly string[] = MIGRATIONS): number {
  const version = database.all(v.object({ user_version: v.number() }), "PRAGMA user_version")[0]?.user_version ?? 0;
  if (version <= steps.length) return version;
  throw new BosnError(
    "registry.too_new",
    `${path} has schema version ${version}, from a newer bosn; this one knows up to ${steps.length}.`,
    "Upgrade bosn. The registry has not been touched.",
  );
}

/** All steps or none. */
export function migrate(database: Database, from: number, steps: readonly string[] = MIGRATIONS): void {
  if (from === steps.length) return;
  database.transaction(() => {
    for (const step of steps.slice(from)) database.script(step);
    database.script(`PRAGMA user_version = ${steps.length}`);
  });
}
