// Runs collection passes: reconcile, measure, plan, and then remove what the plan allows.
import { hasCode, ignoring, messageOf } from "../../base/errors.ts";
import { KeyedLock } from "../../base/keyed_lock.ts";
import { MIB, totalBytes } from "../../base/units.ts";
import { lookAtOthers } from "../../store/outside/listing_uses.ts";
import { recordSizes } from "../../store/registry/past_sizes.ts";
import type { BuildCache } from "../buildcache/build_cache.ts";
import type { Disk } from "../disk/disk.ts";
import type { Listing } from "../../engine/objects.ts";
import { isMarker } from "../../model/resource.ts";
import type { ProcessProbe } from "../../base/platform/process.ts";
import type { Policy } from "../../config/policy/policy_keys.ts";
import { MEASUREMENT, type Space } from "../../store/registry/measurement.ts";
import { HELD_WRITERS } from "../../store/registry/registry.ts";
import { Claims } from "../../store/claims.ts";
import { Declarations } from "../../store/declarations.ts";
import { recordPins, writeMarkers } from "../../store/markers.ts";
import { lookCloser, noteListing } from "../../store/observations.ts";
import { compare, reconcile } from "../../store/reconcile.ts";
import { readRecords, type RegistryState } from "../../store/records.ts";
import type { Outcome, RemoveReason } from "../../store/remover.ts";
import type { ResourceStore } from "../../store/store.ts";
import { settleAbandoned } from "../../store/trash/settle.ts";
import { trashAbandonedSnapshots } from "../../store/trash/snapshot_entries.ts";
import { tidyTrash } from "../../store/trash/tidy.ts";
import type { TrashWishes } from "../../store/trash/trash.ts";
import type { TrashUpkeep } from "../../store/trash/upkeep.ts";
import type { WorkspaceFiles } from "../../store/workspace_files.ts";
import { advisories } from "./advisories.ts";
import { forgetFinished, forgetLostCreations, releaseLapsedLeases } from "./housekeeping.ts";
import { takeInventory, workspaceLookup } from "./inventory.ts";
import { totalsOfOthers, unmanagedBytes } from "./others.ts";
import { emptyNetworks, isWaitingCache, needsTrash, nextDueAt, type Plan, plan, type Step } from "./plan.ts";
import type { ResourceFacts } from "./facts.ts";
import { type EvictionGoal, isShortOfInodes, pressureOf, usageOf } from "./pressure.ts";
import { removing } from "./removal.ts";
import { joinReports, type PassReport, removalOf, type Removed } from "./report.ts";
import { dryRun, sweep } from "./sweep.ts";

export interface CollectorParts {
  readonly store: ResourceStore;
  readonly upkeep: Pick<TrashUpkeep, "expire">;
  readonly disk: Pick<Disk, "measureImages" | "measureFiles" | "space" | "releaseImages">;
  readonly buildCache: Pick<BuildCache, "remove" | "removeSpent">;
  readonly probe: ProcessProbe;
  readonly lookAtWorkspaces: () => WorkspaceFiles;
  /** Completes what the registry knows of workspaces and of who uses what, each time that it agrees with the engine. */
  readonly afterReconciling: (listing: Listing) => void;
  /** Records the use that the engine's events show, up to now. */
  readonly catchUpOnEvents: () => Promise<void>;
}

export interface PassOptions {
  readonly policy: Policy;
  readonly apply: boolean;
  /** Every stopped sandbox and every pack too. */
  readonly all?: boolean;
  readonly goal?: EvictionGoal;
  /**
   * Whose files are measured before the plan, if they may have changed: everything's, or only those with these keys.
   * Room that is needed on the last sizes is made before that, and an `urgent` pass measures no files at all.
   */
  readonly measure?: "all" | "urgent" | ReadonlySet<string>;
  /** Nobody is waiting for its figures, so what runs is measured only once the disk has changed by much. */
  readonly unattended?: boolean;
  /** Only the data with these keys may go to the trash. Left out, all that is due does. */
  readonly trashOnly?: ReadonlySet<string>;
  readonly wishes?: TrashWishes;
  /** For a dry run: changes to the registry to plan with. They are undone. */
  readonly assuming?: () => void;
}

/** One round's report. `trashIsDue`: it left out steps that send data to the trash. */
type Round = PassReport & { readonly trashIsDue: boolean };

/** The sizes of what idles may be out by this share of the ceiling. */
const SIZE_TOLERANCE = 0.001;

/** One object's refusal is noted and the pass goes on. An engine that is away ends it. */
function tolerate<T>(errors: string[], subject: string, work: Promise<T>): Promise<T | undefined> {
  return work.catch((error) =>
    hasCode(error, "engine.refused") ? void errors.push(`${subject}: ${messageOf(error)}`) : Promise.reject(error)
  );
}

/** Inventory, plan and guarded removal, one round at a time. */
export class Collector {
  readonly #parts: CollectorParts;
  readonly #passes = new KeyedLock();
  readonly #watchers = new Set<Removed[]>();

  constructor(parts: CollectorParts) {
    this.#parts = parts;
  }

  async pass(options: PassOptions): Promise<PassReport> {
    const { store: { registry, pause, clock }, disk } = this.#parts;
    const { policy, apply, goal = {}, measure = "all", unattended } = options;
    const hadForks = registry.sandboxes.all().some(({ parent }) => parent);
    if (apply && measure !== "urgent") await settleAbandoned(this.#parts.store).catch(ignoring("engine.refused"));
    await this.#parts.catchUpOnEvents().catch(ignoring("engine.refused"));
    const listedAt = clock.now();
    const listing = await this.#alone(() => this.reconcile());
    await lookAtOthers(this.#parts.store, listing, listedAt, policy).catch(ignoring("engine.refused"));
    if (measure !== "urgent") await lookCloser(this.#parts.store, listing, policy).catch(ignoring("engine.refused"));
    const space = await disk.space("now");
    const isPressed = (now: Space | undefined): boolean =>
      apply && goal.freeBytes === undefined && this.#isPressed(options, now);
    let report: PassReport | undefined = isPressed(space) ? await this.#round(options) : undefined;
    if (report && measure === "urgent" && !isPressed(await disk.space("now"))) return report;

    // No lock is held meanwhile, so a pass that must make room can overtake this one.
    const errors: string[] = [];
    const measured = report?.removed.length ? await this.#alone(() => this.reconcile()) : listing;
    if (measure !== "urgent") {
      const idle = Math.max(
        MIB,
        Math.min(policy.shared_cache_ceiling, space?.engine.totalBytes ?? Infinity) * SIZE_TOLERANCE,
      );
      const toleranceBytes = { idle, running: unattended ? idle : MIB };
      if (measure === "all") await pause("measuring");
      const countFiles = isShortOfInodes(space?.engine) &&
        pressureOf({ count: 0, bytes: 0, space }, policy, goal).floor;
      const walk = {
        space,
        toleranceBytes,
        countFiles,
        managesEngine: policy.manage === "engine",
        only: measure === "all" ? undefined : measure,
      };
      await tolerate(errors, "measuring", disk.measureFiles(measured, walk));
    }
    await tolerate(errors, "measuring", disk.measureImages(measured, policy));
    let last = await this.#round(options);
    report = joinReports(report, { ...last, errors: [...errors, ...last.errors] });
    // The layers of others' images may stay on as build cache, which shows only once the images have gone.
    const mayHaveMore = (round: Round): boolean =>
      policy.manage === "engine" && round.removed.some(({ kind }) => kind === "image");
    while (apply && goal.freeBytes === undefined && measure !== "urgent" && mayHaveMore(last)) {
      last = await this.#round(options);
      report = joinReports(report, last);
    }
    if (last.trashIsDue && measure !== "urgent") {
      last = await this.#round(options, "with-trash");
      report = joinReports(report, last);
    }
    // Forks go with their parent, which they can be seen to have lost only once it has gone.
    while (apply && hadForks && last.removed.some(({ kind }) => kind === "container")) {
      last = await this.#round({ ...options, goal: { ...goal, freeBytes: undefined } });
      report = joinReports(report, last);
    }
    return report;
  }

  async #alone<T>(work: () => Promise<T>): Promise<T> {
    using _lock = await this.#passes.acquire("pass");
    return await work();
  }

  /** Whether a limit is crossed, going by the last sizes. */
  #isPressed({ policy, goal }: PassOptions, space: Space | undefined): boolean {
    const { registry } = this.#parts.store;
    const rows = registry.resources.all();
    const bytes = totalBytes([...rows, ...registry.get(MEASUREMENT)?.cacheGroups ?? []]);
    const pressure = pressureOf({ count: rows.filter((row) => !isMarker(row)).length, bytes, space }, policy, goal);
    return pressure.count || pressure.bytes || pressure.floor || pressure.reserve;
  }

  /** Gathers what any pass removes from now on. */
  watchRemovals(): Disposable & { readonly removed: readonly Removed[] } {
    const removed: Removed[] = [];
    this.#watchers.add(removed);
    return { removed, [Symbol.dispose]: () => void this.#watchers.delete(removed) };
  }

  /** Archiving can take minutes, so a round that does any holds no lock that making room would wait for. */
  async #round(options: PassOptions, reach: "caches" | "with-trash" = "caches"): Promise<Round> {
    const { policy, apply, goal = {}, assuming, all, measure, trashOnly, wishes } = options;
    const { store, disk, lookAtWorkspaces, probe } = this.#parts;
    const { registry, clock, pause, engine: { objects } } = store;
    using _lock = reach === "caches" ? await this.#passes.acquire("pass") : undefined;
    const errors: string[] = [];
    const tolerating = <T>(subject: string, work: Promise<T>): Promise<T | undefined> =>
      tolerate(errors, subject, work);

    await releaseLapsedLeases(store, probe);
    registry.ifWritable(() =>
      recordPins(registry, new Declarations(readRecords(registry), lookAtWorkspaces()).pins(), clock.now())
    );
    if (apply) await tolerating("writing a marker", writeMarkers(store));
    const now = clock.now();
    const stored = assuming
      ? registry.database.dryRun(() => (assuming(), readRecords(registry)))
      : readRecords(registry);
    // A preview of `manage = "engine"` shows what goes once that has been on for `min_age`.
    const isPreview = !apply && store.policy().manage !== "engine";
    const records = isPreview ? { ...stored, watchedSince: -Infinity } : stored;
    const listing = await objects.list();
    const inventory = takeInventory(records, listing, lookAtWorkspaces(), policy, now);
    const whole = plan(inventory, policy, now, all);
    const only = (fits: (step: Step) => boolean): Plan => ({
      ...whole,
      due: whole.due.filter(fits),
      evictable: whole.evictable.filter(fits),
    });
    const isAsked = (step: Step): boolean => !needsTrash(step) || (trashOnly?.has(step.facts.key) ?? true);
    const decided = only((step) => apply && reach === "caches" ? !needsTrash(step) : isAsked(step));
    const before = usageOf(inventory, await disk.space("now"));
    await pause("planned");

    let unproven = 0;
    const rows = new Map(records.resources.map((row) => [row.key, row]));
    const stop = async ({ key }: ResourceFacts, beforeRemoval?: RemoveReason): Promise<Outcome> => {
      const row = rows.get(key);
      return row ? await store.remover.stop(row, beforeRemoval) : "unproven";
    };
    const leftAsCache = new Map<string, number>();
    const removeOne = removing(this.#parts, records, listing, { ...wishes, policy }, leftAsCache);
    const reportOf = (facts: ResourceFacts, reason: RemoveReason): Removed =>
      removalOf(facts, reason, leftAsCache.get(facts.key));
    const succeeds = async (facts: ResourceFacts, work: Promise<Outcome>): Promise<boolean> => {
      const outcome = await tolerating(facts.name, work);
      if (outcome === "unproven") unproven++;
      return outcome === "done";
    };
    const { floor, reserve } = pressureOf(before, policy, goal);
    const isShort = floor || reserve;
    const remove = async (facts: ResourceFacts, reason: RemoveReason): Promise<boolean> => {
      const gone = await succeeds(facts, removeOne(facts, reason));
      if (gone) this.#watchers.forEach((watcher) => watcher.push(reportOf(facts, reason)));
      return gone;
    };
    if (apply && goal.freeBytes === undefined) {
      const services = decided.due.filter(({ facts }) => facts.running && facts.purpose === "service");
      // A failure here comes again, and is reported, when the container is removed.
      await Promise.allSettled(services.map(({ facts, reason }) => stop(facts, reason)));
    }
    const { removed, usage } = apply
      ? await sweep(decided, before, policy, goal, {
        remove,
        space: () => disk.space(isShort ? "now" : "passive"),
      })
      : await dryRun(decided, before, policy, goal);

    const wouldGo = apply && reach === "caches" ? await dryRun(only(isAsked), before, policy, goal) : undefined;
    const trashIsDue = wouldGo?.removed.values().some(({ facts }) => facts.retention === "kept") ?? false;
    const writer = measure === "urgent" ? "running" : registry.get(HELD_WRITERS)?.length ? "held" : undefined;
    const expired = await tolerating("emptying the trash", this.#parts.upkeep.expire(policy, apply, writer));
    const expiredArchives = (expired ?? []).map(({ name }) => name);
    const kept = inventory.filter(({ key }) => !removed.has(key));
    const stopped: string[] = [];
    for (const facts of kept.filter(({ key }) => decided.verdicts.get(key)?.action === "stop")) {
      if (!apply || await succeeds(facts, stop(facts))) stopped.push(facts.name);
    }
    if (apply) {
      // What images share is charged afresh, and the figures that `status` shows are those after the pass.
      if (removed.size > 0 && measure !== "urgent") {
        await tolerating("measuring", disk.measureImages(await this.reconcile(), policy));
      }
      if (measure !== "urgent") {
        await trashAbandonedSnapshots(store, policy);
        await tolerating("tidying the trash", tidyTrash(store, listing));
      }
      registry.ifWritable(() => {
        forgetFinished(store, policy);
        if (measure !== "urgent") recordSizes(registry, workspaceLookup(inventory), clock.now());
        registry.history.sample({
          at: clock.now(),
          managedBytes: usage.bytes,
          freeBytes: usage.space?.engine.freeBytes ?? null,
        });
      });
    }
    return {
      stopped,
      removed: [...removed.values()].map(({ facts, reason }) => reportOf(facts, reason)),
      expiredArchives,
      kept: kept.length,
      unproven,
      errors,
      advisories: goal.freeBytes === undefined
        ? advisories(usage, policy, kept, unmanagedBytes(records.measurement, inventory))
        : [],
      others: totalsOfOthers(inventory),
      managedBytes: usage.bytes,
      trashIsDue,
      waitingBytes: this.#waitingBytes(policy, now),
      nextDueAt: nextDueAt(kept, decided, now),
    };
  }

  #waitingBytes(policy: Policy, now: number): number {
    const { store: { registry }, lookAtWorkspaces } = this.#parts;
    if (!registry.get(MEASUREMENT)?.cacheGroups.some(({ invalidatedBytes }) => invalidatedBytes !== undefined)) {
      return 0;
    }
    return totalBytes(
      takeInventory(readRecords(registry), undefined, lookAtWorkspaces(), policy, now).filter(isWaitingCache),
    );
  }

  /** Removes the oldest network that no container refers to. Returns whether there was one. */
  async evictNetwork(policy: Policy): Promise<boolean> {
    const { store: { registry, clock, remover, engine: { objects } }, lookAtWorkspaces } = this.#parts;
    const records = readRecords(registry);
    const inventory = takeInventory(records, await objects.list(), lookAtWorkspaces(), policy, clock.now());
    for (const { key } of emptyNetworks(inventory, policy, clock.now())) {
      const row = records.resources.find((resource) => resource.key === key);
      if (row && await remover.remove(row, { by: "plan", reason: "pressure" }) === "done") return true;
    }
    return false;
  }

  /** Removes what `choose` picks from a fresh inventory, and returns what went. What `workspace` uses is measured first. */
  async prune(
    wishes: TrashWishes & { readonly policy: Policy },
    workspace: string,
    choose: (inventory: readonly ResourceFacts[], records: RegistryState, listing: Listing) => ResourceFacts[],
  ): Promise<ResourceFacts[]> {
    const { store: { registry, clock, engine: { objects } }, disk, lookAtWorkspaces } = this.#parts;
    const measured = await this.#alone(() => this.reconcile());
    const { policy } = wishes;
    await lookCloser(this.#parts.store, measured, policy);
    const caches = registry.uses.of(workspace).map(({ resource }) => resource);
    const toleranceBytes = { running: Infinity, idle: Infinity };
    await disk.measureFiles(measured, { space: await disk.space(), toleranceBytes, only: new Set(caches) });
    await disk.measureImages(measured, policy);
    const removed: ResourceFacts[] = [];
    const unfit = new Set<string>();
    // An image that goes may free the one below it.
    for (let before = -1; before < removed.length;) {
      before = removed.length;
      const records = readRecords(registry);
      const listing = await objects.list();
      const inventory = takeInventory(records, listing, lookAtWorkspaces(), policy, clock.now())
        .filter((facts) => !unfit.has(facts.key) && !removed.some(({ key }) => key === facts.key));
      const remove = removing(this.#parts, records, listing, wishes);
      for (const facts of choose(inventory, records, listing)) {
        const outcome = await remove(facts, "pruned");
        if (outcome === "done") removed.push(facts);
        if (outcome === "unfit") unfit.add(facts.key);
      }
    }
    return removed;
  }

  /** Returns the listing that the registry now agrees with. */
  async reconcile(): Promise<Listing> {
    const { store: { registry, clock, policy, engine: { objects } }, afterReconciling, lookAtWorkspaces } = this.#parts;
    const records = readRecords(registry);
    const listing = await objects.list();
    const differences = compare(records, listing);
    registry.ifWritable(() => {
      reconcile(registry, differences, clock.now());
      afterReconciling(listing);
      noteListing(registry, listing, lookAtWorkspaces(), policy(), clock.now());
      forgetLostCreations(this.#parts.store);
    });
    return listing;
  }

  /** Removes a workspace's replaced sandboxes once they have drained. The engine is not asked unless there is one. */
  async retireSandboxes(workspace: string): Promise<void> {
    const { registry, remover } = this.#parts.store;
    const uses = registry.uses.of(workspace).filter(({ resource }) => resource.startsWith("container:"));
    const resources = uses.flatMap(({ resource }) => registry.resources.get(resource) ?? []);
    if (resources.length === 0) return;
    const workspaces = [registry.workspaces.get(workspace) ?? []].flat();
    const present: WorkspaceFiles = {
      whereIs: ({ directory }) => ({ state: "present", directory }),
      manifests: () => [],
      declaredCaches: () => [],
    };
    const claims = new Claims({ registryId: registry.id, resources, uses, workspaces, sandboxes: [] }, present, "auto");
    for (
      const resource of resources.filter((one) => one.purpose === "sandbox" && claims.of(one, false) === "superseded")
    ) {
      await remover.remove(resource, { by: "plan", reason: "superseded" });
    }
  }
}
