// Joins what the registry remembers with what the engine has, into the facts that the plan decides on.
import { MEASUREMENT } from "../disk/measurement.ts";
import type { CacheGroup, Measurement } from "../disk/types.ts";
import type { EngineObject, Listing } from "../engine/objects.ts";
import { isDoorClass } from "../model/labels.ts";
import { packNames } from "../model/names.ts";
import type { ProcessProbe } from "../platform/process.ts";
import { hasLapsed, type LeaseRow } from "../registry/leases.ts";
import type { Registry } from "../registry/registry.ts";
import { resourceKey } from "../registry/resources.ts";
import { stackOf } from "../registry/uses.ts";
import { type ClaimRecords, Claims } from "../resources/claims.ts";
import { unlistedSince } from "../resources/declarations.ts";
import { hasOthersTag, heldBy, matchObjects } from "../resources/proof.ts";
import type { WorkspaceFiles } from "../resources/workspace_files.ts";
import type { ResourceFacts } from "./plan.ts";

/** The registry at one instant. */
export interface Records extends ClaimRecords {
  readonly leases: readonly LeaseRow[];
  readonly holds: readonly { readonly resource: string; readonly lease: number }[];
  readonly measurement?: Measurement;
}

export function readRecords(registry: Registry): Records {
  return registry.transaction(() => ({
    registryId: registry.id,
    resources: registry.resources.all(),
    uses: registry.uses.all(),
    workspaces: registry.workspaces.all(),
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
export function takeInventory(
  records: Records,
  listing: Listing | undefined,
  files: WorkspaceFiles,
  now: number,
): ResourceFacts[] {
  const objects = listing && matchObjects(records.resources, listing, records.registryId);
  const claims = new Claims(records, files);
  const pins = pinsByKey(records, claims, now);
  const leased = new Set(records.holds.map(({ resource }) => resource));
  const holdersOf = holderFinder(listing, objects);
  const rowOf = new Map(records.resources.map((resource) => [resource.engineId, resource]));

  const present = records.resources.filter(({ key, state }) => objects ? objects.has(key) : state !== "creating");
  const resources = present.map((resource): ResourceFacts => {
    const { key, name, kind, role, lastUsedAt, quietUntil, bytes } = resource;
    const [use] = claims.usesOf(key);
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
    const claim = claims.of(resource);
    return {
      key,
      name,
      kind,
      role,
      workspace: use ? claims.directoryOf(use.workspace) : "",
      stack: stackOf(use?.stack ?? ""),
      machineWide: resource.scope === "machine",
      claim: claim === "active" && base?.role === "built" ? claims.of(base) : claim,
      lastUsedAt,
      quietUntil,
      leased: leased.has(key),
      pinned: pins.has(key) ||
        (role === "snapshot" && packNames(records.registryId, object?.names ?? []).length > 0),
      unlistedAt: pins.get(key),
      running,
      serving: running && claims.recordOf(resource)?.servingIn === object.id,
      ...(doorImage?.names.length === 0 ? { untagged: resource.tags.length > 0 ? "replaced" : "always" } : {}),
      halfRemoved: resource.state === "removing",
      holders: holders.filter((holder) => holder !== undefined),
      otherUsers: !object ? "unknown" : retagged || holders.includes(undefined) ? "some" : "none",
      bytes,
    };
  });
  const caches = (records.measurement?.cacheGroups ?? []).map((group) => {
    const claim = group.builder ? claims.ofRequest(group.builder) : "active";
    const workspace = group.builder ? claims.directoryOf(group.builder.workspace) : "";
    return cacheFacts(group, { claim, workspace }, listing !== undefined);
  });
  return [...resources, ...caches];
}

/** The keys of what no clock or pressure may take, with the time since which no manifest has had the pin. */
function pinsByKey({ sandboxes }: Records, claims: Claims, now: number): Map<string, number | undefined> {
  const pins = new Map<string, number | undefined>();
  for (const pin of claims.declarations.pins()) {
    const since = unlistedSince(pin, now);
    for (const key of [resourceKey("volume", pin.volume), ...pin.marker ? [pin.marker.key] : []]) {
      // Of several pins on one volume, the longest counts.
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
  { key, name, purpose, bytes, lastUsedAt, builder, coolsBytes }: CacheGroup,
  { claim, workspace }: Pick<ResourceFacts, "claim" | "workspace">,
  engineSeen: boolean,
): ResourceFacts {
  return {
    key,
    name,
    kind: "build-cache",
    role: `${purpose}-cache`,
    workspace,
    stack: builder?.stack ?? "",
    machineWide: purpose === "mount" || purpose === "others",
    claim,
    lastUsedAt,
    quietUntil: 0,
    leased: false,
    pinned: false,
    running: false,
    halfRemoved: false,
    coolsBytes,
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
