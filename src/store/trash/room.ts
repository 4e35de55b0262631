// How much the trash may hold, what is packed, and which entries go before their time.

import { DAY, MINUTE, SECOND } from "../../base/clock.ts";
import { formatBytes, MIB, totalBytes } from "../../base/units.ts";
import { spaceLimits, trashCeiling } from "../../config/policy/policy.ts";
import { type Policy, POLICY_SETTINGS } from "../../config/policy/policy_keys.ts";
import type { DiskSpace } from "../registry/measurement.ts";
import { SHORT_LIFE_MS } from "./describe.ts";
import type { Entry } from "./entries.ts";

type Facts = Pick<
  Entry,
  | "name"
  | "bytes"
  | "removedAt"
  | "bornAt"
  | "isOneShot"
  | "isOfWorktree"
  | "layout"
  | "container"
  | "snapshot"
  | "from"
>;

/** Why an entry goes before its time. */
export type EarlyReason = "ceiling" | "floor" | "reserve";

export interface TrashSituation<E> {
  /** The disk of the vaults, and that of the archives. Either is left out if it is unknown or is not to be relieved. */
  readonly engineDisk?: DiskSpace;
  readonly stateDisk?: DiskSpace;
  readonly ceiling: number;
  /** `running`: a runaway writer is yet to be stopped. `held`: one that holds data is paused until there is room. */
  readonly writer?: "running" | "held";
  readonly canPack: (entry: E) => boolean;
}

export interface TrashPlan<E> {
  readonly expired: E[];
  /** Largest first. */
  readonly pack: E[];
  readonly early: { readonly entry: E; readonly reason: EarlyReason }[];
}

/** The disk guard acts a little before the reserve, so the trash gives way from this multiple of it. */
const RESERVE_MARGIN = 1.3;
/** The trash gives way until this multiple of the reserve is free, and is packed only with more than that free. */
export const RESERVE_TARGET = 2;
/** The command that undoes a removal has just been printed, so even a short-lived volume stays this long. */
const UNDO_WITHIN_MS = 10 * MINUTE;
/** Where a shortage cannot be made good, only an entry of this share of it, and of this size, is worth removing. */
const WORTHWHILE = { share: 0.01, bytes: MIB };
/** However full the trash is, an archive may take this share of the ceiling. */
const ALWAYS_FITS = 0.01;

/** Turning the trash off does not empty it. */
export function expiresAt({ removedAt }: Pick<Entry, "removedAt">, { trash_ttl }: Policy): number {
  return removedAt + (trash_ttl || POLICY_SETTINGS.trash_ttl.default) * SECOND;
}

/** What stays the same from one round of `down -v` and `up` to the next. */
function seriesOf({ name, container, snapshot, from }: Facts): string {
  if (snapshot) return `snapshots of ${from}`;
  const path = container?.mounts.find(({ volume }) => volume === name)?.path;
  return container && path ? `${container.name}:${path}` : name;
}

/** One-shots, volumes that lived less than an hour, and automatic snapshots that have a successor. */
function findChurn<E extends Facts>(entries: readonly E[], ceiling: number, now: number): Set<E> {
  const series = Map.groupBy(entries, seriesOf);
  return new Set(entries.filter((entry) => {
    const { bornAt = -Infinity, removedAt, bytes, isOneShot, snapshot } = entry;
    // An empty database does not stand in for the full one that came before it.
    const hasSuccessor = series.get(seriesOf(entry))?.some((one) =>
      one.removedAt > removedAt && one.bytes >= bytes / 2
    );
    if (snapshot) return snapshot.isAutomatic && hasSuccessor;
    const isShortLived = removedAt - bornAt < SHORT_LIFE_MS;
    return isOneShot || (isShortLived && (hasSuccessor || (now - removedAt >= UNDO_WITHIN_MS && bytes <= ceiling)));
  }));
}

/** The entries that may go early, in the order in which they go. */
function inOrder<E extends Facts>(entries: readonly E[], churn: Set<E>, now: number, firstDayToo: boolean): E[] {
  const rank = (entry: E): number => churn.has(entry) ? 0 : entry.isOfWorktree ? 1 : 2;
  return entries.filter((entry) => entry.bytes > 0 && (churn.has(entry) || firstDayToo || now - entry.removedAt >= DAY))
    .sort((a, b) => rank(a) - rank(b) || a.removedAt - b.removedAt);
}

/** The first of the candidates that make good the shortage, without those that are not needed for it. */
function covering<E extends Facts>(candidates: readonly E[], shortage: number): E[] {
  let excess = -shortage;
  const taken = candidates.filter(({ bytes }) => excess < 0 && (excess += bytes, true));
  return taken.toReversed().filter(({ bytes }) => bytes > excess || (excess -= bytes, false)).reverse();
}

export function planTrash<E extends Facts>(
  all: readonly E[],
  { engineDisk, stateDisk, ceiling, writer, canPack }: TrashSituation<E>,
  policy: Policy,
  now: number,
): TrashPlan<E> {
  const expired = all.filter((entry) => now >= expiresAt(entry, policy));
  const churn = findChurn(all, ceiling, now);
  const going = new Set(expired);
  const pack = new Set<E>();
  const early: TrashPlan<E>["early"] = [];

  const relieve = (reason: EarlyReason, wanted: number, helpful: readonly E[]): void => {
    const staying = helpful.filter((entry) => !going.has(entry));
    const shortage = wanted - (totalBytes(helpful) - totalBytes(staying));
    if (shortage <= 0) return;
    const packable = reason === "reserve" ? [] : staying.filter((entry) => entry.layout === "vault" && canPack(entry));
    if (packable.length > 0) return packable.forEach((entry) => pack.add(entry));
    const candidates = inOrder(staying, churn, now, reason === "reserve" && writer !== "running");
    const isWorthwhile = (entry: E): boolean =>
      (reason === "ceiling" && churn.has(entry)) ||
      entry.bytes >= Math.max(WORTHWHILE.bytes, WORTHWHILE.share * shortage);
    const chosen = totalBytes(candidates) >= shortage
      ? covering(candidates, shortage)
      : candidates.filter(isWorthwhile);
    for (const entry of chosen) {
      going.add(entry);
      early.push({ entry, reason });
    }
  };

  relieve("ceiling", totalBytes(all) - ceiling, all);
  const isOneDisk = engineDisk?.totalBytes === stateDisk?.totalBytes;
  const { moved = [], packed = [] } = Object.groupBy(all, ({ layout }) => layout === "vault" ? "moved" : "packed");
  const disks = isOneDisk
    ? [{ disk: engineDisk, entries: all }]
    : [{ disk: engineDisk, entries: moved }, { disk: stateDisk, entries: packed }];
  for (const { disk, entries } of disks) {
    if (!disk) continue;
    const { floor, reserve } = spaceLimits(policy, disk.totalBytes);
    relieve("floor", floor - disk.freeBytes, entries);
    if (disk.freeBytes >= RESERVE_MARGIN * reserve && !(writer && disk === engineDisk)) continue;
    // With a disk of their own for the archives, packing relieves the engine's disk and loses nothing.
    const packable = isOneDisk ? [] : entries.filter((entry) => entry.layout === "vault" && canPack(entry));
    packable.forEach((entry) => pack.add(entry));
    if (packable.length === 0) relieve("reserve", RESERVE_TARGET * reserve - disk.freeBytes, entries);
  }
  return { expired, early, pack: [...pack].filter((entry) => !going.has(entry)).sort((a, b) => b.bytes - a.bytes) };
}

/**
 * Chooses which entries leave the trash to make room, or refuses. For a new archive that has `written` bytes on `disk`
 * so far and is about to have `wanted`: why it does not fit, or else the older archives that must go first.
 */
export function makeRoom<E extends Facts>(
  entries: readonly E[],
  { written, wanted }: { written: number; wanted: number },
  disk: DiskSpace,
  policy: Policy,
  now: number,
): { refusal: string } | { displaced: E[] } {
  const ceiling = trashCeiling(policy, disk.totalBytes);
  const yielding = inOrder(entries, findChurn(entries, ceiling, now), now, false);
  const left = Math.max(ALWAYS_FITS * ceiling, ceiling - (totalBytes(entries) - totalBytes(yielding)));
  if (wanted > left) return { refusal: `it needs more than the ${formatBytes(left)} that trash_ceiling leaves` };
  const shortage = wanted - written + RESERVE_MARGIN * spaceLimits(policy, disk.totalBytes).reserve - disk.freeBytes;
  const archives = yielding.filter(({ layout }) => layout !== "vault");
  if (totalBytes(archives) < shortage) return { refusal: "the disk of the state directory has no room for it" };
  return { displaced: covering(archives, shortage) };
}
