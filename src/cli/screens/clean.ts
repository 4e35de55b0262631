// What `clean` would remove, or has removed.
import { homeDirectory } from "../../base/platform/host.ts";
import { plural } from "../../base/text.ts";
import { formatBytes, totalBytes } from "../../base/units.ts";
import type { Cleaned, CleanReport } from "../../cleanup/scan/clean.ts";
import { shortName } from "../../model/names.ts";
import type { Call } from "../call.ts";
import { abridged, fittedTable, shortPath, wrapped } from "../output.ts";
import { disposalLines } from "./disposals.ts";

const ROWS_SHOWN = 30;

const USUAL_REASONS = ["dangling", "unused", "anonymous", "old"];

function rowsOf(removed: readonly Cleaned[], home: string): string[][] {
  const groups = Map.groupBy(
    removed,
    ({ kind, reason, name }) =>
      kind === "build-cache"
        ? "build cache"
        : reason === "named"
        ? shortName(name)
        : USUAL_REASONS.includes(reason)
        ? `${reason} ${kind}s`
        : reason,
  );
  return [...groups].sort(([, a], [, b]) => totalBytes(b) - totalBytes(a)).map(([name, members]) => {
    return [formatBytes(totalBytes(members)), shortPath(name, home), kindsOf(members)];
  });
}

function kindsOf(objects: readonly Cleaned[]): string {
  return [...Map.groupBy(objects, ({ kind }) => kind)]
    .map(([kind, all]) => kind === "build-cache" ? all[0]?.name : plural(all.length, kind)).join(", ");
}

export function cleanLines(
  call: Call,
  { removed, skipped, disposals, coolsBuilds }: CleanReport,
  applied: boolean,
  noTrash: boolean,
): string[] {
  const data = removed.filter((one) => one.data);
  const running = removed.filter((one) => one.running);
  const fate = noTrash ? "would go for good" : "would go to the trash";
  const notes = [
    ...abridged(
      skipped.map(({ name, reason }) => `Skipped ${shortPath(name, homeDirectory(call.host))}: ${reason}.`),
      ROWS_SHOWN,
      "",
    ),
    ...coolsBuilds ? ["On this engine, removing any build cache makes each project's next build start cold."] : [],
    ...!applied && running.length > 0 ? [`${plural(running.length, "running container")} would be stopped first.`] : [],
    ...!applied && data.length > 0 ? [`Of that, ${kindsOf(data)} (${formatBytes(totalBytes(data))}) ${fate}.`] : [],
  ];
  return [
    removed.length === 0
      ? "Nothing to remove."
      : `${applied ? "Removed" : "Would remove"} ${formatBytes(totalBytes(removed))}:`,
    ...removed.length > 0
      ? abridged(
        fittedTable(rowsOf(removed, homeDirectory(call.host)), 1, [0], "  ").split("\n").map((line) => line.slice(2)),
        ROWS_SHOWN,
      )
      : [],
    ...notes.flatMap((note) => wrapped(note)),
    ...disposalLines(call, disposals),
  ];
}
