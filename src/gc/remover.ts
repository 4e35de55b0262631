import { hasCode } from "../base/errors.ts";
import type { EngineObject, Objects } from "../engine/objects.ts";
import type { Custody } from "../registry/custody.ts";
import type { Resource } from "../registry/resources.ts";
import { isProven } from "./ownership.ts";
import type { RemoveReason } from "./plan.ts";

/** `used`: a lease has had it since the plan was made. */
export type Outcome = "done" | "used" | "in-use" | "unproven";

/** The only code that stops or deletes a registered object. It trusts nothing that the plan saw. */
export class Remover {
  readonly #custody: Custody;
  readonly #objects: Objects;

  constructor(custody: Custody, objects: Objects) {
    this.#custody = custody;
    this.#objects = objects;
  }

  stop(resource: Resource): Promise<Outcome> {
    return this.#guarded(resource, async (object) => {
      if (object) await this.#objects.stop(object.id);
      this.#record("stopped", resource, "idle");
      return "done";
    });
  }

  remove(resource: Resource, reason: RemoveReason): Promise<Outcome> {
    const { registry, pause } = this.#custody;
    return this.#guarded(resource, async (object) => {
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
    const { registry, locks } = this.#custody;
    using _lock = await locks.acquire(resource.key);
    if (!registry.resources.isUntouched(resource)) return "used";
    const object = await this.#inspect(resource);
    if (object && !isProven(resource, object, registry.id)) {
      this.#record("skipped", resource, "its labels no longer show it to be ours");
      return "unproven";
    }
    // The engine refuses to delete what is in use, but it would stop a container under someone's `docker exec`.
    if (object?.kind === "container" && object.state !== "stopped" && await this.#objects.hasOthersExec(object.id)) {
      return "in-use";
    }
    return await act(object);
  }

  #inspect({ kind, name, engineId }: Resource): Promise<EngineObject | undefined> {
    return this.#objects[kind](engineId ?? name);
  }

  async #delete({ name, role }: Resource, object: EngineObject): ReturnType<Objects["removeVolume"]> {
    if (object.kind === "volume") return await this.#objects.removeVolume(object.id);
    if (object.kind === "container") {
      if (object.state !== "stopped") await this.#objects.stop(object.id);
      return await this.#objects.removeContainer(object.id);
    }
    if (object.names.every((tag) => tag === name)) return await this.#objects.removeImage(object.id);
    // Someone has tagged it, so it is theirs now. Only a tag that we made is taken back.
    if (role === "pulled" || role === "snapshot") return "in-use";
    return object.names.includes(name) ? await this.#objects.removeImage(name) : "removed";
  }

  #record(kind: string, { name }: Resource, detail: string): void {
    const { registry, clock } = this.#custody;
    registry.ifWritable(() => registry.history.record({ at: clock.now(), kind, subject: name, detail }));
  }
}

/** One object's refusal is noted and the pass goes on; an engine that is away ends it. */
export function isAboutOneObject(error: unknown): boolean {
  return hasCode(error, "engine.refused");
}
