import { plural } from "../../base/text.ts";
import { formatBytes, formatDuration, totalBytes } from "../../base/units.ts";
import type { ScanGroup, ScanView } from "../../daemon/views/scan.ts";
import { fitted, shortPath, table } from "../output.ts";

/** With the heading and the summary, these fill a screen of 24 lines. */
const GROUPS_SHOWN = 16;
const NAME_WIDTH = 28;

function stateOf({ running, directoryState, lastUsedAt }: ScanGroup, now: number): string {
  const age = lastUsedAt === null ? "" : formatDuration(Math.max(0, now - lastUsedAt));
  const state = running ? "running" : age;
  return directoryState === "gone" ? `${state}, gone` : directoryState === "unknown" ? `${state}, away` : state;
}

function titleOf({ kind, name, directory, directoryState, objects }: ScanGroup, home: string): string {
  if (kind === "workspace") return shortPath(name, home);
  if (kind !== "project") {
    return ["container", "volume", "image"].includes(kind)
      ? `${kind} ${name}`
      : objects.length > 1 && kind !== "builder"
      ? `${objects.length} ${name}`
      : name;
  }
  if (directory === undefined) return name;
  const path = `${shortPath(directory, home)}${directoryState === "likely" ? "?" : ""}`;
  return directory.endsWith(`/${name}`) ? path : `${path} (${name})`;
}

export function scanText(view: ScanView, all: boolean, home: string, now: number): string {
  const { groups, bytes, isLowerBound, cleanableBytes, disk } = view;
  const shown = all || groups.length <= GROUPS_SHOWN + 1 ? groups : groups.slice(0, GROUPS_SHOWN);
  const rest = groups.slice(shown.length);
  const rows = shown.flatMap((group) => [
    [
      all ? titleOf(group, home) : fitted(titleOf(group, home), NAME_WIDTH),
      formatBytes(group.bytes),
      stateOf(group, now),
      group.command ?? "",
    ],
    ...(all && group.objects.length > 1 ? group.objects : []).map((
      { kind, name, bytes },
    ) => [`  ${kind} ${name}`, formatBytes(bytes)]),
  ]);
  const gone = groups.filter(({ kind, directoryState }) => kind === "project" && directoryState === "gone");
  const free = disk ? `; its disk has ${formatBytes(disk.freeBytes)} free of ${formatBytes(disk.totalBytes)}` : "";
  return [
    `The engine stores ${isLowerBound ? "at least " : ""}${formatBytes(bytes)}${free}.`,
    ...groups.length === 0 ? [] : [
      "",
      table([
        ["WHAT", "SIZE", "LAST USE", "TO FREE IT"],
        ...rows,
        ...rest.length > 0 ? [[`and ${rest.length} more`, formatBytes(totalBytes(rest)), "", "bosn scan --all"]] : [],
      ]),
      "",
    ],
    ...gone.length > 0
      ? [`The directory is gone for ${plural(gone.length, "project")}, ${formatBytes(totalBytes(gone))}.`]
      : [],
    ...groups.some(({ directoryState }) => directoryState === "unknown")
      ? ["away: its directory is missing, and may be on a disk that is unplugged."]
      : [],
    ...cleanableBytes > 0
      ? [`Next: \`bosn clean --orphans\` shows a plan for ${formatBytes(cleanableBytes)}, and old build cache.`]
      : [],
  ].join("\n").trimEnd();
}
