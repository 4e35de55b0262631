// The ledger of build cache: watches bosn's builds, records which cache they made, and removes that cache.
import { SECOND } from "../../base/clock.ts";
import { hasCode } from "../../base/errors.ts";
import { KeyedLock } from "../../base/keyed_lock.ts";
import { waitAtMost } from "../../base/wait_at_most.ts";
import type { BuildEvent } from "../../engine/build_event.ts";
import type { CacheRecord } from "../../engine/buildkit/cache_records.ts";
import type { Removal } from "../../engine/objects.ts";
import { type Build, type Ledger, type Need, readLedger, writeLedger } from "../../store/registry/build_cache.ts";
import type { CacheGroup } from "../../store/registry/measurement.ts";
import type { ResourceStore } from "../../store/store.ts";
import type { CacheBackend, CacheRecords } from "./backend.ts";
import { presumedOutcome, withStep } from "./build_steps.ts";
import { buildahBackend } from "./buildah.ts";
import { buildKitBackend } from "./buildkit/backend.ts";
import { isUnpackStep, withoutArguments } from "./buildkit/step_text.ts";
import { attemptKey, type CacheMode, type CachePlan, planCache, SPENT_KEY } from "./plan.ts";

export interface WatchedBuild {
  /** The key of the image's row. */
  readonly imageKey: string;
  readonly builder: Build["builder"];
  /** As given to `buildImage`. */
  readonly buildId: string;
}

export interface BuildWatch {
  observe(event: BuildEvent): void;
  /** Records which cache the build made and needs. Never throws. `imageKey` is for one not known at the start. */
  finish(outcome: "built" | "failed", imageKey?: string): Promise<void>;
}

/** The longest that a build waits for the ledger to be updated. The update then continues in the background. */
const LONGEST_DELAY_MS = 10 * SECOND;

/** Tracks which build cache is ours in a ledger, and removes it. On a full disk the ledger is kept in memory only. */
export class BuildCache {
  readonly #store: ResourceStore;
  readonly #backend: CacheBackend;
  readonly #lock = new KeyedLock();
  #stored: Ledger;
  #ledger: Ledger;

  constructor(store: ResourceStore) {
    this.#store = store;
    this.#backend = { buildkit: buildKitBackend, buildah: buildahBackend }[store.engine.info.builder](store);
    this.#stored = readLedger(store.registry.database);
    const builds = [...this.#stored.builds].map(([buildId, build]): [string, Build] => [
      buildId,
      build.state === "running" ? { ...build, state: presumedOutcome(build) } : build,
    ]);
    this.#ledger = { ...this.#stored, builds: new Map(builds) };
  }

  /** Call before the build starts. Never throws. */
  async watch({ imageKey, builder, buildId }: WatchedBuild): Promise<BuildWatch> {
    const { workspace, stack, requestId } = builder;
    let build: Build = { imageKey, builder: { workspace, stack, requestId }, steps: [], state: "running", at: 0 };
    const note = (next: Build): void => {
      build = { ...next, at: this.#store.clock.now() };
      try {
        this.#save({ ...this.#ledger, builds: new Map(this.#ledger.builds).set(buildId, build) });
      } catch {
        // A registry failure must not fail the build. The next write stores this change too.
      }
    };
    // An earlier daemon may have used the same build id.
    if (this.#ledger.builds.has(buildId)) await this.#catchUp();
    note(build);
    // Uses by others must be noticed now, before this build's own hide them.
    if (this.#ledger.claims.size > 0) await this.#catchUp();
    const corrected = await this.#backend.beforeBuild?.();
    return {
      observe: (event) => {
        if (event.type === "step" && build.state === "running") note(withStep(build, corrected?.(event) ?? event));
      },
      finish: async (outcome, builtKey = imageKey) => {
        if (build.state !== "running") return;
        await waitAtMost(Promise.resolve(this.#backend.afterBuild?.(buildId, build)).catch(() => {}), LONGEST_DELAY_MS);
        note({ ...build, state: outcome, imageKey: builtKey });
        await this.#catchUp();
      },
    };
  }

  /** Our cache mounts. */
  async mounts(): Promise<CacheRecord[]> {
    const ids = [...this.#ledger.claims].flatMap(([id, { kind }]) => kind === "mount" ? [id] : []);
    const records = ids.length > 0 ? await this.#surveyLocked() : undefined;
    return ids.flatMap((id) => records?.get(id) ?? []);
  }

  /** `sizes` are truer than the engine's, by id. */
  async plan(mode: CacheMode, sizes: ReadonlyMap<string, number>): Promise<CachePlan> {
    const records = await this.#surveyLocked();
    const resized = [...records].map(([id, record]) =>
      [id, { ...record, bytes: sizes.get(id) ?? record.bytes }] as const
    );
    return this.#planOf(new Map(resized), mode);
  }

  /** Proves from the engine, record by record, that the group is still ours and idle. */
  async remove(wanted: CacheGroup, mode: CacheMode): Promise<Removal> {
    if (mode === "off") return "in-use";
    using _lock = await this.#lock.acquire("cache");
    const records = await this.#survey();
    const found = this.#planOf(records, mode).groups.find(({ group }) => group.key === wanted.key);
    if (!found) return records.has(wanted.key.slice(wanted.purpose.length + 1)) ? "in-use" : "removed";
    // The plan found that removing this invalidates no other cache, but someone may have built since.
    if (wanted.invalidatedBytes === undefined && found.group.invalidatedBytes !== undefined) return "in-use";
    if (wanted.purpose !== "spent" && found.group.lastUsedAt > wanted.lastUsedAt) return "in-use";

    // Keep the records that another failed build still needs.
    const stays = ({ imageKey, builder }: Need): boolean => imageKey !== null || attemptKey(builder) !== wanted.key;
    const needs = new Map([...this.#ledger.needs].filter(([, need]) => stays(need)));
    const needed = new Set([...needs.values()].flatMap((need) => need.records));
    if (!await this.#prune(found.records.filter(({ id }) => !needed.has(id)))) return "in-use";
    this.#save({ ...this.#ledger, needs });
    return "removed";
  }

  /**
   * Removes cache that no image needs any more. If that would invalidate other cache, only `underPressure`.
   * Returns the bytes that wait for that.
   */
  async removeSpent(mode: CacheMode, underPressure: boolean = false): Promise<number> {
    if (mode === "off") return 0;
    using _lock = await this.#lock.acquire("cache");
    const records = await this.#survey();
    const spent = this.#planOf(records, mode).groups.find(({ group }) => group.key === SPENT_KEY);
    if (!spent) return 0;
    if (!underPressure && spent.group.invalidatedBytes !== undefined) return spent.group.bytes;
    await this.#prune(spent.records);
    return 0;
  }

  /** If it fails, the next survey does the same work. */
  #catchUp(): Promise<void> {
    return waitAtMost(this.#surveyLocked().then(() => {}, () => {}), LONGEST_DELAY_MS);
  }

  async #surveyLocked(): Promise<CacheRecords> {
    using _lock = await this.#lock.acquire("cache");
    return await this.#survey();
  }

  async #survey(): Promise<CacheRecords> {
    const before = this.#ledger;
    const { ledger, records } = await this.#backend.survey(before);
    const news = [...this.#ledger.builds].filter(([buildId, build]) => before.builds.get(buildId) !== build);
    this.#save({ ...ledger, builds: new Map([...ledger.builds, ...news]) });
    return records;
  }

  #planOf(records: CacheRecords, mode: CacheMode): CachePlan {
    const rows = this.#store.registry.resources.all().filter(({ kind }) => kind === "image");
    const images = new Map(rows.map(({ key, lastUsedAt }) => [key, lastUsedAt]));
    return planCache({
      mode,
      containerdStore: this.#store.engine.info.containerdStore,
      ledger: this.#ledger,
      records,
      images,
    });
  }

  /** Returns whether all of them were removed. */
  async #prune(wanted: readonly CacheRecord[]): Promise<boolean> {
    const free = wanted.filter((record) => !record.inUse && !mightBeHit(record, this.#ledger));
    const deleted = await this.#store.remover.removeCacheRecords(free, { by: "ledger" });
    const update = await this.#backend.afterRemoval?.(free.filter(({ id }) => deleted.has(id)));
    if (update) this.#save(update(this.#ledger));
    return wanted.every(({ id }) => deleted.has(id));
  }

  #save(ledger: Ledger): void {
    this.#ledger = ledger;
    try {
      writeLedger(this.#store.registry.database, this.#stored, ledger, withoutArguments);
      this.#stored = ledger;
    } catch (error) {
      // As `ifWritable`, which does not tell whether the commit went through.
      if (!hasCode(error, "state.unwritable")) throw error;
    }
  }
}

/** A build may hit any layer or mount, but an upload only until it has its own context. */
function mightBeHit({ id }: CacheRecord, { claims, builds }: Ledger): boolean {
  return [...builds.values()].some(({ state, steps }) => {
    if (state === "settled") return false;
    return claims.get(id)?.kind !== "upload" ||
      !steps.some((step) => isUnpackStep(step) && step.state !== "unfinished");
  });
}
