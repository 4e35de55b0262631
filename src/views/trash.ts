import { totalBytes } from "../base/units.ts";
import { spaceAt } from "../platform/disk_space.ts";
import type { StatePaths } from "../platform/state_paths.ts";
import { trashCeiling } from "../policy/policy.ts";
import type { Policy } from "../policy/policy_keys.ts";
import { type Archive, listArchives } from "../resources/trash/archives.ts";
import { expiresAt } from "../resources/trash/room.ts";

export interface TrashView {
  /** Newest first. */
  readonly archives: readonly (Pick<Archive, "id" | "kind" | "name" | "from" | "removedAt" | "bytes"> & {
    readonly expiresAt: number;
  })[];
  readonly bytes: number;
  /** Undefined while there is no state directory. */
  readonly ceiling?: number;
}

export async function trashView({ root, trash }: StatePaths, policy: Policy): Promise<TrashView> {
  const archives = listArchives(trash).map((archive) => {
    const { id, kind, name, from, removedAt, bytes } = archive;
    return { id, kind, name, from, removedAt, bytes, expiresAt: expiresAt(archive, policy) };
  });
  const disk = await spaceAt(root);
  return { archives, bytes: totalBytes(archives), ceiling: disk && trashCeiling(policy, disk.totalBytes) };
}
