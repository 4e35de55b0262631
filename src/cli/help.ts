// Renders `--help` from the table of verbs.
import { BosnError } from "../base/errors.ts";
import { nearest } from "../base/nearest.ts";
import { load } from "../base/platform/load.ts";
import type { Call } from "./call.ts";
import { wrapped } from "./output.ts";
import { type Flags, GLOBAL_FLAGS, TASK, type Verb, VERBS } from "./verb_table.ts";

/** The headings of `help --all`, by the first verb under each. */
const HEADINGS: Readonly<Record<string, string>> = {
  scan: "Starting out",
  run: "Commands",
  up: "Compose projects and sandboxes",
  docker: "Docker's own clients",
  init: "The manifest",
  status: "Storage",
  jobs: "Builds",
  adopt: "Upkeep",
  guide: "Help",
};

/** The verbs of the first screen, each with a line that fits beside it. */
const EVERYDAY: Readonly<Record<string, Readonly<Record<string, string>>>> = {
  "Free the disk": {
    scan: "Show what Docker stores, the largest first; -i to browse",
    clean: "Remove leftovers, or what you name; data goes to the trash",
    enable: "Send plain `docker` through bosn; --isolate for worktrees",
    status: "Show whether the disk is all right, and what has grown",
  },
  "Work in a checkout": {
    up: "Start its Compose project or sandbox, and wait until it is ready",
    down: "Stop it, and keep its data; --all for every worktree",
    logs: "Show what its services have printed",
    run: "Run a command in its sandbox",
    ls: "List every project, with its branch, memory and ports",
    done: "Finish a worktree, and give back what only it used",
  },
  "Undo": {
    snapshot: "Save this checkout's data, or go back to a saved state",
    restore: "Bring a removed volume back from the trash",
  },
};

/** Terms in a column, each with a description that wraps beside it. */
function definitions(rows: readonly (readonly [term: string, description: string])[]): string[][] {
  const width = Math.max(...rows.map(([term]) => term.length));
  return rows.map(([term, description]) => wrapped(description, `  ${term.padEnd(width)}  `));
}

function flagTable(flags: Flags): string {
  const rows = Object.entries(flags).flatMap(([name, { value, help, short }]) =>
    help ? [[`${short ? `-${short}, ` : ""}--${name} ${value ?? ""}`.trimEnd(), help] as const] : []
  );
  return ["Flags:", ...definitions(rows).flat(), "  Every policy key is a flag too, as in --run-max-duration 10m."]
    .join("\n");
}

function examples(lines: readonly string[]): string {
  return `Examples:\n${lines.map((line) => `  ${line}`).join("\n")}`;
}

function overview(): string {
  const width = Math.max(...Object.values(EVERYDAY).flatMap(Object.keys).map((name) => name.length));
  return [
    "bosn keeps Docker from filling the disk, and gives each worktree its own data.",
    "Usage: bosn VERB [ARGS]",
    ...Object.entries(EVERYDAY).flatMap(([heading, verbs]) => [
      `\n${heading}:`,
      ...Object.entries(verbs).map(([name, line]) => `  ${name.padEnd(width)}  ${line}`),
    ]),
    "\n`bosn help VERB` has a verb's flags, and `bosn help --all` lists every verb.",
  ].join("\n");
}

function everyVerb(): string {
  const rows = definitions(VERBS.map(({ name, summary }) => [name, summary]));
  const headed = VERBS.flatMap((
    { name },
    index,
  ) => [...HEADINGS[name] ? [`\n${HEADINGS[name]}:`] : [], ...rows[index] ?? []]);
  return [
    "Usage: bosn [FLAGS] VERB [ARGS]\n       bosn TASK [-- ARGS]",
    headed.join("\n").trim(),
    flagTable(GLOBAL_FLAGS),
    "`bosn help VERB` says more.\n`bosn :VERB` means the verb even where a task has its name.",
  ].join("\n\n");
}

function helpFor(verb: Verb): string {
  const opening = verb.takes === "verbatim" ? `[FLAGS] ${verb.name}` : `${verb.name} [FLAGS]`;
  return [
    wrapped(`${verb.summary}.${verb === TASK ? " `bosn tasks` lists them." : ""}`).join("\n"),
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
    close ? `Did you mean "${close}"?` : "See `bosn help --all` and `bosn tasks`.",
  );
}

/** An empty word asks for the overview. */
export async function showHelp(call: Call, word: string): Promise<number> {
  const help = word !== "" ? helpFor(await subjectOf(call, word)) : call.has("all") ? everyVerb() : overview();
  return call.report({ help }, () => help);
}
