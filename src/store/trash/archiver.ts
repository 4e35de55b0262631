// Archives an object that cannot be moved into the trash, for as long as there is room for the archive.
import { join } from "node:path";
import * as v from "valibot";
import { SECOND } from "../../base/clock.ts";
import { BosnError } from "../../base/errors.ts";
import { formatBytes, MIB } from "../../base/units.ts";
import { exportPaths, readChanges, readNetworkSettings } from "../../engine/container_copy.ts";
import { saveImage } from "../../engine/image_transfer.ts";
import { jsonLines } from "../../engine/json_lines.ts";
import { type Container, type EngineObject, nameOf, type Volume } from "../../engine/objects.ts";
import { type ContainerPath, exportTree, importTree } from "../../engine/volume_copy.ts";
import { isHelper } from "../../model/labels.ts";
import { shortName } from "../../model/names.ts";
import { spaceAt } from "../../base/platform/disk_space.ts";
import type { Policy } from "../../config/policy/policy_keys.ts";
import { withHolder } from "../helpers.ts";
import type { ResourceStore } from "../store.ts";
import { ARCHIVE_FILE, readArchive, writeArchive } from "./archive_file.ts";
import { saveSettings } from "./containers.ts";
import { describeRemoval, outlineOf } from "./describe.ts";
import {
  archiveOf,
  beginEntry,
  deleteEntry,
  type Description,
  type Entry,
  finishEntry,
  type NewDescription,
  unfinishedPath,
} from "./entries.ts";
import { makeRoom } from "./room.ts";
import type { Archiving } from "./trash.ts";

export interface ArchiveRequest extends Archiving {
  readonly policy: Policy;
  /** The id of the new entry. */
  readonly id: string;
}

/** The parts of the trash that read whole objects from the engine. The simulation has a model of them. */
export interface Archiver {
  /** Throws, with the cause as its message, unless the entry is whole. */
  write(store: ResourceStore, object: EngineObject, request: ArchiveRequest): Promise<Entry>;
  delete(store: ResourceStore, entry: Entry): Promise<void>;
  /** The signal aborts when a container other than a helper starts with one of the volumes. */
  watchUse(store: ResourceStore, volumes: readonly Volume[]): Promise<{ readonly signal: AbortSignal } & Disposable>;
}

const ROOM_CHECKED_EVERY_BYTES = 4 * MIB;
const PROGRESS_EVERY_MS = 2 * SECOND;

export const FILE_ARCHIVER: Archiver = { write, delete: (store, entry) => store.trash.delete(entry), watchUse };

/** False for a volume that only points at a host directory or a share, which its removal leaves alone. */
export function hasOwnData({ driver, options }: Volume): boolean {
  return !(driver === "local" && options?.device);
}

type WriteTar = (tar: AsyncIterable<Uint8Array>) => Promise<void>;
type Contents = Pick<NewDescription, "layout"> & Partial<NewDescription>;

async function write(store: ResourceStore, object: EngineObject, request: ArchiveRequest): Promise<Entry> {
  const { engine: { api }, pause, trash: { directory } } = store;
  const { id, signal, isOneShot } = request;
  let tarBytes = 0;
  const writeTar: WriteTar = async (tar) => {
    await pause("archiving");
    const file = join(unfinishedPath(directory, id), ARCHIVE_FILE);
    tarBytes = await writeArchive(file, withProgress(store, tar, nameOf(object), request), roomKeeper(store, request));
  };
  const contents = async (): Promise<Contents> => {
    switch (object.kind) {
      case "volume":
        return hasOwnData(object) ? await readVolume(store, object, writeTar, signal) : { layout: "none" };
      case "container":
        // A one-shot has run its command, and there are too many to give each an image.
        if (!isOneShot) await saveSettings(store, object, id);
        return await containerContents(store, object, writeTar);
      case "image":
        await saveImage(api, object.id, writeTar);
        return { layout: "content", image: { id: object.id, tags: [...object.names] } };
      case "network":
        return { layout: "none", network: await readNetworkSettings(api, object.id) };
    }
  };
  try {
    beginEntry(directory, id);
    const written = await contents();
    return finishEntry(directory, id, { ...describeRemoval(store, object, request), ...written, tarBytes });
  } catch (error) {
    await deleteEntry(directory, id, () => Promise.resolve(true));
    throw error;
  }
}

/** Gives the `allow` of `writeArchive`. Older archives are displaced where the rules of room.ts permit. */
function roomKeeper({ trash, clock }: ResourceStore, { policy }: ArchiveRequest): (bytes: number) => Promise<void> {
  let allowed = 0;
  return async (bytes) => {
    if (bytes <= allowed) return;
    const disk = await spaceAt(trash.directory) ?? { freeBytes: 0, totalBytes: 0 };
    const entries = trash.idleEntries();
    const roomFor = (wanted: number): ReturnType<typeof makeRoom<Entry>> =>
      makeRoom(entries, { written: allowed, wanted }, disk, policy, clock.now());
    // With plenty of room, the next look can wait. Nothing is displaced for bytes that may never come.
    const ahead = roomFor(bytes + ROOM_CHECKED_EVERY_BYTES);
    if ("displaced" in ahead && ahead.displaced.length === 0) return void (allowed = bytes + ROOM_CHECKED_EVERY_BYTES);
    const room = roomFor(bytes);
    if ("refusal" in room) throw new Error(room.refusal);
    for (const entry of room.displaced) await trash.expire(entry, "reserve");
    allowed = bytes;
  };
}

/** Passes the tar on, says now and then how far it is, and stops when the signal aborts. */
export async function* withProgress(
  { clock }: ResourceStore,
  tar: AsyncIterable<Uint8Array>,
  name: string,
  { progress, signal }: Pick<Archiving, "progress" | "signal">,
): AsyncGenerator<Uint8Array> {
  let bytes = 0;
  let shownAt = clock.now();
  for await (const chunk of tar) {
    signal?.throwIfAborted();
    bytes += chunk.length;
    if (clock.now() - shownAt >= PROGRESS_EVERY_MS) {
      shownAt = clock.now();
      progress?.(`archiving ${shortName(name)}: ${formatBytes(bytes)} so far`);
    }
    yield chunk;
  }
}

/** Gives a tar of the volume to `consume`, by the most exact means that there is. */
export async function readVolume(
  store: ResourceStore,
  volume: Volume,
  consume: WriteTar,
  signal?: AbortSignal,
): Promise<Pick<Description, "layout" | "isExact">> {
  const { api, info } = store.engine;
  await using files = await store.volumes.openForCopies([volume]);
  if (files && (files.abilities.hasGnuTools || info.copiesVolumesExactly)) {
    await consume(files.pack(volume.id, signal));
    return { layout: "tree", isExact: files.abilities.hasGnuTools };
  }
  if (info.copiesVolumesExactly) await withHolder(store, volume, (place) => exportTree(api, place, consume, signal));
  else await exportTree(api, volume.id, consume, signal);
  return { layout: info.copiesVolumesExactly ? "directory" : "content", isExact: false };
}

/** Unpacks an entry's archive into an empty volume. Returns whether all that the archive has was kept. */
export async function unpackInto(store: ResourceStore, entry: Entry, volume: Volume): Promise<boolean> {
  const { api, info } = store.engine;
  const tar = readArchive(archiveOf(entry));
  await using files = entry.layout === "tree" ? await store.volumes.openForCopies([volume]) : undefined;
  // Busybox's tar cannot read the sparse files that GNU's has written, and the engine can.
  if (files && (files.abilities.hasGnuTools || !entry.isExact)) {
    return await files.unpack(tar, volume.id).then(() => true);
  }
  if (entry.layout !== "tree" && (entry.layout === "directory") !== info.copiesVolumesExactly) {
    throw new Error(`its archive is not from ${info.product}`);
  }
  if (!info.copiesVolumesExactly) await importTree(api, volume.id, tar);
  else {
    const into = (place: ContainerPath): ContainerPath => entry.layout === "tree" ? place : { ...place, path: "/" };
    await withHolder(store, volume, (place) => importTree(api, into(place), tar));
  }
  return !entry.isExact;
}

async function containerContents(
  { engine: { api } }: ResourceStore,
  container: Container,
  writeTar: WriteTar,
): Promise<Contents> {
  const { changed, deleted } = await readChanges(api, container.id);
  if (changed.size > 0) await exportPaths(api, container.id, changed, writeTar);
  return { layout: changed.size > 0 ? "content" : "none", container: outlineOf(container), deletedFiles: deleted };
}

const MOUNT_EVENT = v.object({ Actor: v.object({ ID: v.string(), Attributes: v.object({ container: v.string() }) }) });

async function watchUse(
  { engine: { api, objects } }: ResourceStore,
  volumes: readonly Volume[],
): Promise<{ readonly signal: AbortSignal } & Disposable> {
  const used = new AbortController();
  if (volumes.length === 0 || api.podman) return { signal: used.signal, [Symbol.dispose]() {} };
  const filters = JSON.stringify({ type: ["volume"], event: ["mount"], volume: volumes.map(({ id }) => id) });
  const events = await api.open({ method: "GET", path: "/events", query: { filters } });
  const helpers = new Set<string>();
  const follow = async (): Promise<void> => {
    for await (const { Actor: { ID, Attributes: { container: id } } } of jsonLines(events.chunks(), MOUNT_EVENT)) {
      // The filter also matches names that only start alike.
      if (helpers.has(id) || !volumes.some((volume) => volume.id === ID)) continue;
      const container = await objects.container(id);
      if (container && isHelper(container)) helpers.add(id);
      else used.abort(new VolumeUsed(ID));
    }
  };
  // The stream ends with an error when it is closed.
  follow().catch(() => {});
  return { signal: used.signal, [Symbol.dispose]: () => events[Symbol.dispose]() };
}

export class VolumeUsed extends BosnError {
  constructor(volume: string) {
    super(
      "volume.in_use",
      `A container started with the volume ${volume} while bosn was reading it, so nothing was changed.`,
      "Try again.",
    );
  }
}
