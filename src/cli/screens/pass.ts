// Renders what a collection pass did or would do.
import { oneLine, plural } from "../../base/text.ts";
import { formatBytes, totalBytes } from "../../base/units.ts";
import type { PassReport, Removed } from "../../cleanup/gc/report.ts";
import { isMarkerName } from "../../model/names.ts";
import { totalsOf } from "../../daemon/views/totals.ts";
import { abridged, fitted, shortPath, table, wrapped } from "../output.ts";
import { REASONS } from "./reasons.ts";
import { sizeOf } from "./status_text.ts";

const CACHES_SHOWN = 12;
const PROJECTS_SHOWN = 10;

export function passFields(report: PassReport, applied: boolean): object {
  const { removed, kept, unproven, errors, advisories } = report;
  const [stopped, wouldStop] = applied ? [report.stopped, []] : [[], report.stopped];
  return {
    dry_run: !applied,
    result: {
      stopped: stopped.length,
      would_stop: wouldStop.length,
      removed: removed.length,
      kept,
      skipped_unproven: unproven,
      errors: errors.length,
      advisories: advisories.length,
    },
    stopped,
    would_stop: wouldStop,
    removed: removed.map(({ name }) => name),
    removals: removed,
    expired_archives: report.expiredArchives,
    freed_bytes: totalBytes(removed),
    waiting_cache_bytes: report.waitingBytes,
    others_covered: report.others,
    errors,
    advisories,
  };
}

/** Data keeps its full name, which `restore` takes, and none of it is left out. */
function projectLines(removed: readonly Removed[]): string[] {
  const { data = [], caches = [] } = Object.groupBy(removed, (one) => one.data ? "data" : "caches");
  const alike = [...Map.groupBy(caches, ({ title, reason }) => `${title} ${reason}`).values()].sort((a, b) =>
    totalBytes(b) - totalBytes(a)
  );
  const rest = alike.slice(CACHES_SHOWN).flat();
  const rows = [
    ...data.map(({ kind, name, bytes, reason }) => [formatBytes(bytes), REASONS[reason][0], `DATA: ${kind} ${name}`]),
    ...alike.slice(0, CACHES_SHOWN).flatMap((group) =>
      group.slice(0, 1).map(({ title, reason }) => [
        sizeOf(totalsOf(group)),
        REASONS[reason][0],
        fitted(`${title}${group.length > 1 ? ` (${group.length})` : ""}`, 46),
      ])
    ),
    ...rest.length > 0 ? [[formatBytes(totalBytes(rest)), "", `and ${rest.length} more`]] : [],
  ];
  return [table(rows, "  ", [0])];
}

/** What went, why, and how much came back. */
export function removalLines(report: PassReport, applied: boolean, home: string): string[] {
  const removed = report.removed.filter(({ kind, name }) => kind !== "volume" || !isMarkerName(name));
  const unmeasured = removed.some(({ bytes }) => bytes === null) ? "at least " : "";
  const objects = plural(removed.length, "object");
  const size = unmeasured + formatBytes(totalBytes(report.removed));
  // Data takes room in the trash, so its size is not what comes free.
  const takesTrash = removed.some(({ data }) => data);
  const projects = [...Map.groupBy(removed, ({ workspace }) => workspace)].sort(([, a], [, b]) =>
    totalBytes(b) - totalBytes(a)
  );
  const { shown = [], rest = [] } = Object.groupBy(
    projects,
    ([, group], index) => index < PROJECTS_SHOWN || group.some(({ data }) => data) ? "shown" : "rest",
  );
  const waiting = `${formatBytes(report.waitingBytes)} of build cache waits for disk pressure: ` +
    "on this engine, removing it now would make every other build cold.";
  return [
    removed.length === 0
      ? "Nothing to remove."
      : applied
      ? `Removed ${objects}, ${takesTrash ? "" : "and freed "}${size}.`
      : `Would remove ${objects}, ${takesTrash ? "" : "and free "}${size}.`,
    ...shown.flatMap((
      [workspace, group],
    ) => [
      fitted(oneLine(shortPath(workspace, home)), 80) ||
      (group.some(({ others }) => others) ? "made outside bosn" : "no project"),
      ...projectLines(group),
    ]),
    ...rest.length > 0
      ? [`and ${formatBytes(totalBytes(rest.flatMap(([, group]) => group)))} of ${rest.length} more projects`]
      : [],
    ...[...report.waitingBytes > 0 ? [waiting] : [], ...report.advisories].flatMap((line) => wrapped(line)),
  ];
}

export function passText(report: PassReport, applied: boolean, home: string): string {
  const { removed, stopped, kept, expiredArchives } = report;
  const archives = expiredArchives.map((name) =>
    `The archive of ${name} ${applied ? "has left" : "would leave"} the trash.`
  );
  const isDue = removed.length + stopped.length + archives.length > 0;
  return [
    ...removalLines(report, applied, home),
    ...stopped.length > 0
      ? [
        `${applied ? "Stopped" : "Would stop"} ${stopped.length} idle ${
          stopped.length === 1 ? "sandbox" : "sandboxes"
        }.`,
      ]
      : [],
    ...abridged(archives, CACHES_SHOWN, ""),
    ...!applied && report.others.count > 0
      ? wrapped(
        `manage = "engine" covers ${plural(report.others.count, "object")} of others', ${
          formatBytes(report.others.bytes)
        }. Each can go once it has been unused for min_age.`,
      )
      : [],
    `${plural(kept, "object")} kept.${applied || !isDue ? "" : " This was a dry run: add --apply."}`,
  ].join("\n");
}
