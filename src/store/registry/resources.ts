// The rows of resources.
import { isDeepStrictEqual } from "node:util";
import * as v from "valibot";
import { type Evidence, voidsPlans } from "../../model/evidence.ts";
import { type NewResource, type Purpose, RESOURCE, type Resource } from "../../model/resource.ts";
import type { Database } from "./database.ts";

const SELECT = `
  SELECT key, kind, purpose, origin, evidence, proof, name, engine_id AS engineId, scope, generation, sandbox, state,
    created_at AS createdAt, last_used AS lastUsedAt, quiet_until AS quietUntil, revision, bytes, tags, project, keeper,
    unlisted_at AS unlistedAt, measured_revision AS measuredRevision, measured_in_use AS measuredInUse, cost_ms AS costMs, files
  FROM resources`;

export class Resources {
  #forgotten = 0;

  constructor(private readonly database: Database) {}

  all(): Resource[] {
    return this.database.all(RESOURCE, `${SELECT} ORDER BY key`);
  }

  get(key: string): Resource | undefined {
    return this.database.all(RESOURCE, `${SELECT} WHERE key = :key`, { key })[0];
  }

  idsNamed(kind: Resource["kind"], name: string): string[] {
    return this.database.all(RESOURCE, `${SELECT} WHERE kind = :kind AND name = :name`, { kind, name })
      .flatMap(({ engineId }) => engineId ?? []);
  }

  /** Each row's key, by `KIND:ID` of its object. A row's own key may have its name in place of the id. */
  keysByEngineId(): Map<string, string> {
    const sql = "SELECT kind || ':' || engine_id AS handle, key FROM resources WHERE engine_id IS NOT NULL";
    const rows = this.database.all(v.object({ handle: v.string(), key: v.string() }), sql);
    return new Map(rows.map(({ handle, key }) => [handle, key]));
  }

  /** The volumes whose names start with `prefix`. */
  volumesNamedFrom(prefix: string): Resource[] {
    const from = `volume:${prefix}`;
    return this.database.all(RESOURCE, `${SELECT} WHERE key >= :from AND key < :from || char(127)`, { from });
  }

  ofProject(project: string): Resource[] {
    return this.database.all(RESOURCE, `${SELECT} WHERE project = :project`, { project });
  }

  withPurpose(purpose: Purpose): Resource[] {
    return this.database.all(RESOURCE, `${SELECT} WHERE purpose = :purpose`, { purpose });
  }

  /** The latest that was made of a purpose and generation. */
  newest(purpose: Purpose, generation: string): Resource | undefined {
    const sql =
      `${SELECT} WHERE purpose = :purpose AND generation = :generation AND state = 'live' ORDER BY created_at DESC LIMIT 1`;
    return this.database.all(RESOURCE, sql, { purpose, generation })[0];
  }

  /** A scope's containers, newest first. */
  sandboxesOf(scope: string): Resource[] {
    return this.database.all(
      RESOURCE,
      `${SELECT} WHERE purpose = 'sandbox' AND sandbox = :scope AND state = 'live'
      ORDER BY (SELECT max(request_id) FROM uses WHERE resource = key) DESC`,
      { scope },
    );
  }

  /** Marks a scope's resources as used now. */
  touchScope(scope: string, now: number): void {
    this.database.run("UPDATE resources SET last_used = :now, revision = revision + 1 WHERE sandbox = :scope", {
      scope,
      now,
    });
  }

  /** Marks it as used. The revision stays, so a plan that was made before is still valid. */
  seenInUse(key: string, at: number): void {
    this.database.run("UPDATE resources SET last_used = max(last_used, :at) WHERE key = :key", { key, at });
  }

  rename(key: string, name: string, tags: readonly string[] = []): void {
    this.database.run("UPDATE resources SET name = :name, tags = :tags WHERE key = :key", {
      key,
      name,
      tags: JSON.stringify(tags),
    });
  }

  describe(key: string, { project, keeper }: Pick<Resource, "project" | "keeper">): void {
    this.database.run("UPDATE resources SET project = :project, keeper = :keeper WHERE key = :key", {
      key,
      project,
      keeper,
    });
  }

  /** Merges new evidence into the row's, where `undefined` clears a field. Returns whether that voids earlier plans. */
  note(key: string, news: Evidence): boolean {
    const known = this.get(key)?.evidence;
    if (!known) return false;
    const fields = (Object.keys(news) as (keyof Evidence)[]).filter((field) =>
      !isDeepStrictEqual(news[field], known[field])
    );
    if (fields.length === 0) return false;
    const voids = fields.some(voidsPlans);
    this.database.run("UPDATE resources SET evidence = :evidence, revision = revision + :step WHERE key = :key", {
      key,
      evidence: JSON.stringify({ ...known, ...news }),
      step: Number(voids),
    });
    return voids;
  }

  /** Records that a client which means to keep its work has used the resource. */
  endDisposable(key: string): void {
    this.database.run(
      `UPDATE resources SET evidence = json_remove(evidence, '$.disposable', '$.labelledCache'), revision = revision + 1
       WHERE key = :key AND (evidence ->> 'disposable' OR evidence ->> 'labelledCache')`,
      { key },
    );
  }

  setUnlistedAt(key: string, at: number | null): void {
    this.database.run("UPDATE resources SET unlisted_at = :at WHERE key = :key AND unlisted_at IS NOT :at", {
      key,
      at,
    });
  }

  isEmpty(): boolean {
    return this.database.all(RESOURCE, `${SELECT} LIMIT 1`).length === 0;
  }

  /** Records the intent to create it. False if it is known already. */
  intend(resource: NewResource, now: number): boolean {
    const { key, kind, purpose, origin, proof, name, scope, generation, sandbox } = resource;
    const evidence = JSON.stringify(resource.evidence);
    return this.database.run(
      `INSERT OR IGNORE INTO resources
         (key, kind, purpose, origin, evidence, proof, name, scope, generation, sandbox, state, created_at, last_used)
       VALUES
         (:key, :kind, :purpose, :origin, :evidence, :proof, :name, :scope, :generation, :sandbox, 'creating', :now, :now)`,
      { key, kind, purpose, origin, evidence, proof, name, scope, generation, sandbox, now },
    ) > 0;
  }

  markLive(key: string, engineId: string): void {
    this.database.run(
      `UPDATE resources SET state = 'live', engine_id = :engineId
       WHERE key = :key AND (state <> 'live' OR engine_id IS NOT :engineId)`,
      { key, engineId },
    );
  }

  setState(key: string, state: Resource["state"]): void {
    this.database.run("UPDATE resources SET state = :state WHERE key = :key", { key, state });
  }

  /** Whether no lease holds it, and none has since the row was read. The lease of `ownRequestId` does not count. */
  isUntouched({ key, revision }: Resource, ownRequestId?: number): boolean {
    return this.get(key)?.revision === revision && !this.isLeased(key, ownRequestId);
  }

  isLeased(key: string, ownRequestId: number = 0): boolean {
    const sql = "SELECT lease FROM holds WHERE resource = :key AND lease <> :ownRequestId LIMIT 1";
    return this.database.all(v.unknown(), sql, { key, ownRequestId }).length > 0;
  }

  /** How many rows this process has forgotten. While it stays the same, no removal has ended. */
  get forgotten(): number {
    return this.#forgotten;
  }

  forget(key: string): void {
    this.#forgotten++;
    this.database.run("DELETE FROM resources WHERE key = :key", { key });
  }

  /** The longest time counts, since a quicker one was helped by a cache that goes with the resource. */
  recordCost(key: string, ms: number): void {
    const sql = "UPDATE resources SET cost_ms = max(coalesce(cost_ms, 0), :ms) WHERE key = :key";
    this.database.run(sql, { key, ms: Math.round(ms) });
  }

  /** `revision` is that of the row from before the measuring began. */
  setMeasured({ key, revision }: Resource, bytes: number | null, inUse: boolean): void {
    this.database.run(
      `UPDATE resources SET bytes = :bytes, files = NULL, measured_revision = :revision, measured_in_use = :inUse
       WHERE key = :key`,
      { key, bytes, revision, inUse: Number(inUse) },
    );
  }

  setFiles(key: string, files: number): void {
    this.database.run("UPDATE resources SET files = :files WHERE key = :key", { key, files });
  }

  setSizes(sizes: ReadonlyMap<string, number | null>): void {
    this.database.transaction(() => {
      for (const [key, bytes] of sizes) {
        this.database.run("UPDATE resources SET bytes = :bytes WHERE key = :key AND bytes IS NOT :bytes", {
          key,
          bytes,
        });
      }
    });
  }
}
