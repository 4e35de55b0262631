import { isAbsolute } from "node:path";
import { SECOND } from "../../base/clock.ts";
import { homeDirectory } from "../../base/platform/host.ts";
import { shellWord } from "../../base/text.ts";
import { parseSeconds, totalBytes } from "../../base/units.ts";
import { BUILD_CACHE } from "../../cleanup/scan/names.ts";
import { realPath } from "../../store/scope/workspace.ts";
import { usageError } from "../arguments.ts";
import type { Call } from "../call.ts";
import { applyCleaning, planCleaning } from "../cleaning.ts";
import { commandLines, shortPath } from "../output.ts";
import { cleanLines } from "../screens/clean.ts";
import { disposalFields } from "../screens/disposals.ts";

export async function main(call: Call): Promise<number> {
  const apply = call.has("apply");
  const request = {
    orphans: call.has("orphans"),
    names: call.positionals.map((typed) => withPathResolved(call, typed)),
    idleSince: idleSinceOf(call),
    noTrash: call.has("no-trash"),
  };
  const report = await (apply ? applyCleaning(call, request) : planCleaning(call, request));
  const { removed, skipped, disposals } = report;
  const next = !apply && removed.length > 0 ? commandLines("This was a dry run.", "To do it:", applyCommand(call)) : [];
  return call.report(
    { dry_run: !apply, removed, skipped, trash: disposalFields(disposals), freed_bytes: totalBytes(removed) },
    () => [...cleanLines(call, report, apply, request.noTrash), ...next].join("\n"),
  );
}

/** No name in Docker starts with a dot, a slash or a tilde. */
function withPathResolved(call: Call, typed: string): string {
  if (!/^[.~]/.test(typed) && !isAbsolute(typed)) return typed;
  return realPath(call.absolute(typed.replace(/^~(?=$|\/)/, () => homeDirectory(call.host))));
}

function applyCommand(call: Call): string[] {
  const words = [
    ...call.has("orphans") ? ["--orphans"] : [],
    ...call.values("older-than").slice(-1).flatMap((age) => ["--older-than", age]),
    ...call.positionals.map((name) => shortPath(name, homeDirectory(call.host))),
    ...call.has("no-trash") ? ["--no-trash"] : [],
  ];
  return [
    "bosn",
    "clean",
    ...words.map((word) => word.startsWith("~/") ? `~${shellWord(word.slice(1))}` : shellWord(word)),
    "--apply",
  ];
}

function idleSinceOf(call: Call): number | undefined {
  const text = call.value("older-than");
  if (text === undefined) return undefined;
  // A bare 7 would be seconds, where its writer meant days.
  const seconds = /[a-z]/i.test(text) ? parseSeconds(text) : undefined;
  if (seconds === undefined) {
    throw usageError(`--older-than needs a time with its unit, such as 7d, not "${text}".`, call.verb);
  }
  if (call.positionals.some((name) => name !== BUILD_CACHE)) {
    throw usageError("--older-than chooses by age, so it cannot go with names.", call.verb);
  }
  return Date.now() - seconds * SECOND;
}
