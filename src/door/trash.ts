// Which volumes a client's removal would delete, and whether they may hold data.
import { ignoring } from "../base/errors.ts";
import type { EngineObject, Volume } from "../engine/objects.ts";
import { RANDOM_NAME } from "../model/decode.ts";
import { isBuilderState, isMarkerName } from "../model/names.ts";
import { type Resource, resourceKey } from "../model/resource.ts";
import type { Registry } from "../registry/registry.ts";
import { pinCheck } from "../resources/pinned.ts";
import { isProven } from "../resources/proof.ts";
import { type Answer, type Exchange, jsonAnswer } from "./exchange.ts";
import type { DoorRequest } from "./request.ts";

/** Anything but one of our caches. */
function mayHoldData(registry: Registry, isPinned: (row: Resource) => boolean, volume: Volume): boolean {
  const row = registry.resources.get(resourceKey("volume", volume.id));
  if (isBuilderState(volume.id) || isMarkerName(volume.id)) return false;
  if (!row || !isProven(row, volume, registry.id)) return true;
  return row.state !== "removing" && (row.retention === "kept" || row.wasPinned || isPinned(row));
}

export async function throughTrash(
  exchange: Exchange,
  request: DoorRequest,
  object: EngineObject,
  forward: () => Promise<Answer>,
): Promise<Answer> {
  const { store: { engine: { api, objects }, registry, trash }, caller, policy, socket } = request;
  const withVolumes = object.kind === "container" && exchange.isSet("v");
  const names = withVolumes ? object.volumes.filter((name) => RANDOM_NAME.test(name)) : [];
  const volumes = object.kind === "volume" ? [object] : await Promise.all(names.map((name) => objects.volume(name)));
  const isPinned = pinCheck(registry, request.lookAtWorkspaces());
  const data = volumes.filter((volume) => volume !== undefined)
    .filter((volume) => mayHoldData(registry, isPinned, volume));
  if (data.length === 0 || policy.trash_ttl === 0) return await forward();

  const others = (await objects.containers()).filter(({ id }) => id !== object.id);
  const usersOf = (volume: Volume): string[] =>
    others.flatMap(({ id, volumes }) => volumes.includes(volume.id) ? [id] : []);
  const isRunning = object.kind === "container" && (object.state === "running" || object.state === "paused");
  // Docker would refuse these too, but its reason could end before the call arrives. Podman can force the first.
  if (object.kind === "volume" && usersOf(object).length > 0 && !(api.podman && exchange.isSet("force"))) {
    return jsonAnswer(409, { message: `remove ${object.id}: volume is in use - [${usersOf(object).join(", ")}]` });
  }
  if (isRunning && !exchange.isSet("force")) {
    const message = `cannot remove container "${
      object.names[0]
    }": container is running: stop the container before removing or force remove`;
    return jsonAnswer(409, { message });
  }
  const going = withVolumes ? data.filter((volume) => usersOf(volume).length === 0) : data;
  const archiving = { from: caller.workspace.directory, witness: trash.witnessOf(socket) };
  const removeWithArchives = (): Promise<Answer> =>
    trash.around(going, archiving, forward, ({ status }) => status >= 500);
  if (!isRunning || going.length === 0) return await removeWithArchives();

  // Killing it first would let one that was run with --rm take its volumes along, so it is only held still.
  const pauses = object.state === "running";
  if (pauses) await objects.pause(object.id).catch(ignoring("engine.refused"));
  try {
    return await removeWithArchives();
  } finally {
    const left = pauses ? await objects.container(object.id) : undefined;
    if (left?.state === "paused") await objects.start(left);
  }
}
