// Joins what the registry remembers with what the engine has, into the facts that the plan decides on.
import { totalBytes } from "../../base/units.ts";
import type { EngineObject, Listing } from "../../engine/objects.ts";
import { keepMatcher } from "../../model/keep.ts";
import { PROBE_LABEL } from "../../model/labels.ts";
import { packNames } from "../../model/names.ts";
import { stackOf } from "../../model/owner.ts";
import { hasFiles, isIncomplete, resourceKey } from "../../model/resource.ts";
import type { ProcessProbe } from "../../base/platform/process.ts";
import type { Policy } from "../../config/policy/policy_keys.ts";
import { sightingKey } from "../../store/outside/listing_uses.ts";
import { hasLapsed, type LeaseRow } from "../../store/registry/leases.ts";
import type { CacheGroup } from "../../store/registry/measurement.ts";
import { isWorktree } from "../../store/registry/workspaces.ts";
import { Claims } from "../../store/claims.ts";
import { unlistedSince } from "../../store/declarations.ts";
import { hasOthersTag, heldBy, matchObjects } from "../../store/proof.ts";
import type { RegistryState } from "../../store/records.ts";
import type { WorkspaceFiles } from "../../store/workspace_files.ts";
import type { ResourceFacts } from "./facts.ts";
import { coveredObjects, factsOfOthers, factsOfSlice, OTHERS_BUILD_CACHE, stoppableSince } from "./others.ts";

export async function lapsedLeases(leases: readonly LeaseRow[], probe: ProcessProbe, now: number): Promise<LeaseRow[]> {
  // Probing starts a process on some systems, so it is left until the time is up.
  const overdue = leases.filter((lease) => hasLapsed(lease, { state: "gone" }, now));
  const holders = await Promise.all(overdue.map(({ pid }) => probe(pid)));
  return overdue.filter((lease, index) => hasLapsed(lease, holders[index] ?? { state: "unknown" }, now));
}

/**
 * Turns each resource into the facts that the plan reads. Without a listing, every row is reported with its use
 * unknown.
 */
export function takeInventory(
  records: RegistryState,
  listing: Listing | undefined,
  files: WorkspaceFiles,
  policy: Policy,
  now: number,
): ResourceFacts[] {
  const objects = listing && matchObjects(records.resources, listing, records.registryId);
  const claims = new Claims(records, files, policy.door_data);
  const pins = pinsByKey(records, claims, now);
  const leased = new Set(records.holds.map(({ resource }) => resource));
  const covered = listing && objects
    ? coveredObjects(listing, objects.values(), policy)
    : new Map<string, EngineObject>();
  const holdersOf = holderFinder(listing, new Map([...objects ?? [], ...covered]));
  const sightings = new Map(records.sightings.map((sighting) => [sighting.key, sighting]));
  const isKept = keepMatcher(policy.keep);
  const managesEngine = policy.manage === "engine";
  const rowOf = new Map(records.resources.map((resource) => [resource.engineId, resource]));

  const present = records.resources.filter(({ key, state }) => objects ? objects.has(key) : state !== "creating");
  const resources = present.map((resource): ResourceFacts => {
    const { key, name, kind, purpose, lastUsedAt, quietUntil, bytes, evidence } = resource;
    const [use] = claims.usesOf(key);
    const object = objects?.get(key);
    const holders = object ? holdersOf(object) : [];

    const running = object?.kind === "container" &&
      (object.state === "running" || (object.state === "paused" && purpose === "service"));
    const isNamedPack = purpose === "snapshot" && packNames(records.registryId, object?.names ?? []).length > 0;
    // A pack on an image that we built is of no use without it: the same image is never built twice.
    const base = purpose === "pack" && object?.kind === "image" ? rowOf.get(object.parentId) : undefined;
    const ground = claims.classifier.groundOf(resource, object);
    const isData = ground === undefined;
    const claim = claims.of(resource, isData);
    const hasOtherTag = object !== undefined && (purpose === "pulled" || purpose === "image") &&
      hasOthersTag(resource, object);
    // A built cache only loses its own tags. Under `manage = "engine"` a pulled one does too, and is then others'.
    const isWantedByOthers = hasOtherTag && (isData || (purpose === "pulled" && !managesEngine));
    const keepsRunning = (running || evidence.restarts !== false) && !evidence.worktreeProject;
    return {
      key,
      name,
      kind,
      purpose,
      workspace: use ? claims.directoryOf(use.workspace) : "",
      stack: stackOf(use?.stack ?? ""),
      machineWide: resource.scope === "machine",
      claim: claim === "active" && base?.purpose === "built" ? claims.of(base, false) : claim,
      lastUsedAt,
      quietUntil,
      leased: leased.has(key),
      isInOpenWrap: claims.usesOf(key).some(({ role, stack }) =>
        role.kind === "wrap" && records.openOwners.includes(stack)
      ),
      matchesKeep: object && isKept(object),
      runningSince: object && !isData ? stoppableSince(object, sightings.get(sightingKey(object))) : undefined,
      losesOnlyTags: hasOtherTag,
      retention: pins.has(key) || isNamedPack ? "pinned" : isData ? "kept" : "cache",
      ground,
      abandonment: claim === "gone" ? claims.abandonmentOf(resource, isData, now) : undefined,
      outlives: evidence.outlived || (purpose === "service" && keepsRunning),
      isOneShot: evidence.oneShot === "started" && !running,
      isReplaced: evidence.replaced && holders.length === 0 && claims.classifier.usersOf(key).every(isWorktree),
      unfitUntil: evidence.unfit?.until,
      neededByTrashUntil: evidence.neededByTrashUntil,
      unlistedAt: pins.get(key),
      running,
      serving: running && claims.recordOf(resource)?.servingIn === object.id,
      ...(purpose === "image" && object?.names.length === 0
        ? { untagged: resource.tags.length > 0 ? "replaced" : "always" }
        : {}),
      halfRemoved: isIncomplete(resource),
      holders: holders.filter((holder) => holder !== undefined),
      otherUsers: !object ? "unknown" : isWantedByOthers || holders.includes(undefined) ? "some" : "none",
      bytes,
      mayHaveGrown: hasFiles(resource) && (resource.measuredInUse || resource.measuredRevision !== resource.revision),
      files: resource.files ?? undefined,
      costMs: resource.costMs ?? undefined,
      project: resource.project || undefined,
    };
  });
  const caches = (records.measurement?.cacheGroups ?? []).map((group) => {
    const claim = group.builder ? claims.ofRequest(group.builder) : "active";
    const workspace = group.builder ? claims.directoryOf(group.builder.workspace) : "";
    const facts = cacheFacts(group, { claim, workspace }, listing !== undefined);
    return managesEngine && group.purpose === "others"
      ? { ...facts, ...OTHERS_BUILD_CACHE, otherUsers: facts.otherUsers }
      : facts;
  });
  const others = [...covered].map(([key, object]): ResourceFacts => {
    const holders = holdersOf(object);
    return {
      ...factsOfOthers(object, sightings.get(key), records, now),
      matchesKeep: isKept(object),
      holders: holders.filter((holder) => holder !== undefined),
      otherUsers: holders.includes(undefined) ? "some" : "none",
    };
  });
  const slices = (managesEngine && records.measurement?.builderSlices || []).flatMap((slice) => {
    const builder = listing?.containers.find(({ id, state }) => id === slice.containerId && state === "running");
    return builder
      ? [{ volume: slice.volume, facts: { ...factsOfSlice(slice, builder), matchesKeep: isKept(builder) } }]
      : [];
  });
  // A builder's volume holds its slices, which are counted on their own.
  const withoutSlices = (facts: ResourceFacts): ResourceFacts => {
    const inside = slices.filter(({ volume }) => facts.kind === "volume" && volume === facts.name);
    return inside.length === 0
      ? facts
      : { ...facts, bytes: Math.max(0, (facts.bytes ?? 0) - totalBytes(inside.map((one) => one.facts))) };
  };
  const all = [...[...resources, ...others].map(withoutSlices), ...caches, ...slices.map(({ facts }) => facts)];
  return managesEngine ? all.map((facts) => ({ ...facts, watchedSince: records.watchedSince })) : all;
}

/** For each pinned volume, the time since which no manifest has listed its pin. Undefined while the pin is listed. */
function pinsByKey({ sandboxes }: RegistryState, claims: Claims, now: number): Map<string, number | undefined> {
  const pins = new Map<string, number | undefined>();
  for (const pin of claims.declarations.pins()) {
    const since = unlistedSince(pin, now);
    for (const key of [resourceKey("volume", pin.volume), ...pin.marker ? [pin.marker.key] : []]) {
      // With several pins on a volume, a listed pin wins. Otherwise the pin that was unlisted last does.
      const other = pins.has(key) ? pins.get(key) : since;
      pins.set(key, since === undefined || other === undefined ? undefined : Math.max(since, other));
    }
  }
  for (const record of sandboxes) {
    if (record.snapshot && !claims.isOver(record)) pins.set(record.snapshot, undefined);
  }
  return pins;
}

function cacheFacts(
  { key, name, purpose, bytes, lastUsedAt, builder, invalidatedBytes }: CacheGroup,
  { claim, workspace }: Pick<ResourceFacts, "claim" | "workspace">,
  engineSeen: boolean,
): ResourceFacts {
  return {
    key,
    name,
    kind: "build-cache",
    purpose: `${purpose}-cache`,
    workspace,
    stack: builder?.stack ?? "",
    machineWide: purpose === "mount" || purpose === "others",
    claim,
    lastUsedAt,
    quietUntil: 0,
    leased: false,
    retention: "cache",
    running: false,
    halfRemoved: false,
    invalidatedBytes,
    holders: [],
    otherUsers: engineSeen ? "none" : "unknown",
    bytes,
  };
}

/**
 * Finds all that must go before an object can, in that order: the containers that use it, and the images committed on
 * it with their own holders. Ours are given by key, and anyone else's as undefined.
 */
function holderFinder(
  listing: Listing | undefined,
  ours: ReadonlyMap<string, EngineObject> | undefined,
): (object: EngineObject) => (string | undefined)[] {
  const keyOf = new Map([...ours ?? []].map(([key, object]) => [object, key]));
  const links = [
    ...(listing?.containers ?? []).filter(({ labels }) => !(PROBE_LABEL in labels)).flatMap((holder) =>
      heldBy(holder).map((held) => ({ holder, held }))
    ),
    ...(listing?.images ?? []).map((holder) => ({ holder, held: `image:${holder.parentId}` })),
  ];
  const direct = Map.groupBy(links, ({ held }) => held);
  const holdersOf = ({ kind, id, names }: EngineObject): (string | undefined)[] =>
    [id, ...kind === "network" ? names : []].flatMap((handle) => direct.get(`${kind}:${handle}`) ?? [])
      .flatMap(({ holder }) => [...holdersOf(holder), keyOf.get(holder)]);
  return holdersOf;
}

/** Gives the workspace of the resource with a key, or an empty text if the resource is not one workspace's. */
export function workspaceLookup(inventory: readonly ResourceFacts[]): (key: string) => string {
  const workspaces = new Map(inventory.map(({ key, workspace, machineWide }) => [key, machineWide ? "" : workspace]));
  return (key) => workspaces.get(key) ?? "";
}
