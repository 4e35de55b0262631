// What a container's cgroup has counted, which tells whether it is the one that fills the disk.
import * as v from "valibot";
import type { EngineApi } from "./api.ts";

/** Only the differences between two readings mean anything. */
export interface Activity {
  readonly writtenBytes: number;
  /** Cgroup v1 does not say whose buffered writes reach the disk, but they show as file cache that was not read. */
  readonly cachedBytes: number;
  readonly cpuMs: number;
}

const ONE_READING = { "stream": "false", "one-shot": "true" };

const transfers = v.nullish(v.array(v.object({ op: v.string(), value: v.number() })), []);
const stats = v.object({
  blkio_stats: v.nullish(v.object({ io_service_bytes_recursive: transfers }), {}),
  memory_stats: v.nullish(v.object({ stats: v.nullish(v.record(v.string(), v.number()), {}) }), {}),
  cpu_stats: v.object({ cpu_usage: v.object({ total_usage: v.number() }) }),
});

/**
 * Reads how much a container has written and computed so far. Undefined if it has stopped, or the engine has no
 * cgroups.
 */
export async function readActivity(api: EngineApi, containerId: string): Promise<Activity | undefined> {
  const found = await api.find(`/containers/${containerId}/stats`, stats, { query: ONE_READING });
  if (!found?.cpu_stats.cpu_usage.total_usage) return undefined;
  const moved = (direction: string): number =>
    found.blkio_stats.io_service_bytes_recursive.filter(({ op }) => op.toLowerCase() === direction)
      .reduce((sum, { value }) => sum + value, 0);
  const memory = (...names: string[]): number =>
    names.reduce((sum, name) => sum + (found.memory_stats.stats[name] ?? 0), 0);
  return {
    writtenBytes: moved("write") + memory("dirty", "writeback", "file_dirty", "file_writeback"),
    cachedBytes: memory("active_file", "inactive_file") - moved("read"),
    cpuMs: found.cpu_stats.cpu_usage.total_usage / 1e6,
  };
}

const memoryStats = v.object({
  memory_stats: v.nullish(
    v.object({ usage: v.optional(v.number()), stats: v.nullish(v.record(v.string(), v.number()), {}) }),
    {},
  ),
});

/** The memory in use without the file cache that could be dropped, as `docker stats` counts it. */
export async function readMemoryBytes(api: EngineApi, containerId: string): Promise<number | undefined> {
  const found = await api.find(`/containers/${containerId}/stats`, memoryStats, { query: ONE_READING });
  const { usage, stats } = found?.memory_stats ?? {};
  return usage && Math.max(0, usage - (stats?.total_inactive_file ?? stats?.inactive_file ?? 0));
}
