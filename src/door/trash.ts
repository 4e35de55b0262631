// Which volumes a client's removal would delete, and whether they may hold data.
import { dirname } from "node:path";
import { shellWord } from "../base/text.ts";
import { type Container, type EngineObject, isRunning, type Volume } from "../engine/objects.ts";
import { RANDOM_NAME } from "../model/decode.ts";
import { COMPOSE_DIRECTORY, COMPOSE_PROJECT, COMPOSE_VOLUME, serviceSlot } from "../model/labels.ts";
import { isIncomplete, resourceKey } from "../model/resource.ts";
import { exists } from "../base/platform/files.ts";
import { lookOnceMore } from "../store/observations.ts";
import { pinCheck } from "../store/pinned.ts";
import { isProven } from "../store/proof.ts";
import type { ResourceStore } from "../store/store.ts";
import { type Entry, listEntries } from "../store/trash/entries.ts";
import { settleAbandoned } from "../store/trash/settle.ts";
import { type Answer, type Exchange, jsonAnswer } from "./exchange.ts";
import { type DoorRequest, trashWishesOf } from "./request.ts";

function isData({ store, policy, lookAtWorkspaces }: DoorRequest, volume: Volume, container?: Container): boolean {
  const { registry } = store;
  const row = registry.resources.get(resourceKey("volume", volume.id));
  const classifier = store.classifier(policy);
  if (row && isProven(row, volume, registry.id)) {
    return !isIncomplete(row) && !classifier.groundOf(row, volume, pinCheck(registry, lookAtWorkspaces())(row));
  }
  const mountedAt = container?.mounts.filter((mount) => mount.volume === volume.id).map(({ path }) => path);
  return !classifier.groundOfForeign(volume, { mountedAt });
}

/**
 * Returns warnings about data in the trash. For a new container: which of its volumes start empty while the trash has
 * what bosn took from that place.
 */
export function trashWarnings({ registry, trash }: ResourceStore, { volumes, labels }: Container): string[] {
  const fresh = volumes.flatMap((name) => registry.resources.get(resourceKey("volume", name)) ?? [])
    .filter(({ evidence }) => evidence.mountedAt === undefined);
  const entries = fresh.length > 0 ? listEntries(trash.directory).filter(({ by }) => by !== "docker") : [];
  const directory = labels[COMPOSE_DIRECTORY];
  // A renamed folder gives its project another name, so a vanished neighbour with the same volume may be this project.
  const isFromHere = ({ from }: Entry): boolean =>
    directory !== undefined && (from === directory || (dirname(from) === dirname(directory) && !exists(from)));
  const found = fresh.flatMap(({ name, purpose, evidence: { composeKey } }) =>
    entries.find((entry) => {
      if (purpose === "unnamed-data") {
        const theirs = entry.container?.labels ?? {};
        const isSameService = serviceSlot(labels) !== undefined && serviceSlot(theirs) === serviceSlot(labels);
        return isSameService && (theirs[COMPOSE_PROJECT] === labels[COMPOSE_PROJECT] || isFromHere(entry));
      }
      const isSameKey = composeKey !== undefined && entry.labels[COMPOSE_VOLUME] === composeKey;
      return entry.kind === "volume" &&
        (entry.name === name || (isSameKey && entry.by === "cleaned" && isFromHere(entry)));
    }) ?? []
  );
  return [...new Set(found)].map(({ kind, name, from }) =>
    `this starts with an empty volume, and the trash has the ${kind} ${name} from ${from}; see \`bosn restore ${
      shellWord(name)
    }\``
  );
}

export async function throughTrash(
  exchange: Exchange,
  request: DoorRequest,
  object: EngineObject,
  forward: () => Promise<Answer>,
): Promise<Answer> {
  const { store: { engine: { api, objects }, trash, locks }, caller, policy } = request;
  const withVolumes = object.kind === "container" && exchange.isSet("v");
  const names = withVolumes ? object.volumes.filter((name) => RANDOM_NAME.test(name)) : [];
  const wanted = object.kind === "volume" ? [object.id] : names.toSorted();
  await settleAbandoned(request.store);
  // Another client that wants one of the volumes waits, and then finds it whole or gone.
  using held = new DisposableStack();
  for (const name of wanted) held.use(await locks.acquire(resourceKey("volume", name)));
  const volumes = await Promise.all(wanted.map((name) => objects.volume(name)));
  const container = object.kind === "container" ? object : undefined;
  for (const volume of volumes) {
    const row = volume && request.store.registry.resources.get(resourceKey("volume", volume.id));
    if (row) await lookOnceMore(request.store, row, volume);
  }
  const data = volumes.filter((volume) => volume !== undefined)
    .filter((volume) => isData(request, volume, container));
  if (data.length === 0 || policy.trash_ttl === 0) return await forward();

  const others = (await objects.containers()).filter(({ id }) => id !== object.id);
  const usersOf = (volume: Volume): string[] =>
    others.flatMap(({ id, volumes }) => volumes.includes(volume.id) ? [id] : []);

  // Docker would refuse these too, but its reason could end before the call arrives. Podman can force the first.
  if (object.kind === "volume" && usersOf(object).length > 0 && !(api.podman && exchange.isSet("force"))) {
    return jsonAnswer(409, { message: `remove ${object.id}: volume is in use - [${usersOf(object).join(", ")}]` });
  }
  if (isRunning(object) && !exchange.isSet("force")) {
    const message = `cannot remove container "${
      object.names[0]
    }": container is running: stop the container before removing or force remove`;
    return jsonAnswer(409, { message });
  }
  const going = withVolumes ? data.filter((volume) => usersOf(volume).length === 0) : data;
  const archiving = {
    ...trashWishesOf(request),
    from: caller.workspace.directory,
    by: "docker",
    attachedTo: container,
    signal: exchange.clientGone(),
  };
  return await trash.around(going, archiving, forward, ({ status }) => status >= 500);
}
