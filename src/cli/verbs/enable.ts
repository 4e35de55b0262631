import { attempt, failureOf } from "../../base/errors.ts";
import { ifExists } from "../../base/platform/files.ts";
import { homeDirectory } from "../../base/platform/host.ts";
import { prepareStateDirectory } from "../../base/platform/state_paths.ts";
import { plural } from "../../base/text.ts";
import { formatBytes } from "../../base/units.ts";
import { usageError } from "../arguments.ts";
import type { Call } from "../call.ts";
import { CI_POLICY, ciParts, requireCiHost } from "../ci_host.ts";
import { askDaemon } from "../client.ts";
import { closeToOthers } from "../integrations/marked_lines.ts";
import {
  type Change,
  changeFor,
  findChanges,
  type Part,
  partsOf,
  readChanges,
  writeChanges,
} from "../machine_setup.ts";
import { print, printFailure, shortPath, table, wrapped } from "../output.ts";
import { removalLines } from "../screens/pass.ts";

interface Outcome extends Pick<Part, "name" | "files"> {
  readonly result: "changed" | "would change" | "already on" | "skipped" | "failed";
  readonly detail: string;
}

async function enable(call: Call, part: Part, change: Change, dryRun: boolean): Promise<Outcome> {
  const { name, files, state, summary } = part;
  if (state === "on") return { name, files, result: "already on", detail: summary };
  if (state) return { name, files, result: "skipped", detail: state.skipped };
  if (dryRun) return { name, files, result: "would change", detail: summary };
  const earlier = readChanges(call);
  const isRecorded = earlier.some((one) => one.name === name && files.every((file) => one.files.includes(file)));
  // A change is recorded before it is made, so that `disable` can undo a change that was cut short.
  writeChanges(call, isRecorded ? earlier : [...earlier, change]);
  try {
    await part.turnOn();
    return { name, files, result: "changed", detail: summary };
  } catch (error) {
    for (const path of change.created) attempt(() => Deno.statSync(path).isDirectory && Deno.removeSync(path));
    writeChanges(call, earlier);
    const { message, next } = failureOf(error);
    return { name, files, result: "failed", detail: `${message}\n${next}` };
  }
}

/** Shows what the policy of a CI host would let bosn remove. Returns that as JSON fields too. */
async function preview(call: Call): Promise<object> {
  const asCi = (["manage", "door_data"] as const).map((key) => ({ key, text: CI_POLICY[key], from: "flag" } as const));
  const caller = { pid: Deno.pid, cwd: "", host: call.host, overrides: [...call.overrides, ...asCi] };
  const report = await askDaemon(call, { verb: "gc", caller, apply: false, all: false });
  const { count, bytes } = report.others;
  const lead =
    `bosn will delete anyone's unused images, build cache, stopped containers, networks and volumes, named ` +
    `ones too, with no undo. That covers ${plural(count, "object")} here now, ${formatBytes(bytes)}. ` +
    "List what must stay under `keep` in the policy.";
  if (!call.has("json")) {
    const first = report.removed.length > 0
      ? ["At the first collection after min_age:", ...removalLines(report, false, homeDirectory(call.host))]
      : [];
    print([...wrapped(lead), ...first, ""].join("\n"));
  }
  return { collectable: report.others, would_remove: report.removed.map(({ name }) => name) };
}

export async function main(call: Call): Promise<number> {
  const isCi = call.has("ci");
  if (isCi && call.has("isolate")) throw usageError("--ci and --isolate cannot go together.", call.verb);
  if (isCi) requireCiHost(call);
  const previewed = isCi ? await preview(call) : {};
  const isUnconfirmed = isCi && !call.has("yes") && !call.has("dry-run");
  const dryRun = call.has("dry-run") || isUnconfirmed;
  const parts = isCi ? ciParts(call) : partsOf(call);
  if (!dryRun) prepareStateDirectory(call.host, call.paths);
  if (!dryRun) ifExists(() => Deno.removeSync(call.paths.disabled));
  if (!dryRun) findChanges(call).flatMap(({ files }) => files).forEach(closeToOthers);
  const outcomes: Outcome[] = [];
  // The record is kept beside the shims, so what is missing is noted before the record is first written.
  for (const [part, change] of parts.map((one) => [one, changeFor(one)] as const)) {
    // A service with the wrong policy would bound nothing, and look as if it did.
    if (isCi && outcomes.some(({ result }) => result === "failed")) break;
    outcomes.push(await enable(call, part, change, dryRun));
  }

  const changed = outcomes.filter(({ result }) => result === "changed");
  const rows = outcomes.flatMap(({ name, result, detail, files }) => [
    [name, result, result === "failed" ? "see below" : detail],
    ...result.includes("change") ? files.map((file) => ["", "", shortPath(file, homeDirectory(call.host))]) : [],
  ]);
  const text = [
    table(rows),
    ...outcomes.filter(({ name, result }) => name === "launcher" && result === "failed").flatMap(({ detail }) => [
      "",
      "With no launcher, bosn collects only while it is in use, and for a while after.",
      // A crontab line stands alone and whole, to be copied.
      ...detail.split(/\n| (?=\*\/)/).flatMap((line) => line.startsWith("*/") ? line : wrapped(line)),
      "",
    ]),
    ...changed.some(({ name }) => name === "path") ? ["Open a new shell for `docker` to go through bosn."] : [],
    ...changed.length > 0 ? ["`bosn disable` undoes these changes."] : [],
  ].join("\n");
  const fields = { dry_run: dryRun, parts: outcomes, ...previewed };
  if (isUnconfirmed) {
    if (!call.has("json")) print(text);
    const next = "If nothing on this engine is precious, run `bosn enable --ci --yes`.";
    return printFailure(
      { code: "enable.unconfirmed", message: "Nothing was changed.", next },
      call.has("json"),
      fields,
    );
  }
  // Without a launcher the daemon still starts on demand, and many machines have no service manager for users.
  const failed = outcomes.find(({ name, result }) => result === "failed" && name !== "launcher");
  if (!failed) return call.report(fields, () => text);
  if (!call.has("json")) print(text);
  const failure = {
    code: "enable.failed",
    message: failed.detail.replaceAll("\n", " "),
    next: `Fix that, then run \`bosn enable${isCi ? " --ci --yes" : call.has("isolate") ? " --isolate" : ""}\` again.`,
  } as const;
  return printFailure(failure, call.has("json"), fields);
}
