import type { Policy } from "../../config/policy/policy_keys.ts";
import type { Registry } from "../../store/registry/registry.ts";
import { emptyRegistry } from "./first_look.ts";
import { Reader, type Viewer } from "./reader.ts";
import { type StatusView, survey } from "./status.ts";

type Series = readonly [labels: Readonly<Record<string, string>>, value: number];

/** What is unknown has no sample, never a zero. */
function metric(name: string, help: string, values: number | undefined | readonly Series[]): string[] {
  const series: readonly Series[] = typeof values === "number" ? [[{}, values]] : values ?? [];
  const samples = series.map(([labels, value]) => {
    const pairs = Object.entries(labels).map(([key, text]) =>
      `${key}="${text.replace(/[\\"]/g, "\\$&").replace(/\p{Cc}/gu, (c) => c === "\n" ? "\\n" : "?")}"`
    );
    return `bosn_${name}${pairs.length > 0 ? `{${pairs.join(",")}}` : ""} ${value}`;
  });
  return [
    `# HELP bosn_${name} ${help}`,
    `# TYPE bosn_${name} ${name.endsWith("_total") ? "counter" : "gauge"}`,
    ...samples,
  ];
}

export async function readMetrics(
  viewer: Pick<Viewer, "paths" | "host">,
  policy: Policy,
  isDaemonUp: boolean,
): Promise<string> {
  using reader = new Reader(viewer);
  using empty = reader.registry ? undefined : await emptyRegistry(reader);
  const registry = reader.registry ?? empty as Registry;
  return statusMetrics((await survey(reader, registry, policy)).view, policy, isDaemonUp);
}

/** Prometheus's text format. */
export function statusMetrics(status: StatusView, values: Policy, isDaemonUp: boolean): string {
  const { count, total, reclaimable, census, measured, leases, disk, counters, trash } = status;
  const { lastPass } = counters;
  // A counter that first appears at 1 shows no increase.
  const removals = Object.entries({ pressure: { count: 0, bytes: 0 }, ...counters.removals });
  const byOwner = status.byOwner.filter(({ count, unmeasured }) => unmeasured < count);
  return [
    metric("daemon_up", "Whether the daemon was running.", Number(isDaemonUp)),
    metric(
      "manages_engine",
      "Whether the ceilings cover the whole engine, for which the daemon must stay up.",
      Number(values.manage === "engine"),
    ),
    metric("written_timestamp_seconds", "When these metrics were made.", status.now / 1000),
    metric("engine_up", "Whether the engine answered.", Number(census !== undefined)),
    metric("resources", "Registered containers, volumes and images.", count),
    metric("resource_ceiling", "The most resources allowed.", values.resource_ceiling),
    metric("unmeasured_resources", "Resources whose size is unknown.", total.unmeasured),
    metric("managed_bytes", "Storage that bosn caused.", measured && total.bytes),
    metric("managed_ceiling_bytes", "The most managed storage allowed.", values.shared_cache_ceiling),
    metric("reclaimable_bytes", "What the next pass would free.", measured && reclaimable.bytes),
    metric(
      "workspace_bytes",
      "Managed storage by owner and kind.",
      byOwner.map(({ workspace, stack, kind, bytes }) => [{ workspace, stack, kind }, bytes]),
    ),
    metric("unattributed_build_cache_bytes", "Build cache not known to be ours.", measured?.unattributedCacheBytes),
    metric("free_bytes", "Free space for the engine's data.", disk?.freeBytes),
    metric("free_floor_bytes", "Free space below which eviction starts.", disk?.floor),
    metric(
      "pressure",
      "Whether a limit is crossed.",
      Object.entries(status.pressure).map(([limit, crossed]) => [{ limit }, Number(crossed)]),
    ),
    metric("leases", "Commands and builds that hold resources.", leases.length),
    metric(
      "other_objects",
      "Objects that bosn never touches.",
      census && (["foreign", "unlabeled"] as const).map((owner) => [{ owner }, census[owner].count]),
    ),
    metric(
      "other_bytes",
      "Storage that is not bosn's, without build cache.",
      census && measured && [
        [{ owner: "foreign" }, census.foreign.bytes],
        [{ owner: "unlabeled" }, census.unlabeled.bytes],
        [{ owner: "shared" }, measured.sharedLayerBytes ?? 0],
      ],
    ),
    metric("last_pass_timestamp_seconds", "When the last collection ended, or 0.", (lastPass?.at ?? 0) / 1000),
    metric("last_pass_success", "Whether it had no error.", Number(lastPass?.succeeded ?? false)),
    metric("others_fill_disk", "Whether what no ceiling covers is what fills the disk.", Number(status.othersFillDisk)),
    metric(
      "evictions_total",
      "Objects that collections removed.",
      removals.map(([reason, { count }]) => [{ reason }, count]),
    ),
    metric(
      "evicted_bytes_total",
      "What that freed.",
      removals.map(([reason, { bytes }]) => [{ reason }, Math.round(bytes)]),
    ),
    metric("errors_total", "Removals and collections that failed.", counters.errors),
    metric(
      "stopped_writers_total",
      "Commands, containers and builds that the disk guard stopped.",
      counters.stoppedWriters,
    ),
    metric("trash_archives", "Volumes in the trash.", trash.archives.length),
    metric("snapshot_bytes", "The size of all snapshots.", trash.snapshots.bytes),
    metric("trash_bytes", "The size of the trash.", trash.bytes),
    metric("trash_ceiling_bytes", "The most that the trash may hold.", trash.ceiling),
    metric("measured_timestamp_seconds", "When sizes were last measured.", measured && measured.at / 1000),
  ].flat().join("\n");
}
