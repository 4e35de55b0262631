// The only code that can reach the engine's delete calls. It trusts nothing that its caller saw: each object is
// inspected again, and each caller states why it may delete.
import { isDeepStrictEqual } from "node:util";
import { DAY, HOUR, MINUTE, SECOND } from "../base/clock.ts";
import { KeyedLock } from "../base/keyed_lock.ts";
import { waitAtMost } from "../base/wait_at_most.ts";
import { LONGEST_STOP_WAIT_MS } from "../engine/api.ts";
import type { CacheRecord } from "../engine/buildkit/cache_records.ts";
import { DELETER } from "../engine/deleter.ts";
import { type Container, type EngineObject, isRunning, nameOf, type Removal, type Volume } from "../engine/objects.ts";
import { isIncomplete, type Resource, resourceKey } from "../model/resource.ts";
import { lookOnceMore, noteInspection } from "./observations.ts";
import { volumesOf } from "./operations.ts";
import { hasOthersTag, heldBy, isProven } from "./proof.ts";
import type { ResourceStore } from "./store.ts";
import { VolumeUsed } from "./trash/archiver.ts";
import { type Archiving, TrashOverflow, type TrashWishes } from "./trash/trash.ts";

export type RemoveReason =
  | "superseded"
  | "workspace-done"
  | "workspace-gone"
  | "idle"
  | "orphaned"
  | "surplus"
  | "interrupted"
  | "pruned"
  | "cleaned"
  | "overdue"
  | "pressure";

export type Authority =
  /** The collector decided so on this revision of the row. `asData`: knowing that it is data, which goes to the trash. */
  | { readonly by: "plan"; readonly reason: RemoveReason; readonly asData?: boolean }
  /** The caller made it, and nobody else has used it. Only the caller's own lease may hold it. */
  | { readonly by: "creator"; readonly requestId?: number }
  /** The user asked for it, as with `clean` or `pack rm`. With `onlyIdle`, a sandbox that runs stays. */
  | { readonly by: "consent"; readonly onlyIdle?: boolean }
  /** The policy says `manage = "engine"`, and the plan found the object idle. */
  | { readonly by: "policy" }
  /** The object is half deleted or half filled, so no request has been given it. A waiting request may hold a lease. */
  | { readonly by: "incomplete" };

type By<Name extends Authority["by"]> = Extract<Authority, { by: Name }>;

/** `leased`: a request has it, or has had it since the caller looked. `in-use`: something outside bosn has. `unfit`: the trash has no room for it. */
export type Outcome = "done" | "leased" | "in-use" | "unproven" | "unfit";

export interface HowToRemove {
  /** An image that has other tags only loses this one. */
  readonly tag?: string;
  /** If set, the object goes to the trash before it is removed. */
  readonly archive?: Archiving;
  /**
   * For what is not ours: it must not run, be newer or have a new name, and a container leaves its volumes.
   * A volume's lock must be free, so the caller must not hold it.
   */
  readonly onlyIdle?: boolean;
}

const STOPS_SERVICES: readonly RemoveReason[] = ["workspace-done", "workspace-gone", "interrupted", "overdue"];
/** A pass does not try again sooner to archive what did not fit. */
const UNFIT_FOR_MS = 6 * HOUR;
/** A pass waits this long for an overdue container, whose removal then goes on without the pass. */
const OVERDUE_AWAITED_MS = SECOND;
/** The engine kills a container at its stop timeout. One that still runs this much later was never asked to stop. */
const STOP_MARGIN_MS = MINUTE;
const SELF_REMOVAL_POLLS = 100;
const SELF_REMOVAL_POLL_MS = 100;

export class Remover {
  readonly #stoppingOverdue = new Set<string>();
  readonly #store: ResourceStore;
  /** Two removals of one resource wait for each other, though neither waits for a request. */
  readonly #removals = new KeyedLock();

  constructor(store: ResourceStore) {
    this.#store = store;
  }

  /** Deletes a resource and forgets its row. Data goes to the trash, or stays if it does not fit there. */
  remove(
    resource: Resource,
    authority: By<"plan" | "creator" | "consent">,
    wishes: TrashWishes = {},
  ): Promise<Outcome> {
    const { registry: { resources } } = this.#store;
    const requestId = authority.by === "creator" ? authority.requestId : undefined;
    return this.#guarded(resource, requestId, async (object) => {
      if (authority.by === "creator") return await this.#removeAndForget(resource, object);
      const reason = authority.by === "plan" ? authority.reason : "cleaned";
      // A removal that was cut short has its entry from before that, unless the volume has got its files back since.
      if (!object || isIncomplete(resources.get(resource.key))) {
        return await this.#removeAndForget(resource, object, reason);
      }

      const hadNews = await lookOnceMore(this.#store, resource, object);
      if (hadNews && authority.by === "plan") return "leased";
      if (object.kind === "container") {
        const mayStop = resource.purpose === "service" ? STOPS_SERVICES.includes(reason) : !("onlyIdle" in authority);
        // Someone may have started it since the plan, without passing the door.
        if (isRunning(object) && !mayStop) return "in-use";
        if (reason === "overdue" && !this.#isSameRun(object)) return "leased";
        if (resource.purpose === "service" && reason === "idle" && this.#ranSinceLastUse(resource, object)) {
          return "leased";
        }
      }

      const row = resources.get(resource.key) ?? resource;
      const isData = this.#store.classifier(wishes.policy).groundOf(row, object) === undefined;
      if (!isData) return await this.#removeAndForget(row, object, reason);
      if (authority.by === "plan" && !authority.asData) return "leased";
      return await this.#trashResource(row, object, reason, wishes);
    });
  }

  /** A container takes its anonymous data along, since nothing else could give those volumes back to it. */
  async #trashResource(
    row: Resource,
    object: EngineObject,
    reason: RemoveReason,
    wishes: TrashWishes,
  ): Promise<Outcome> {
    const { registry, engine: { objects }, trash, pauses, clock } = this.#store;
    await using held = new AsyncDisposableStack();
    if (object.kind === "image" && hasOthersTag(row, object) && reason !== "cleaned") return "in-use";
    // Stopping a container that was run with --rm would delete what is to be archived.
    const isPaused = object.kind === "container" && isRunning(object) && object.details?.removesItself === true;
    const pause = isPaused ? held.use(new AsyncDisposableStack()) : undefined;
    pause?.use(await pauses.hold([object.id]));
    if (object.kind === "container" && !isPaused && !await this.#stopOnce(object)) return "in-use";
    const along = object.kind === "container" ? await this.#takeAnonymousData(row, object, held) : [];
    if (!along) return "leased";

    const [use] = registry.uses.on(row.key).sort((a, b) => b.requestId - a.requestId);
    const from = (use && registry.workspaces.get(use.workspace)?.directory) ?? "";
    const remove = async (): Promise<Outcome> => {
      const now = object.kind === "container" ? await objects.container(object.id) : undefined;
      if (object.kind === "container" && now && now.details?.startedAt !== object.details?.startedAt) return "in-use";
      await pause?.disposeAsync();
      const outcome = await this.#removeAndForget(row, object, reason);
      if (
        outcome === "done" && object.kind === "container" && !row.project && !row.evidence.oneShot && !wishes.noTrash
      ) {
        const neededByTrashUntil = clock.now() + (wishes.policy ?? this.#store.policy()).trash_ttl * SECOND;
        registry.ifWritable(() =>
          registry.resources.note(resourceKey("image", object.imageId), { neededByTrashUntil })
        );
      }
      for (const one of outcome === "done" ? along : []) await this.#removeAndForget(one.row, one.volume, reason);
      return outcome;
    };
    try {
      return await trash.around(
        [...along.map(({ volume }) => volume), object],
        { ...wishes, from, by: reason, isOneShot: row.evidence.oneShot !== undefined },
        remove,
      );
    } catch (error) {
      if (error instanceof VolumeUsed) return "in-use";
      if (!(error instanceof TrashOverflow)) throw error;
      const unfit = { cause: error.reason, until: clock.now() + UNFIT_FOR_MS };
      registry.ifWritable(() => registry.resources.note(row.key, { unfit }));
      return "unfit";
    }
  }

  /** Locks the anonymous data volumes that only this container has had. Undefined if a request is using one. */
  async #takeAnonymousData(
    { key }: Resource,
    container: Container,
    held: AsyncDisposableStack,
  ): Promise<{ row: Resource; volume: Volume }[] | undefined> {
    const { registry, registry: { resources }, engine: { objects }, locks } = this.#store;
    const classifier = this.#store.classifier();
    const rows = classifier.anonymousData(container).flatMap((name) =>
      resources.get(resourceKey("volume", name)) ?? []
    );
    const others = rows.length > 0 ? (await objects.containers()).filter(({ id }) => id !== container.id) : [];
    const users = classifier.usersOf(key).map(({ id }) => id);
    const taken = [];
    for (const row of rows) {
      const isShared = others.some(({ volumes }) => volumes.includes(row.name)) ||
        classifier.usersOf(row.key).some(({ id }) => !users.includes(id));
      if (isShared || row.state !== "live") continue;
      if (!held.use(await locks.tryAcquire(row.key)) || !resources.isUntouched(row)) return undefined;
      const volume = await objects.volume(row.name);
      if (volume && isProven(row, volume, registry.id)) taken.push({ row, volume });
    }
    return taken;
  }

  /** Returns whether the container has stopped. It gets one stop signal, however long it takes to act on that. */
  async #stopOnce(container: Container): Promise<boolean> {
    const { registry, registry: { resources }, engine: { objects }, clock } = this.#store;
    if (container.state === "stopped") return true;
    const row = resources.get(resourceKey("container", container.id));
    if (!row) return await objects.stop(container.id).then(() => true);
    if (clock.now() < (row.evidence.stoppingUntil ?? 0)) return false;

    const seconds = container.details?.stopTimeoutSeconds ?? 0;
    const note = (stoppingUntil?: number): void =>
      registry.ifWritable(() => resources.note(row.key, { stoppingUntil }));
    // The call waits out a shorter timeout, so only a longer one can be left running.
    const isPatient = seconds < 0 || seconds * SECOND > LONGEST_STOP_WAIT_MS;
    if (isPatient) note(clock.now() + (seconds < 0 ? DAY : seconds * SECOND + STOP_MARGIN_MS));
    await objects.stop(container.id);
    const left = isPatient ? await objects.container(container.id) : undefined;
    if (left && isRunning(left)) return false;
    note(undefined);
    return true;
  }

  async #removeAndForget(
    resource: Resource,
    object: EngineObject | undefined,
    reason?: RemoveReason,
  ): Promise<Outcome> {
    const { registry, pause } = this.#store;
    // The lock is what keeps leases out. The record is for the next daemon, should this one die here.
    registry.ifWritable(() => registry.resources.setState(resource.key, "removing"));
    if (reason) await pause("condemned");
    const removal = object ? await this.#deleteResource(resource, object, reason) : "removed";
    if (reason) await pause("removed");
    if (removal === "in-use") {
      registry.ifWritable(() => registry.resources.setState(resource.key, resource.state));
      return "in-use";
    }
    registry.ifWritable(() => registry.resources.forget(resource.key));
    if (reason) this.#record("removed", resource, reason);
    return "done";
  }

  /** Deletes an object that has no row, or whose lock the caller holds, if it is still as it was `seen`. */
  async removeAsSeen(
    seen: EngineObject,
    authority: Exclude<Authority, By<"plan">>,
    how: HowToRemove = {},
  ): Promise<Outcome> {
    const { registry: { resources }, engine: { objects }, trash, locks } = this.#store;
    const { tag, archive, onlyIdle } = how;
    if (this.#store.isSuperseded) return "leased";
    // A volume that is being restored has no row and no lease. Only its lock shows that it is in use.
    const needsLock = onlyIdle && seen.kind === "volume";
    using lock = needsLock ? await locks.tryAcquire(resourceKey("volume", seen.id)) : undefined;
    if (needsLock && !lock) return "leased";
    const object = await objects[seen.kind](tag ?? seen.id);
    if (!object) return "done";
    const createdAt = (one: EngineObject): string | undefined => one.kind === "volume" ? one.createdAt : undefined;
    if (object.id !== seen.id || !isDeepStrictEqual(object.labels, seen.labels)) return "unproven";
    if (
      onlyIdle && (createdAt(object) !== createdAt(seen) || object.names.some((name) => !seen.names.includes(name)))
    ) {
      return "unproven";
    }
    if ((onlyIdle && isRunning(object)) || await this.#hasOthersExec(object)) return "in-use";
    const own = authority.by === "creator" ? authority.requestId : undefined;
    const isLeased = [object.id, ...object.names].some((one) => resources.isLeased(resourceKey(object.kind, one), own));
    const onlyUntags = tag !== undefined && object.names.length > 1;
    if (isLeased && !onlyUntags && authority.by !== "incomplete") return "leased";
    const remove = async (): Promise<Outcome> => {
      const removal = object.kind === "image" && onlyIdle
        ? await this.#deleteWithTags(object)
        : await this.#delete(object, { tag, volumes: onlyIdle ? "stay" : undefined });
      return removal === "removed" ? "done" : "in-use";
    };
    if (!archive) return await remove();
    // A container that was started while it was archived has files that the archive lacks.
    const removeIfUnchanged = async (): Promise<Outcome> => {
      const now = object.kind === "container" ? await objects.container(object.id) : undefined;
      const hasRun = object.kind === "container" && now && now.details?.startedAt !== object.details?.startedAt;
      return hasRun ? "in-use" : await remove();
    };
    return await trash.around([object], archive, removeIfUnchanged).catch((error) =>
      error instanceof TrashOverflow ? "unfit" : error instanceof VolumeUsed ? "in-use" : Promise.reject(error)
    );
  }

  /** Under `manage = "engine"`, deletes what someone else made, unless it has been used since the plan saw `lastUsedAt`. */
  async removeOthers(seen: EngineObject, lastUsedAt: number, reason: RemoveReason): Promise<Outcome> {
    const { registry, outsideUses, engine: { objects } } = this.#store;
    await outsideUses.settle();
    const key = resourceKey(seen.kind, seen.id);
    if (this.#store.isSuperseded || registry.resources.get(key)) return "leased";
    const remove = async (): Promise<Outcome> => {
      const outcome = await this.removeAsSeen(seen, { by: "policy" }, { onlyIdle: true });
      if (outcome === "done") this.#record("removed", { name: nameOf(seen) }, reason);
      return outcome;
    };
    if (reason !== "overdue" || !isRunning(seen)) {
      return (registry.sightings.get(key)?.lastUsedAt ?? Infinity) > lastUsedAt ? "leased" : await remove();
    }
    const container = await objects.container(seen.id);
    if (this.#stoppingOverdue.has(seen.id) || (container && !this.#isSameRun(container))) return "leased";
    // A container that ignores its stop signal has its whole grace period, but jobs go on filling the disk meanwhile.
    let outcome: Outcome = "leased";
    this.#stoppingOverdue.add(seen.id);
    const ending = objects.stop(seen.id).then(remove).then((result) => void (outcome = result))
      .finally(() => this.#stoppingOverdue.delete(seen.id));
    await waitAtMost(ending, OVERDUE_AWAITED_MS);
    return outcome;
  }

  /** Whether the container is still in the run that `max_container_age` judged, and still has no restart policy. */
  #isSameRun({ id, details }: Container): boolean {
    const since = this.#store.registry.sightings.get(resourceKey("container", id))?.runningSince;
    return details?.hasRestartPolicy === false && Date.parse(details.startedAt) === since;
  }

  /** Has a buildx builder drop the cache that has been idle for that long. The builder itself checks each record. */
  async trimBuilder(containerId: string, idleMs: number, _authority: By<"policy">): Promise<void> {
    if (!this.#store.isSuperseded) await this.#store.engine[DELETER].trimBuilder(containerId, idleMs);
  }

  /** Build cache takes no labels, so only the ledger or the user can say that it may go. Returns the ids of those that went. */
  removeCacheRecords(
    records: readonly CacheRecord[],
    _authority: { readonly by: "ledger" | "consent" },
  ): Promise<Set<string>> {
    return this.#store.engine[DELETER].removeCacheRecords(this.#store.isSuperseded ? [] : records);
  }

  /** Stops an idle sandbox or, with a reason, a service that is about to be removed for it. */
  stop(resource: Resource, beforeRemoval?: RemoveReason): Promise<Outcome> {
    return this.#guarded(resource, undefined, async (object) => {
      if (beforeRemoval && (beforeRemoval === "overdue" || !STOPS_SERVICES.includes(beforeRemoval))) return "in-use";
      if (object?.kind === "container" && beforeRemoval) {
        // `remove` archives such a container before it stops it, and checks that the plan still holds.
        const isStale = noteInspection(this.#store.registry, resource, object);
        if (isStale || object.details?.removesItself) return "in-use";
      }
      if (object?.kind === "container" && !await this.#stopOnce(object)) return "in-use";
      if (!beforeRemoval) this.#record("stopped", resource, "idle");
      return "done";
    });
  }

  /** Stops a sandbox in which no command can start, so that the request can start it again. Nobody else may hold it. */
  stopUnusable(resource: Resource, requestId: number): Promise<Outcome> {
    return this.#guarded(resource, requestId, async (object) => {
      if (object) await this.#store.engine.objects.stop(object.id);
      this.#record("stopped", resource, "the engine had unmounted its files");
      return "done";
    });
  }

  async #guarded(
    resource: Resource,
    ownRequestId: number | undefined,
    act: (object: EngineObject | undefined) => Promise<Outcome>,
  ): Promise<Outcome> {
    const { registry, locks, operations, engine: { objects } } = this.#store;
    if (this.#store.isSuperseded) return "leased";
    using _removal = await this.#removals.acquire(resource.key);
    using lock = await locks.tryAcquire(resource.key);
    if (!lock || !registry.resources.isUntouched(resource, ownRequestId)) return "leased";
    const isUnsettled = operations.abandoned().some(({ value }) => volumesOf(value).includes(resource.name));
    if (isUnsettled && resource.kind === "volume") return "in-use";
    const object = await objects[resource.kind](resource.engineId ?? resource.name);
    if (object && !isProven(resource, object, registry.id)) {
      this.#record("skipped", resource, "its labels no longer show it to be ours");
      return "unproven";
    }
    // A service is stopped only when its work is over, and its health checks are execs too.
    if (object && resource.purpose !== "service" && await this.#hasOthersExec(object)) return "in-use";
    return await act(object);
  }

  /** The engine refuses to delete what is in use, but it would stop a container under someone's `docker exec`. */
  async #hasOthersExec(object: EngineObject): Promise<boolean> {
    return object.kind === "container" && object.state !== "stopped" &&
      await this.#store.engine.objects.hasOthersExec(object.id);
  }

  /** A service may run for days while no daemon does. It, and what it holds, were in use until it stopped. */
  #ranSinceLastUse({ key, lastUsedAt }: Resource, container: Container): boolean {
    const { registry: { resources }, clock } = this.#store;
    const { stoppedAt = 0 } = container.details ?? {};
    if (stoppedAt <= lastUsedAt) return false;
    for (const used of [key, ...heldBy(container)]) resources.seenInUse(used, Math.min(stoppedAt, clock.now()));
    return true;
  }

  async #deleteResource(resource: Resource, object: EngineObject, reason?: RemoveReason): Promise<Removal> {
    const { name, purpose } = resource;
    // A service's anonymous volumes may be kept data or someone else's. Those that are ours have rows of their own.
    if (object.kind !== "image") return await this.#delete(object, purpose === "service" ? { volumes: "stay" } : {});
    // `clean` has archived such an image with all its tags.
    if (hasOthersTag(resource, object) && !(purpose === "image" && reason === "cleaned")) {
      // The image is theirs now, so only the tags that bosn's users gave it go.
      const own = resource.proof === "name" ? [name] : resource.tags;
      if (purpose === "snapshot") return "in-use";
      for (const tag of own.filter((one) => object.names.includes(one))) {
        if (await this.#delete(object, { tag }) === "in-use") return "in-use";
      }
      return "removed";
    }
    return await this.#deleteWithTags(object);
  }

  async #deleteWithTags(image: EngineObject): Promise<Removal> {
    // Without force, the engine deletes by id only an image that has one tag at most.
    for (const tag of image.names.slice(1)) await this.#delete(image, { tag });
    return await this.#delete(image, {});
  }

  async #delete(object: EngineObject, { tag, volumes }: { tag?: string; volumes?: "stay" }): Promise<Removal> {
    const { engine: { objects, [DELETER]: deleter }, clock } = this.#store;
    if (object.kind === "network") return await deleter.removeNetwork(object);
    if (object.kind === "volume") return await deleter.removeVolume(object.id);
    if (object.kind === "image") return await deleter.removeImage(tag ?? object.id);
    if (object.state !== "stopped") {
      const now = volumes === "stay" ? await objects.container(object.id) : object;
      if (now && !await this.#stopOnce(now)) return "in-use";
    }
    for (let poll = 0; poll < SELF_REMOVAL_POLLS; poll++) {
      if (await deleter.removeContainer(object.id, volumes) === "removed") return "removed";
      // The engine refuses the call while a container that was run with --rm removes itself.
      if ((await objects.container(object.id))?.state === "running") break;
      await clock.sleep(SELF_REMOVAL_POLL_MS);
    }
    return "in-use";
  }

  #record(kind: string, { name }: Pick<Resource, "name">, detail: string): void {
    const { registry, clock } = this.#store;
    registry.ifWritable(() => registry.history.record({ at: clock.now(), kind, subject: name, detail }));
  }
}
