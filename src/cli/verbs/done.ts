import { oneLine, plural } from "../../base/text.ts";
import { formatBytes, totalBytes } from "../../base/units.ts";
import type { PassReport, Removed } from "../../gc/report.ts";
import { isMarkerName } from "../../model/names.ts";
import type { Results } from "../../protocol/replies.ts";
import { usageError } from "../arguments.ts";
import type { Call } from "../call.ts";
import { askDaemon, canAsk } from "../client.ts";
import { abridged, table } from "../output.ts";
import { disposalLines } from "../screens/disposals.ts";
import { passFields, waitingLines } from "../screens/pass.ts";

const CACHES_SHOWN = 30;

export async function main(call: Call): Promise<number> {
  const [session, scope, dryRun] = [call.value("session"), call.value("scope"), call.has("dry-run")];
  if (["session", "scope", "pinned", "keep-data"].filter((flag) => call.has(flag)).length > 1) {
    throw usageError("--session, --scope, --pinned and --keep-data each end something different; give one.", call.verb);
  }
  const reach = call.has("pinned") ? "pins" : call.has("keep-data") ? "caches" : "data";
  const result = await askDaemon(call, {
    verb: "done",
    caller: call.caller,
    reach,
    dryRun,
    session,
    scope,
    noTrash: call.has("no-trash"),
    canAsk: canAsk(call),
  });
  const { workspace, known, marked, pinned, left, outside, report } = result;
  const fields = {
    workspace,
    known,
    dry_run: dryRun,
    marked,
    pinned,
    left: left.map(({ name, usedBy }) => ({ name, used_by: usedBy })),
    outside: outside ?? null,
    trash: result.disposals,
    collection: report ? passFields(report, !dryRun) : null,
  };
  return call.report(fields, () =>
    [
      doneText(result, workspace ?? (session ? `the session ${session}` : scope), dryRun),
      ...disposalLines(call, result.disposals),
    ].join("\n"));
}

function doneText(result: Results["done"], subject: string | undefined, dryRun: boolean): string {
  const { known, marked, pinned, left, outside, report, deferred } = result;
  const opening = known
    ? `${dryRun ? "Would mark" : "Marked"} ${plural(marked, "resource")} of ${subject} as done.`
    : `Nothing is known for ${subject}, so there is nothing to end.`;
  const outcome = report ? removalLines(report, dryRun) : [`They go at the next pass. ${deferred}`];
  return [
    opening,
    ...known || report?.removed.length ? outcome : [],
    ...pinned.map((name) => `${name} is pinned and stays; \`bosn done --pinned\` lets it go.`),
    ...left.filter(({ usedBy, spared }) => report || spared || usedBy.length > 0).map(({ name, usedBy, spared }) => {
      if (spared) return `${name} may hold data, and stays.`;
      return usedBy.length > 0
        ? `${name} stays, since ${usedBy.join(" and ")} used it too.`
        : `${name} is in use, and goes at a later pass.`;
    }),
    ...outside
      ? [`What \`run\` made belongs to ${outside}, outside this checkout, and stays. \`bosn done\` there ends it.`]
      : [],
    ...report?.errors ?? [],
  ].map(oneLine).join("\n");
}

function removalLines(report: PassReport, dryRun: boolean): string[] {
  const advisories = [...waitingLines(report), ...report.advisories];
  const removed = report.removed.filter(({ kind, name }) => kind !== "volume" || !isMarkerName(name));
  if (removed.length === 0) return ["Nothing to remove.", ...advisories];
  const section = (title: string, objects: readonly Removed[], most: number): string[] => {
    const rows = objects.map(({ kind, name, bytes, reason }) => [kind, name, formatBytes(bytes), reason]);
    return rows.length === 0
      ? []
      : [`${title}, ${formatBytes(totalBytes(objects))}:`, ...abridged(table(rows).split("\n"), most)];
  };
  const size = `${plural(removed.length, "object")}, ${formatBytes(totalBytes(report.removed))}`;
  return [
    dryRun ? `Would remove ${size}. This was a dry run.` : `Removed ${size}.`,
    ...section("Data", removed.filter(({ data }) => data), Infinity),
    ...section("Caches", removed.filter(({ data }) => !data), CACHES_SHOWN),
    ...advisories,
  ];
}
