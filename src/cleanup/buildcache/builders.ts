// The caches of buildx's container builders, cut into slices by age so that the oldest can go first.
import { totalBytes } from "../../base/units.ts";
import type { EngineApi } from "../../engine/api.ts";
import type { CacheRecord } from "../../engine/buildkit/cache_records.ts";
import type { Container, Listing } from "../../engine/objects.ts";
import { isBuilderState } from "../../model/names.ts";
import type { BuilderSlice } from "../../store/registry/measurement.ts";
import { reach } from "./graph.ts";

const SLICES = 16;

export function isBuilder({ names }: Pick<Container, "names">): boolean {
  return names.some((name) => name.startsWith("buildx_buildkit_"));
}

/** Oldest first. A record counts as used when any record that was made from it was, since a hit refreshes only the last. */
export function sliceByAge(records: readonly CacheRecord[]): { bytes: number; lastUsedAt: number }[] {
  const byId = new Map(records.map((record) => [record.id, record]));
  const parentsOf = (record: CacheRecord): CacheRecord[] => record.parents.flatMap((id) => byId.get(id) ?? []);
  const placed = new Set(reach(records.filter(({ inUse }) => inUse), parentsOf));
  const chains = records.toSorted((a, b) => b.lastUsedAt - a.lastUsedAt)
    .map((last) => ({ bytes: totalBytes(reach([last], parentsOf, placed)), lastUsedAt: Math.ceil(last.lastUsedAt) }))
    .filter(({ bytes }) => bytes > 0).reverse();
  const fullBytes = totalBytes(chains) / SLICES;
  const slices: typeof chains = [];
  for (const chain of chains) {
    const open = slices.at(-1);
    if (open && open.bytes < fullBytes) {
      Object.assign(open, { bytes: open.bytes + chain.bytes, lastUsedAt: chain.lastUsedAt });
    } else slices.push(chain);
  }
  return slices;
}

/** A builder that does not answer has no slices. Its volume is still counted, and goes once the builder has stopped. */
export async function measureBuilders(api: EngineApi, { containers }: Listing): Promise<BuilderSlice[]> {
  const slices: BuilderSlice[] = [];
  for (const builder of containers.filter((one) => isBuilder(one) && one.state === "running")) {
    const { listBuilderRecords } = await import("../../engine/buildkit/container_builder.ts");
    const records = await listBuilderRecords(api, builder.id).catch(() => []);
    const place = { containerId: builder.id, volume: builder.volumes.find(isBuilderState) };
    slices.push(...sliceByAge(records).map((slice) => ({ ...slice, ...place })));
  }
  return slices;
}
