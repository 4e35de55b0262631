import { homeDirectory } from "../../base/platform/host.ts";
import { usageError } from "../arguments.ts";
import type { Call } from "../call.ts";
import { askDaemon } from "../client.ts";
import { disposalFields, disposalLines } from "../screens/disposals.ts";
import { doneText } from "../screens/done.ts";
import { passFields } from "../screens/pass.ts";

export async function main(call: Call): Promise<number> {
  const session = call.value("session");
  const scope = call.value("scope");
  const dryRun = call.has("dry-run");
  const given = ["session", "scope", "pinned", "keep-data", ...call.has("pinned") ? [] : ["data"]].filter((flag) =>
    call.has(flag)
  );
  if (given.length > 1) {
    throw usageError(`--${given[0]} and --${given[1]} each end something different; give one.`, call.verb);
  }
  const reach = call.has("pinned") ? "pins" : call.has("data") ? "data" : call.has("keep-data") ? "caches" : undefined;
  const result = await askDaemon(call, {
    verb: "done",
    caller: call.caller,
    reach,
    dryRun,
    session,
    scope,
    noTrash: call.has("no-trash"),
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
    trash: disposalFields(result.disposals),
    collection: report ? passFields(report, !dryRun) : null,
  };
  return call.report(fields, () =>
    [
      doneText(
        result,
        workspace ?? (session ? `the session ${session}` : scope ?? ""),
        dryRun,
        homeDirectory(call.host),
      ),
      ...disposalLines(call, result.disposals),
    ].join("\n"));
}
