// Renders `--help` from the table of verbs.
import { BosnError } from "../base/errors.ts";
import { nearest } from "../base/nearest.ts";
import { load } from "../base/platform/load.ts";
import type { Call } from "./call.ts";
import { table } from "./output.ts";
import { type Flags, GLOBAL_FLAGS, TASK, type Verb, VERBS } from "./verb_table.ts";

/** The overview's headings, by the first verb under each. */
const HEADINGS: Readonly<Record<string, string>> = {
  scan: "Starting out",
  run: "Commands",
  up: "Sandboxes",
  docker: "Docker's own clients",
  init: "The manifest",
  status: "Storage",
  jobs: "Builds",
  adopt: "Upkeep",
  guide: "Help",
};

function flagTable(flags: Flags): string {
  const rows = Object.entries(flags).flatMap(([name, { value, help, short }]) =>
    help ? [[`${short ? `-${short}, ` : ""}--${name} ${value ?? ""}`, help]] : []
  );
  return `Flags:\n${table(rows, "  ")}\n  Every policy key is a flag too, as in --run-max-duration 10m.`;
}

function examples(lines: readonly string[]): string {
  return `Examples:\n${lines.map((line) => `  ${line}`).join("\n")}`;
}

function overview(): string {
  const rows = table(VERBS.map(({ name, summary }) => [name, summary]), "  ").split("\n");
  return [
    "bosn runs commands in managed Docker sandboxes, keeps their caches warm, and keeps the disk bounded.",
    "Usage: bosn [FLAGS] VERB [ARGS]\n       bosn TASK [-- ARGS]",
    VERBS.map(({ name }, index) => `${HEADINGS[name] ? `\n${HEADINGS[name]}:\n` : ""}${rows[index]}`).join("\n").trim(),
    flagTable(GLOBAL_FLAGS),
    examples(["bosn scan", "bosn run --image alpine:3.20 -- ls", "bosn init", "bosn status"]),
    "`bosn help VERB` says more. `bosn :VERB` means the verb even where a task has its name.",
  ].join("\n\n");
}

function helpFor(verb: Verb): string {
  const opening = verb.takes === "verbatim" ? `[FLAGS] ${verb.name}` : `${verb.name} [FLAGS]`;
  return [
    `${verb.summary}.${verb === TASK ? " `bosn tasks` lists them." : ""}`,
    `Usage: bosn ${opening} ${verb.operands ?? ""}`.trimEnd(),
    flagTable({ ...verb.flags, ...GLOBAL_FLAGS }),
    examples(verb.examples),
  ].join("\n\n");
}

/** The verb that a word names, or TASK for one of the manifest's. */
async function subjectOf(call: Call, word: string): Promise<Verb> {
  const verb = [...VERBS, TASK].find(({ name }) => name === word.replace(/^:/, ""));
  if (verb) return verb;
  const { declaredTaskNames } = await load<typeof import("../config/manifest/manifest_file.ts")>(
    "config/manifest/manifest_file.ts",
  );
  const tasks = declaredTaskNames(call.cwd, call.value("manifest"));
  if (tasks.includes(word)) return TASK;
  const close = nearest(word, [...tasks, ...VERBS.map(({ name }) => name)]);
  throw new BosnError(
    "parse.invalid",
    `"${word}" is neither a verb nor a task.`,
    close ? `Did you mean "${close}"?` : "See `bosn --help` and `bosn tasks`.",
  );
}

/** An empty word asks for the overview. */
export async function showHelp(call: Call, word: string): Promise<number> {
  const help = word === "" ? overview() : helpFor(await subjectOf(call, word));
  return call.report({ help }, () => help);
}
