// Whether a ceiling is crossed, and how far down the eviction order each one may reach.
import { SECOND } from "../../base/clock.ts";
import { totalBytes } from "../../base/units.ts";
import { hasFiles, isMarker } from "../../model/resource.ts";
import { traitsOf } from "../../model/traits.ts";
import { spaceLimits } from "../../config/policy/policy.ts";
import type { Policy } from "../../config/policy/policy_keys.ts";
import type { DiskSpace, Space } from "../../store/registry/measurement.ts";
import { isBoundForTrash, type Step, type Tier, TIERS } from "./plan.ts";
import type { ResourceFacts } from "./facts.ts";

export interface Usage {
  readonly count: number;
  /** Of what has been measured. */
  readonly bytes: number;
  /** The part that no eviction can take, for as long as its owners want it. */
  readonly data?: { readonly count: number; readonly bytes: number };
  readonly space?: Space;
}

/** What a pass is asked for beyond the policy. */
export interface EvictionGoal {
  /** How much further free space is expected to fall before eviction can act, against the floor and the reserve. */
  readonly floorMargin?: number;
  readonly reserveMargin?: number;
  /** Stop once this much is freed. */
  readonly freeBytes?: number;
}

export interface Pressure {
  readonly count: boolean;
  readonly bytes: boolean;
  readonly floor: boolean;
  /** The disk that holds a VM's disk file is under its floor. */
  readonly hostFloor: boolean;
  readonly reserve: boolean;
}

interface EvictionPressure extends Pressure {
  readonly nearCeiling: boolean;
}

/** Markers and build cache are bookkeeping, not resources that a user made. */
export function isCounted(facts: ResourceFacts): boolean {
  return facts.kind !== "build-cache" && !isMarker(facts);
}

/** Pins, running services and the data that is not on its way to the trash, with all that they hold. */
export function dataIn(inventory: readonly ResourceFacts[]): ResourceFacts[] {
  const stays = (facts: ResourceFacts): boolean => {
    const { retention, claim, running } = facts;
    if (retention === "pinned" || facts.matchesKeep || (facts.others && running)) return true;
    if (claim === "done") return false;
    return retention === "kept"
      ? !isBoundForTrash(facts)
      : traitsOf(facts).runsUsersProgram === true && running && claim !== "gone";
  };
  const roots = new Set(inventory.filter(stays).map(({ key }) => key));
  return inventory.filter(({ key, holders }) => roots.has(key) || holders.some((holder) => roots.has(holder)));
}

export function usageOf(inventory: readonly ResourceFacts[], space: Space | undefined): Usage {
  const totals = (some: readonly ResourceFacts[]): { count: number; bytes: number } => ({
    count: some.filter(isCounted).length,
    bytes: totalBytes(some),
  });
  return { ...totals(inventory), data: totals(dataIn(inventory)), space };
}

/** The free bytes or, if less, the share of the disk that the free inodes stand for. Every limit applies to both. */
export function usableBytes({ freeBytes, totalBytes, inodes }: DiskSpace): number {
  return Math.min(freeBytes, inodes ? totalBytes * inodes.free / inodes.total : Infinity);
}

/** If each freed what was measured. */
export function afterFreeing(disk: DiskSpace, freed: readonly ResourceFacts[]): DiskSpace {
  const files = freed.reduce((sum, { files = 0 }) => sum + files, 0);
  const inodes = disk.inodes && { ...disk.inodes, free: disk.inodes.free + files };
  return { ...disk, freeBytes: disk.freeBytes + totalBytes(freed), inodes };
}

export function isShortOfInodes(disk: DiskSpace | undefined): boolean {
  return disk !== undefined && usableBytes(disk) < disk.freeBytes;
}

/** However much data there is, caches may have this share of a ceiling. Without any, every run would be cold. */
export const WORKING_SHARE = 0.25;

/** A new worktree fills its caches before a pass can act. So from this share of the ceiling on, deleted ones make room. */
export const NEAR_CEILING = 0.85;

/** The reserve is for the engine, so eviction starts a little before it is reached. */
const APPROACH = 1.25;

/** The bytes that can still be written before the reserve is approached, on the tighter of guest and host. */
export function roomAboveReserve(space: Space | undefined, policy: Policy): number {
  const room = (disk: DiskSpace | undefined): number => {
    const reserve = disk ? spaceLimits(policy, disk.totalBytes).reserve : 0;
    return disk && reserve > 0 ? usableBytes(disk) - APPROACH * reserve : Infinity;
  };
  return Math.min(room(space?.engine), room(space?.host));
}

export function pressureOf({ count, bytes, space }: Usage, policy: Policy, goal: EvictionGoal = {}): Pressure {
  const underFloor = (disk: DiskSpace | undefined, margin: number): boolean => {
    if (!disk) return false;
    const { floor } = spaceLimits(policy, disk.totalBytes);
    // A burst of writing must not look like a need to empty the disk.
    return usableBytes(disk) < floor + Math.min(margin, floor);
  };
  return {
    count: count > policy.resource_ceiling,
    bytes: bytes > policy.shared_cache_ceiling,
    floor: underFloor(space?.engine, goal.floorMargin ?? 0),
    hostFloor: underFloor(space?.host, 0),
    reserve: roomAboveReserve(space, policy) < (goal.reserveMargin ?? 0),
  };
}

/** As `pressureOf`, but a ceiling counts as crossed only while caches have more than their working share. */
export function evictionPressure(usage: Usage, policy: Policy, goal: EvictionGoal): EvictionPressure {
  const pressure = pressureOf(usage, policy, goal);
  const { count, bytes, data = { count: 0, bytes: 0 } } = usage;
  const hasWorkingShare = bytes - data.bytes > WORKING_SHARE * policy.shared_cache_ceiling;
  return {
    ...pressure,
    nearCeiling: bytes > NEAR_CEILING * policy.shared_cache_ceiling && hasWorkingShare,
    count: pressure.count && count - data.count > WORKING_SHARE * policy.resource_ceiling,
    bytes: goal.freeBytes !== undefined || (pressure.bytes && hasWorkingShare),
  };
}

function upTo(last: Tier, { tier }: Step): boolean {
  return TIERS.indexOf(tier) <= TIERS.indexOf(last);
}

/** Whether evicting all that the floor may take would bring it back. If not, evicting warm caches is pure loss. */
export function canRestoreFloor(evictable: readonly Step[], space: Space | undefined, policy: Policy): boolean {
  if (!space) return true;
  const reachable = evictable.filter((step) => upTo("old-machine", step)).map(({ facts }) => facts);
  return usableBytes(afterFreeing(space.engine, reachable)) >= spaceLimits(policy, space.engine.totalBytes).floor;
}

export function relieves(
  step: Step,
  pressure: EvictionPressure,
  policy: Policy,
  { floorRestorable, shortOfInodes }: { floorRestorable: boolean; shortOfInodes: boolean },
): boolean {
  const { facts, idleMs } = step;
  // An archive takes room too, so the trash helps only with the ceilings.
  if (facts.retention === "kept") pressure = { ...pressure, floor: false, hostFloor: false, reserve: false };
  if (pressure.count && isCounted(facts) && upTo("old-machine", step)) return true;
  // An image is tried even so, since the layers it shares are counted with another that may go next.
  const mayFreeRoom = facts.kind === "image" || (hasFiles(facts) && shortOfInodes) ||
    (facts.mayHaveGrown && pressure.reserve);
  if (facts.bytes === 0 && !mayFreeRoom) return false;
  if (pressure.reserve) return true;
  if (pressure.bytes && upTo("young-machine", step)) return true;
  if (pressure.nearCeiling && step.tier === "gone" && facts.claim === "gone") return true;
  if (pressure.nearCeiling && step.tier === "expired" && facts.others) return true;
  if (pressure.floor && (facts.purpose === "sandbox" || (floorRestorable && upTo("old-machine", step)))) return true;
  // A costly cache outlives the usual time only while there is room to spare.
  const isOverdue = step.tier === "warm" && (facts.purpose === "volume" || facts.purpose === "pack") &&
    idleMs >= policy.warm_volume_ttl * SECOND;
  return (pressure.floor || pressure.hostFloor) && (upTo("expired", step) || isOverdue);
}
