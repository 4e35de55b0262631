import { plural } from "../../base/text.ts";
import { formatBytes, totalBytes } from "../../base/units.ts";
import type { PassReport } from "../../gc/report.ts";
import { abridged, table } from "../output.ts";

const LINES_SHOWN = 30;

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
    errors,
    advisories,
  };
}

export function waitingLines({ waitingBytes }: PassReport): string[] {
  const why = "on this engine, removing it now would make every other build cold";
  return waitingBytes > 0 ? [`${formatBytes(waitingBytes)} of build cache waits for disk pressure: ${why}.`] : [];
}

export function passText(report: PassReport, applied: boolean): string {
  const { removed, stopped, kept, advisories } = report;
  const rows = [
    ...removed.map(({ kind, name, bytes, reason }) => [kind, name, formatBytes(bytes), reason]),
    ...stopped.map((name) => ["container", name, "", applied ? "stopped" : "would be stopped"]),
  ];
  const unmeasured = removed.some(({ bytes }) => bytes === null) ? " and some of unknown size" : "";
  const size = `${plural(removed.length, "object")}, ${formatBytes(totalBytes(removed))}${unmeasured}`;
  const outcome = removed.length === 0 ? "Nothing to remove" : `${applied ? "Removed" : "Would remove"} ${size}`;
  return [
    `${outcome}; ${kept} kept.${applied || rows.length === 0 ? "" : " This was a dry run: add --apply."}`,
    ...rows.length > 0 ? abridged(table(rows).split("\n"), LINES_SHOWN) : [],
    ...report.expiredArchives.map((name) =>
      `The archive of ${name} ${applied ? "has left" : "would leave"} the trash.`
    ),
    ...waitingLines(report),
    ...advisories,
  ].join("\n");
}
