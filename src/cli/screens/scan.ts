// `scan`: all that the engine stores, the largest first.
import { SECOND } from "../../base/clock.ts";
import { plural } from "../../base/text.ts";
import { formatBytes, formatDuration, totalBytes } from "../../base/units.ts";
import { shortName } from "../../model/names.ts";
import type { ScanGroup, ScanView } from "../../daemon/views/scan.ts";
import { bar, fittedTable, shortPath, wrapped } from "../output.ts";

/** With the heading and the summary, these fill a screen of 24 lines. */
const GROUPS_SHOWN = 15;

export const BAR_WIDTH = 10;

/** The name that a group's row shows. `clean` takes each of them. */
export function titleOf(group: ScanGroup, all: readonly ScanGroup[], home: string): string {
  const { kind, name, handle, directory, directoryState } = group;
  if (!handle.includes(":")) return handle;
  const hasTwin = all.some((other) => other !== group && other.kind === kind && other.directory === directory);
  // Once a project's containers have gone, its directory is only a guess.
  const isPlaced = directory !== undefined && directoryState !== "likely" && !hasTwin;
  return isPlaced ? shortPath(directory, home) : shortName(name);
}

/** What the group is, and when it was last used. */
export function describe(
  { kind, handle, running, directoryState, lastUsedAt, objects }: ScanGroup,
  now: number,
): string {
  const aliases = objects[0]?.aliases.length ?? 0;
  if (kind === "shared-layers") return "of several images";
  const what = kind === "workspace"
    ? "bosn's"
    : kind === "image" && aliases > 0
    ? plural(aliases + 1, "tag")
    : handle.includes(":")
    ? kind
    : objects.length > 0
    ? plural(objects.length, objects[0]?.kind ?? "object")
    : "";
  const age = lastUsedAt === null ? "" : `idle ${formatDuration(Math.max(SECOND, now - lastUsedAt))}`;
  const place = directoryState === "gone" ? "folder gone" : directoryState === "unknown" ? "folder away" : what;
  return [place, running ? "running" : age].filter(Boolean).join(", ");
}

export function headline({ bytes, isLowerBound, disk }: ScanView): string {
  const free = disk ? `; its disk has ${formatBytes(disk.freeBytes)} free of ${formatBytes(disk.totalBytes)}` : "";
  return `The engine stores ${isLowerBound ? "at least " : ""}${formatBytes(bytes)}${free}.`;
}

export function scanText(view: ScanView, all: boolean, home: string, now: number): string {
  const { groups, cleanableBytes } = view;
  const shown = all || groups.length <= GROUPS_SHOWN + 1 ? groups : groups.slice(0, GROUPS_SHOWN);
  const rest = groups.slice(shown.length);
  const barOf = (bytes: number): string => bar(bytes, groups[0]?.bytes ?? 0, BAR_WIDTH);
  const rows = shown.flatMap((group) => [
    [formatBytes(group.bytes), barOf(group.bytes), titleOf(group, groups, home), describe(group, now)],
    ...(all && (group.objects.length > 1 || group.objects[0]?.name !== group.name) ? group.objects : [])
      .map(({ kind, label, bytes }) => [formatBytes(bytes), "", `  ${label}`, kind]),
  ]);
  const more = rest.length > 0
    ? [[formatBytes(totalBytes(rest)), barOf(totalBytes(rest)), `and ${rest.length} more`, "`bosn scan --all`"]]
    : [];
  const gone = groups.filter(({ kind, directoryState }) => kind === "project" && directoryState === "gone");
  const advice = [
    ...gone.length > 0
      ? [`The folder is gone for ${plural(gone.length, "project")}, ${formatBytes(totalBytes(gone))}.`]
      : [],
    ...groups.some(({ directoryState }) => directoryState === "unknown")
      ? ["A folder that is away may be on a disk that is unplugged."]
      : [],
    ...cleanableBytes > 0
      ? [`Next: \`bosn clean --orphans\` shows a plan for ${formatBytes(cleanableBytes)}, and old build cache.`]
      : [],
    "`bosn clean NAME` removes one row, and `bosn scan -i` lets you browse.",
  ];
  if (groups.length === 0) return headline(view);
  return [headline(view), "", fittedTable([...rows, ...more], 2, [0]), "", ...advice.flatMap((line) => wrapped(line))]
    .join("\n");
}
