// The database's schema, as the steps that lead to it. A released step never changes.
import * as v from "valibot";
import { BosnError } from "../../base/errors.ts";
import { Database } from "./database.ts";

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
  `
  ALTER TABLE leases RENAME turn TO request_id;
  ALTER TABLE uses RENAME turn TO request_id;
  ALTER TABLE stacks RENAME turn TO request_id;
  ALTER TABLE workspaces RENAME done_turn TO done_request_id;
  -- A quote inside a JSON string is escaped, so these match only keys.
  UPDATE meta SET value = replace(replace(value, '"turn":', '"requestId":'), '"consumer":', '"owner":');
  UPDATE build_cache SET value = replace(replace(replace(value,
    '"turn":', '"requestId":'), '"ceded":', '"usedByOthers":'), '"likeness":', '"fingerprint":');

  ALTER TABLE workspaces RENAME COLUMN path TO id;
  ALTER TABLE workspaces ADD directory TEXT NOT NULL DEFAULT '';
  ALTER TABLE workspaces ADD checkout TEXT;
  ALTER TABLE workspaces ADD caches_done_request_id INTEGER;
  ALTER TABLE workspaces ADD unpinned_request_id INTEGER;
  INSERT OR IGNORE INTO workspaces (id) SELECT workspace FROM uses;
  UPDATE workspaces SET directory = id, caches_done_request_id = done_request_id;
  CREATE INDEX workspaces_by_directory ON workspaces (directory);

  UPDATE sandboxes SET record = json_set(record, '$.workspaceId', record ->> 'workspace');

  ALTER TABLE stacks ADD manifest TEXT;
  UPDATE stacks SET manifest = (
    SELECT record ->> 'manifest' FROM sandboxes WHERE record ->> 'workspace' = stacks.workspace AND stack = stacks.name
  );

  ALTER TABLE resources RENAME role TO purpose;
  ALTER TABLE resources ADD origin TEXT NOT NULL DEFAULT 'manifest';
  ALTER TABLE resources ADD retention TEXT NOT NULL DEFAULT 'cache';
  ALTER TABLE resources ADD proof TEXT NOT NULL DEFAULT 'name';
  UPDATE resources SET proof = 'id' WHERE purpose IN ('anonymous', 'pulled');
  UPDATE resources SET tags = json_array(name) WHERE purpose = 'pulled';
  UPDATE resources SET origin = 'door', retention = substr(purpose, 6), proof = iif(generation = 'unlabelled', 'id', 'nonce'),
    purpose = CASE kind WHEN 'container' THEN 'service' WHEN 'volume' THEN iif(generation = 'unlabelled', 'unnamed-data', 'data')
      ELSE kind END
    WHERE purpose IN ('door-cache', 'door-kept');
  UPDATE resources SET origin = 'adopted' WHERE quiet_until > 0;
  ALTER TABLE resources ADD project TEXT;
  ALTER TABLE resources ADD keeper TEXT;
  ALTER TABLE resources ADD unlisted_at INTEGER;
  CREATE INDEX resources_by_project ON resources (project);
  UPDATE resources SET purpose = 'builder-state', retention = 'cache'
    WHERE purpose = 'data' AND name GLOB 'buildx_buildkit_?*_state';
  ALTER TABLE resources ADD measured_revision INTEGER;
  ALTER TABLE resources ADD measured_in_use INTEGER NOT NULL DEFAULT 0;
  ALTER TABLE resources ADD was_pinned INTEGER NOT NULL DEFAULT 0;
  ALTER TABLE resources ADD files INTEGER;
  ALTER TABLE resources ADD cost_ms INTEGER;

  CREATE TABLE creations (id TEXT PRIMARY KEY, record TEXT NOT NULL) STRICT;

  CREATE TABLE compose_projects (directory TEXT PRIMARY KEY, name TEXT NOT NULL) STRICT;
  INSERT INTO compose_projects SELECT key, value FROM json_each((SELECT value FROM meta WHERE key = 'compose_projects'));
  DELETE FROM meta WHERE key = 'compose_projects';

  INSERT INTO build_cache SELECT 'claims', key, json_object('kind', 'layer')
    FROM json_each((SELECT value FROM meta WHERE key = 'build_steps'), '$.steps');
  INSERT INTO build_cache SELECT 'needs', key, json_object('imageKey', iif(value ->> 'attempt', NULL, key),
      'builder', value -> 'builder', 'usedAt', value -> 'usedAt', 'records', value -> 'steps')
    FROM json_each((SELECT value FROM meta WHERE key = 'build_steps'), '$.needs');
  DELETE FROM meta WHERE key = 'build_steps';
  `,
  `
  CREATE TABLE moves (
    worktree TEXT NOT NULL,
    kind TEXT NOT NULL,
    original TEXT NOT NULL,
    project TEXT NOT NULL,
    moved TEXT NOT NULL,
    detail TEXT NOT NULL,
    PRIMARY KEY (worktree, kind, original, project)
  ) STRICT;
  `,
  `
  ALTER TABLE resources ADD evidence TEXT NOT NULL DEFAULT '{}';
  UPDATE resources SET evidence = '{"wasPinned":true}' WHERE purpose = 'volume' AND (was_pinned OR retention = 'kept');
  -- What was a cache by the old rule is judged again, even if its removal had been decided.
  UPDATE resources SET evidence = '{"labelledCache":true}', state = iif(state = 'removing', 'live', state)
    WHERE retention = 'cache' AND purpose IN ('service', 'data', 'unnamed-data', 'image', 'network');
  UPDATE resources SET evidence = '{"disposable":true}'
    WHERE evidence ->> 'labelledCache' AND proof = 'id' AND key IN (SELECT resource FROM uses)
      AND key NOT IN (SELECT resource FROM uses WHERE stack NOT LIKE '(door %');
  -- Their labels are read again.
  UPDATE resources SET project = NULL WHERE proof = 'nonce';
  ALTER TABLE resources DROP retention;
  ALTER TABLE resources DROP was_pinned;

  ALTER TABLE workspaces ADD missing_since INTEGER;
  -- A plain \`done\` outside a linked worktree no longer reaches data.
  UPDATE workspaces SET done_request_id = unpinned_request_id WHERE checkout ->> 'kind' IS NOT 'linked';

  -- The name of a build step has the values of build arguments in it.
  UPDATE build_cache SET value = json_set(value, '$.steps', json_array()) WHERE part = 'builds';
  `,
  `
  CREATE TABLE worktree_projects (
    worktree TEXT NOT NULL,
    project TEXT NOT NULL,
    main_project TEXT NOT NULL,
    directory TEXT NOT NULL,
    PRIMARY KEY (worktree, project)
  ) STRICT;
  CREATE TABLE worktree_names (
    worktree TEXT NOT NULL,
    project TEXT NOT NULL,
    kind TEXT NOT NULL,
    original TEXT NOT NULL,
    moved TEXT NOT NULL,
    is_shared INTEGER NOT NULL,
    PRIMARY KEY (worktree, kind, original, project)
  ) STRICT;
  CREATE TABLE worktree_ports (
    worktree TEXT NOT NULL,
    project TEXT NOT NULL,
    original TEXT NOT NULL,
    moved TEXT NOT NULL,
    count INTEGER NOT NULL,
    service TEXT NOT NULL,
    exposed TEXT NOT NULL,
    PRIMARY KEY (worktree, original, project)
  ) STRICT;
  CREATE TABLE worktree_copies (worktree TEXT NOT NULL, subject TEXT NOT NULL, PRIMARY KEY (worktree, subject)) STRICT;

  INSERT INTO worktree_projects SELECT worktree, project, moved, detail FROM moves WHERE kind = 'project';
  INSERT INTO worktree_names SELECT worktree, project, kind, original, moved, detail = 'shared' FROM moves
    WHERE kind IN ('container', 'volume', 'network', 'image');
  INSERT INTO worktree_ports
    SELECT worktree, project, original, moved, 1,
      substr(detail, 1, instr(detail, ' ') - 1), substr(detail, instr(detail, ' ') + 1)
    FROM moves WHERE kind = 'port';
  INSERT OR IGNORE INTO worktree_copies SELECT worktree, original FROM moves WHERE kind = 'copy';
  DROP TABLE moves;
  `,
  `
  CREATE TABLE sightings (
    key TEXT PRIMARY KEY,
    first_seen INTEGER NOT NULL,
    last_used INTEGER NOT NULL,
    times_used INTEGER NOT NULL,
    running_since INTEGER
  ) STRICT;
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

/**
 * Returns a copy of the database in memory, with the current schema. For a reader of an older registry, since only the
 * daemon may migrate the file itself.
 */
export function migratedCopy(original: Database, version: number): Database {
  const copy = new Database(":memory:", false);
  migrate(copy, 0, MIGRATIONS.slice(0, version));
  copy.script("PRAGMA foreign_keys = OFF");
  const row = v.record(v.string(), v.nullable(v.union([v.string(), v.number()])));
  original.transaction(() => {
    const tables = "SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY name <> 'sqlite_sequence'";
    for (const { name } of copy.all(v.object({ name: v.string() }), tables)) {
      for (const values of original.all(row, `SELECT * FROM ${name}`)) {
        copy.run(`INSERT INTO ${name} VALUES (${Object.keys(values).map((column) => `:${column}`)})`, values);
      }
    }
  });
  copy.script("PRAGMA foreign_keys = ON");
  migrate(copy, version);
  return copy;
}
