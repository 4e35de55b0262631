// What the engine says about bytes, and about where it keeps them.
import * as v from "valibot";
import { type Clock, MINUTE, SECOND } from "../base/clock.ts";
import { type EngineApi, EngineRefusal } from "./api.ts";
import { imageId, MANIFESTS_MINOR } from "./object_replies.ts";
import { retryListing } from "./retry.ts";

/** The engine walks every volume, whoever owns it. */
const USAGE_TIMEOUT_MS = 20 * MINUTE;
const LONGEST_RETRY_DELAY_MS = 5 * SECOND;

function listOf<T>(item: v.GenericSchema<unknown, T>): v.GenericSchema<unknown, T[]> {
  return v.nullish(v.array(item), []);
}

/** The engine writes -1 for a size that it does not know. */
const size = v.pipe(v.nullish(v.number(), -1), v.transform((bytes) => bytes < 0 ? null : bytes));
const text = v.nullish(v.string(), "");

/** By id. Null is unknown. */
export interface DiskUsage {
  /** What no other image shares. */
  readonly images: ReadonlyMap<string, number | null>;
  /** The sum of the files' lengths, whatever room they take. */
  readonly volumes: ReadonlyMap<string, number | null>;
}

const diskUsage = v.pipe(
  v.object({
    Images: listOf(v.object({ Id: imageId, Size: size, SharedSize: size })),
    Volumes: listOf(v.object({ Name: v.string(), UsageData: v.nullish(v.object({ Size: size })) })),
  }),
  v.transform(({ Images, Volumes }): DiskUsage => ({
    images: new Map(Images.map(({ Id, Size, SharedSize }) => [Id, Size && Math.max(0, Size - (SharedSize ?? 0))])),
    volumes: new Map(Volumes.map(({ Name, UsageData }) => [Name, UsageData?.Size ?? null])),
  })),
);

/**
 * Slow for volumes. An engine before API 1.42 measures everything, whatever `type` says, and serves one such call at a
 * time, so this waits for anyone else's.
 */
export async function readDiskUsage(api: EngineApi, clock: Clock, type: "image" | "volume"): Promise<DiskUsage> {
  const call = { method: "GET", path: "/system/df", query: { type }, timeoutMs: USAGE_TIMEOUT_MS } as const;
  const read = (): Promise<DiskUsage> => retryListing(() => api.json(call, diskUsage), clock);
  for (let delay = SECOND / 10, waited = 0;; waited += delay, delay = Math.min(2 * delay, LONGEST_RETRY_DELAY_MS)) {
    try {
      return await read();
    } catch (error) {
      const busy = error instanceof EngineRefusal && error.detail.includes("already running");
      if (!busy || waited >= USAGE_TIMEOUT_MS) throw error;
      await clock.sleep(delay);
    }
  }
}

const IDS_PER_CALL = 100;

/** The writable layers of these containers, by id. The engine walks only those. */
export async function readLayerSizes(api: EngineApi, ids: readonly string[]): Promise<Map<string, number | null>> {
  const sizes = new Map<string, number | null>();
  // A size of zero is left out.
  const listed = listOf(v.object({ Id: v.string(), SizeRw: v.optional(size, 0) }));
  for (let start = 0; start < ids.length; start += IDS_PER_CALL) {
    const query = { all: "1", size: "1", filters: JSON.stringify({ id: ids.slice(start, start + IDS_PER_CALL) }) };
    const call = { method: "GET", path: "/containers/json", query, timeoutMs: USAGE_TIMEOUT_MS } as const;
    for (const { Id, SizeRw } of await retryListing(() => api.json(call, listed))) sizes.set(Id, SizeRw);
  }
  return sizes;
}

export interface ImageContent {
  /** Of its layers, lowest first. */
  readonly digests: readonly string[];
  /** With the containerd store, that of the packed layers, which it keeps beside the unpacked ones. */
  readonly bytes: number;
}

/** Undefined if the image is gone. */
export async function readImageContent(api: EngineApi, imageId: string): Promise<ImageContent | undefined> {
  const manifest = v.object({ Size: v.object({ Content: size }) });
  const content = v.object({
    Size: size,
    RootFS: v.object({ Layers: listOf(v.string()) }),
    Manifests: listOf(manifest),
  });
  // What `Size` includes differs between releases, and what the manifests say does not.
  const detail = api.supports(MANIFESTS_MINOR) ? { minor: MANIFESTS_MINOR, query: { manifests: "1" } } : {};
  const found = await api.find(`/images/${encodeURIComponent(imageId)}/json`, content, detail);
  const packed = found?.Manifests.reduce((sum, { Size }) => sum + (Size.Content ?? 0), 0);
  return found && { digests: found.RootFS.Layers, bytes: packed || (found.Size ?? 0) };
}

export interface HistoryEntry {
  readonly instruction: string;
  readonly bytes: number;
}

/** Oldest first. Undefined if the image is gone. */
export async function readHistory(api: EngineApi, imageId: string): Promise<HistoryEntry[] | undefined> {
  const entries = listOf(v.object({ CreatedBy: text, Size: size }));
  const found = await api.find(`/images/${encodeURIComponent(imageId)}/history`, entries);
  return found?.map(({ CreatedBy, Size }) => ({ instruction: CreatedBy, bytes: Size ?? 0 })).reverse();
}

/** Whether the container's log is kept on the engine's disk. False if the container is gone. */
export async function keepsLog(api: EngineApi, containerId: string): Promise<boolean> {
  const config = v.object({ HostConfig: v.object({ LogConfig: v.nullish(v.object({ Type: text }), {}) }) });
  const found = await api.find(`/containers/${containerId}/json`, config);
  return ["json-file", "local"].includes(found?.HostConfig.LogConfig.Type ?? "");
}

/** What the default log driver stores around each line, less the timestamp and frame that the API sends with it. */
const LOG_LINE_OVERHEAD_BYTES = 32;
const NEWLINE = 10;

/** Estimates the size of a container's log. For a log whose files cannot be read. */
export async function estimateLogBytes(
  api: EngineApi,
  containerId: string,
  signal: AbortSignal = AbortSignal.timeout(MINUTE),
  soFar?: (bytes: number) => void,
): Promise<number> {
  using reply = await api.open({
    method: "GET",
    path: `/containers/${containerId}/logs`,
    query: { stdout: "1", stderr: "1", timestamps: "1" },
    signal,
  });
  let bytes = 0;
  for await (const chunk of reply.chunks()) {
    bytes += chunk.length;
    for (const byte of chunk) if (byte === NEWLINE) bytes += LOG_LINE_OVERHEAD_BYTES;
    soFar?.(bytes);
  }
  return bytes;
}
