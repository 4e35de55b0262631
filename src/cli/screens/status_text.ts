// `status` answers three questions: is the disk all right, what takes the room, and what happens next.
import { SECOND } from "../../base/clock.ts";
import { oneLine, plural } from "../../base/text.ts";
import { formatBytes, formatDuration, totalBytes } from "../../base/units.ts";
import { shortName } from "../../model/names.ts";
import type { ResolvedPolicy } from "../../config/policy/policy.ts";
import { type Policy, POLICY_KEYS, POLICY_SETTINGS } from "../../config/policy/policy_keys.ts";
import type { KeptNote } from "../../daemon/views/kept_data.ts";
import type { ResourceView, StatusView } from "../../daemon/views/status.ts";
import type { Storage } from "../../daemon/views/storage.ts";
import { type Totals, totalsOf } from "../../daemon/views/totals.ts";
import { abridged, fitted, shortPath, table, wrapped } from "../output.ts";
import { pinGraceText, REASONS } from "./reasons.ts";
import { refusalSentence } from "./refusals.ts";
import { growthSentence, projectOf, storageLines } from "./status_storage.ts";

// These limits keep `status` to one screen.

const NEXT_SHOWN = 3;
const LEASES_SHOWN = 1;
const PINS_SHOWN = 3;
const KEPT_SHOWN = 3;
const REFUSALS_SHOWN = 2;
const ORIGIN_WIDTH = 36;

export function sizeOf({ count, bytes, unmeasured }: Totals): string {
  if (count === 0) return "-";
  return unmeasured === count ? "unknown" : `${unmeasured > 0 ? "≥" : ""}${formatBytes(bytes)}`;
}

/** The values that are not defaults, each in its unit. */
export function changedPolicy({ values, origins }: ResolvedPolicy): { key: string; shown: string; origin: string }[] {
  return POLICY_KEYS.filter((key) => origins[key] !== "default").map((key) => {
    const value = values[key];
    const form = POLICY_SETTINGS[key].form;
    const shown = form === "duration" || form === "duration or zero"
      ? formatDuration(Number(value) * SECOND)
      : form === "size" || form === "size or zero"
      ? formatBytes(Number(value))
      : String(value);
    return { key, shown, origin: origins[key] };
  });
}

function labelled(label: string, text: string): string[] {
  return wrapped(text, label.padEnd(9));
}

function health(status: StatusView, policy: Policy): string[] {
  const { count, total, disk, hostDisk, pressure, engineFault } = status;
  const isShort = pressure.reserve
    ? "Nearly full"
    : pressure.floor
    ? "Short of room"
    : status.othersFillDisk
    ? "Unbounded"
    : "Fine";
  const space = ({ freeBytes, totalBytes, floor }: NonNullable<typeof hostDisk>): string =>
    `${formatBytes(freeBytes)} free of ${formatBytes(totalBytes)}.${
      floor > 0 ? ` Eviction starts below ${formatBytes(floor)}.` : ""
    }`;
  const own = total.count === 0 ? formatBytes(0) : sizeOf(total);
  const over = [...pressure.bytes ? ["shared_cache_ceiling"] : [], ...pressure.count ? ["resource_ceiling"] : []];
  return [
    ...labelled("Disk", disk ? `${isShort}: ${space(disk)}` : "Its free space is unknown."),
    ...hostDisk ? labelled("Host", `${pressure.hostFloor ? "Short of room" : "Fine"}: ${space(hostDisk)}`) : [],
    ...labelled(
      "bosn",
      `${own} of ${formatBytes(policy.shared_cache_ceiling)}, ${count} of ${policy.resource_ceiling} objects.`,
    ),
    ...over.length > 0 ? labelled("", `That is over ${over.join(" and ")}.`) : [],
    ...status.census
      ? []
      : labelled("Engine", `It could not be asked, so nothing is known to be idle. ${engineFault ?? ""}`),
    ...status.isDisabled
      ? labelled("Off", "`bosn disable` has stopped collection. `bosn enable` starts it again.")
      : [],
    ...status.advisories.flatMap((advisory) => labelled("Advice", advisory)),
  ];
}

function byProject(status: StatusView, home: string): [string, ResourceView[]][] {
  return [...Map.groupBy(status.resources, (one) => projectOf(one, status, home))].sort(([, a], [, b]) =>
    totalBytes(b) - totalBytes(a)
  );
}

function whenOf({ goes, expiresAt }: ResourceView, now: number): string | undefined {
  return goes
    ? "next pass"
    : expiresAt === undefined
    ? undefined
    : `in ${formatDuration(Math.max(0, expiresAt - now))}`;
}

function next(status: StatusView, home: string): string[] {
  const { resources, now, reclaimable } = status;
  const dueAt = ({ goes, expiresAt }: ResourceView): number => goes ? now : expiresAt ?? Infinity;
  const timed = resources.filter((one) => !one.isMarker && dueAt(one) < Infinity)
    .sort((a, b) => dueAt(a) - dueAt(b) || (b.bytes ?? 0) - (a.bytes ?? 0));
  const rows = timed.slice(0, NEXT_SHOWN).map((one) => [
    whenOf(one, now) ?? "",
    fitted(one.title.replace(/^(volume|container|image|network) (?=.{18})/, ""), 24),
    fitted(projectOf(one, status, home), 22),
    formatBytes(one.bytes),
  ]);
  const summary = resources.some(({ goes }) => goes)
    ? `The next pass frees ${formatBytes(reclaimable.bytes)}. \`bosn gc --apply\` does it now.`
    : `Nothing is due${rows.length > 0 ? " yet. Unless they are used again, these go first:" : "."}`;
  return [...labelled("Next", summary), ...rows.length > 0 ? [table(rows, " ".repeat(9), [3])] : []];
}

function holding({ resources, leases, now }: StatusView): string[] {
  const kept = Map.groupBy(resources.filter(({ goes, isMarker }) => !goes && !isMarker), ({ reason }) => reason);
  const parts = [...kept].map(([reason, group]) => ({ reason, ...totalsOf(group) })).sort((a, b) => b.bytes - a.bytes)
    .filter(({ bytes, unmeasured }) => bytes > 0 || unmeasured > 0).map((part) =>
      `${part.unmeasured === part.count ? plural(part.count, "object") : sizeOf(part)} ${REASONS[part.reason][0]}`
    );
  const lapsing = resources.flatMap(({ title, pinnedUntil }) =>
    pinnedUntil ? [`${title}: ${pinGraceText(pinnedUntil, now)}`] : []
  );
  return [
    ...parts.length > 0 ? labelled("Staying", `${parts.join(", ")}.`) : [],
    ...[
      ...abridged(lapsing, PINS_SHOWN, ""),
      ...abridged(leases.map(({ purpose }) => `held by ${oneLine(purpose)}`), LEASES_SHOWN, ""),
    ]
      .flatMap((line) => labelled("", line)),
  ];
}

function keptSentence({ name: whole, bytes, why, path, cacheKey }: KeptNote): string {
  const name = oneLine(shortName(whole));
  const described = `${name} (${formatBytes(bytes)}${path === undefined ? "" : `, at ${oneLine(path)}`})`;
  switch (why) {
    case "paused":
      return `${name} is paused, since the disk is nearly full. It goes on when there is room.`;
    case "outlived":
      return `${described} has outlived its directory. Once it is stopped, \`bosn clean ${name}\` removes it.`;
    case "unfit":
      return `${described} does not fit in the trash. \`bosn clean ${name} --no-trash\` removes it for good.`;
    case "stranded":
      return `${described} is an anonymous volume that no container has. \`docker volume prune\` moves it to the trash.`;
    case "log":
      return `The log of ${name} has ${formatBytes(bytes)}. Docker's \`max-size\` log option would cap it.`;
    case "large":
      return `${described} is data.${
        cacheKey === undefined
          ? ""
          : ` If it is only build output, list "${oneLine(cacheKey)}" under [compose] caches in bosn.toml.`
      }`;
  }
}

function keptLines({ kept }: StatusView, all: boolean): string[] {
  const sentences = kept.map(keptSentence);
  return (all ? sentences : abridged(sentences, KEPT_SHOWN, "")).flatMap((line, index) =>
    labelled(index === 0 ? "Kept" : "", line)
  );
}

const EARLY_REMOVALS_SHOWN = 3;
const EARLY_REASONS: Readonly<Record<string, string>> = {
  ceiling: "the trash was over trash_ceiling",
  floor: "the disk was short of space",
  reserve: "the disk was nearly full",
  vanished: "something other than bosn removed its files",
};

function earlyRemovalLines({ leftEarly, now }: StatusView, all: boolean): string[] {
  const shown = all ? leftEarly : leftEarly.slice(0, EARLY_REMOVALS_SHOWN);
  const lines = shown.map(({ name, at, reason }) =>
    `${shortName(name)} left the trash early, ${formatDuration(Math.max(0, now - at))} ago: ${
      EARLY_REASONS[reason] ?? reason
    }.`
  );
  if (shown.length < leftEarly.length) lines.push(`So did ${leftEarly.length - shown.length} more; --all lists them.`);
  return lines.flatMap((line, index) => labelled(index === 0 ? "Early" : "", line));
}

function composeLines({ projects }: StatusView): string[] {
  if (projects.length === 0) return [];
  const running = projects.filter(({ isRunning }) => isRunning).length;
  return labelled("Compose", `${plural(projects.length, "project")}, ${running} running. \`bosn ls\` lists them.`);
}

function snapshotLines({ trash: { snapshots: { count, bytes } } }: StatusView): string[] {
  if (count === 0) return [];
  return labelled(
    "Saved",
    `${plural(count, "snapshot")}, ${formatBytes(bytes)}. \`bosn snapshot ls --all\` lists them.`,
  );
}

function trashLines({ trash: { archives, bytes }, now }: StatusView, undo: (name: string) => string): string[] {
  return archives.slice(0, 1).flatMap(({ name, removedAt }) =>
    labelled(
      "Trash",
      `${plural(archives.length, "object")}, ${formatBytes(bytes)}. The latest went ` +
        `${formatDuration(Math.max(0, now - removedAt))} ago; \`${undo(name)}\` brings it back.`,
    )
  );
}

function policyLines(policy: ResolvedPolicy, home: string): string[] {
  const byOrigin = [...Map.groupBy(changedPolicy(policy), ({ origin }) => origin)].map(([origin, changed]) =>
    `${changed.map(({ key, shown }) => `${key} ${shown}`).join(", ")} (${
      fitted(shortPath(origin, home), ORIGIN_WIDTH)
    })`
  );
  return byOrigin.length > 0 ? labelled("Policy", byOrigin.join("; ")) : [];
}

/** With the names that `why` and Docker take. */
function everyObject(status: StatusView, home: string): string[][] {
  return byProject(status, home).map(([project, group]) => [
    project,
    table(
      group.toSorted((a, b) => (b.bytes ?? 0) - (a.bytes ?? 0)).map((one) => [
        formatBytes(one.bytes),
        one.goes ? "goes next" : REASONS[one.reason][0],
        one.kind === "build-cache" ? one.title : `${one.kind} ${shortName(one.name)}`,
      ]),
      "  ",
      [0],
    ),
  ]);
}

export function statusText(
  status: StatusView,
  storage: Storage,
  policy: ResolvedPolicy,
  { home, all, here, undo }: { home: string; all: boolean; here?: string; undo: (name: string) => string },
): string {
  const growth = growthSentence(status, home);
  const sections = [
    health(status, policy.values),
    storageLines(status, storage, home, all),
    [
      ...growth ? labelled("Grew", growth) : [],
      ...next(status, home),
      ...holding(status),
      ...keptLines(status, all),
      ...trashLines(status, undo),
      ...earlyRemovalLines(status, all),
      ...snapshotLines(status),
      ...composeLines(status),
      ...status.refused.slice(0, all ? undefined : REFUSALS_SHOWN).flatMap((one, index) =>
        labelled(index === 0 ? "Refused" : "", refusalSentence(one, status.now, home))
      ),
      ...here ? labelled("Here", here) : [],
      ...policyLines(policy, home),
    ],
    ...all ? everyObject(status, home) : [],
  ];
  return sections.filter((lines) => lines.length > 0).map((lines) => lines.join("\n")).join("\n\n");
}
