// The state of things as plain data. The text, the JSON and the metrics of `status` all show this, and so does `why`.
import { HOUR, SECOND, systemClock } from "../../base/clock.ts";
import { totalBytes } from "../../base/units.ts";
import { SpaceGauge } from "../../cleanup/disk/space_gauge.ts";
import { unmanagedBytes } from "../../cleanup/gc/others.ts";
import type { Contents } from "../../cleanup/scan/engine_contents.ts";
import { isListed, knownProjects } from "../../compose/known_projects.ts";
import { readRefusals, type Refused } from "../../door/router/files.ts";
import type { EngineObject, Listing } from "../../engine/objects.ts";
import { advisories, othersFillDisk } from "../../cleanup/gc/advisories.ts";
import { lapsedLeases, takeInventory, workspaceLookup } from "../../cleanup/gc/inventory.ts";
import { pinLapsesAt, plan, type Verdict } from "../../cleanup/gc/plan.ts";
import type { ResourceFacts } from "../../cleanup/gc/facts.ts";
import { isCounted, type Pressure, pressureOf, usageOf } from "../../cleanup/gc/pressure.ts";
import { dryRun } from "../../cleanup/gc/sweep.ts";
import { titleOf } from "../../model/names.ts";
import { isMarker } from "../../model/resource.ts";
import { exists } from "../../base/platform/files.ts";
import { processProbe } from "../../base/platform/process.ts";
import { spaceLimits } from "../../config/policy/policy.ts";
import type { Policy } from "../../config/policy/policy_keys.ts";
import { sightingKey } from "../../store/outside/listing_uses.ts";
import { type Counters, readCounters } from "../../store/registry/counters.ts";
import type { LeaseRow } from "../../store/registry/leases.ts";
import type { DiskSpace, Measurement } from "../../store/registry/measurement.ts";
import { type Growth, growthSince, PAST_SIZES, sizesOf } from "../../store/registry/past_sizes.ts";
import { HELD_WRITERS, type Registry } from "../../store/registry/registry.ts";
import { type Census, census, matchObjects } from "../../store/proof.ts";
import { readRecords, type RegistryState } from "../../store/records.ts";
import { LEFT_TRASH_EARLY } from "../../store/trash/trash.ts";
import { lookAtWorkspaces } from "../../store/workspace_files.ts";
import { type KeptNote, keptNotes } from "./kept_data.ts";
import type { Reader, Viewer } from "./reader.ts";
import { type Totals, totalsOf } from "./totals.ts";
import { type TrashView, trashView } from "./trash.ts";

export interface ResourceView
  extends Pick<ResourceFacts, "key" | "name" | "kind" | "workspace" | "stack" | "bytes" | "lastUsedAt"> {
  readonly isMarker: boolean;
  /** What people call it. */
  readonly title: string;
  /** The object belongs to the machine, and not to one workspace. */
  readonly shared: boolean;
  /** bosn did not make it, and `manage = "engine"` covers it. */
  readonly isOthers: boolean;
  /** What a pass would do now, pressure included. */
  readonly goes: boolean;
  readonly reason: Verdict["reason"];
  readonly expiresAt?: number;
  /** For a pin that its manifest no longer has, when it turns into kept data. */
  readonly pinnedUntil?: number;
}

export interface DiskView extends DiskSpace {
  readonly floor: number;
}

export interface StatusView {
  readonly now: number;
  readonly registryId: string;
  readonly resources: readonly ResourceView[];
  /** Without markers and build cache, as `resource_ceiling` counts. */
  readonly count: number;
  readonly total: Totals;
  readonly reclaimable: Pick<Totals, "count" | "bytes">;
  readonly byOwner: readonly (Totals & Pick<ResourceView, "workspace" | "stack" | "kind">)[];
  readonly pressure: Pressure;
  readonly disk?: DiskView & { readonly reserve: number };
  readonly hostDisk?: DiskView;
  readonly measured?: Pick<Measurement, "at" | "ownCacheBytes" | "unattributedCacheBytes" | "sharedLayerBytes">;
  readonly leases: readonly Pick<LeaseRow, "pid" | "purpose">[];
  readonly advisories: readonly string[];
  /** What no ceiling covers is what fills the disk. */
  readonly othersFillDisk: boolean;
  readonly kept: readonly KeptNote[];
  /** The connections that the router has refused in the last hour, the latest first. */
  readonly refused: readonly Refused[];
  /** The Compose projects, as `ls`, `scan` and `why` know them. */
  readonly projects: readonly { readonly name: string; readonly isRunning: boolean }[];
  /** `bosn disable` has turned collection off. */
  readonly isDisabled: boolean;
  readonly trash: TrashView;
  /** The entries that left the trash before their time, and would otherwise still be there. Newest first. */
  readonly leftEarly: readonly { readonly name: string; readonly at: number; readonly reason: string }[];
  readonly counters: Counters;
  readonly growth?: Growth;
  /** The workspaces whose directories were deleted. */
  readonly gone: readonly string[];
  /** Absent when the engine could not be asked; `engineFault` then says why. */
  readonly census?: {
    readonly owned: number;
    readonly foreignRegistries: readonly string[];
    readonly foreign: Totals;
    readonly unlabeled: Totals;
  };
  readonly engineFault?: string;
}

/** The view, with what it was made from, for views that add to it. */
export interface Survey {
  readonly view: StatusView;
  readonly records: RegistryState;
  readonly listing?: Listing;
  readonly census?: Census;
}

/** Volumes and containers get the sizes that were read just now. An image keeps its share of the layers, if it has one. */
function withSizesOf({ items }: Contents, records: RegistryState): RegistryState {
  const sizes = new Map(items.map(({ object, bytes }) => [sightingKey(object), bytes]));
  const resources = records.resources.map((row) => {
    const bytes = sizes.get(`${row.kind}:${row.engineId}`) ?? null;
    return { ...row, bytes: row.kind === "image" ? row.bytes ?? bytes : bytes ?? row.bytes };
  });
  return { ...records, resources };
}

/** With `contents`, the view has the sizes of this moment, and not those of the daemon's last measurement. */
export async function survey(
  reader: Reader<Pick<Viewer, "paths" | "host">>,
  registry: Registry,
  policy: Policy,
  contents?: Contents,
): Promise<Survey> {
  const { host } = reader.viewer;
  const now = Date.now();
  const stored = contents ? withSizesOf(contents, readRecords(registry)) : readRecords(registry);
  const lapsed = new Set(
    (await lapsedLeases(stored.leases, processProbe(host), now)).map(({ requestId }) => requestId),
  );
  const leases = stored.leases.filter(({ requestId }) => !lapsed.has(requestId));
  const records = { ...stored, leases, holds: stored.holds.filter(({ lease }) => !lapsed.has(lease)) };
  const { measurement } = records;
  const { engine, listing, fault } = await reader.list();
  const gauge = engine && new SpaceGauge({ engine, registry, clock: systemClock }, host);
  const space = await gauge?.space() ?? measurement?.space;

  const inventory = takeInventory(records, listing, lookAtWorkspaces(), policy, now);
  const decided = plan(inventory, policy, now);
  const usage = usageOf(inventory, space);
  const { removed, usage: usageAfter } = await dryRun(decided, usage, policy, {});
  const services = new Set(
    inventory.flatMap(({ key, purpose, running }) => running && purpose === "service" ? key : []),
  );
  const resources = inventory.map((facts): ResourceView => {
    const { key, name, kind, purpose, workspace, stack, bytes, lastUsedAt } = facts;
    const verdict = decided.verdicts.get(key);
    const going = removed.get(key);
    const lapsesAt = pinLapsesAt(facts, policy) ?? 0;
    // An object that a running service holds gets a new last use at every pass, so no expiry is shown.
    const isServing = verdict?.reason === "warm" && facts.holders.some((holder) => services.has(holder));
    return {
      ...{ key, name, kind, workspace, stack, bytes, lastUsedAt },
      isMarker: isMarker(facts),
      title: titleOf(facts),
      isOthers: facts.others !== undefined,
      shared: facts.machineWide || purpose === "pack" || purpose === "snapshot",
      goes: going !== undefined,
      reason: going?.reason ?? (isServing ? "in-use" : verdict?.reason) ?? "unknown",
      expiresAt: going || isServing || ["young", "unwatched", "quiet-period"].includes(verdict?.reason ?? "") ||
          verdict?.action === "remove"
        ? undefined
        : verdict?.until,
      pinnedUntil: isMarker(facts) || lapsesAt <= now ? undefined : lapsesAt,
    };
  });
  const going = [...removed.values()].map(({ facts }) => facts);
  const staying = inventory.filter(({ key }) => !removed.has(key));
  const owners = Map.groupBy(resources, ({ workspace, stack, kind }) => JSON.stringify([workspace, stack, kind]));
  const counted = listing && census(listing, matchObjects(records.resources, listing, registry.id), registry.id);
  const sized = (objects: readonly EngineObject[]): Totals =>
    totalsOf(objects.map(({ kind, id }) => ({ bytes: measurement?.otherBytes[`${kind}:${id}`] ?? null })));
  const othersBytes = unmanagedBytes(measurement, inventory);
  const managed = new Set(inventory.map(({ key }) => key));
  const othersCacheBytes = totalBytes(inventory.filter(({ key }) => key.startsWith("others:")));
  const withLimits = (disk?: DiskSpace): StatusView["disk"] =>
    disk && { ...disk, ...spaceLimits(policy, disk.totalBytes) };
  const view: StatusView = {
    now,
    registryId: registry.id,
    resources,
    count: usage.count,
    total: totalsOf(resources),
    reclaimable: { count: going.filter(isCounted).length, bytes: totalBytes(going) },
    byOwner: [...owners.values()].flatMap((group) =>
      group.slice(0, 1).map(({ workspace, stack, kind }) => ({ workspace, stack, kind, ...totalsOf(group) }))
    ),
    pressure: pressureOf(usage, policy),
    disk: withLimits(space?.engine),
    hostDisk: withLimits(space?.host),
    measured: measurement &&
      {
        at: measurement.at,
        sharedLayerBytes: measurement.sharedLayerBytes,
        ownCacheBytes: measurement.ownCacheBytes,
        unattributedCacheBytes: Math.max(0, measurement.unattributedCacheBytes - othersCacheBytes),
      },
    leases: leases.map(({ pid, purpose }) => ({ pid, purpose })),
    advisories: listing ? advisories(usageAfter, policy, staying, othersBytes) : [],
    othersFillDisk: othersFillDisk(usageAfter, policy, othersBytes),
    kept: keptNotes(staying, records.resources, registry.get(HELD_WRITERS) ?? [], policy),
    projects: [...knownProjects(listing, registry).values()].filter(isListed).map(({ name, containers }) => ({
      name,
      isRunning: containers.some(({ state }) => state === "running"),
    })),
    refused: readRefusals(reader.viewer.paths).filter(({ at }) => now - at < HOUR),
    isDisabled: exists(reader.viewer.paths.disabled),
    trash: await trashView(reader.viewer.paths, policy),
    leftEarly: registry.history.since(LEFT_TRASH_EARLY, now - policy.trash_ttl * SECOND)
      .map(({ subject, at, detail }) => ({ name: subject, at, reason: detail })),
    counters: readCounters(registry),
    growth: growthSince(
      registry.get(PAST_SIZES) ?? [],
      sizesOf(records.resources, workspaceLookup(inventory), measurement?.otherBytes ?? {}),
      now,
    ),
    gone: [...new Set(inventory.filter(({ claim }) => claim === "gone").map(({ workspace }) => workspace))],
    census: counted && {
      owned: counted.owned.length,
      foreignRegistries: [...counted.foreign.keys()].sort(),
      foreign: sized([...counted.foreign.values()].flat()),
      unlabeled: sized(counted.unlabeled.filter((object) => !managed.has(sightingKey(object)))),
    },
    engineFault: fault,
  };
  return { view, records, listing, census: counted };
}
