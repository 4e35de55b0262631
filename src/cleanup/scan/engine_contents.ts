// Reads all that the engine stores, whoever made it. It changes nothing, so it starts no container either.
import { SECOND } from "../../base/clock.ts";
import { ignoring } from "../../base/errors.ts";
import { totalBytes } from "../../base/units.ts";
import { waitAtMost } from "../../base/wait_at_most.ts";
import { sightingKey } from "../../store/outside/listing_uses.ts";
import type { Registry } from "../../store/registry/registry.ts";
import { isBaseRecord } from "../buildcache/buildkit/step_text.ts";
import { BYTES, walkLocally } from "../disk/allocated.ts";
import { eachAnswered } from "../disk/each_answered.ts";
import { findLocation } from "../disk/location.ts";
import { type CacheRecord, listCacheRecords } from "../../engine/buildkit/cache_records.ts";
import { estimateLogBytes } from "../../engine/disk_usage.ts";
import type { Engine } from "../../engine/engine.ts";
import { readLastActivity, readUsage } from "../../engine/inventory_usage.ts";
import type { EngineObject, Listing } from "../../engine/objects.ts";
import { canList } from "../../base/platform/files.ts";
import type { Host } from "../../base/platform/host.ts";
import { everyObject } from "../../store/proof.ts";

export interface Item {
  readonly object: EngineObject;
  /** For an image, the layers that it alone has. For a container, its writable layer and its log. Null if unknown. */
  readonly bytes: number | null;
  /** As far as the engine can tell. */
  readonly lastUsedAt: number | null;
}

export interface Contents {
  readonly listing: Listing;
  readonly items: readonly Item[];
  /** Of the layers that several images have. */
  readonly sharedLayerBytes: number;
  readonly cacheRecords: readonly CacheRecord[];
  /** The bytes of a record that are counted with no image. */
  readonly roomOf: (record: CacheRecord) => number;
  /** False if some logs were too long to read through the engine. */
  readonly logsComplete: boolean;
}

/** Logs that cannot be measured as files are read while the engine measures the rest, and this much longer. */
const LOGS_WITHIN_MS = SECOND / 4;

export async function readContents(
  engine: Engine,
  host: Host,
  progress: (text: string) => void,
  signal?: AbortSignal,
): Promise<Contents> {
  const { api, info, objects } = engine;
  const [listed, location] = await Promise.all([objects.list(), findLocation(engine, host)]);
  const listing = { ...listed, volumes: [...listed.volumes, ...listed.vaults ?? []] };
  const { containers, volumes } = listing;
  progress(`measuring ${containers.length} containers, ${volumes.length} volumes and ${listing.images.length} images`);
  const isReadable = location.reason === "local" && await canList(`${info.dataRoot}/volumes`);
  const volumePath = (name: string): string => `${info.dataRoot}/volumes/${name}`;
  const logPath = (id: string): string => `${info.dataRoot}/containers/${id}`;
  const walk = (paths: string[]): Promise<Map<string, number>> => walkLocally(isReadable ? paths : [], BYTES, signal);

  const activity = new Map<string, number>();
  const logs = new Map<string, number>();
  const stopLogs = new AbortController();
  let logsComplete = isReadable && !api.podman;
  const readingLogs = eachAnswered(logsComplete ? [] : containers, async ({ id }) => {
    if (!stopLogs.signal.aborted) await estimateLogBytes(api, id, stopLogs.signal, (bytes) => logs.set(id, bytes));
  }).then(() => void (logsComplete = !stopLogs.signal.aborted), () => {});
  const [typed, walked, logFiles, cacheRecords] = await Promise.all([
    readUsage(api, !isReadable),
    walk(volumes.map(({ id }) => volumePath(id))),
    walk(containers.map(({ id }) => logPath(id))),
    info.builder === "buildkit" ? listCacheRecords(api).catch(ignoring("engine.refused")) : [],
    eachAnswered(containers, async ({ id }) => void activity.set(id, await readLastActivity(api, id) ?? 0)),
  ]);
  // A rootless engine has files that its own user cannot read.
  const usage = isReadable && walked.size < volumes.length && typed.Volumes.length === 0
    ? await readUsage(api, true)
    : typed;
  await waitAtMost(readingLogs, LOGS_WITHIN_MS);
  stopLogs.abort();

  const images = new Map(usage.Images.map((image) => [image.Id, image]));
  const layers = new Map(usage.Containers.map(({ Id, SizeRw }) => [Id, SizeRw]));
  const reported = new Map(
    usage.Volumes.flatMap(({ Name, UsageData: data }) => data && data.Size >= 0 ? [[Name, data.Size]] : []),
  );
  const lastUses = new Map<string, number>();
  for (const { id, imageId, volumes, networks = [], state } of containers) {
    const at = state === "running" ? Date.now() : activity.get(id) ?? 0;
    for (const used of [id, imageId, ...volumes, ...networks]) {
      lastUses.set(used, Math.max(at, lastUses.get(used) ?? 0));
    }
  }
  const sizeOf = ({ kind, id }: EngineObject): number | null => {
    if (kind === "volume") return walked.get(volumePath(id)) ?? reported.get(id) ?? null;
    if (kind === "container") return (layers.get(id) ?? 0) + (logFiles.get(logPath(id)) ?? logs.get(id) ?? 0);
    const image = images.get(id);
    return image ? Math.max(0, image.Size - image.SharedSize) : 0;
  };
  const items = everyObject(listing).map((object): Item => {
    const created = object.kind === "volume"
      ? Date.parse(object.createdAt ?? "")
      : (images.get(object.id)?.Created ?? 0) * SECOND;
    const used = lastUses.get(object.kind === "network" ? object.names[0] ?? object.id : object.id);
    return { object, bytes: sizeOf(object), lastUsedAt: Math.max(used ?? 0, created || 0) || null };
  });
  const own = totalBytes(items.filter(({ object }) => object.kind === "image"));
  // With the containerd store, a built layer has BuildKit's own copy, and a packed one that the image counts.
  const roomOf = (record: CacheRecord): number =>
    !record.shared ? record.bytes : info.containerdStore && !isBaseRecord(record) ? Math.ceil(record.bytes / 2) : 0;
  // That store's total is of all its snapshots, and Podman gives none. The largest shared set is certain everywhere.
  const others = info.containerdStore ? [...layers.values(), ...(cacheRecords ?? []).map(roomOf)] : [];
  const shared = usage.Images.reduce(
    (most, { SharedSize }) => Math.max(most, SharedSize),
    others.reduce((left, bytes) => left - bytes, usage.LayersSize - own),
  );
  return {
    listing,
    items,
    sharedLayerBytes: Math.max(0, shared),
    cacheRecords: cacheRecords ?? [],
    roomOf,
    logsComplete,
  };
}

/** The room that build cache takes beyond what is counted with the images. */
export function cacheBytesOf({ cacheRecords, roomOf }: Contents): number {
  return cacheRecords.reduce((sum, record) => sum + roomOf(record), 0);
}

/** Whether some size is unknown, or known only in part, so that any total is a lower bound. */
export function isPartlyMeasured({ logsComplete, items }: Contents): boolean {
  return !logsComplete || items.some(({ bytes }) => bytes === null);
}

/** Adds the uses that the daemon has seen, which the engine itself does not remember. */
export function withSeenUses(contents: Contents, registry: Registry | undefined): Contents {
  if (!registry) return contents;
  const seen = new Map([
    ...registry.sightings.all().map(({ key, lastUsedAt }) => [key, lastUsedAt] as const),
    ...registry.resources.all().map(({ kind, engineId, lastUsedAt }) => [`${kind}:${engineId}`, lastUsedAt] as const),
  ]);
  const items = contents.items.map((item) => ({
    ...item,
    lastUsedAt: Math.max(item.lastUsedAt ?? 0, seen.get(sightingKey(item.object)) ?? 0) || null,
  }));
  return { ...contents, items };
}
