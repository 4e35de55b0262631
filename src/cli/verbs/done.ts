import { plural } from "../../base/text.ts";
import { usageError } from "../arguments.ts";
import type { Call } from "../call.ts";
import { askDaemon } from "../client.ts";
import { passFields, passText } from "../pass_report.ts";

export async function main(call: Call): Promise<number> {
  const [session, scope] = [call.value("session"), call.value("scope")];
  if ([session, scope, call.has("pinned") || undefined].filter((one) => one !== undefined).length > 1) {
    throw usageError("--session, --scope and --pinned each end something different; give one.", call.verb);
  }
  const { workspace, marked, pinned, report, deferred } = await askDaemon(call, {
    verb: "done",
    caller: call.caller,
    pinned: call.has("pinned"),
    session,
    scope,
  });
  return call.report({ workspace, marked, pinned, collection: report ? passFields(report, true) : null }, () =>
    [
      `Marked ${plural(marked, "resource")} of ${workspace ?? (session ? `the session ${session}` : scope)} as done.`,
      report ? [passText(report, true), ...report.errors].join("\n") : `They go at the next pass. ${deferred}`,
      ...pinned.map((name) => `${name} is pinned and stays; \`bosn done --pinned\` lets it go.`),
    ].join("\n"));
}
