import { exists } from "../../base/platform/files.ts";
import { totalBytes } from "../../base/units.ts";
import { upFrom } from "../../config/manifest/manifest_file.ts";
import type { ObjectKind } from "../../model/resource.ts";
import { spaceAt } from "../../base/platform/disk_space.ts";
import type { StatePaths } from "../../base/platform/state_paths.ts";
import { trashCeiling } from "../../config/policy/policy.ts";
import type { Policy } from "../../config/policy/policy_keys.ts";
import { type Entry, isPacked, listDamaged, listEntries } from "../../store/trash/entries.ts";
import { entryLabel } from "../../store/trash/entry_names.ts";
import { expiresAt } from "../../store/trash/room.ts";

export interface TrashRow extends Pick<Entry, "id" | "name" | "from" | "removedAt" | "bytes"> {
  readonly kind: ObjectKind | "snapshot" | "damaged";
  /** The name, but for an anonymous volume its service and path. */
  readonly label: string;
  readonly expiresAt: number;
  readonly isPacked: boolean;
  /** False for a volume whose extended attributes, ACLs and holes could not be kept. */
  readonly isExact: boolean;
}

export interface TrashView {
  /** Newest first. */
  readonly archives: readonly TrashRow[];
  readonly bytes: number;
  /** Undefined while there is no state directory. */
  readonly ceiling?: number;
  readonly snapshots: { readonly count: number; readonly bytes: number };
}

export async function trashView({ root, trash, snapshots }: StatePaths, policy: Policy): Promise<TrashView> {
  const whole = listEntries(trash).map((entry, _, all) => {
    const { id, kind, name, from, removedAt, bytes, layout, snapshot } = entry;
    const isExact = entry.isExact || kind !== "volume" || layout === "none";
    return {
      id,
      kind: snapshot ? "snapshot" as const : kind,
      name,
      label: entryLabel(entry, all),
      from,
      removedAt,
      bytes,
      isExact,
      isPacked: isPacked(entry),
    };
  });
  const damaged = listDamaged(trash).map(({ id, path, removedAt, bytes }) => (
    { id, kind: "damaged" as const, name: id, label: id, from: path, removedAt, bytes, isExact: true, isPacked: true }
  ));
  const archives = [...whole, ...damaged].map((row) => ({ ...row, expiresAt: expiresAt(row, policy) }));
  const kept = listEntries(snapshots);
  const disk = await spaceAt(upFrom(root).find(exists) ?? root);
  return {
    archives,
    bytes: totalBytes(archives),
    ceiling: disk && trashCeiling(policy, disk.totalBytes),
    snapshots: { count: kept.length, bytes: totalBytes(kept) },
  };
}
