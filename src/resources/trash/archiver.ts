// Writes a volume's archive, for as long as there is room for it.
import { MIB } from "../../base/units.ts";
import type { Volume } from "../../engine/objects.ts";
import { exportTree } from "../../engine/volume_copy.ts";
import { spaceAt } from "../../platform/disk_space.ts";
import type { Policy } from "../../policy/policy_keys.ts";
import type { ResourceStore } from "../store.ts";
import { type Archive, deleteArchive, NewArchive } from "./archives.ts";
import { withHolder } from "./holder.ts";
import { makeRoom } from "./room.ts";

export interface ArchiveRequest {
  readonly from: string;
  readonly as?: string;
  readonly policy: Policy;
  /** The archives that count against its room. */
  readonly others: () => Archive[];
}

export interface Archiver {
  /** Throws, with the cause as its message, unless the archive is whole. */
  write(store: ResourceStore, volume: Volume, request: ArchiveRequest): Promise<Archive>;
  delete(archive: Archive): void;
}

const ROOM_CHECKED_EVERY_BYTES = 4 * MIB;

export const FILE_ARCHIVER: Archiver = { write: writeArchive, delete: deleteArchive };

/** It only points at a host directory or a share, which its removal leaves alone. */
function hasOwnData({ driver, options }: Volume): boolean {
  return !(driver === "local" && options?.device);
}

async function writeArchive(store: ResourceStore, volume: Volume, request: ArchiveRequest): Promise<Archive> {
  const { engine: { api, info }, clock, pause, trash: { directory } } = store;
  const { from, as, policy, others } = request;
  const { id: name, labels, driver = "local", options = {} } = volume;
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
  const write = (tar: AsyncIterable<Uint8Array>): Promise<void> =>
    pause("archiving").then(() => archive.writeTar(tar, allow));
  const layout = !hasOwnData(volume) ? "none" : info.copiesVolumesExactly ? "directory" : "content";
  if (layout === "content") await exportTree(api, name, write);
  if (layout === "directory") await withHolder(store, volume, (place) => exportTree(api, place, write));
  return await archive.finish({ name: as ?? name, labels, driver, options, from, layout, removedAt: clock.now() });
}
