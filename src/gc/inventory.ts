// Joins what the registry remembers with what the engine has, into the facts that the plan decides on.
import { isDoorClass } from "../engine/labels.ts";
import type { EngineObject, Listing } from "../engine/objects.ts";
import type { ProcessProbe } from "../platform/process.ts";
import { hasLapsed, type LeaseRow } from "../registry/leases.ts";
import type { Registry } from "../registry/registry.ts";
import { stackOfLane } from "../registry/uses.ts";
import { packNames } from "../sandbox/names.ts";
import { MEASUREMENT } from "../storage/measurement.ts";
import type { CacheGroup, Measurement } from "../storage/storage.ts";
import { hasOthersTag, heldBy, matchObjects } from "./ownership.ts";
import type { Facts, Standing } from "./plan.ts";
import { type Claims, type GoneTest, Standings } from "./standing.ts";

/** The registry at one instant. */
export interface Records extends Claims {
  readonly registryId: string;
  readonly leases: readonly LeaseRow[];
  readonly holds: readonly { readonly resource: string; readonly lease: number }[];
  readonly measurement?: Measurement;
}

export function readRecords(registry: Registry): Records {
  return registry.transaction(() => ({
    registryId: registry.id,
    resources: registry.resources.all(),
    uses: registry.uses.all(),
    workspaces: registry.uses.workspaces(),
    sandboxes: registry.sandboxes.all(),
    leases: registry.leases.all(),
    holds: registry.leases.holds(),
    measurement: registry.get(MEASUREMENT),
  }));
}

export async function lapsedLeases(leases: readonly LeaseRow[], probe: ProcessProbe, now: number): Promise<LeaseRow[]> {
  // Probing starts a process on some systems, so it is left until the time is up.
  const overdue = leases.filter((lease) => hasLapsed(lease, { state: "gone" }, now));
  const holders = await Promise.all(overdue.map(({ pid }) => probe(pid)));
  return overdue.filter((lease, index) => hasLapsed(lease, holders[index] ?? { state: "unknown" }, now));
}

/** Without a listing, every row is reported with its use unknown. */
export function takeInventory(records: Records, listing: Listing | undefined, isGone: GoneTest): Facts[] {
  const objects = listing && matchObjects(records.resources, listing, records.registryId);
  const standings = new Standings(records, isGone);
  const leased = new Set(records.holds.map(({ resource }) => resource));
  const holdersOf = holderFinder(listing, objects);
  const rowOf = new Map(records.resources.map((resource) => [resource.engineId, resource]));

  const present = records.resources.filter(({ key, state }) => objects ? objects.has(key) : state !== "creating");
  const resources = present.map((resource): Facts => {
    const { key, name, kind, role, lastUsedAt, quietUntil, bytes } = resource;
    const [use] = standings.usesOf(key);
    const object = objects?.get(key);
    const holders = object ? holdersOf(object) : [];
    const doorImage = role === "door-cache" && object?.kind === "image" ? object : undefined;
    const retagged = role === "pulled"
      ? object?.names.some((tag) => tag !== name)
      : doorImage && hasOthersTag(resource, doorImage);
    const running = object?.kind === "container" &&
      (object.state === "running" || (object.state === "paused" && isDoorClass(role)));
    // A pack on an image that we built is of no use without it: the same image is never built twice.
    const base = role === "pack" && object?.kind === "image" ? rowOf.get(object.parentId) : undefined;
    const standing = standings.of(resource);
    return {
      key,
      name,
      kind,
      role,
      workspace: use?.workspace ?? "",
      stack: stackOfLane(use?.stack ?? ""),
      machineWide: resource.scope === "machine",
      standing: standing === "active" && base?.role === "built" ? standings.of(base) : standing,
      lastUsedAt,
      quietUntil,
      leased: leased.has(key),
      pinned: standings.pinned.has(key) ||
        (role === "snapshot" && packNames(records.registryId, object?.names ?? []).length > 0),
      running,
      serving: running && standings.recordOf(resource)?.servingIn === object.id,
      ...(doorImage?.names.length === 0 ? { untagged: resource.tags.length > 0 ? "replaced" : "always" } : {}),
      halfRemoved: resource.state === "removing",
      holders: holders.filter((holder) => holder !== undefined),
      otherUsers: !object ? "unknown" : retagged || holders.includes(undefined) ? "some" : "none",
      bytes,
    };
  });
  const caches = (records.measurement?.cacheGroups ?? []).map((group) => {
    const standing = group.builder ? standings.ofRequest(group.builder.workspace, group.builder.turn) : "active";
    return cacheFacts(group, standing, listing !== undefined);
  });
  return [...resources, ...caches];
}

function cacheFacts(
  { key, name, purpose, bytes, lastUsedAt, builder, costly }: CacheGroup,
  standing: Standing,
  engineSeen: boolean,
): Facts {
  return {
    key,
    name,
    kind: "build-cache",
    role: `${purpose}-cache`,
    workspace: builder?.workspace ?? "",
    stack: builder?.stack ?? "",
    machineWide: purpose === "mount" || purpose === "others",
    standing,
    lastUsedAt,
    quietUntil: 0,
    leased: false,
    pinned: false,
    running: false,
    halfRemoved: false,
    costly,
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
    ...(listing?.containers ?? []).flatMap((holder) => heldBy(holder).map((held) => ({ holder, held }))),
    ...(listing?.images ?? []).map((holder) => ({ holder, held: `image:${holder.parentId}` })),
  ];
  const direct = Map.groupBy(links, ({ held }) => held);
  const holdersOf = ({ kind, id, names }: EngineObject): (string | undefined)[] =>
    [id, ...kind === "network" ? names : []].flatMap((handle) => direct.get(`${kind}:${handle}`) ?? [])
      .flatMap(({ holder }) => [...holdersOf(holder), keyOf.get(holder)]);
  return holdersOf;
}
