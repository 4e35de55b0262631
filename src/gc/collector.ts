import { hasCode, messageOf } from "../base/errors.ts";
import { KeyedLock } from "../base/keyed_lock.ts";
import { totalBytes } from "../base/units.ts";
import type { BuildCache } from "../buildcache/build_cache.ts";
import type { Disk } from "../disk/disk.ts";
import type { Listing } from "../engine/objects.ts";
import type { ProcessProbe } from "../platform/process.ts";
import type { Policy } from "../policy/policy_keys.ts";
import { HELD_DOORS } from "../registry/doors.ts";
import { Claims } from "../resources/claims.ts";
import { Declarations } from "../resources/declarations.ts";
import { recordPins, writeMarkers } from "../resources/markers.ts";
import { compare, reconcile } from "../resources/reconcile.ts";
import { readRecords, type RegistryState } from "../resources/records.ts";
import type { Outcome, RemoveReason } from "../resources/remover.ts";
import type { ResourceStore } from "../resources/store.ts";
import type { WorkspaceFiles } from "../resources/workspace_files.ts";
import { locate } from "../scope/workspace.ts";
import { lapsedLeases, takeInventory } from "./inventory.ts";
import { isWaitingCache, nextDueAt, plan, type ResourceFacts } from "./plan.ts";
import { advisories, type EvictionGoal, pressureOf, usageOf } from "./pressure.ts";
import { dryRun, sweep } from "./sweep.ts";

export interface CollectorParts {
  readonly store: ResourceStore;
  readonly disk: Pick<Disk, "measure" | "space">;
  readonly buildCache: Pick<BuildCache, "remove" | "removeSpent">;
  readonly probe: ProcessProbe;
  readonly lookAtWorkspaces: () => WorkspaceFiles;
  /** Completes what the registry knows of workspaces and of who uses what, each time that it agrees with the engine. */
  readonly afterReconciling: (listing: Listing) => void;
}

export interface PassOptions {
  readonly policy: Policy;
  readonly apply: boolean;
  /** Every stopped sandbox and every pack too. */
  readonly all?: boolean;
  readonly goal?: EvictionGoal;
  /** For a dry run: changes to the registry to plan with. They are undone. */
  readonly assuming?: () => void;
}

export interface Removed extends Pick<ResourceFacts, "name" | "kind" | "workspace" | "bytes"> {
  readonly reason: RemoveReason;
  /** It was kept data, and not a cache. */
  readonly data: boolean;
}

/** In a dry run, `stopped` and `removed` are what a real one would do. */
export interface PassReport {
  readonly stopped: readonly string[];
  readonly removed: readonly Removed[];
  readonly kept: number;
  readonly unproven: number;
  readonly errors: readonly string[];
  readonly advisories: readonly string[];
  readonly managedBytes: number;
  /** Build cache that is no longer needed, and stays since removing it would make other builds cold. */
  readonly waitingBytes: number;
  /** The earliest time at which a pass could find work if nothing happens meanwhile. */
  readonly nextDueAt: number;
}

function removalOf({ name, kind, retention, workspace, bytes }: ResourceFacts, reason: RemoveReason): Removed {
  return { name, kind, workspace, bytes, reason, data: retention === "kept" };
}

/** Inventory, plan, guarded removal: one pass at a time. */
export class Collector {
  readonly #parts: CollectorParts;
  readonly #passes = new KeyedLock();
  readonly #watchers = new Set<Removed[]>();

  constructor(parts: CollectorParts) {
    this.#parts = parts;
  }

  async pass(options: PassOptions): Promise<PassReport> {
    using _lock = await this.#passes.acquire("pass");
    const hadForks = this.#parts.store.registry.sandboxes.all().some(({ parent }) => parent);
    let report = await this.#round(options);
    // Forks go with their parent, which they can be seen to have lost only once it has gone.
    for (let last = report; options.apply && hadForks && last.removed.some(({ kind }) => kind === "container");) {
      last = await this.#round({ ...options, goal: { ...options.goal, freeBytes: undefined } });
      const joined = <T>(pick: (one: PassReport) => readonly T[]): T[] => [...pick(report), ...pick(last)];
      report = { ...last, removed: joined(({ removed }) => removed), stopped: joined(({ stopped }) => stopped) };
    }
    return report;
  }

  /** Gathers what any pass removes from now on. */
  watchRemovals(): Disposable & { readonly removed: readonly Removed[] } {
    const removed: Removed[] = [];
    this.#watchers.add(removed);
    return { removed, [Symbol.dispose]: () => void this.#watchers.delete(removed) };
  }

  async #round({ policy, apply, goal = {}, assuming, all }: PassOptions): Promise<PassReport> {
    const { store, disk, lookAtWorkspaces } = this.#parts;
    const { registry, clock, pause, engine: { objects } } = store;
    const errors: string[] = [];
    // One object's refusal is noted and the pass goes on. An engine that is away ends it.
    const tolerating = <T>(subject: string, work: Promise<T>): Promise<T | undefined> =>
      work.catch((error) =>
        hasCode(error, "engine.refused") ? void errors.push(`${subject}: ${messageOf(error)}`) : Promise.reject(error)
      );

    await this.#releaseLapsedLeases();
    await tolerating("measuring", disk.measure(await this.reconcile(), policy.build_cache));
    registry.ifWritable(() =>
      recordPins(registry, new Declarations(readRecords(registry), lookAtWorkspaces()).pins(), clock.now())
    );
    if (apply) await tolerating("writing a marker", writeMarkers(store));
    // Measuring is slow, so the plan is made on a fresh look.
    const now = clock.now();
    const records = assuming
      ? registry.database.dryRun(() => (assuming(), readRecords(registry)))
      : readRecords(registry);
    const inventory = takeInventory(records, await objects.list(), lookAtWorkspaces(), now);
    const decided = plan(inventory, policy, now, all);
    const before = usageOf(inventory, await disk.space("now"));
    await pause("planned");

    let unproven = 0;
    const rows = new Map(records.resources.map((row) => [row.key, row]));
    const stop = async ({ key }: ResourceFacts, beforeRemoval?: RemoveReason): Promise<Outcome> => {
      const row = rows.get(key);
      return row ? await store.remover.stop(row, beforeRemoval) : "unproven";
    };
    const removeOne = this.#removing(records, policy);
    const succeeds = async (facts: ResourceFacts, work: Promise<Outcome>): Promise<boolean> => {
      const outcome = await tolerating(facts.name, work);
      if (outcome === "unproven") unproven++;
      return outcome === "done";
    };
    const { floor, reserve } = pressureOf(before, policy, goal);
    const isShort = floor || reserve;
    const remove = async (facts: ResourceFacts, reason: RemoveReason): Promise<boolean> => {
      const gone = await succeeds(facts, removeOne(facts, reason));
      if (gone) this.#watchers.forEach((watcher) => watcher.push(removalOf(facts, reason)));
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

    const kept = inventory.filter(({ key }) => !removed.has(key));
    const stopped: string[] = [];
    for (const facts of kept.filter(({ key }) => decided.verdicts.get(key)?.action === "stop")) {
      if (!apply || await succeeds(facts, stop(facts))) stopped.push(facts.name);
    }
    if (apply) {
      // What images share is charged afresh, and the figures that `status` shows are those after the pass.
      if (removed.size > 0) await tolerating("measuring", disk.measure(await this.reconcile(), policy.build_cache));
      registry.ifWritable(() => {
        this.#forgetFinished();
        registry.history.sample({
          at: clock.now(),
          managedBytes: usage.bytes,
          freeBytes: usage.space?.engine.freeBytes ?? null,
        });
      });
    }
    return {
      stopped,
      removed: [...removed.values()].map(({ facts, reason }) => removalOf(facts, reason)),
      kept: kept.length,
      unproven,
      errors,
      advisories: goal.freeBytes === undefined ? advisories(usage, policy, kept) : [],
      managedBytes: usage.bytes,
      waitingBytes: totalBytes(
        takeInventory(readRecords(registry), undefined, lookAtWorkspaces(), now).filter(isWaitingCache),
      ),
      nextDueAt: nextDueAt(kept, decided, now),
    };
  }

  /** Removes what `choose` picks from a fresh inventory, and returns what went. */
  async prune(
    policy: Policy,
    choose: (inventory: readonly ResourceFacts[], records: RegistryState, listing: Listing) => ResourceFacts[],
  ): Promise<ResourceFacts[]> {
    const { store: { registry, clock, engine: { objects } }, disk, lookAtWorkspaces } = this.#parts;
    using _lock = await this.#passes.acquire("pass");
    await disk.measure(await this.reconcile(), policy.build_cache);
    const removed: ResourceFacts[] = [];
    // An image that goes may free the one below it.
    for (let before = -1; before < removed.length;) {
      before = removed.length;
      const records = readRecords(registry);
      const listing = await objects.list();
      const inventory = takeInventory(records, listing, lookAtWorkspaces(), clock.now())
        .filter((facts) => !removed.some(({ key }) => key === facts.key));
      const remove = this.#removing(records, policy);
      for (const facts of choose(inventory, records, listing)) {
        if (await remove(facts, "pruned") === "done") removed.push(facts);
      }
    }
    return removed;
  }

  /** Returns the listing that the registry now agrees with. */
  async reconcile(): Promise<Listing> {
    const { store: { registry, clock, engine: { objects } }, afterReconciling } = this.#parts;
    const records = readRecords(registry);
    const listing = await objects.list();
    const differences = compare(records, listing);
    registry.ifWritable(() => {
      reconcile(registry, differences, clock.now());
      afterReconciling(listing);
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
    };
    const claims = new Claims({ registryId: registry.id, resources, uses, workspaces, sandboxes: [] }, present);
    for (const resource of resources.filter((one) => claims.of(one) === "superseded")) {
      await remover.remove(resource, { by: "plan", reason: "superseded" });
    }
  }

  /** Keeps the registry bounded on a host where workspaces and sessions come and go. */
  #forgetFinished(): void {
    const { store: { registry }, lookAtWorkspaces } = this.#parts;
    const records = readRecords(registry);
    const claims = new Claims(records, lookAtWorkspaces());
    const withObjects = new Set(records.resources.map((resource) => claims.recordOf(resource)));
    for (const record of records.sandboxes) {
      // The choice of a pack outlasts the container.
      if (!withObjects.has(record) && (!record.snapshot || claims.isOver(record))) registry.sandboxes.forget(record);
    }
    registry.sandboxes.forgetSetups((worktree) => !locate(worktree)?.exists);
    const groups = records.measurement?.cacheGroups ?? [];
    registry.uses.forget(records.resources.flatMap((resource) => claims.needlessUses(resource)));
    registry.workspaces.forgetUnused([
      ...groups.flatMap(({ builder }) => builder?.workspace ?? []),
      ...(registry.get(HELD_DOORS) ?? []).map(({ owner }) => owner.workspace),
    ]);
  }

  #removing(
    records: RegistryState,
    { build_cache: mode }: Policy,
  ): (facts: ResourceFacts, reason: RemoveReason) => Promise<Outcome> {
    const { buildCache, store: { registry, clock, remover } } = this.#parts;
    const resources = new Map(records.resources.map((resource) => [resource.key, resource]));
    const groups = new Map(records.measurement?.cacheGroups.map((group) => [group.key, group]));
    return async ({ key, purpose, name }, reason) => {
      const [resource, group] = [resources.get(key), groups.get(key)];
      if (resource) {
        const outcome = await remover.remove(resource, { by: "plan", reason });
        // A replaced sandbox may have been retired since the plan, and what it held can then go in this pass too.
        if (outcome === "used" && purpose === "sandbox" && !registry.resources.get(key)) return "done";
        // Deleting a BuildKit image frees nothing until the cache that shares its layers goes too.
        const wasBuilt = purpose === "built" || purpose === "image";
        if (outcome === "done" && wasBuilt) await buildCache.removeSpent(mode, reason === "pressure");
        return outcome;
      }
      if (!group || await buildCache.remove(group, mode) === "in-use") return "in-use";
      registry.ifWritable(() =>
        registry.history.record({ at: clock.now(), kind: "removed", subject: name, detail: reason })
      );
      return "done";
    };
  }

  async #releaseLapsedLeases(): Promise<void> {
    const { store, probe } = this.#parts;
    const { registry, clock } = store;
    const leases = registry.leases.all();
    const lapsed = await lapsedLeases(leases.filter(({ requestId }) => !store.isOpen(requestId)), probe, clock.now());
    registry.ifWritable(() => {
      for (const { requestId } of leases) if (store.isOpen(requestId)) registry.leases.renew(requestId, clock.now());
      for (const { requestId } of lapsed) registry.leases.release(requestId, clock.now());
    });
  }
}
