import type { Policy } from "../../config/policy/policy_keys.ts";
import type { StatusView } from "../../daemon/views/status.ts";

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
  return samples.length === 0 ? [] : [
    `# HELP bosn_${name} ${help}`,
    `# TYPE bosn_${name} ${name.endsWith("_total") ? "counter" : "gauge"}`,
    ...samples,
  ];
}

/** Prometheus's text format. Without a status, there is no registry yet. */
export function statusMetrics(status: StatusView | undefined, values: Policy): string {
  if (!status) return metric("resources", "Registered containers, volumes and images.", 0).join("\n");
  const { count, total, reclaimable, census, measured, leases, disk, counters, trash } = status;
  const { lastPass } = counters;
  // A counter that first appears at 1 shows no increase.
  const removals = Object.entries({ pressure: { count: 0, bytes: 0 }, ...counters.removals });
  const byOwner = status.byOwner.filter(({ count, unmeasured }) => unmeasured < count);
  return [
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
    metric("last_pass_timestamp_seconds", "When the last collection ended.", lastPass && lastPass.at / 1000),
    metric("last_pass_success", "Whether it had no error.", lastPass && Number(lastPass.succeeded)),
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
