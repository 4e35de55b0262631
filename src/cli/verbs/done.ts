import { homeDirectory } from "../../platform/host.ts";
import { usageError } from "../arguments.ts";
import type { Call } from "../call.ts";
import { askDaemon, canAsk } from "../client.ts";
import { disposalLines } from "../screens/disposals.ts";
import { doneText } from "../screens/done.ts";
import { passFields } from "../screens/pass.ts";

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
      doneText(
        result,
        workspace ?? (session ? `the session ${session}` : scope ?? ""),
        dryRun,
        homeDirectory(call.host),
      ),
      ...disposalLines(call, result.disposals),
    ].join("\n"));
}
