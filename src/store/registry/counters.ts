// What an operator alerts on. History is trimmed, so it cannot give counts that only rise.
import * as v from "valibot";
import type { MetaKey, Registry } from "./registry.ts";

const counters = v.object({
  lastPass: v.optional(v.object({ at: v.number(), succeeded: v.boolean() })),
  /** By reason. */
  removals: v.record(v.string(), v.object({ count: v.number(), bytes: v.number() })),
  errors: v.number(),
  stoppedWriters: v.number(),
});
export type Counters = v.InferOutput<typeof counters>;

const COUNTERS: MetaKey<Counters> = { name: "counters", schema: counters };

export function readCounters(registry: Registry): Counters {
  return registry.get(COUNTERS) ?? { removals: {}, errors: 0, stoppedWriters: 0 };
}

export function countPass(
  registry: Registry,
  at: number,
  removed: readonly { readonly reason: string; readonly bytes: number | null }[],
  errors: number,
): void {
  const all = readCounters(registry);
  for (const { reason, bytes } of removed) {
    const before = all.removals[reason] ?? { count: 0, bytes: 0 };
    all.removals[reason] = { count: before.count + 1, bytes: before.bytes + (bytes ?? 0) };
  }
  registry.ifWritable(() =>
    registry.set(COUNTERS, { ...all, errors: all.errors + errors, lastPass: { at, succeeded: errors === 0 } })
  );
}

export function countStoppedWriter(registry: Registry): void {
  const all = readCounters(registry);
  registry.ifWritable(() => registry.set(COUNTERS, { ...all, stoppedWriters: all.stoppedWriters + 1 }));
}
