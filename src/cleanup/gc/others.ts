// What `manage = "engine"` adds to the inventory: the objects and the build cache that bosn did not make.
import { totalBytes } from "../../base/units.ts";
import type { Policy } from "../../config/policy/policy_keys.ts";
import { type EngineObject, isRunning, type Listing, nameOf } from "../../engine/objects.ts";
import { RANDOM_NAME } from "../../model/decode.ts";
import { isBuilderState } from "../../model/names.ts";
import { isUnlabelled, sightingKey } from "../../store/outside/listing_uses.ts";
import { everyObject } from "../../store/proof.ts";
import type { RegistryState } from "../../store/records.ts";
import type { BuilderSlice, Measurement } from "../../store/registry/measurement.ts";
import type { Sighting } from "../../store/registry/sightings.ts";
import { isBuilder } from "../buildcache/builders.ts";
import type { ResourceFacts } from "./facts.ts";

/** A named volume may be a database, so it is covered only where the policy says that none is precious. */
function isCovered(object: EngineObject, policy: Policy): boolean {
  if (!isUnlabelled(object)) return false;
  if (object.kind !== "volume") return true;
  // A volume with a driver or options may be a share or a host directory, which takes no room here.
  const isPlain = (object.driver ?? "local") === "local" && Object.keys(object.options ?? {}).length === 0;
  return isPlain && (RANDOM_NAME.test(object.id) || isBuilderState(object.id) || policy.door_data === "cache");
}

/** The objects of others that the policy covers, by `KIND:ID`. `ours` are the objects that have rows. */
export function coveredObjects(
  listing: Listing,
  ours: Iterable<EngineObject>,
  policy: Policy,
): Map<string, EngineObject> {
  if (policy.manage !== "engine") return new Map();
  const registered = new Set(ours);
  const covered = everyObject(listing).filter((object) => !registered.has(object) && isCovered(object, policy));
  return new Map(covered.map((object) => [sightingKey(object), object]));
}

const UNCLAIMED = {
  purpose: "others-object",
  retention: "cache",
  workspace: "",
  stack: "",
  machineWide: false,
  claim: "active",
  quietUntil: 0,
  leased: false,
  running: false,
  halfRemoved: false,
  holders: [],
  otherUsers: "none",
} as const;

/** When a running container started, if `max_container_age` may end it. */
export function stoppableSince(object: EngineObject, sighting: Sighting | undefined): number | undefined {
  return object.kind === "container" && isRunning(object) && !isBuilder(object)
    ? sighting?.runningSince ?? undefined
    : undefined;
}

/** An object with no sighting has turned up since the pass looked, so it is as new as can be. */
export function factsOfOthers(
  object: EngineObject,
  sighting: Sighting | undefined,
  { measurement }: RegistryState,
  now: number,
): ResourceFacts {
  const { kind, id, names } = object;
  const key = sightingKey(object);
  const { firstSeenAt = now, lastUsedAt = now, timesUsed = 1 } = sighting ?? {};
  const isNameless = kind === "image" ? names.length === 0 : kind === "volume" && RANDOM_NAME.test(id);
  const bytes = kind === "network"
    ? 0
    : (kind === "image" ? measurement?.managedImageBytes : measurement?.otherBytes)?.[key];
  return {
    ...UNCLAIMED,
    key,
    kind,
    name: nameOf(object),
    lastUsedAt,
    running: isRunning(object),
    runningSince: stoppableSince(object, sighting),
    bytes: bytes ?? null,
    others: {
      firstSeenAt,
      timesUsed,
      isLeftover: kind === "container" || kind === "network" || (isNameless && timesUsed <= 1),
    },
  };
}

/** Build cache has exact times of its own, so its clock needs no first sight. */
export const OTHERS_BUILD_CACHE = {
  ...UNCLAIMED,
  kind: "build-cache",
  others: { firstSeenAt: 0, timesUsed: 1, isLeftover: false },
} as const;

export function sliceKey({ containerId, lastUsedAt }: BuilderSlice): string {
  return `builder:${containerId}:${lastUsedAt}`;
}

export function factsOfSlice(slice: BuilderSlice, builder: EngineObject): ResourceFacts {
  const { bytes, lastUsedAt } = slice;
  return { ...OTHERS_BUILD_CACHE, key: sliceKey(slice), name: `cache of ${nameOf(builder)}`, bytes, lastUsedAt };
}

export function totalsOfOthers(inventory: readonly ResourceFacts[]): { count: number; bytes: number } {
  const others = inventory.filter((facts) => facts.others && !facts.matchesKeep);
  return { count: others.length, bytes: totalBytes(others) };
}

/** The engine's bytes that no ceiling covers, as last measured. */
export function unmanagedBytes(measurement: Measurement | undefined, inventory: readonly ResourceFacts[]): number {
  if (!measurement) return 0;
  const { otherBytes, sharedLayerBytes = 0, unattributedCacheBytes } = measurement;
  const managed = new Set(inventory.map(({ key }) => key));
  const othersCache = inventory.filter((facts) => facts.key.startsWith("others:"));
  return Object.entries(otherBytes).reduce((sum, [key, bytes]) => managed.has(key) ? sum : sum + bytes, 0) +
    sharedLayerBytes + Math.max(0, unattributedCacheBytes - totalBytes(othersCache));
}
