import { hasCode } from "../base/errors.ts";
import type { Container, EngineObject, Image, Objects, Removal } from "../engine/objects.ts";
import type { RemoveReason } from "../gc/plan.ts";
import { isDoorClass } from "../model/labels.ts";
import type { Resource } from "../registry/resources.ts";
import { hasOthersTag, heldBy, isProven } from "./proof.ts";
import type { ResourceStore } from "./store.ts";

/** `used`: a lease has had it since the plan was made. */
export type Outcome = "done" | "used" | "in-use" | "unproven";

const STOPS_SERVICES: readonly RemoveReason[] = ["workspace-done", "workspace-gone", "interrupted"];
const SELF_REMOVAL_POLLS = 50;
const SELF_REMOVAL_POLL_MS = 100;

/** The only code that stops or deletes a registered object. It trusts nothing that the plan saw. */
export class Remover {
  readonly #store: ResourceStore;
  readonly #objects: Objects;

  constructor(store: ResourceStore, objects: Objects) {
    this.#store = store;
    this.#objects = objects;
  }

  stop(resource: Resource): Promise<Outcome> {
    return this.#guarded(resource, async (object) => {
      if (object) await this.#objects.stop(object.id);
      this.#record("stopped", resource, "idle");
      return "done";
    });
  }

  /** Stops one of the door's containers that is about to be removed, so that many can take their time side by side. */
  stopBeforeRemoval(resource: Resource, reason: RemoveReason): Promise<Outcome> {
    return this.#guarded(resource, async (object) => {
      if (!STOPS_SERVICES.includes(reason)) return "in-use";
      if (object) await this.#objects.stop(object.id);
      return "done";
    });
  }

  remove(resource: Resource, reason: RemoveReason): Promise<Outcome> {
    const { registry, pause } = this.#store;
    return this.#guarded(resource, async (object) => {
      // Someone may have started it since the plan, without passing the door.
      const runs = object?.kind === "container" && (object.state === "running" || object.state === "paused");
      if (runs && isDoorClass(resource.role) && !STOPS_SERVICES.includes(reason)) return "in-use";
      if (object?.kind === "container" && reason === "idle" && this.#ranUnseen(resource, object)) return "used";
      // The lock is what keeps leases out. The record is for the next daemon, should this one die here.
      registry.ifWritable(() => registry.resources.setState(resource.key, "removing"));
      await pause("condemned");
      const removal = object ? await this.#delete(resource, object) : "removed";
      await pause("removed");
      if (removal === "in-use") {
        registry.ifWritable(() => registry.resources.setState(resource.key, resource.state));
        return "in-use";
      }
      registry.ifWritable(() => registry.resources.forget(resource.key));
      this.#record("removed", resource, reason);
      return "done";
    });
  }

  async #guarded(resource: Resource, act: (object: EngineObject | undefined) => Promise<Outcome>): Promise<Outcome> {
    const { registry, locks } = this.#store;
    using _lock = await locks.acquire(resource.key);
    if (!registry.resources.isUntouched(resource)) return "used";
    const object = await this.#inspect(resource);
    if (object && !isProven(resource, object, registry.id)) {
      this.#record("skipped", resource, "its labels no longer show it to be ours");
      return "unproven";
    }
    // The engine refuses to delete what is in use, but it would stop a container under someone's `docker exec`.
    // The door's containers are stopped only when their work is over, and their health checks are execs too.
    const runs = object?.kind === "container" && object.state !== "stopped";
    if (runs && !isDoorClass(resource.role) && await this.#objects.hasOthersExec(object.id)) return "in-use";
    return await act(object);
  }

  /** A door's container may run for days while no daemon does. Its clocks, and those of what it holds, start after. */
  #ranUnseen({ key, role, lastUsedAt }: Resource, container: Container): boolean {
    const { registry: { resources }, clock } = this.#store;
    const { stoppedAt = 0 } = container;
    if (!isDoorClass(role) || stoppedAt <= lastUsedAt) return false;
    for (const used of [key, ...heldBy(container)]) resources.seenInUse(used, Math.min(stoppedAt, clock.now()));
    return true;
  }

  #inspect({ kind, name, engineId }: Resource): Promise<EngineObject | undefined> {
    return this.#objects[kind](engineId ?? name);
  }

  async #delete(resource: Resource, object: EngineObject): Promise<Removal> {
    const { name, role } = resource;
    if (object.kind === "network") return await this.#objects.removeNetwork(object);
    if (object.kind === "volume") return await this.#objects.removeVolume(object.id);
    if (object.kind === "container") {
      if (object.state !== "stopped") await this.#objects.stop(object.id);
      return isDoorClass(role)
        ? await this.#deleteDoorContainer(object)
        : await this.#objects.removeContainer(object.id);
    }
    if (isDoorClass(role)) return await this.#deleteDoorImage(resource, object);
    if (object.names.every((tag) => tag === name)) return await this.#objects.removeImage(object.id);
    // Someone has tagged it, so it is theirs now. Only a tag that we made is taken back.
    if (role === "pulled" || role === "snapshot") return "in-use";
    return object.names.includes(name) ? await this.#objects.removeImage(name) : "removed";
  }

  /** Its anonymous volumes may be kept data or someone else's. Those that are ours have rows of their own. */
  async #deleteDoorContainer({ id }: Container): Promise<Removal> {
    for (let poll = 0; poll < SELF_REMOVAL_POLLS; poll++) {
      if (await this.#objects.removeContainer(id, "stay") === "removed") return "removed";
      // One that was run with --rm is removing itself.
      if ((await this.#objects.container(id))?.state === "running") break;
      await this.#store.clock.sleep(SELF_REMOVAL_POLL_MS);
    }
    return "in-use";
  }

  async #deleteDoorImage(resource: Resource, image: Image): Promise<Removal> {
    if (hasOthersTag(resource, image)) return "in-use";
    // Without force, the engine deletes by id only an image that has one tag at most.
    for (const tag of image.names.slice(1)) await this.#objects.removeImage(tag);
    return await this.#objects.removeImage(image.id);
  }

  #record(kind: string, { name }: Resource, detail: string): void {
    const { registry, clock } = this.#store;
    registry.ifWritable(() => registry.history.record({ at: clock.now(), kind, subject: name, detail }));
  }
}

/** One object's refusal is noted and the pass goes on; an engine that is away ends it. */
export function isAboutOneObject(error: unknown): boolean {
  return hasCode(error, "engine.refused");
}
