// Joins what the registry remembers with what the engine has, into the facts that the plan decides on.
import type { EngineObject, Listing } from "../engine/objects.ts";
import type { ProcessProbe } from "../platform/process.ts";
import { hasLapsed, type LeaseRow } from "../registry/leases.ts";
import type { Registry } from "../registry/registry.ts";
import { type Resource, resourceKey } from "../registry/resources.ts";
import type { Use } from "../registry/uses.ts";
import { pinnedVolume } from "../sandbox/names.ts";
import { MEASUREMENT } from "../storage/measurement.ts";
import type { CacheGroup, Measurement } from "../storage/storage.ts";
import { matchObjects } from "./ownership.ts";
import type { Facts, Standing } from "./plan.ts";

/** The registry at one instant. */
export interface Records {
  readonly registryId: string;
  readonly resources: readonly Resource[];
  readonly uses: readonly Use[];
  readonly leases: readonly LeaseRow[];
  readonly holds: readonly { readonly resource: string; readonly lease: number }[];
  readonly measurement?: Measurement;
}

export function readRecords(registry: Registry): Records {
  return registry.transaction(() => ({
    registryId: registry.id,
    resources: registry.resources.all(),
    uses: registry.uses.all(),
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

export type GoneTest = (workspace: string, device: string | null) => boolean;

const LONGEST_CLAIM_FIRST: readonly Standing[] = ["active", "gone", "superseded", "done"];

/** `newestTurn` is that of the newest container of the same sandbox. */
export function isSuperseded(resource: Resource, use: Use, newestTurn: number): boolean {
  if (resource.role !== "sandbox") return use.turn < (use.currentTurn ?? 0);
  // A request that needs no container, or another scope's, still leaves this one current.
  return use.turn < newestTurn ||
    (use.turn <= (use.currentTurn ?? -1) && resource.generation !== use.currentGeneration);
}

/** Without a listing, every row is reported with its use unknown. */
export function takeInventory(records: Records, listing: Listing | undefined, isGone: GoneTest): Facts[] {
  const objects = listing && matchObjects(records.resources, listing, records.registryId);
  const usesOf = Map.groupBy(records.uses, ({ resource }) => resource);
  const leased = new Set(records.holds.map(({ resource }) => resource));
  const newest = newestSandboxTurns(records.resources, usesOf);
  const users = containersUsing(listing, objects);
  const gone = new Map<string, boolean>();

  const standingOf = (use: Pick<Use, "workspace" | "turn" | "doneTurn" | "device">, superseded: boolean): Standing => {
    if (use.turn <= (use.doneTurn ?? -1)) return "done";
    if (superseded) return "superseded";
    if (!gone.has(use.workspace)) gone.set(use.workspace, isGone(use.workspace, use.device));
    return gone.get(use.workspace) ? "gone" : "active";
  };
  // A pin outlasts `done` and its workspace. It ends when a later converge no longer asks for it.
  const standingPins = new Set(
    records.resources.filter((resource) =>
      resource.role === "pin" && usesOf.get(resource.key)?.some((use) => !isSuperseded(resource, use, 0))
    ),
  );
  const pinned = new Set(
    [...standingPins].flatMap(({ key, name }) => [key, resourceKey("volume", pinnedVolume(name) ?? name)]),
  );

  const present = records.resources.filter(({ key, state }) => objects ? objects.has(key) : state !== "creating");
  const resources = present.map((resource): Facts => {
    const { key, name, kind, role, lastUsedAt, quietUntil, bytes } = resource;
    const uses = (usesOf.get(key) ?? []).toSorted((a, b) => b.turn - a.turn);
    const standings = uses.map((use) =>
      standingOf(use, isSuperseded(resource, use, newest.get(sandboxOf(resource, use)) ?? 0))
    );
    const object = objects?.get(key);
    const holders = users.get(`${kind}:${object?.id}`) ?? [];
    const retagged = role === "pulled" && object?.names.some((tag) => tag !== name);
    return {
      key,
      name,
      kind,
      role,
      workspace: uses[0]?.workspace ?? "",
      stack: uses[0]?.stack ?? "",
      machineWide: resource.scope === "machine",
      standing: LONGEST_CLAIM_FIRST.find((standing) => standings.includes(standing)) ?? "active",
      lastUsedAt,
      quietUntil,
      leased: leased.has(key),
      pinned: pinned.has(key),
      running: object?.kind === "container" && object.state === "running",
      halfRemoved: resource.state === "removing",
      holders: holders.filter((holder) => holder !== undefined),
      otherUsers: !object ? "unknown" : retagged || holders.includes(undefined) ? "some" : "none",
      bytes,
    };
  });

  const workspaces = new Map(records.uses.map((use) => [use.workspace, use]));
  const caches = (records.measurement?.cacheGroups ?? []).map((group) => {
    const { builder } = group;
    const known = builder && workspaces.get(builder.workspace);
    // A workspace that has built nothing else has no rows, and its attempt goes by the clock alone.
    return cacheFacts(
      group,
      builder && known ? standingOf({ ...known, turn: builder.turn }, false) : "active",
      listing !== undefined,
    );
  });
  return [...resources, ...caches];
}

function cacheFacts(
  { key, name, purpose, bytes, lastUsedAt, builder }: CacheGroup,
  standing: Standing,
  engineSeen: boolean,
): Facts {
  const machineWide = purpose === "mount" || purpose === "others";
  return {
    key,
    name,
    kind: "build-cache",
    role: `${purpose}-cache`,
    workspace: builder?.workspace ?? "",
    stack: builder?.stack ?? "",
    machineWide,
    standing,
    lastUsedAt,
    quietUntil: 0,
    leased: false,
    pinned: false,
    running: false,
    halfRemoved: false,
    holders: [],
    otherUsers: engineSeen ? "none" : "unknown",
    bytes,
  };
}

function sandboxOf({ sandbox }: Resource, { stack }: Use): string {
  return `${sandbox} ${stack}`;
}

function newestSandboxTurns(
  resources: readonly Resource[],
  usesOf: ReadonlyMap<string, readonly Use[]>,
): Map<string, number> {
  const newest = new Map<string, number>();
  for (const resource of resources.filter(({ role, state }) => role === "sandbox" && state === "live")) {
    for (const use of usesOf.get(resource.key) ?? []) {
      newest.set(sandboxOf(resource, use), Math.max(use.turn, newest.get(sandboxOf(resource, use)) ?? 0));
    }
  }
  return newest;
}

/** For each `kind:id`, the containers that use it: ours by key, anyone else's as undefined. */
function containersUsing(
  listing: Listing | undefined,
  ours: ReadonlyMap<string, EngineObject> | undefined,
): Map<string, (string | undefined)[]> {
  const keyOf = new Map([...ours ?? []].map(([key, object]) => [object, key]));
  const users = new Map<string, (string | undefined)[]>();
  for (const container of listing?.containers ?? []) {
    for (const used of [`image:${container.imageId}`, ...container.volumes.map((name) => `volume:${name}`)]) {
      if (!users.has(used)) users.set(used, []);
      users.get(used)?.push(keyOf.get(container));
    }
  }
  return users;
}
