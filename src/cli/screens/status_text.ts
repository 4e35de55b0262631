import { DAY, SECOND } from "../../base/clock.ts";
import { plural } from "../../base/text.ts";
import { formatBytes, formatDuration } from "../../base/units.ts";
import type { ResourceFacts } from "../../gc/plan.ts";
import { totalBytes } from "../../gc/pressure.ts";
import { type ResolvedPolicy, spaceLimits } from "../../policy/policy.ts";
import { POLICY_FORMS, POLICY_KEYS } from "../../policy/policy_keys.ts";
import { isMarker } from "../../registry/resources.ts";
import type { Decision, Survey } from "../../views/survey.ts";
import { abridged, table } from "../output.ts";
import { otherTotals, type Totals, totalsOf } from "./status_fields.ts";

// Together these keep it to one screen.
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
    const [value, form] = [values[key], POLICY_FORMS[key]];
    const shown = form === "duration"
      ? formatDuration(Number(value) * SECOND)
      : form === "size" || form === "size or zero"
      ? formatBytes(Number(value))
      : String(value);
    return { key, shown, origin: origins[key] };
  });
}

function policyLines({ policy }: Survey): string[] {
  const byOrigin = [...Map.groupBy(changedPolicy(policy), ({ origin }) => origin)].map(([origin, changed]) =>
    `${changed.map(({ key, shown }) => `${key} ${shown}`).join(", ")} (${origin})`
  );
  return byOrigin.length > 0 ? [`Policy: ${byOrigin.join("; ")}`] : [];
}

function ceilings({ usage, policy: { values }, decisions, records: { measurement }, now }: Survey): string {
  const managed = decisions.length === 0 ? formatBytes(0) : sizeOf(totalsOf(decisions.map(({ facts }) => facts)));
  const age = measurement ? `measured ${formatDuration(Math.max(0, now - measurement.at))} ago` : "not measured yet";
  const rows = [
    [
      "storage",
      bar(usage.bytes, values.shared_cache_ceiling),
      `${managed} of ${formatBytes(values.shared_cache_ceiling)}, ${age}`,
    ],
    ["resources", bar(usage.count, values.resource_ceiling), `${usage.count} of ${values.resource_ceiling}`],
  ];
  for (const [name, disk] of [["disk", usage.space?.engine], ["host disk", usage.space?.host]] as const) {
    if (!disk) continue;
    const { floor } = spaceLimits(values, disk.totalBytes);
    const used = disk.totalBytes - disk.freeBytes;
    rows.push([
      name,
      bar(used, Math.max(1, disk.totalBytes - floor)),
      `${formatBytes(disk.freeBytes)} free, floor ${formatBytes(floor)}`,
    ]);
  }
  return table(usage.space ? rows : [...rows, ["disk", "free space unknown"]]);
}

function byWorkspace(decisions: readonly Decision[]): string[] {
  const kinds: readonly ResourceFacts["kind"][] = ["image", "volume", "container", "build-cache"];
  const groups = [
    ...Map.groupBy(
      decisions.map(({ facts }) => facts),
      (facts) =>
        facts.machineWide || facts.role === "pack" || facts.role === "snapshot"
          ? "(machine)"
          : facts.workspace || "(none)",
    ),
  ]
    .sort(([, a], [, b]) => totalBytes(b) - totalBytes(a));
  const rows = groups.map(([workspace, group]) => [
    workspace.length > WORKSPACE_WIDTH ? `…${workspace.slice(1 - WORKSPACE_WIDTH)}` : workspace,
    ...kinds.map((kind) => sizeOf(totalsOf(group.filter((facts) => facts.kind === kind)))),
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

function holding({ decisions, records: { leases }, now }: Survey): string[] {
  const kept = Map.groupBy(
    decisions.filter(({ facts, verdict }) => verdict.action !== "remove" && !isMarker(facts)),
    ({ verdict }) => verdict.reason,
  );
  const reasons = [...kept].map(([reason, group]) =>
    `${group.length} ${reason} (${sizeOf(totalsOf(group.map(({ facts }) => facts)))})`
  );
  const lapsing = decisions.flatMap(({ facts, pinnedUntil }) =>
    pinnedUntil ? [`${facts.name}: ${pinGraceText(pinnedUntil, now)}`] : []
  );
  return [
    ...reasons.length > 0 ? [`Kept: ${reasons.join(", ")}`] : [],
    ...abridged(lapsing, PINS_SHOWN),
    ...abridged(leases.map(({ purpose }) => `leased by ${purpose}`), LEASES_SHOWN),
  ];
}

function next({ decisions, now }: Survey): string[] {
  const timed = decisions.flatMap(({ facts, verdict }) => {
    const at = verdict.action === "remove" ? now : verdict.until;
    return at === undefined ? [] : [{
      facts,
      at,
      when: verdict.action === "remove" ? `next pass (${verdict.reason})` : `in ${formatDuration(at - now)}`,
    }];
  }).sort((a, b) => a.at - b.at);
  if (timed.length === 0) return [];
  const rows = timed.slice(0, NEXT_SHOWN).map(({ facts, when }) => [when, facts.name, formatBytes(facts.bytes)]);
  return [`Goes next${timed.length > NEXT_SHOWN ? ` (of ${timed.length})` : ""}:`, table(rows, "  ")];
}

function others(survey: Survey): string {
  const { census, engineFault, records: { measurement } } = survey;
  if (!census) return `The engine could not be asked, so nothing is known to be idle. ${engineFault?.message ?? ""}`;
  const counted = (noun: string, totals: Totals): string =>
    `${totals.count} ${noun}${totals.count > 0 ? ` (${sizeOf(totals)})` : ""}`;
  const foreign = counted("foreign", otherTotals(survey, [...census.foreign.values()].flat()));
  const cache = measurement?.unattributedCacheBytes
    ? `, ${formatBytes(measurement.unattributedCacheBytes)} of build cache`
    : "";
  const registries = census.foreign.size > 0 ? ` from ${plural(census.foreign.size, "other bosn")}` : "";
  return `Not ours: ${foreign}${registries}, ${counted("unlabeled", otherTotals(survey, census.unlabeled))}${cache}`;
}

export function statusText(survey: Survey, scope: readonly string[]): string {
  const sections = [
    [...scope, ceilings(survey)],
    survey.decisions.length > 0 ? byWorkspace(survey.decisions) : [],
    [...holding(survey), ...next(survey), others(survey), ...policyLines(survey), ...survey.advisories],
  ];
  return sections.filter((lines) => lines.length > 0).map((lines) => lines.join("\n")).join("\n\n");
}
