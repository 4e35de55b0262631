import { DAY, SECOND } from "../../base/clock.ts";
import { oneLine, plural } from "../../base/text.ts";
import { formatBytes, formatDuration } from "../../base/units.ts";
import type { ResolvedPolicy } from "../../policy/policy.ts";
import { type Policy, POLICY_KEYS, POLICY_SETTINGS } from "../../policy/policy_keys.ts";
import type { ResourceView, StatusView } from "../../views/status.ts";
import { type Totals, totalsOf } from "../../views/totals.ts";
import { abridged, table } from "../output.ts";

// These limits keep `status` to one screen.
const WORKSPACES_SHOWN = 4;
const NEXT_SHOWN = 3;
const LEASES_SHOWN = 1;
const PINS_SHOWN = 3;
const WORKSPACE_WIDTH = 32;
const BAR_WIDTH = 20;

export function bar(used: number, limit: number): string {
  const filled = Math.max(Math.sign(used), Math.min(BAR_WIDTH, Math.round(BAR_WIDTH * used / limit)));
  return "█".repeat(filled).padEnd(BAR_WIDTH, "░");
}

export function sizeOf({ count, bytes, unmeasured }: Totals): string {
  if (count === 0) return "-";
  return unmeasured === count ? "unknown" : `${unmeasured > 0 ? "≥" : ""}${formatBytes(bytes)}`;
}

/** The values that are not defaults, each in its unit. */
export function changedPolicy({ values, origins }: ResolvedPolicy): { key: string; shown: string; origin: string }[] {
  return POLICY_KEYS.filter((key) => origins[key] !== "default").map((key) => {
    const [value, form] = [values[key], POLICY_SETTINGS[key].form];
    const shown = form === "duration" || form === "duration or zero"
      ? formatDuration(Number(value) * SECOND)
      : form === "size" || form === "size or zero"
      ? formatBytes(Number(value))
      : String(value);
    return { key, shown, origin: origins[key] };
  });
}

function policyLines(policy: ResolvedPolicy): string[] {
  const byOrigin = [...Map.groupBy(changedPolicy(policy), ({ origin }) => origin)].map(([origin, changed]) =>
    `${changed.map(({ key, shown }) => `${key} ${shown}`).join(", ")} (${origin})`
  );
  return byOrigin.length > 0 ? [`Policy: ${byOrigin.join("; ")}`] : [];
}

function ceilings({ count, total, measured, now, disk, hostDisk }: StatusView, values: Policy): string {
  const managed = total.count === 0 ? formatBytes(0) : sizeOf(total);
  const age = measured ? `measured ${formatDuration(Math.max(0, now - measured.at))} ago` : "not measured yet";
  const rows = [
    [
      "storage",
      bar(total.bytes, values.shared_cache_ceiling),
      `${managed} of ${formatBytes(values.shared_cache_ceiling)}, ${age}`,
    ],
    ["resources", bar(count, values.resource_ceiling), `${count} of ${values.resource_ceiling}`],
  ];
  for (const [name, one] of [["disk", disk], ["host disk", hostDisk]] as const) {
    if (!one) continue;
    const { freeBytes, totalBytes, floor } = one;
    const text = `${formatBytes(freeBytes)} free, floor ${formatBytes(floor)}`;
    rows.push([name, bar(totalBytes - freeBytes, Math.max(1, totalBytes - floor)), text]);
  }
  return table(disk ? rows : [...rows, ["disk", "free space unknown"]]);
}

function byWorkspace(resources: readonly ResourceView[]): string[] {
  const groups = [...Map.groupBy(resources, ({ shared, workspace }) => shared ? "(machine)" : workspace || "(none)")]
    .sort(([, a], [, b]) => totalsOf(b).bytes - totalsOf(a).bytes);
  const rows = groups.map(([workspace, group]) => [
    workspace.length > WORKSPACE_WIDTH ? `…${workspace.slice(1 - WORKSPACE_WIDTH)}` : workspace,
    ...["image", "volume", "container", "build-cache"].map((kind) =>
      sizeOf(totalsOf(group.filter((one) => one.kind === kind)))
    ),
  ]);
  return abridged(
    table([["WORKSPACE", "IMAGES", "VOLUMES", "SANDBOXES", "BUILD CACHE"], ...rows]).split("\n"),
    WORKSPACES_SHOWN + 1,
    "",
  );
}

export function pinGraceText(pinnedUntil: number, now: number): string {
  return `its manifest no longer pins it; it is kept data in ${plural(Math.ceil((pinnedUntil - now) / DAY), "day")}`;
}

function holding({ resources, leases, now }: StatusView): string[] {
  const kept = Map.groupBy(resources.filter(({ goes, isMarker }) => !goes && !isMarker), ({ reason }) => reason);
  const reasons = [...kept].map(([reason, group]) => `${group.length} ${reason} (${sizeOf(totalsOf(group))})`);
  const lapsing = resources.flatMap(({ name, pinnedUntil }) =>
    pinnedUntil ? [`${name}: ${pinGraceText(pinnedUntil, now)}`] : []
  );
  return [
    ...reasons.length > 0 ? [`Kept: ${reasons.join(", ")}`] : [],
    ...abridged(lapsing, PINS_SHOWN),
    ...abridged(leases.map(({ purpose }) => `leased by ${oneLine(purpose)}`), LEASES_SHOWN),
  ];
}

function next({ resources, now }: StatusView): string[] {
  const dueAt = ({ goes, expiresAt }: ResourceView): number => goes ? now : expiresAt ?? Infinity;
  const timed = resources.filter((one) => dueAt(one) < Infinity).sort((a, b) => dueAt(a) - dueAt(b));
  if (timed.length === 0) return [];
  const rows = timed.slice(0, NEXT_SHOWN).map((one) => [
    one.goes ? `next pass (${one.reason})` : `in ${formatDuration(dueAt(one) - now)}`,
    one.name,
    formatBytes(one.bytes),
  ]);
  return [`Goes next${timed.length > NEXT_SHOWN ? ` (of ${timed.length})` : ""}:`, table(rows, "  ")];
}

function others({ census, engineFault, measured }: StatusView): string {
  if (!census) return `The engine could not be asked, so nothing is known to be idle. ${engineFault ?? ""}`;
  const { foreign, foreignRegistries: { length }, unlabeled } = census;
  const counted = (noun: string, totals: Totals): string =>
    `${totals.count} ${noun}${totals.count > 0 ? ` (${sizeOf(totals)})` : ""}`;
  const cache = measured?.unattributedCacheBytes
    ? `, ${formatBytes(measured.unattributedCacheBytes)} of build cache`
    : "";
  const registries = length > 0 ? ` from ${plural(length, "other bosn")}` : "";
  return `Not ours: ${counted("foreign", foreign)}${registries}, ${counted("unlabeled", unlabeled)}${cache}`;
}

function trashLines({ trash: { archives, bytes }, now }: StatusView): string[] {
  return archives.slice(0, 1).map(({ name, removedAt }) =>
    `Trash: ${plural(archives.length, "volume")} (${
      formatBytes(bytes)
    }). \`bosn :restore ${name}\` undoes the removal ` +
    `of ${formatDuration(Math.max(0, now - removedAt))} ago.`
  );
}

export function statusText(status: StatusView, policy: ResolvedPolicy, scope: readonly string[]): string {
  const sections = [
    [...scope, ceilings(status, policy.values)],
    status.resources.length > 0 ? byWorkspace(status.resources) : [],
    [
      ...holding(status),
      ...next(status),
      others(status),
      ...trashLines(status),
      ...policyLines(policy),
      ...status.advisories,
    ],
  ];
  return sections.filter((lines) => lines.length > 0).map((lines) => lines.join("\n")).join("\n\n");
}
