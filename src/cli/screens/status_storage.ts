// The part of `status` that says what takes the room, and what has grown.
import { DAY } from "../../base/clock.ts";
import { formatBytes, formatDuration, totalBytes } from "../../base/units.ts";
import type { ResourceView, StatusView } from "../../daemon/views/status.ts";
import type { Storage, StoragePart } from "../../daemon/views/storage.ts";
import { YESTERDAY_MS } from "../../store/registry/past_sizes.ts";
import { bar, fitted, fittedTable, shortPath } from "../output.ts";

const ROWS_SHOWN = 6;
const GROWN_SHOWN = 3;
const BAR_WIDTH = 20;
const GROWN_NAME_WIDTH = 30;

const OWNERS: Readonly<Record<Exclude<StoragePart["owner"], ResourceView>, string>> = {
  "shared-layers": "shared image layers",
  "build-cache": "build cache",
  "another-bosn": "another bosn's",
  "others": "not bosn's (see `bosn scan`)",
};

export function projectOf({ shared, workspace, isOthers }: ResourceView, { gone }: StatusView, home: string): string {
  if (isOthers) return "made outside bosn";
  if (shared || !workspace) return "shared by all projects";
  return `${shortPath(workspace, home)}${gone.includes(workspace) ? " (gone)" : ""}`;
}

export function totalText({ bytes, isLowerBound }: Storage): string {
  return `${isLowerBound ? "at least " : ""}${formatBytes(bytes)}`;
}

/** The rows add up to the last line. */
export function storageLines(status: StatusView, storage: Storage, home: string, all: boolean): string[] {
  const byOwner = Map.groupBy(
    storage.parts,
    ({ owner }) => typeof owner === "string" ? OWNERS[owner] : projectOf(owner, status, home),
  );
  const owners = [...byOwner].map(([name, parts]) => ({ name, bytes: totalBytes(parts) }))
    .filter(({ bytes }) => bytes > 0).sort((a, b) => b.bytes - a.bytes);
  const shown = all || owners.length <= ROWS_SHOWN + 1 ? owners : owners.slice(0, ROWS_SHOWN);
  const rest = owners.slice(shown.length);
  const rows = [...shown, ...rest.length > 0 ? [{ name: `and ${rest.length} more`, bytes: totalBytes(rest) }] : []]
    .map(({ name, bytes }) => [formatBytes(bytes), bar(bytes, storage.bytes, BAR_WIDTH), name]);
  const { measuredAt } = storage;
  const age = measuredAt ? `, as measured ${formatDuration(Math.max(0, status.now - measuredAt))} ago` : "";
  return rows.length === 0 ? [] : [`The engine stores ${totalText(storage)}${age}:`, fittedTable(rows, 2, [0], "  ")];
}

/** Undefined until there is an earlier reading to compare with. */
export function growthSentence({ growth, now }: StatusView, home: string): string | undefined {
  if (!growth) return undefined;
  const age = now - growth.since;
  const isYesterday = age >= YESTERDAY_MS && age < 2 * DAY;
  const period = isYesterday ? "since yesterday" : `in the last ${formatDuration(Math.max(0, age))}`;
  const grown = growth.workspaces.slice(0, GROWN_SHOWN).map(({ workspace, bytes }) =>
    `${workspace ? fitted(shortPath(workspace, home), GROWN_NAME_WIDTH) : "the rest"} +${formatBytes(bytes)}`
  );
  if (grown.length > 0) return `${grown.join(", ")} ${period}.`;
  return age >= YESTERDAY_MS ? `Nothing ${period}.` : undefined;
}
