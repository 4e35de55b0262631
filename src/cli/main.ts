// The CLI's entry: decides whether the first word is a verb or a task, and loads only that code.
import { attempt, failureOf } from "../base/errors.ts";
import { nearest } from "../base/nearest.ts";
import { MIB } from "../base/units.ts";
import { VERSION } from "../base/version.ts";
import { load } from "../base/platform/load.ts";
import { reviveRouter } from "../door/router/presence.ts";
import { type Arguments, checkOperands, mentionsJson, parseArguments, usageError } from "./arguments.ts";
import { Call } from "./call.ts";
import { printFailure } from "./output.ts";
import { RESERVED, SCOPING_FLAGS, TASK, type Verb, VERBS } from "./verb_table.ts";

/** Returns the exit status. */
export async function main(argv: readonly string[]): Promise<number> {
  let json = mentionsJson(argv);
  try {
    const call = await parseCall(argv);
    json = call.has("json");
    if (call.has("version")) return call.report({ version: VERSION }, () => VERSION);
    if (call.has("help") || call.word === "") {
      return await (await load<typeof import("./help.ts")>("cli/help.ts")).showHelp(call, call.word);
    }
    const paths = call.has("router") ? undefined : attempt(() => call.paths);
    if (paths) await reviveRouter(paths, call.host);
    return await (await codeOf(call.verb)).main(call);
  } catch (error) {
    return printFailure(failureOf(error), json);
  }
}

function codeOf({ name }: Verb): Promise<{ main(call: Call): Promise<number> }> {
  return load(`cli/verbs/${name.replace(/^_+/, "").toLowerCase()}.ts`);
}

async function parseCall(argv: readonly string[]): Promise<Call> {
  const leading = parseArguments(argv);
  const [word = "", ...rest] = leading.positionals;
  const verb = await verbNamed(word, leading, rest);
  const own = parseArguments(rest, verb, word);
  const parsed: Arguments = { flags: new Map([...leading.flags, ...own.flags]), positionals: own.positionals };
  const stray = [...leading.flags.keys()].find((flag) => flag in SCOPING_FLAGS && !(flag in verb.flags));
  if (stray) throw usageError(`There is no flag --${stray} for ${verb.name}.`, verb);
  if (!parsed.flags.has("help")) checkOperands(parsed, verb);
  return new Call(verb, word, parsed);
}

async function verbNamed(word: string, leading: Arguments, rest: readonly string[]): Promise<Verb> {
  const forced = word.startsWith(":");
  const verb = VERBS.find(({ name }) => name === (forced ? word.slice(1) : word));
  if (!verb && forced) {
    const close = nearest(word.slice(1), VERBS.map(({ name }) => name));
    throw usageError(`There is no verb ${word.slice(1)}.`, undefined, close && `Did you mean "${close}"?`);
  }
  if (!verb) return TASK;
  if (forced || RESERVED.includes(word)) return verb;
  // The flags that follow may be the verb's or the task's, and only --manifest matters here.
  const either: Verb = { ...TASK, flags: { ...TASK.flags, ...verb.flags }, takes: verb.takes };
  const probe = new Call(either, word, {
    flags: new Map([...leading.flags, ...parseArguments(rest, either).flags]),
    positionals: [],
  });
  if (!probe.has("manifest") && !mayBeTask(probe.cwd, word)) return verb;
  const { declaredTaskNames } = await load<typeof import("../config/manifest/manifest_file.ts")>(
    "config/manifest/manifest_file.ts",
  );
  return declaredTaskNames(probe.cwd, probe.value("manifest")).includes(word) ? TASK : verb;
}

/** Loading the TOML parser and Node's path module takes a third of a command's start, and few manifests mention a verb. */
function mayBeTask(cwd: string, word: string): boolean {
  for (let directory = cwd;; directory = directory.replace(/[\\/]?[^\\/]*$/, "")) {
    const path = `${directory}/bosn.toml`;
    const info = attempt(() => Deno.statSync(path));
    if (info) {
      const text = info.isFile && info.size < MIB ? attempt(() => Deno.readTextFileSync(path)) : undefined;
      return text === undefined || new RegExp(`\\b${word}\\b|\\\\[ux]|\\0`, "i").test(text);
    }
    if (!/[\\/]/.test(directory)) return false;
  }
}
