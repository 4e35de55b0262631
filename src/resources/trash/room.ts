// How much the trash may hold, and which archives go.
import { DAY, SECOND } from "../../base/clock.ts";
import { formatBytes, totalBytes } from "../../base/units.ts";
import { spaceLimits, trashCeiling } from "../../policy/policy.ts";
import { type Policy, POLICY_SETTINGS } from "../../policy/policy_keys.ts";
import type { DiskSpace } from "../../registry/measurement.ts";

interface Sized {
  readonly removedAt: number;
  readonly bytes: number;
}

/** The disk guard acts a little before the reserve, and an archive must not set it off. */
const RESERVE_MARGIN = 1.3;

function isOld({ removedAt }: Sized, now: number): boolean {
  return now - removedAt >= DAY;
}

/** Turning the trash off does not empty it. */
export function expiresAt({ removedAt }: Sized, { trash_ttl }: Policy): number {
  return removedAt + (trash_ttl || POLICY_SETTINGS.trash_ttl.default) * SECOND;
}

/**
 * For a new archive that has `written` bytes on `disk` so far and is about to have `wanted`: why it does not fit, or
 * else the older archives that must go first. `archives` are newest first.
 */
export function makeRoom<A extends Sized>(
  archives: readonly A[],
  { written, wanted }: { written: number; wanted: number },
  disk: DiskSpace,
  policy: Policy,
  now: number,
): { refusal: string } | { displaced: A[] } {
  const ceiling = trashCeiling(policy, disk.totalBytes);
  const old = archives.filter((archive) => isOld(archive, now)).reverse();
  const left = Math.max(0, ceiling - (totalBytes(archives) - totalBytes(old)));
  if (wanted > left) return { refusal: `it needs more than the ${formatBytes(left)} that trash_ceiling leaves` };
  let room = disk.freeBytes - (wanted - written) - RESERVE_MARGIN * spaceLimits(policy, disk.totalBytes).reserve;
  if (room + totalBytes(old) < 0) return { refusal: "the disk of the state directory has no room for it" };
  return { displaced: old.filter(({ bytes }) => room < 0 && (room += bytes, true)) };
}

/** Those that go, oldest first. In its first day an archive goes only for the ceiling or the reserve. */
export function expired<A extends Sized>(archives: readonly A[], disk: DiskSpace, policy: Policy, now: number): A[] {
  const { floor, reserve } = spaceLimits(policy, disk.totalBytes);
  const going: A[] = [];
  for (const archive of archives.toReversed()) {
    const freed = totalBytes(going);
    const isOver = totalBytes(archives) - freed > trashCeiling(policy, disk.totalBytes);
    const isShort = disk.freeBytes + freed < (isOld(archive, now) ? Math.max(floor, reserve) : reserve);
    if (now >= expiresAt(archive, policy) || ((isOver || isShort) && archive.bytes > 0)) going.push(archive);
  }
  return going;
}
