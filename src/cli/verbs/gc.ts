import { formatBytes, parseBytes, totalBytes } from "../../base/units.ts";
import { homeDirectory } from "../../base/platform/host.ts";
import { usageError } from "../arguments.ts";
import type { Call } from "../call.ts";
import { askDaemon } from "../client.ts";
import { printFailure } from "../output.ts";
import { passFields, passText } from "../screens/pass.ts";

export async function main(call: Call): Promise<number> {
  const apply = call.has("apply");
  if (apply && call.has("dry-run")) throw usageError("--apply and --dry-run contradict each other.", call.verb);
  const size = call.value("free");
  const freeBytes = size === undefined ? undefined : parseBytes(size);
  if (size !== undefined && !freeBytes) throw usageError(`--free needs a size such as 5GiB, not "${size}".`, call.verb);

  // A collection concerns no workspace, so it works from a deleted one too.
  const caller = { pid: Deno.pid, cwd: "", host: call.host, overrides: call.overrides };
  const pass = await askDaemon(call, { verb: "gc", caller, apply, all: call.has("all"), freeBytes });
  const freed = totalBytes(pass.removed);
  const rest = "the rest is in use, pinned, newly adopted or not bosn's";
  const short = freeBytes !== undefined && freed < freeBytes
    ? [`Only ${formatBytes(freed)} of ${formatBytes(freeBytes)} can be freed; ${rest}.`]
    : [];
  const report = { ...pass, advisories: [...pass.advisories, ...short] };
  if (report.errors.length === 0 || !call.has("json")) {
    call.report(passFields(report, apply), () => passText(report, apply, homeDirectory(call.host)));
  }
  if (report.errors.length === 0) return 0;
  const failure = {
    code: "gc.failed",
    message: report.errors.join("\n"),
    next: "Fix what the engine names, then run `bosn gc --apply` again.",
  } as const;
  return printFailure(failure, call.has("json"), passFields(report, apply));
}
