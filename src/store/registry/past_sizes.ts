// The sizes of the engine's objects at a few earlier times, from which `status` says what has grown.
import * as v from "valibot";
import { HOUR } from "../../base/clock.ts";
import { MIB } from "../../base/units.ts";
import type { Resource } from "../../model/resource.ts";
import { MEASUREMENT } from "./measurement.ts";
import type { MetaKey, Registry } from "./registry.ts";

const TAKEN_EVERY_MS = 6 * HOUR;
const READINGS_KEPT = 6;
/** A reading this old is yesterday's. */
export const YESTERDAY_MS = 20 * HOUR;
/** Smaller objects are left out, and smaller growth is not worth a line. */
export const NOTABLE_BYTES = MIB;

/** By `kind:id`. The workspace is empty for an object that is not one workspace's. */
const SIZES = v.record(v.string(), v.object({ workspace: v.string(), bytes: v.nullable(v.number()) }));
export type Sizes = Readonly<v.InferOutput<typeof SIZES>>;

export interface Reading {
  readonly at: number;
  readonly sizes: Sizes;
}

/** Newest first. */
export const PAST_SIZES: MetaKey<Reading[]> = {
  name: "past_sizes",
  schema: v.array(v.object({ at: v.number(), sizes: SIZES })),
};

export function sizesOf(
  rows: readonly Resource[],
  workspaceOf: (key: string) => string,
  otherBytes: Readonly<Record<string, number>>,
): Sizes {
  const sizes = [
    ...Object.entries(otherBytes).map(([key, bytes]) => [key, { workspace: "", bytes }] as const),
    ...rows.map(({ key, kind, engineId, bytes }) =>
      [`${kind}:${engineId}`, { workspace: workspaceOf(key), bytes }] as const
    ),
  ];
  return Object.fromEntries(sizes.filter(([, { bytes }]) => bytes === null || bytes >= NOTABLE_BYTES));
}

export function recordSizes(registry: Registry, workspaceOf: (key: string) => string, now: number): void {
  const readings = registry.get(PAST_SIZES) ?? [];
  const measurement = registry.get(MEASUREMENT);
  // Before others' objects have been measured once, all of them would later look like growth.
  if (measurement?.othersMeasuredAt === undefined || now - (readings[0]?.at ?? -Infinity) < TAKEN_EVERY_MS) return;
  const sizes = sizesOf(registry.resources.all(), workspaceOf, measurement.otherBytes);
  registry.set(PAST_SIZES, [{ at: now, sizes }, ...readings].slice(0, READINGS_KEPT));
}

export interface Growth {
  readonly since: number;
  /** Those that have grown, by most first. */
  readonly workspaces: readonly { readonly workspace: string; readonly bytes: number }[];
}

/** Compares with yesterday's reading, or else the oldest. An object that has only changed hands has not grown. */
export function growthSince(readings: readonly Reading[], current: Sizes, now: number): Growth | undefined {
  const before = readings.find(({ at }) => now - at >= YESTERDAY_MS) ?? readings.at(-1);
  if (!before) return undefined;
  const grown = new Map<string, number>();
  for (const [key, { workspace }] of Object.entries({ ...before.sizes, ...current })) {
    const [{ bytes: then } = { bytes: 0 }, { bytes } = { bytes: 0 }] = [before.sizes[key], current[key]];
    if (then !== null && bytes !== null) grown.set(workspace, (grown.get(workspace) ?? 0) + bytes - then);
  }
  const workspaces = [...grown].filter(([, bytes]) => bytes >= NOTABLE_BYTES).sort(([, a], [, b]) => b - a)
    .map(([workspace, bytes]) => ({ workspace, bytes }));
  return { since: before.at, workspaces };
}
