import { type Clock, SECOND, systemClock } from "../base/clock.ts";
import { hasCode } from "../base/errors.ts";
import { KeyedLock } from "../base/keyed_lock.ts";
import { waitAtMost } from "../base/wait_at_most.ts";
import type { BuildWatch, CacheGroup, WatchedBuild } from "../disk/types.ts";
import type { EngineApi } from "../engine/api.ts";
import { type CacheRecord, listCacheRecords, pruneCacheRecords } from "../engine/buildkit/cache_records.ts";
import type { Removal } from "../engine/objects.ts";
import { type Build, type Ledger, type Need, readLedger, writeLedger } from "../registry/build_cache.ts";
import type { Registry } from "../registry/registry.ts";
import { presumedOutcome, withStep } from "./build_steps.ts";
import type { Records } from "./buildkit/evidence.ts";
import { excuseParents, reconcile } from "./buildkit/reconcile.ts";
import { describesResult, isTransferStep, isUnpackStep, markOf } from "./buildkit/step_text.ts";
import { attemptKey, type CacheFacts, type CachePlan, planCache, SPENT_KEY } from "./plan.ts";

export type CacheSettings = Pick<CacheFacts, "mode" | "containerdStore">;

/** A build waits no longer for our bookkeeping, which goes on behind it. */
const LONGEST_DELAY_MS = 10 * SECOND;
const RELEASE_POLL_MS = 25;
const RELEASE_POLLS = 40;

/** Keeps the ledger of our build cache, and removes records by it. Memory is ahead of the registry on a full disk. */
export class CacheKeeper {
  readonly #api: EngineApi;
  readonly #registry: Registry;
  readonly #clock: Clock;
  readonly #lock = new KeyedLock();
  #stored: Ledger;
  #ledger: Ledger;

  constructor(api: EngineApi, registry: Registry, clock: Clock) {
    this.#api = api;
    this.#registry = registry;
    this.#clock = clock;
    this.#stored = readLedger(registry.database);
    const builds = [...this.#stored.builds].map(([mark, build]): [string, Build] => [
      mark,
      build.state === "running" ? { ...build, state: presumedOutcome(build) } : build,
    ]);
    this.#ledger = { ...this.#stored, builds: new Map(builds) };
  }

  async watch({ imageKey, builder, mark }: WatchedBuild): Promise<BuildWatch> {
    const { workspace, stack, requestId } = builder;
    let build: Build = { imageKey, builder: { workspace, stack, requestId }, steps: [], state: "running", at: 0 };
    const note = (next: Build): void => {
      build = { ...next, at: this.#clock.now() };
      try {
        this.#save({ ...this.#ledger, builds: new Map(this.#ledger.builds).set(mark, build) });
      } catch {
        // No trouble with the registry may fail a build. The next write makes it good.
      }
    };
    // An earlier daemon may have used the same mark.
    if (this.#ledger.builds.has(mark)) await this.#catchUp();
    note(build);
    // Uses by others must be noticed now, before this build's own hide them.
    if (this.#ledger.claims.size > 0) await this.#catchUp();
    return {
      observe: (event) => {
        if (event.type === "step" && build.state === "running") note(withStep(build, event));
      },
      finish: async (outcome, builtKey = imageKey) => {
        if (build.state !== "running") return;
        await waitAtMost(this.#released(mark, build).catch(() => {}), LONGEST_DELAY_MS);
        note({ ...build, state: outcome, imageKey: builtKey });
        await this.#catchUp();
      },
    };
  }

  /** `measureMounts` gives truer sizes of cache mounts than the engine does, by id. */
  async plan(
    settings: CacheSettings,
    measureMounts?: (mounts: CacheRecord[]) => Promise<ReadonlyMap<string, number>>,
  ): Promise<CachePlan> {
    const isOurMount = ({ id }: CacheRecord): boolean => this.#ledger.claims.get(id)?.kind === "mount";
    const survey = async (): Promise<Records> => {
      using _lock = await this.#lock.acquire("cache");
      return await this.#survey();
    };
    const records = await survey();
    // Walking them takes long, and a build that starts meanwhile must not wait for that.
    const sizes = await measureMounts?.([...records.values()].filter(isOurMount));
    const resized = [...records].map(([id, record]) =>
      [id, { ...record, bytes: sizes?.get(id) ?? record.bytes }] as const
    );
    return this.#planOf(new Map(resized), settings);
  }

  async remove(wanted: CacheGroup, settings: CacheSettings): Promise<Removal> {
    if (settings.mode === "off") return "in-use";
    using _lock = await this.#lock.acquire("cache");
    const records = await this.#survey();
    const found = this.#planOf(records, settings).groups.find(({ group }) => group.key === wanted.key);
    if (!found) return records.has(wanted.key.slice(wanted.purpose.length + 1)) ? "in-use" : "removed";
    // Someone may have built since the plan, which saw nothing to lose.
    if (wanted.coolsBytes === undefined && found.group.coolsBytes !== undefined) return "in-use";
    if (wanted.purpose !== "spent" && found.group.lastUsedAt > wanted.lastUsedAt) return "in-use";

    // Another attempt may need some of what this one is counted with.
    const stays = ({ imageKey, builder }: Need): boolean => imageKey !== null || attemptKey(builder) !== wanted.key;
    const needs = new Map([...this.#ledger.needs].filter(([, need]) => stays(need)));
    const needed = new Set([...needs.values()].flatMap((need) => need.records));
    if (!await this.#prune(found.records.filter(({ id }) => !needed.has(id)), records)) return "in-use";
    this.#save({ ...this.#ledger, needs });
    return "removed";
  }

  async removeSpent(settings: CacheSettings, underPressure: boolean): Promise<void> {
    if (settings.mode === "off") return;
    using _lock = await this.#lock.acquire("cache");
    const records = await this.#survey();
    const spent = this.#planOf(records, settings).groups.find(({ group }) => group.key === SPENT_KEY);
    if (spent && (underPressure || spent.group.coolsBytes === undefined)) await this.#prune(spent.records, records);
  }

  /** The engine lets go of a build's records a moment after it has answered. */
  async #released(mark: string, { steps }: Build): Promise<void> {
    const isUpload = (record: CacheRecord): boolean =>
      markOf(record) === mark || steps.some((step) => isTransferStep(step) && describesResult(step, record));
    for (let poll = 0; poll < RELEASE_POLLS; poll++) {
      const records = await listCacheRecords(this.#api);
      if (!records.some((record) => record.inUse && isUpload(record))) break;
      await systemClock.sleep(RELEASE_POLL_MS);
    }
  }

  /** If it fails, the next survey does the same work. */
  #catchUp(): Promise<void> {
    const survey = async (): Promise<void> => {
      using _lock = await this.#lock.acquire("cache");
      await this.#survey();
    };
    return waitAtMost(survey().catch(() => {}), LONGEST_DELAY_MS);
  }

  async #survey(): Promise<Records> {
    const before = this.#ledger;
    const records = await this.#list();
    const hasImage = (key: string): boolean => this.#registry.resources.get(key) !== undefined;
    const after = reconcile(before, { records, hasImage, now: this.#clock.now() });
    const news = [...this.#ledger.builds].filter(([mark, build]) => before.builds.get(mark) !== build);
    this.#save({ ...after, builds: new Map([...after.builds, ...news]) });
    return records;
  }

  async #list(): Promise<Records> {
    return new Map((await listCacheRecords(this.#api)).map((record) => [record.id, record]));
  }

  #planOf(records: Records, settings: CacheSettings): CachePlan {
    const rows = this.#registry.resources.all().filter(({ kind }) => kind === "image");
    const images = new Map(rows.map(({ key, lastUsedAt }) => [key, lastUsedAt]));
    return planCache({ ...settings, ledger: this.#ledger, records, images });
  }

  /** Whether all of them went. */
  async #prune(wanted: readonly CacheRecord[], records: Records): Promise<boolean> {
    const free = wanted.filter((record) => !record.inUse && !mightBeHit(record, this.#ledger));
    const deleted = await pruneCacheRecords(this.#api, free);
    const removed = [...deleted].flatMap((id) => records.get(id) ?? []);
    if (removed.some(({ parents }) => parents.length > 0)) {
      const left = await this.#list();
      this.#save(excuseParents(this.#ledger, removed, left));
    }
    return wanted.every(({ id }) => deleted.has(id));
  }

  #save(ledger: Ledger): void {
    this.#ledger = ledger;
    try {
      writeLedger(this.#registry.database, this.#stored, ledger);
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
