// Whether a ceiling is crossed, and how far down the eviction order each one may reach.
import { formatBytes, totalBytes } from "../base/units.ts";
import { isMarker } from "../model/resource.ts";
import { spaceLimits } from "../policy/policy.ts";
import type { Policy } from "../policy/policy_keys.ts";
import type { DiskSpace, Space } from "../registry/measurement.ts";
import { type ResourceFacts, type Step, type Tier, TIERS } from "./plan.ts";

export interface Usage {
  readonly count: number;
  /** Of what has been measured. */
  readonly bytes: number;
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

/** Markers and build cache are bookkeeping, not resources that a user made. */
export function isCounted(facts: ResourceFacts): boolean {
  return facts.kind !== "build-cache" && !isMarker(facts);
}

export function usageOf(inventory: readonly ResourceFacts[], space: Space | undefined): Usage {
  return { count: inventory.filter(isCounted).length, bytes: totalBytes(inventory), space };
}

/** The reserve is for the engine, so eviction starts a little before it is reached. */
const APPROACH = 1.25;

/** The bytes that can still be written before the reserve is approached, on the tighter of guest and host. */
export function roomAboveReserve(space: Space | undefined, policy: Policy): number {
  const room = (disk: DiskSpace | undefined): number => {
    const reserve = disk ? spaceLimits(policy, disk.totalBytes).reserve : 0;
    return disk && reserve > 0 ? disk.freeBytes - APPROACH * reserve : Infinity;
  };
  return Math.min(room(space?.engine), room(space?.host));
}

export function pressureOf({ count, bytes, space }: Usage, policy: Policy, goal: EvictionGoal = {}): Pressure {
  const underFloor = (disk: DiskSpace | undefined, margin: number): boolean => {
    if (!disk) return false;
    const { floor } = spaceLimits(policy, disk.totalBytes);
    // A burst of writing must not look like a need to empty the disk.
    return disk.freeBytes < floor + Math.min(margin, floor);
  };
  return {
    count: count > policy.resource_ceiling,
    bytes: bytes > policy.shared_cache_ceiling,
    floor: underFloor(space?.engine, goal.floorMargin ?? 0),
    hostFloor: underFloor(space?.host, 0),
    reserve: roomAboveReserve(space, policy) < (goal.reserveMargin ?? 0),
  };
}

function upTo(last: Tier, { tier }: Step): boolean {
  return TIERS.indexOf(tier) <= TIERS.indexOf(last);
}

/** Whether evicting all that the floor may take would bring it back. If not, evicting warm caches is pure loss. */
export function canRestoreFloor(evictable: readonly Step[], space: Space | undefined, policy: Policy): boolean {
  if (!space) return true;
  const reclaimable = totalBytes(evictable.filter((step) => upTo("old-machine", step)).map(({ facts }) => facts));
  return space.engine.freeBytes + reclaimable >= spaceLimits(policy, space.engine.totalBytes).floor;
}

export function relieves(step: Step, pressure: Pressure, floorRestorable: boolean): boolean {
  if (pressure.count && isCounted(step.facts) && upTo("old-machine", step)) return true;
  // An image is tried even so, since the layers it shares are charged to another that may go next.
  if (step.facts.bytes === 0 && step.facts.kind !== "image") return false;
  if (pressure.reserve) return true;
  if (pressure.bytes && upTo("young-machine", step)) return true;
  if (pressure.floor && (step.facts.purpose === "sandbox" || (floorRestorable && upTo("old-machine", step)))) {
    return true;
  }
  return (pressure.floor || pressure.hostFloor) && upTo("expired", step);
}

/** What eviction could not or should not fix, with its cause. */
export function advisories(usage: Usage, policy: Policy, kept: readonly ResourceFacts[]): string[] {
  const { count, bytes, space } = usage;
  const pressure = pressureOf(usage, policy);
  const notes: string[] = [];
  const held = totalBytes(kept.filter(({ leased, retention }) => leased || retention === "pinned"));
  if (pressure.count) {
    notes.push(
      `${count} resources remain, over resource_ceiling (${policy.resource_ceiling}); they are in use, pinned or recent machine caches.`,
    );
  }
  if (pressure.bytes) {
    const ceiling = formatBytes(policy.shared_cache_ceiling);
    notes.push(
      `${formatBytes(bytes)} remains, over shared_cache_ceiling (${ceiling}); ${
        formatBytes(held)
      } of it is leased or pinned.`,
    );
  }
  if (space && pressure.floor) {
    const { freeBytes, totalBytes: diskBytes } = space.engine;
    notes.push(
      `The engine's disk has ${formatBytes(freeBytes)} free, under the floor of ${
        formatBytes(spaceLimits(policy, diskBytes).floor)
      }, ` +
        `and evicting warm caches cannot restore it. bosn holds ${formatBytes(bytes)} (${
          formatBytes(held)
        } leased or pinned); ` +
        `other data fills ${
          formatBytes(Math.max(0, diskBytes - freeBytes - bytes))
        }. \`docker system df\` shows the engine's share.`,
    );
  }
  if (space?.host && pressure.hostFloor) {
    notes.push(
      `The host has only ${
        formatBytes(space.host.freeBytes)
      } free. Deleting inside the engine's VM may not shrink its disk file, ` +
        "so warm caches stay: compact that file, or free space on the host.",
    );
  }
  return notes;
}
