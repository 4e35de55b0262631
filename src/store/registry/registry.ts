// Opens the database, and gives access to its tables.
import { pathToFileURL } from "node:url";
import * as v from "valibot";
import { attempt, BosnError, hasCode } from "../../base/errors.ts";
import { ADDRESS } from "../../engine/discovery.ts";
import type { EngineIdentity } from "../../engine/engine.ts";
import { exists, ifExists, replaceFile } from "../../base/platform/files.ts";
import type { StatePaths } from "../../base/platform/state_paths.ts";
import { ComposeProjects } from "./compose_projects.ts";
import { Creations } from "./creations.ts";
import { Database } from "./database.ts";
import { History } from "./history.ts";
import { Leases } from "./leases.ts";
import { migrate, migratedCopy, MIGRATIONS, schemaVersion } from "./migrations.ts";
import { IsolationRecords } from "./isolation.ts";
import { PAST_SIZES } from "./past_sizes.ts";
import { dropReserveFile } from "./reserve_file.ts";
import { Resources } from "./resources.ts";
import { SandboxRecords } from "./sandbox_records.ts";
import { Sightings, WATCHED_SINCE } from "./sightings.ts";
import { Uses } from "./uses.ts";
import { Workspaces } from "./workspaces.ts";

/** A typed value in the `meta` table. */
export interface MetaKey<T> {
  readonly name: string;
  readonly schema: v.GenericSchema<unknown, T>;
}

const REGISTRY_ID: MetaKey<string> = { name: "registry_id", schema: v.pipe(v.string(), v.uuid()) };

export const BOUND_ENGINE: MetaKey<EngineIdentity> = {
  name: "engine",
  schema: v.object({ dataRoot: v.string(), address: ADDRESS }),
};

/** The ids of the containers that the disk guard keeps paused until there is room. */
export const HELD_WRITERS: MetaKey<string[]> = { name: "held_writers", schema: v.array(v.string()) };

export const NEXT_MAINTENANCE: MetaKey<number> = { name: "next_maintenance", schema: v.number() };

/** What bosn remembers. The daemon is its only writer; readers never wait for it. */
export class Registry implements Disposable {
  readonly resources: Resources;
  readonly uses: Uses;
  readonly workspaces: Workspaces;
  readonly composeProjects: ComposeProjects;
  readonly isolation: IsolationRecords;
  readonly creations: Creations;
  readonly leases: Leases;
  readonly history: History;
  readonly sandboxes: SandboxRecords;
  readonly sightings: Sightings;
  #id: string;

  /** `firstId` becomes the id of a database that has none yet. */
  constructor(readonly database: Database, firstId: string) {
    this.resources = new Resources(database);
    this.uses = new Uses(database);
    this.workspaces = new Workspaces(database);
    this.composeProjects = new ComposeProjects(database);
    this.isolation = new IsolationRecords(database);
    this.creations = new Creations(database);
    this.leases = new Leases(database);
    this.history = new History(database);
    this.sandboxes = new SandboxRecords(database);
    this.sightings = new Sightings(database);
    this.#id = this.get(REGISTRY_ID) ?? firstId;
  }

  get id(): string {
    return this.#id;
  }

  /** A database that is damaged or too new is refused before anything is written. */
  static openForWriting(paths: StatePaths): Registry {
    verifyDatabase(paths.database);
    const database = new Database(paths.database, false, () => dropReserveFile(paths));
    // In WAL mode NORMAL never corrupts. A power cut may lose the last commits, which are rebuilt from the labels.
    database.script("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL");
    const version = schemaVersion(database, paths.database);
    migrate(database, version);
    // Freed pages may hold text that earlier formats stored. On a full disk this is left undone.
    if (version > 0 && version < MIGRATIONS.length) {
      attempt(() => database.script("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)"));
    }
    const registry = new Registry(database, keptId(paths) ?? crypto.randomUUID());
    registry.setId(paths, registry.id);
    return registry;
  }

  /** Undefined if there is none yet. */
  static openForReading(paths: StatePaths): Registry | undefined {
    if (!exists(paths.database)) return undefined;
    using opened = new DisposableStack();
    const file = opened.use(openReadOnly(paths.database));
    const version = schemaVersion(file, paths.database);
    if (version === 0) return undefined;
    const database = version < MIGRATIONS.length ? migratedCopy(file, version) : file;
    const registry = new Registry(database, keptId(paths) ?? "");
    if (database === file) opened.move();
    return registry;
  }

  /** The id is kept in a file too, so that a deleted database does not turn our objects foreign. */
  setId(paths: StatePaths, id: string): void {
    if (keptId(paths) !== id) replaceFile(paths.registryId, `${id}\n`);
    if (this.get(REGISTRY_ID) !== id) this.set(REGISTRY_ID, id);
    this.#id = id;
  }

  get<T>({ name, schema }: MetaKey<T>): T | undefined {
    const row = v.object({ value: v.pipe(v.string(), v.parseJson(), schema) });
    return this.database.all(row, "SELECT value FROM meta WHERE key = :name", { name })[0]?.value;
  }

  set<T>({ name }: MetaKey<T>, value: T): void {
    this.database.run("INSERT OR REPLACE INTO meta VALUES (:name, :value)", { name, value: JSON.stringify(value) });
  }

  transaction<T>(work: () => T): T {
    return this.database.transaction(work);
  }

  /** For writes that can be skipped when the disk is full, which is when a pass must still work. */
  ifWritable(work: () => void): void {
    try {
      this.transaction(work);
    } catch (error) {
      if (!hasCode(error, "state.unwritable")) throw error;
    }
  }

  /** Shifts the stored times, so that time the machine slept through or skipped does not count as idle. */
  shiftClocks(ms: number): void {
    this.transaction(() => {
      this.database.run(
        `UPDATE resources SET last_used = last_used + :ms, quiet_until = quiet_until + :ms * (quiet_until > 0),
           unlisted_at = unlisted_at + :ms`,
        { ms },
      );
      this.database.run(
        `UPDATE sightings SET first_seen = first_seen + :ms, last_used = last_used + :ms * (last_used > 0),
           running_since = running_since + :ms`,
        { ms },
      );
      const watchedSince = this.get(WATCHED_SINCE);
      if (watchedSince) this.set(WATCHED_SINCE, watchedSince + ms);
      const readings = this.get(PAST_SIZES);
      if (readings) this.set(PAST_SIZES, readings.map((reading) => ({ ...reading, at: reading.at + ms })));
      this.database.run("UPDATE leases SET renewed_at = renewed_at + :ms", { ms });
      this.database.run("UPDATE workspaces SET missing_since = missing_since + :ms", { ms });
    });
  }

  [Symbol.dispose](): void {
    this.database[Symbol.dispose]();
  }
}

/** Even a reader needs room for SQLite's shared memory. With none, no daemon is writing, so the file is read as it is. */
function openReadOnly(path: string): Database {
  const database = new Database(path, true);
  try {
    database.script("SELECT 1 FROM sqlite_schema");
    return database;
  } catch (error) {
    database[Symbol.dispose]();
    if (!hasCode(error, "state.unwritable") || /permission/.test(error.message)) throw error;
    return new Database(`${pathToFileURL(path)}?immutable=1`, true);
  }
}

export function verifyDatabase(path: string): void {
  if (!exists(path)) return;
  using database = new Database(path, true);
  schemaVersion(database, path);
  const [first] = database.all(v.object({ quick_check: v.string() }), "PRAGMA quick_check(1)");
  if (first?.quick_check === "ok") return;
  throw new BosnError(
    "registry.unreadable",
    `The registry ${path} is damaged: ${first?.quick_check.split("\n").at(-1)}.`,
    "Run `bosn doctor`, which prints the steps to recover it.",
  );
}

export function keptId(paths: StatePaths): string | undefined {
  const text = ifExists(() => Deno.readTextFileSync(paths.registryId))?.trim();
  return v.is(REGISTRY_ID.schema, text) ? text as string : undefined;
}
