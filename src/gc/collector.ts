import { messageOf } from "../base/errors.ts";
import { KeyedLock } from "../base/keyed_lock.ts";
import type { Storage } from "../disk/types.ts";
import type { Listing, Objects } from "../engine/objects.ts";
import { isDoorClass } from "../model/labels.ts";
import type { ProcessProbe } from "../platform/process.ts";
import type { Policy } from "../policy/policy_keys.ts";
import { HELD_DOORS } from "../registry/doors.ts";
import type { Resource } from "../registry/resources.ts";
import { Claims } from "../resources/claims.ts";
import { Declarations } from "../resources/declarations.ts";
import { recordPins, writeMarkers } from "../resources/markers.ts";
import { compare, reconcile } from "../resources/reconcile.ts";
import { isAboutOneObject, type Outcome, Remover } from "../resources/remover.ts";
import type { ResourceStore } from "../resources/store.ts";
import type { WorkspaceFiles } from "../resources/workspace_files.ts";
import { locate } from "../scope/workspace.ts";
import { lapsedLeases, readRecords, type Records, takeInventory } from "./inventory.ts";
import { isWaitingCache, nextDueAt, plan, type RemoveReason, type ResourceFacts, type Wishes } from "./plan.ts";
import { advisories, type EvictionGoal, pressureOf, totalBytes, usageOf } from "./pressure.ts";
import { dryRun, sweep } from "./sweep.ts";

export interface CollectorParts {
  readonly store: ResourceStore;
  readonly objects: Objects;
  readonly storage: Storage;
  readonly probe: ProcessProbe;
  readonly lookAtWorkspaces: () => WorkspaceFiles;
  /** Completes what the registry knows of workspaces and of who uses what, each time that it agrees with the engine. */
  readonly afterReconciling: (listing: Listing) => void;
}

export interface PassOptions extends Wishes {
  readonly policy: Policy;
  readonly apply: boolean;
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

interface Actions {
  remove(facts: ResourceFacts, reason: RemoveReason): Promise<Outcome>;
  stop(facts: ResourceFacts): Promise<Outcome>;
  stopBeforeRemoval(facts: ResourceFacts, reason: RemoveReason): Promise<Outcome>;
}

function removalOf({ name, kind, role, workspace, bytes }: ResourceFacts, reason: RemoveReason): Removed {
  return { name, kind, workspace, bytes, reason, data: role === "door-kept" };
}

/** Inventory, plan, guarded removal: one pass at a time. */
export class Collector {
  readonly #parts: CollectorParts;
  readonly #remover: Remover;
  readonly #passes = new KeyedLock();
  readonly #watchers = new Set<Removed[]>();

  constructor(parts: CollectorParts) {
    this.#parts = parts;
    this.#remover = new Remover(parts.store, parts.objects);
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

  async #round({ policy, apply, goal = {}, assuming, ...wishes }: PassOptions): Promise<PassReport> {
    const { store, objects, storage, lookAtWorkspaces } = this.#parts;
    const { registry, clock, pause } = store;
    const errors: string[] = [];
    const tolerating = <T>(subject: string, work: Promise<T>): Promise<T | undefined> =>
      work.catch((error) =>
        isAboutOneObject(error) ? void errors.push(`${subject}: ${messageOf(error)}`) : Promise.reject(error)
      );

    await this.#releaseLapsedLeases();
    await tolerating("measuring", storage.measure(await this.reconcile(), policy.build_cache));
    registry.ifWritable(() =>
      recordPins(registry, new Declarations(readRecords(registry), lookAtWorkspaces()).pins(), clock.now())
    );
    if (apply) await tolerating("writing a marker", writeMarkers(store, objects));
    // Measuring is slow, so the plan is made on a fresh look.
    const now = clock.now();
    const records = assuming
      ? registry.database.dryRun(() => (assuming(), readRecords(registry)))
      : readRecords(registry);
    const inventory = takeInventory(records, await objects.list(), lookAtWorkspaces(), now);
    const decided = plan(inventory, policy, now, wishes);
    const before = usageOf(inventory, await storage.space("now"));
    await pause("planned");

    let unproven = 0;
    const act = this.#actions(records, policy);
    const succeeds = async (facts: ResourceFacts, work: Promise<Outcome>): Promise<boolean> => {
      const outcome = await tolerating(facts.name, work);
      if (outcome === "unproven") unproven++;
      return outcome === "done";
    };
    const { floor, reserve } = pressureOf(before, policy, goal);
    const isShort = floor || reserve;
    const remove = async (facts: ResourceFacts, reason: RemoveReason): Promise<boolean> => {
      const gone = await succeeds(facts, act.remove(facts, reason));
      if (gone) this.#watchers.forEach((watcher) => watcher.push(removalOf(facts, reason)));
      return gone;
    };
    if (apply && goal.freeBytes === undefined) {
      const services = decided.due.filter(({ facts }) => facts.running && isDoorClass(facts.role));
      // A failure here comes again, and is reported, when the container is removed.
      await Promise.allSettled(services.map(({ facts, reason }) => act.stopBeforeRemoval(facts, reason)));
    }
    const { removed, usage } = apply
      ? await sweep(decided, before, policy, goal, {
        remove,
        space: () => storage.space(isShort ? "now" : "passive"),
      })
      : await dryRun(decided, before, policy, goal);

    const kept = inventory.filter(({ key }) => !removed.has(key));
    const stopped: string[] = [];
    for (const facts of kept.filter(({ key }) => decided.verdicts.get(key)?.action === "stop")) {
      if (!apply || await succeeds(facts, act.stop(facts))) stopped.push(facts.name);
    }
    if (apply) {
      // What images share is charged afresh, and the figures that `status` shows are those after the pass.
      if (removed.size > 0) await tolerating("measuring", storage.measure(await this.reconcile(), policy.build_cache));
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
    choose: (inventory: readonly ResourceFacts[], records: Records, listing: Listing) => ResourceFacts[],
  ): Promise<ResourceFacts[]> {
    const { store: { registry, clock }, storage, objects, lookAtWorkspaces } = this.#parts;
    using _lock = await this.#passes.acquire("pass");
    await storage.measure(await this.reconcile(), policy.build_cache);
    const removed: ResourceFacts[] = [];
    // An image that goes may free the one below it.
    for (let before = -1; before < removed.length;) {
      before = removed.length;
      const records = readRecords(registry);
      const listing = await objects.list();
      const inventory = takeInventory(records, listing, lookAtWorkspaces(), clock.now())
        .filter((facts) => !removed.some(({ key }) => key === facts.key));
      const act = this.#actions(records, policy);
      for (const facts of choose(inventory, records, listing)) {
        if (await act.remove(facts, "pruned") === "done") removed.push(facts);
      }
    }
    return removed;
  }

  /** Returns the listing that the registry now agrees with. */
  async reconcile(): Promise<Listing> {
    const { store: { registry, clock }, objects, afterReconciling } = this.#parts;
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
    const { registry } = this.#parts.store;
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
      if (registry.resources.isUntouched(resource)) await this.#remover.remove(resource, "superseded");
    }
  }

  /** For an object whose removal was begun and not seen to end. */
  finishRemoval(resource: Resource): Promise<Outcome> {
    return this.#remover.remove(resource, "interrupted");
  }

  stop(sandbox: Resource): Promise<Outcome> {
    return this.#remover.stop(sandbox);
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
    registry.uses.forgetOld();
    registry.workspaces.forgetUnused([
      ...groups.flatMap(({ builder }) => builder?.workspace ?? []),
      ...(registry.get(HELD_DOORS) ?? []).map(({ owner }) => owner.workspace),
    ]);
  }

  #actions(
    records: Records,
    { build_cache: mode }: Policy,
  ): Actions {
    const { storage, store: { registry, clock } } = this.#parts;
    const resources = new Map(records.resources.map((resource) => [resource.key, resource]));
    const groups = new Map(records.measurement?.cacheGroups.map((group) => [group.key, group]));
    return {
      stop: async ({ key }) => {
        const resource = resources.get(key);
        return resource ? await this.#remover.stop(resource) : "unproven";
      },
      stopBeforeRemoval: async ({ key }, reason) => {
        const resource = resources.get(key);
        return resource ? await this.#remover.stopBeforeRemoval(resource, reason) : "unproven";
      },
      remove: async ({ key, kind, role, name }, reason) => {
        const [resource, group] = [resources.get(key), groups.get(key)];
        if (resource) {
          const outcome = await this.#remover.remove(resource, reason);
          // A replaced sandbox may have been retired since the plan, and what it held can then go in this pass too.
          if (outcome === "used" && role === "sandbox" && !registry.resources.get(key)) return "done";
          // Deleting a BuildKit image frees nothing until the cache that shares its layers goes too.
          const wasBuilt = role === "built" || (role === "door-cache" && kind === "image");
          if (outcome === "done" && wasBuilt) await storage.removeSpentCache(mode, reason === "pressure");
          return outcome;
        }
        if (!group || await storage.removeCache(group, mode) === "in-use") return "in-use";
        registry.ifWritable(() =>
          registry.history.record({ at: clock.now(), kind: "removed", subject: name, detail: reason })
        );
        return "done";
      },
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
