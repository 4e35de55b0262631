// Writes an object's archive, for as long as there is room for it.
import { MIB } from "../../base/units.ts";
import { exportPaths, readChanges, readNetworkSettings } from "../../engine/container_copy.ts";
import { saveImage } from "../../engine/image_transfer.ts";
import { type Container, type EngineObject, nameOf, type Volume } from "../../engine/objects.ts";
import { exportTree } from "../../engine/volume_copy.ts";
import { isBosnLabel } from "../../model/labels.ts";
import { resourceKey } from "../../model/resource.ts";
import { spaceAt } from "../../platform/disk_space.ts";
import type { Policy } from "../../policy/policy_keys.ts";
import { withHolder } from "../helpers.ts";
import { describedBy } from "../keeping.ts";
import { isProven } from "../proof.ts";
import { saveRow } from "../saved_row.ts";
import type { ResourceStore } from "../store.ts";
import { type Archive, deleteArchive, NewArchive, type NewDescription, type Outline } from "./archives.ts";
import { saveSettings } from "./containers.ts";
import { makeRoom } from "./room.ts";
import type { Archiving } from "./trash.ts";
import { withoutSecrets } from "./volume_options.ts";

export interface ArchiveRequest extends Pick<Archiving, "from" | "by" | "as" | "attachedTo"> {
  readonly policy: Policy;
  /** The archives that count against its room. */
  readonly others: () => Archive[];
}

export interface Archiver {
  /** Throws, with the cause as its message, unless the archive is whole. */
  write(store: ResourceStore, object: EngineObject, request: ArchiveRequest): Promise<Archive>;
  delete(archive: Archive): void;
}

const ROOM_CHECKED_EVERY_BYTES = 4 * MIB;

export const FILE_ARCHIVER: Archiver = { write: writeArchive, delete: deleteArchive };

/** It only points at a host directory or a share, which its removal leaves alone. */
function hasOwnData({ driver, options }: Volume): boolean {
  return !(driver === "local" && options?.device);
}

type WriteTar = (tar: AsyncIterable<Uint8Array>) => Promise<void>;
type Contents = Pick<NewDescription, "layout"> & Partial<NewDescription>;

async function writeArchive(store: ResourceStore, object: EngineObject, request: ArchiveRequest): Promise<Archive> {
  const { registry, engine: { api }, clock, pause, trash: { directory } } = store;
  const { from, by, as, policy, others } = request;
  using archive = new NewArchive(directory);
  let allowed = 0;
  const allow = async (bytes: number): Promise<void> => {
    if (bytes <= allowed) return;
    const disk = await spaceAt(directory) ?? { freeBytes: 0, totalBytes: 0 };
    const roomFor = (wanted: number): ReturnType<typeof makeRoom<Archive>> =>
      makeRoom(others(), { written: allowed, wanted }, disk, policy, clock.now());
    // With plenty of room, the next look can wait. Nothing is displaced for bytes that may never come.
    const ahead = roomFor(bytes + ROOM_CHECKED_EVERY_BYTES);
    if ("displaced" in ahead && ahead.displaced.length === 0) return void (allowed = bytes + ROOM_CHECKED_EVERY_BYTES);
    const room = roomFor(bytes);
    if ("refusal" in room) throw new Error(room.refusal);
    room.displaced.forEach(deleteArchive);
    allowed = bytes;
  };
  const write: WriteTar = (tar) => pause("archiving").then(() => archive.writeTar(tar, allow));

  const row = [registry.resources.get(resourceKey(object.kind, object.id))].find((one) =>
    one && isProven(one, object, registry.id)
  );
  const contents = async (): Promise<Contents> => {
    switch (object.kind) {
      case "volume":
        return await volumeContents(store, object, request, write);
      case "container":
        // A one-shot has run its command, and there are too many to give each an image.
        if (!row?.evidence.oneShot) await saveSettings(store, object, archive.id);
        return await containerContents(store, object, write);
      case "image":
        await saveImage(api, object.id, write);
        return { layout: "content", image: { id: object.id, tags: [...object.names] } };
      case "network":
        return { layout: "none", network: await readNetworkSettings(api, object.id) };
    }
  };
  return await archive.finish({
    kind: object.kind,
    name: as ?? nameOf(object),
    labels: {},
    from,
    by,
    row: row && as === undefined ? saveRow(registry, row) : undefined,
    ...await contents(),
    removedAt: clock.now(),
  });
}

async function volumeContents(
  store: ResourceStore,
  volume: Volume,
  { attachedTo }: ArchiveRequest,
  write: WriteTar,
): Promise<Contents> {
  const { api, info } = store.engine;
  const { id, labels, driver, options = {} } = volume;
  const layout = !hasOwnData(volume) ? "none" : info.copiesVolumesExactly ? "directory" : "content";
  if (layout === "content") await exportTree(api, id, write);
  if (layout === "directory") await withHolder(store, volume, (place) => exportTree(api, place, write));
  const container = attachedTo && describedBy(attachedTo).project ? outlineOf(attachedTo) : undefined;
  return { layout, labels, driver, ...withoutSecrets(options), container };
}

async function containerContents(
  { engine: { api } }: ResourceStore,
  container: Container,
  write: WriteTar,
): Promise<Contents> {
  const { changed, deleted } = await readChanges(api, container.id);
  if (changed.size > 0) await exportPaths(api, container.id, changed, write);
  return { layout: changed.size > 0 ? "content" : "none", container: outlineOf(container), deletedFiles: deleted };
}

function outlineOf(container: Container): Outline {
  const { id, imageId, mounts } = container;
  const labels = Object.entries(container.labels).filter(([name]) =>
    isBosnLabel(name) || name.startsWith("com.docker.compose.")
  );
  return {
    id,
    name: nameOf(container),
    imageId,
    createdAt: container.details?.createdAt,
    labels: Object.fromEntries(labels),
    mounts: [...mounts],
  };
}
