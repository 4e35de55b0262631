// The only code that can reach the engine's delete calls. It trusts nothing that its caller saw: each object is
// inspected again, and each caller states why it may delete.
import { isDeepStrictEqual } from "node:util";
import { hasCode } from "../base/errors.ts";
import { KeyedLock } from "../base/keyed_lock.ts";
import type { CacheRecord } from "../engine/buildkit/cache_records.ts";
import { DELETER } from "../engine/deleter.ts";
import type { Container, EngineObject, Removal } from "../engine/objects.ts";
import { type Resource, resourceKey } from "../model/resource.ts";
import { hasOthersTag, heldBy, isProven } from "./proof.ts";
import type { ResourceStore } from "./store.ts";
import type { Archiving, Witness } from "./trash/trash.ts";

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
  | "pressure";

export type Authority =
  /** The collector decided so on this revision of the row. */
  | { readonly by: "plan"; readonly reason: RemoveReason }
  /** The caller made it, and nobody else has used it. Only the caller's own lease may hold it. */
  | { readonly by: "creator"; readonly requestId?: number }
  /** The user asked for it, as with `clean`, `adopt` or `pack rm`. With `onlyIdle`, a sandbox that runs stays. */
  | { readonly by: "consent"; readonly onlyIdle?: boolean }
  /** It is half deleted or half filled, so no request has been given it. One that waits for it may hold a lease. */
  | { readonly by: "incomplete" };

type By<Name extends Authority["by"]> = Extract<Authority, { by: Name }>;

/** `leased`: a request has it, or has had it since the caller looked. `in-use`: something outside bosn has. */
export type Outcome = "done" | "leased" | "in-use" | "unproven";

export interface HowToRemove {
  /** An image that has other tags only loses this one. */
  readonly tag?: string;
  /** A volume goes to the trash first. */
  readonly archive?: Archiving;
  /**
   * For what is not ours: it must not run, be newer or have a new name, and a container leaves its volumes.
   * A volume's lock must be free, so the caller must not hold it.
   */
  readonly onlyIdle?: boolean;
}

function runs({ state }: Container): boolean {
  return state === "running" || state === "paused";
}

const STOPS_SERVICES: readonly RemoveReason[] = ["workspace-done", "workspace-gone", "interrupted"];
const SELF_REMOVAL_POLLS = 100;
const SELF_REMOVAL_POLL_MS = 100;

export class Remover {
  readonly #store: ResourceStore;
  /** Two removals of one resource wait for each other, though neither waits for a request. */
  readonly #removals = new KeyedLock();

  constructor(store: ResourceStore) {
    this.#store = store;
  }

  /** Deletes a resource and forgets its row. */
  remove(resource: Resource, authority: By<"plan" | "creator" | "consent">, witness?: Witness): Promise<Outcome> {
    const { registry, trash } = this.#store;
    const usual = authority.by === "consent" ? "cleaned" as const : undefined;
    const { reason, requestId, onlyIdle } = { reason: usual, requestId: undefined, onlyIdle: false, ...authority };
    return this.#guarded(resource, requestId, async (object) => {
      if (onlyIdle && object?.kind === "container" && runs(object)) return "in-use";
      if (object?.kind === "container" && resource.purpose === "service") {
        // Someone may have started it since the plan, without passing the door.
        if (runs(object) && !(reason && STOPS_SERVICES.includes(reason))) return "in-use";
        if (reason === "idle" && this.#ranSinceLastUse(resource, object)) return "leased";
      }
      const isData = authority.by !== "creator" && (resource.retention === "kept" || resource.wasPinned);
      const remove = (): Promise<Outcome> => this.#removeAndForget(resource, object, reason);
      // One whose removal was cut short has its archive from before that.
      if (object?.kind !== "volume" || !isData || resource.state === "removing") return await remove();
      const [use] = registry.uses.on(resource.key).sort((a, b) => b.requestId - a.requestId);
      const from = registry.workspaces.get(use?.workspace ?? "")?.directory ?? "";
      try {
        return await trash.around([object], { from, witness: witness ?? trash.witnessOf(resource.key) }, remove);
      } catch (error) {
        if (!hasCode(error, "trash.overflow") || authority.by === "consent") throw error;
        // It is data in use again, or a later pass with nobody to ask would remove it.
        registry.resources.raiseToKept(resource.key);
        if (use) registry.uses.record(resource.key, use, registry.leases.newRequestId(this.#store.clock.now()));
        return "in-use";
      }
    });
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
    const removal = object ? await this.#deleteResource(resource, object) : "removed";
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
    // A volume that is being adopted has no row and no lease. Only its lock shows that it is in use.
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
    if ((onlyIdle && object.kind === "container" && runs(object)) || await this.#hasOthersExec(object)) return "in-use";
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
    return await (archive && object.kind === "volume" ? trash.around([object], archive, remove) : remove());
  }

  /** Build cache takes no labels, so only the ledger or the user can say that it may go. Returns the ids of those that went. */
  removeCacheRecords(
    records: readonly CacheRecord[],
    _authority: { readonly by: "ledger" | "consent" },
  ): Promise<Set<string>> {
    return this.#store.engine[DELETER].removeCacheRecords(records);
  }

  /** Stops an idle sandbox or, with a reason, a service that is about to be removed for it. */
  stop(resource: Resource, beforeRemoval?: RemoveReason): Promise<Outcome> {
    return this.#guarded(resource, undefined, async (object) => {
      if (beforeRemoval && !STOPS_SERVICES.includes(beforeRemoval)) return "in-use";
      if (object) await this.#store.engine.objects.stop(object.id);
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
    const { registry, locks, engine: { objects } } = this.#store;
    using _removal = await this.#removals.acquire(resource.key);
    using lock = await locks.tryAcquire(resource.key);
    if (!lock || !registry.resources.isUntouched(resource, ownRequestId)) return "leased";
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
    const { stoppedAt = 0 } = container;
    if (stoppedAt <= lastUsedAt) return false;
    for (const used of [key, ...heldBy(container)]) resources.seenInUse(used, Math.min(stoppedAt, clock.now()));
    return true;
  }

  async #deleteResource(resource: Resource, object: EngineObject): Promise<Removal> {
    const { name, purpose } = resource;
    // A service's anonymous volumes may be kept data or someone else's. Those that are ours have rows of their own.
    if (object.kind !== "image") return await this.#delete(object, purpose === "service" ? { volumes: "stay" } : {});
    if (hasOthersTag(resource, object)) {
      // The image is theirs now. A tag in bosn's own namespace is taken back.
      if (purpose !== "built" && purpose !== "pack") return "in-use";
      return object.names.includes(name) ? await this.#delete(object, { tag: name }) : "removed";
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
    if (object.state !== "stopped") await objects.stop(object.id);
    for (let poll = 0; poll < SELF_REMOVAL_POLLS; poll++) {
      if (await deleter.removeContainer(object.id, volumes) === "removed") return "removed";
      // One that was run with --rm is refused while it removes itself.
      if ((await objects.container(object.id))?.state === "running") break;
      await clock.sleep(SELF_REMOVAL_POLL_MS);
    }
    return "in-use";
  }

  #record(kind: string, { name }: Resource, detail: string): void {
    const { registry, clock } = this.#store;
    registry.ifWritable(() => registry.history.record({ at: clock.now(), kind, subject: name, detail }));
  }
}
