import { formatBytes, formatDuration } from "../../base/units.ts";
import type { Sample } from "../../store/registry/history.ts";

const COLUMNS = 64;
const ROWS = 8;
const EIGHTHS = [..." ▁▂▃▄▅▆▇█"];

/** Managed bytes over time. Each column shows the peak of its span, or the last known value if it has no sample. */
export function historyChart(samples: readonly Sample[], ceiling: number, now: number): string {
  const known = samples.flatMap(({ at, managedBytes }) => managedBytes === null ? [] : [{ at, bytes: managedBytes }]);
  const first = known[0];
  const last = known.at(-1);
  if (!first || !last) return "No history yet: each collection adds a sample.";
  const span = Math.max(1, now - first.at);
  const byColumn = Map.groupBy(known, ({ at }) => Math.min(COLUMNS - 1, Math.floor(COLUMNS * (at - first.at) / span)));
  let carried = 0;
  const heights = Array.from({ length: COLUMNS }, (_, column) => {
    const values = byColumn.get(column)?.map(({ bytes }) => bytes) ?? [carried];
    carried = values.at(-1) ?? carried;
    return Math.max(...values);
  });
  const peak = Math.max(...heights);
  const margin = (label: string): string => label.padStart(10);
  const rows = Array.from({ length: ROWS }, (_, row) => {
    const below = 8 * (ROWS - 1 - row);
    const cells = heights.map((bytes) =>
      EIGHTHS[Math.max(0, Math.min(8, Math.ceil(8 * ROWS * bytes / (peak || 1)) - below))]
    );
    return `${margin(row === 0 ? formatBytes(peak) : "")} │${cells.join("")}`;
  });
  return [
    `Managed storage: ${formatBytes(last.bytes)} now, ${formatBytes(peak)} at its peak, ceiling ${
      formatBytes(ceiling)
    }`,
    ...rows,
    `${margin("0")} └${"─".repeat(COLUMNS)}`,
    `${margin("")}  ${`${formatDuration(span)} ago`.padEnd(COLUMNS - 3)}now`,
  ].join("\n");
}
