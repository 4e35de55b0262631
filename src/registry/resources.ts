import * as v from "valibot";
import type { Database } from "./database.ts";

/** What an object is for, which decides its clock. */
const ROLES = [
  "sandbox",
  /** A container that lives only while a pack or a copy is made in it. */
  "scratch",
  "volume",
  "pin",
  /** An empty volume which records that a workspace keeps some of the door's objects as data. */
  "keep",
  "anonymous",
  "built",
  "pulled",
  /** An image after `image_setup`. */
  "pack",
  /** An image of a sandbox as it stood: a named pack, or where forks start. */
  "snapshot",
  /** Made through the door, and can be made again. */
  "door-cache",
  /** Made through the door, and may be someone's database. */
  "door-kept",
] as const;
export type Role = typeof ROLES[number];

const resource = v.object({
  key: v.string(),
  kind: v.picklist(["container", "volume", "image", "network"]),
  role: v.picklist(ROLES),
  name: v.string(),
  engineId: v.nullable(v.string()),
  scope: v.picklist(["spec", "stack", "machine"]),
  generation: v.string(),
  sandbox: v.nullable(v.string()),
  /** `creating` and `removing` are intents, written before the engine is asked. */
  state: v.picklist(["creating", "live", "removing"]),
  createdAt: v.number(),
  lastUsedAt: v.number(),
  quietUntil: v.number(),
  /** Rises whenever a lease takes or drops it, so that a decision made on older facts is recognised. */
  revision: v.number(),
  /** As last measured; null if unknown. */
  bytes: v.nullable(v.number()),
  /** Those that an image was given through the door. Any other is someone else's claim on it. */
  tags: v.pipe(v.string(), v.parseJson(), v.array(v.string())),
  /** For the door's objects, the Compose project: empty if there is none, and null until the labels have been read. */
  project: v.nullable(v.string()),
  /** The workspace that its labels say keeps it as data. */
  keeper: v.nullable(v.string()),
  /** For a pin, when its manifest was first seen without it. */
  unlistedAt: v.nullable(v.number()),
});

export type Resource = Readonly<v.InferOutput<typeof resource>>;

/** The generation of what came through the door and can take no labels. Only its recorded id shows it to be ours. */
export const UNLABELLED = "unlabelled";

/** These are bookkeeping: empty volumes that say something about other objects, whose labels cannot change. */
export function isMarker({ role }: { readonly role: string }): boolean {
  return role === "pin" || role === "keep";
}

/** What is known of a resource before it exists. */
export type NewResource = Pick<Resource, "key" | "kind" | "role" | "name" | "scope" | "generation" | "sandbox">;

/** One name, or for what has no lasting name one id, within a kind. */
export function resourceKey(kind: Resource["kind"], identity: string): string {
  return `${kind}:${identity}`;
}

const SELECT = `
  SELECT key, kind, role, name, engine_id AS engineId, scope, generation, sandbox, state, created_at AS createdAt,
    last_used AS lastUsedAt, quiet_until AS quietUntil, revision, bytes, tags, project, keeper, unlisted_at AS unlistedAt
  FROM resources`;

const UNTOUCHED = "key = :key AND revision = :revision AND NOT EXISTS (SELECT 1 FROM holds WHERE resource = :key)";

export class Resources {
  readonly #database: Database;
  #forgotten = 0;

  constructor(database: Database) {
    this.#database = database;
  }

  all(): Resource[] {
    return this.#database.all(resource, `${SELECT} ORDER BY key`);
  }

  get(key: string): Resource | undefined {
    return this.#database.all(resource, `${SELECT} WHERE key = :key`, { key })[0];
  }

  idsNamed(kind: Resource["kind"], name: string): string[] {
    return this.#database.all(resource, `${SELECT} WHERE kind = :kind AND name = :name`, { kind, name })
      .flatMap(({ engineId }) => engineId ?? []);
  }

  ofProject(project: string): Resource[] {
    return this.#database.all(resource, `${SELECT} WHERE project = :project`, { project });
  }

  withRole(role: Role): Resource[] {
    return this.#database.all(resource, `${SELECT} WHERE role = :role`, { role });
  }

  /** The latest that was made of a role and generation. */
  newest(role: Role, generation: string): Resource | undefined {
    const sql =
      `${SELECT} WHERE role = :role AND generation = :generation AND state = 'live' ORDER BY created_at DESC LIMIT 1`;
    return this.#database.all(resource, sql, { role, generation })[0];
  }

  /** A scope's containers, newest first. */
  sandboxesOf(scope: string): Resource[] {
    return this.#database.all(
      resource,
      `${SELECT} WHERE role = 'sandbox' AND sandbox = :scope AND state = 'live'
      ORDER BY (SELECT max(request_id) FROM uses WHERE resource = key) DESC`,
      { scope },
    );
  }

  /** Restarts the clocks of a scope's objects. */
  touchScope(scope: string, now: number): void {
    this.#database.run("UPDATE resources SET last_used = :now, revision = revision + 1 WHERE sandbox = :scope", {
      scope,
      now,
    });
  }

  /** Restarts its clock. No lease was involved, so a plan that was made before still stands. */
  seenInUse(key: string, at: number): void {
    this.#database.run("UPDATE resources SET last_used = max(last_used, :at) WHERE key = :key", { key, at });
  }

  rename(key: string, name: string, tags: readonly string[] = []): void {
    this.#database.run("UPDATE resources SET name = :name, tags = :tags WHERE key = :key", {
      key,
      name,
      tags: JSON.stringify(tags),
    });
  }

  describe(key: string, { project, keeper }: Pick<Resource, "project" | "keeper">): void {
    this.#database.run("UPDATE resources SET project = :project, keeper = :keeper WHERE key = :key", {
      key,
      project,
      keeper,
    });
  }

  /** Nothing makes it a cache again. */
  raiseToKept(key: string): void {
    const sql =
      "UPDATE resources SET role = 'door-kept', revision = revision + 1 WHERE key = :key AND role = 'door-cache'";
    this.#database.run(sql, { key });
  }

  setUnlistedAt(key: string, at: number | null): void {
    this.#database.run("UPDATE resources SET unlisted_at = :at WHERE key = :key AND unlisted_at IS NOT :at", {
      key,
      at,
    });
  }

  isEmpty(): boolean {
    return this.#database.all(resource, `${SELECT} LIMIT 1`).length === 0;
  }

  /** Records the intent to create it. False if it is known already. */
  intend({ key, kind, role, name, scope, generation, sandbox }: NewResource, now: number): boolean {
    return this.#database.run(
      `INSERT OR IGNORE INTO resources (key, kind, role, name, scope, generation, sandbox, state, created_at, last_used)
       VALUES (:key, :kind, :role, :name, :scope, :generation, :sandbox, 'creating', :now, :now)`,
      { key, kind, role, name, scope, generation, sandbox, now },
    ) > 0;
  }

  markLive(key: string, engineId: string): void {
    this.#database.run(
      `UPDATE resources SET state = 'live', engine_id = :engineId
       WHERE key = :key AND (state <> 'live' OR engine_id IS NOT :engineId)`,
      { key, engineId },
    );
  }

  setState(key: string, state: Resource["state"]): void {
    this.#database.run("UPDATE resources SET state = :state WHERE key = :key", { key, state });
  }

  /** Whether no lease holds it, and none has since `seen` was read. */
  isUntouched({ key, revision }: Resource): boolean {
    return this.#database.all(resource, `${SELECT} WHERE ${UNTOUCHED}`, { key, revision }).length > 0;
  }

  /** How many rows this process has forgotten. While it stays the same, no removal has ended. */
  get forgotten(): number {
    return this.#forgotten;
  }

  forget(key: string): void {
    this.#forgotten++;
    this.#database.run("DELETE FROM resources WHERE key = :key", { key });
  }

  setSizes(sizes: ReadonlyMap<string, number | null>): void {
    this.#database.transaction(() => {
      for (const [key, bytes] of sizes) {
        this.#database.run("UPDATE resources SET bytes = :bytes WHERE key = :key AND bytes IS NOT :bytes", {
          key,
          bytes,
        });
      }
    });
  }
}
