// All that the engine stores, with sizes and times, from as few calls as it allows.
import * as v from "valibot";
import { MINUTE } from "../base/clock.ts";
import type { EngineApi } from "./api.ts";
import { imageId } from "./object_replies.ts";
import { retryListing } from "./retry.ts";

const TIMEOUT_MS = 20 * MINUTE;
const TYPED_USAGE_MINOR = 42;

function listOf<T>(item: v.GenericSchema<unknown, T>): v.GenericSchema<unknown, T[]> {
  return v.nullish(v.array(item), []);
}

const amount = v.pipe(v.nullish(v.number(), 0), v.transform((bytes) => Math.max(0, bytes)));
const time = v.pipe(v.nullish(v.string(), ""), v.transform((text) => Math.max(0, Date.parse(text) || 0)));

const usage = v.object({
  LayersSize: amount,
  Images: listOf(v.object({ Id: imageId, Size: amount, SharedSize: amount, Created: amount })),
  Containers: listOf(v.object({ Id: v.string(), SizeRw: amount })),
  Volumes: listOf(v.object({ Name: v.string(), UsageData: v.nullish(v.object({ Size: v.number() })) })),
});

export type EngineUsage = v.InferOutput<typeof usage>;

export async function readUsage(api: EngineApi, withVolumes: boolean): Promise<EngineUsage> {
  const read = (type?: string): Promise<EngineUsage> =>
    retryListing(() => api.json({ method: "GET", path: "/system/df", query: { type }, timeoutMs: TIMEOUT_MS }, usage));
  if (api.podman || api.minor < TYPED_USAGE_MINOR) return await read();
  const [images, { Containers }, volumes] = await Promise.all([
    read("image"),
    read("container"),
    withVolumes ? read("volume") : undefined,
  ]);
  return { ...images, Containers, Volumes: volumes?.Volumes ?? [] };
}

/** When it was last created, started or stopped. Undefined if it is gone. */
export async function readLastActivity(api: EngineApi, containerId: string): Promise<number | undefined> {
  const times = v.object({ Created: time, State: v.object({ StartedAt: time, FinishedAt: time }) });
  const found = await api.find(`/containers/${containerId}/json`, times);
  return found && Math.max(found.Created, found.State.StartedAt, found.State.FinishedAt);
}

/** To the millisecond, which a listing does not give. */
export async function readImageCreation(api: EngineApi, id: string): Promise<number | undefined> {
  return (await api.find(`/images/${encodeURIComponent(id)}/json`, v.object({ Created: time })))?.Created;
}

/** When the image was made or last tagged. A pull or a load need not leave a trace, so it may have arrived later. */
export async function readImageChange(api: EngineApi, id: string): Promise<number | undefined> {
  const times = v.object({ Created: time, Metadata: v.nullish(v.object({ LastTagTime: time }), {}) });
  const found = await api.find(`/images/${encodeURIComponent(id)}/json`, times);
  return found && Math.max(found.Created, found.Metadata.LastTagTime);
}
