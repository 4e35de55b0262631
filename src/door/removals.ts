// A removal that names its object is what the user asked for. It passes through, and is recorded for `why`.
import type { EngineObject } from "../engine/objects.ts";
import { isMarker, type Resource, resourceKey } from "../model/resource.ts";
import { REMOVED_BY_USER } from "../registry/history.ts";
import type { Answer, Exchange } from "./exchange.ts";
import { type DoorRequest, leaseFor, logErrors } from "./request.ts";
import { useContainer } from "./sharing.ts";

export function removing(
  kind: Resource["kind"],
): (exchange: Exchange, request: DoorRequest, name: string) => Promise<Answer> {
  return async (exchange, request, name) => {
    const { api, objects } = request.store.engine;
    const object = await objects[kind](name).catch(() => undefined);
    if (kind === "image") await logErrors(request, () => request.disk.releaseImages());
    using lease = leaseFor(request);
    // The clocks of a running container's volumes start now.
    if (object?.kind === "container" && object.state === "running") {
      await logErrors(request, () => useContainer(lease, object));
    }
    const answer = await exchange.ask(api.address, await exchange.text());
    if (object && answer.status < 300) {
      await logErrors(request, () => recordRemoval(request, object, exchange.isSet("v")));
    }
    return answer;
  };
}

async function recordRemoval(request: DoorRequest, object: EngineObject, withVolumes: boolean): Promise<void> {
  const { store: { engine: { objects }, registry, locks, clock }, caller } = request;
  const volumes = object.kind === "container" && withVolumes ? object.volumes : [];
  for (const { kind, id, names } of [object, ...volumes.map((id) => ({ kind: "volume", id, names: [id] } as const))]) {
    const key = resourceKey(kind, id);
    using _lock = await locks.acquire(key);
    // An image may only have lost one of its tags, and a container takes only its anonymous volumes along.
    const left = await objects[kind](id);
    const gone = (names.length > 0 ? names : [id]).filter((name) =>
      !left || (kind === "image" && name !== id && !left.names.includes(name))
    );
    const row = registry.resources.get(key);
    registry.transaction(() => {
      for (const subject of gone) {
        registry.history.record({
          at: clock.now(),
          kind: REMOVED_BY_USER,
          subject,
          detail: caller.workspace.directory,
        });
      }
      // A marker is written again, since removing it is not how a pin ends.
      if (!left && row && !isMarker(row) && kind !== "image") registry.resources.forget(key);
    });
    // The last object of a project may have left a marker with nothing to keep.
    if (!left && row?.retention === "kept" && row.keeper !== caller.workspace.id) {
      request.inBackground(Promise.resolve());
    }
  }
}
