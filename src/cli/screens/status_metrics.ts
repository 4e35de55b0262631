import { pressureOf, totalBytes } from "../../gc/pressure.ts";
import { spaceLimits } from "../../policy/policy.ts";
import type { Survey } from "../../views/survey.ts";
import { attribution } from "./status_fields.ts";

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

/** Prometheus's text format. Without a survey, there is no registry yet. */
export function statusMetrics(survey: Survey | undefined): string {
  if (!survey) return gauge("resources", "Registered containers, volumes and images.", 0).join("\n");
  const { usage, decisions, census, records: { measurement, leases }, policy: { values } } = survey;
  const disk = usage.space?.engine;
  const unmeasured = decisions.filter(({ facts }) => facts.bytes === null).length;
  const eligible = decisions.filter(({ verdict }) => verdict.action === "remove").map(({ facts }) => facts);
  const measured = attribution(survey).filter(({ count, unmeasured }) => unmeasured < count);
  return [
    gauge("engine_up", "Whether the engine answered.", Number(census !== undefined)),
    gauge("resources", "Registered containers, volumes and images.", usage.count),
    gauge("resource_ceiling", "The most resources allowed.", values.resource_ceiling),
    gauge("unmeasured_resources", "Resources whose size is unknown.", unmeasured),
    gauge("managed_bytes", "Storage that bosn caused.", measurement && usage.bytes),
    gauge("managed_ceiling_bytes", "The most managed storage allowed.", values.shared_cache_ceiling),
    gauge("reclaimable_bytes", "What the next pass would free.", measurement && totalBytes(eligible)),
    gauge(
      "workspace_bytes",
      "Managed storage by owner and kind.",
      measured.map(({ workspace, stack, role, bytes }) => [{ workspace, stack, kind: role }, bytes]),
    ),
    gauge("unattributed_build_cache_bytes", "Build cache not known to be ours.", measurement?.unattributedCacheBytes),
    gauge("free_bytes", "Free space for the engine's data.", disk?.freeBytes),
    gauge(
      "free_floor_bytes",
      "Free space below which eviction starts.",
      disk && spaceLimits(values, disk.totalBytes).floor,
    ),
    gauge(
      "pressure",
      "Whether a limit is crossed.",
      Object.entries(pressureOf(usage, values)).map(([limit, crossed]) => [{ limit }, Number(crossed)]),
    ),
    gauge("leases", "Commands and builds that hold resources.", leases.length),
    gauge(
      "other_objects",
      "Objects that bosn never touches.",
      census &&
        [[{ owner: "foreign" }, [...census.foreign.values()].flat().length], [
          { owner: "unlabeled" },
          census.unlabeled.length,
        ]],
    ),
    gauge("measured_timestamp_seconds", "When sizes were last measured.", measurement && measurement.at / 1000),
  ].flat().join("\n");
}
