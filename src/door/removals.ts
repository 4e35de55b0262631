// A removal that names its object is what the user asked for. It passes through by way of the trash, and is recorded for `why`.
import type { EngineObject } from "../engine/objects.ts";
import { subjectKeptBy } from "../model/generation.ts";
import { isVault, ownLabels, SETTINGS_LABEL } from "../model/labels.ts";
import { opaqueWorkspaceId } from "../model/names.ts";
import { isMarker, isUsedWithoutLease, type Resource, resourceKey } from "../model/resource.ts";
import { REMOVED_BY_USER } from "../store/registry/history.ts";
import { isWorktree } from "../store/registry/workspaces.ts";
import { subjectOf } from "../store/keeping.ts";
import { forgetRemoved } from "../store/rows.ts";
import { workspaceInLabels } from "../store/workspace_labels.ts";
import { type Answer, type Exchange, jsonAnswer } from "./exchange.ts";
import { type DoorRequest, leaseFor, logErrors } from "./request.ts";
import { touchContainer } from "./sharing.ts";
import { throughTrash } from "./trash.ts";

export function removing(
  kind: Resource["kind"],
): (exchange: Exchange, request: DoorRequest, name: string) => Promise<Answer> {
  return async (exchange, request, name) => {
    const { api, objects } = request.store.engine;
    // Not knowing what it is must not let a data volume pass the trash.
    const object = await objects[kind](name).catch((error) => kind === "image" ? undefined : Promise.reject(error));
    if (object && (isVault(object) || SETTINGS_LABEL in object.labels)) {
      return jsonAnswer(409, {
        message: `bosn: ${name} holds part of the trash or of a snapshot; see \`bosn trash\`.`,
      });
    }
    const owner = object && request.policy.door_removals === "own" ? otherOwnerOf(request, object) : undefined;
    if (owner) {
      return jsonAnswer(403, { message: `bosn: ${name} belongs to ${owner}, and door_removals is "own".` });
    }
    if (kind === "image") await logErrors(request, () => request.disk.releaseImages(object?.id));
    using lease = leaseFor(request);
    // The clocks of a running container's volumes start now.
    if (object?.kind === "container" && object.state === "running") {
      touchContainer(lease, object);
    }
    const body = await exchange.text();
    const forward = (): Promise<Answer> => exchange.ask(api.address, body);
    const answer = await (object ? throughTrash(exchange, request, object, forward) : forward());
    if (object && answer.status < 300) {
      await logErrors(request, () => recordRemoval(request, object, exchange.isSet("v")));
    }
    return answer;
  };
}

/** The directory of another workspace that made the object or keeps it. What is not ours belongs to none. */
function otherOwnerOf({ store: { registry }, caller }: DoorRequest, object: EngineObject): string | undefined {
  const row = [object.id, ...object.names].map((one) => registry.resources.get(resourceKey(object.kind, one))).find(
    Boolean,
  );
  if (!row) return undefined;
  const users = registry.uses.on(row.key).flatMap((use) => {
    const user = registry.workspaces.get(use.workspace);
    return user && use.requestId > (user.doneRequestId ?? -1) ? [user] : [];
  });
  const metadata = ownLabels(object);
  const maker = metadata && row.scope !== "machine" ? workspaceInLabels(metadata).id : undefined;
  const keepers = isUsedWithoutLease(row) && !row.evidence.disposable ? users.filter((user) => !isWorktree(user)) : [];
  const makers = users.filter(({ id }) => id === maker || opaqueWorkspaceId(id) === maker);
  const owners = keepers.length > 0 ? keepers : makers.length > 0 ? makers : users;
  return owners.find(({ id }) => id !== caller.workspace.id)?.directory;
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
      if (!left && row && !isMarker(row) && kind !== "image") forgetRemoved(registry, key);
    });
    // The last object of a project may have left a marker with nothing to keep.
    if (
      !left && row && registry.resources.withPurpose("keep").some((marker) => subjectKeptBy(marker) === subjectOf(row))
    ) {
      request.collect();
    }
  }
}
