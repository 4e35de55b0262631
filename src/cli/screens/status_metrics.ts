import type { Policy } from "../../policy/policy_keys.ts";
import type { StatusView } from "../../views/status.ts";

type Series = readonly [labels: Readonly<Record<string, string>>, value: number];

/** What is unknown has no sample, never a zero. */
function gauge(name: string, help: string, values: number | undefined | readonly Series[]): string[] {
  const series: readonly Series[] = typeof values === "number" ? [[{}, values]] : values ?? [];
  const samples = series.map(([labels, value]) => {
    const pairs = Object.entries(labels).map(([key, text]) =>
      `${key}="${text.replace(/[\\"]/g, "\\$&").replace(/\p{Cc}/gu, (c) => c === "\n" ? "\\n" : "?")}"`
    );
    return `bosn_${name}${pairs.length > 0 ? `{${pairs.join(",")}}` : ""} ${value}`;
  });
  return samples.length === 0 ? [] : [`# HELP bosn_${name} ${help}`, `# TYPE bosn_${name} gauge`, ...samples];
}

/** Prometheus's text format. Without a status, there is no registry yet. */
export function statusMetrics(status: StatusView | undefined, values: Policy): string {
  if (!status) return gauge("resources", "Registered containers, volumes and images.", 0).join("\n");
  const { count, total, reclaimable, census, measured, leases, disk } = status;
  const byOwner = status.byOwner.filter(({ count, unmeasured }) => unmeasured < count);
  return [
    gauge("engine_up", "Whether the engine answered.", Number(census !== undefined)),
    gauge("resources", "Registered containers, volumes and images.", count),
    gauge("resource_ceiling", "The most resources allowed.", values.resource_ceiling),
    gauge("unmeasured_resources", "Resources whose size is unknown.", total.unmeasured),
    gauge("managed_bytes", "Storage that bosn caused.", measured && total.bytes),
    gauge("managed_ceiling_bytes", "The most managed storage allowed.", values.shared_cache_ceiling),
    gauge("reclaimable_bytes", "What the next pass would free.", measured && reclaimable.bytes),
    gauge(
      "workspace_bytes",
      "Managed storage by owner and kind.",
      byOwner.map(({ workspace, stack, kind, bytes }) => [{ workspace, stack, kind }, bytes]),
    ),
    gauge("unattributed_build_cache_bytes", "Build cache not known to be ours.", measured?.unattributedCacheBytes),
    gauge("free_bytes", "Free space for the engine's data.", disk?.freeBytes),
    gauge("free_floor_bytes", "Free space below which eviction starts.", disk?.floor),
    gauge(
      "pressure",
      "Whether a limit is crossed.",
      Object.entries(status.pressure).map(([limit, crossed]) => [{ limit }, Number(crossed)]),
    ),
    gauge("leases", "Commands and builds that hold resources.", leases.length),
    gauge(
      "other_objects",
      "Objects that bosn never touches.",
      census && (["foreign", "unlabeled"] as const).map((owner) => [{ owner }, census[owner].count]),
    ),
    gauge("measured_timestamp_seconds", "When sizes were last measured.", measured && measured.at / 1000),
  ].flat().join("\n");
}
