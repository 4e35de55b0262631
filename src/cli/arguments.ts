// Flags are never abbreviated, and may follow positionals up to `--`.
import { BosnError } from "../base/errors.ts";
import { nearest } from "../base/nearest.ts";
import { flagOf, POLICY_KEYS } from "../config/policy/policy_keys.ts";
import { type Flags, GLOBAL_FLAGS, SCOPING_FLAGS, TASK, type Verb, VERBS } from "./verb_table.ts";

export const COMMON_FLAGS: Flags = {
  ...GLOBAL_FLAGS,
  ...Object.fromEntries(POLICY_KEYS.map((key) => [flagOf(key), { value: "VALUE" }])),
};

export interface Arguments {
  /** Every value of each flag, in order. A switch has an empty one. */
  readonly flags: Map<string, string[]>;
  readonly positionals: string[];
}

export function usageError(message: string, verb?: Verb, hint?: string): BosnError {
  const help = verb && verb !== TASK ? `bosn ${verb.name} --help` : "bosn --help";
  return new BosnError("parse.invalid", message, `${hint ? `${hint} ` : ""}See \`${help}\`.`);
}

/**
 * Parses flags and operands. Without a verb, reads up to the word that names one, which is then the first positional.
 * `typed` is that word.
 */
export function parseArguments(argv: readonly string[], verb?: Verb, typed: string = ""): Arguments {
  const known: Flags = { ...COMMON_FLAGS, ...(verb ? verb.flags : SCOPING_FLAGS) };
  const flags = new Map<string, string[]>();
  if (verb?.takes === "verbatim") return { flags, positionals: [...argv] };
  const positionals: string[] = [];
  for (let index = 0; index < argv.length; index++) {
    const word = argv[index] ?? "";
    const isFlag = word.startsWith("-") && word !== "-";
    if (word === "--" || (!isFlag && (!verb || verb.takes === "command"))) {
      return { flags, positionals: positionals.concat(argv.slice(word === "--" ? index + 1 : index)) };
    }
    if (!isFlag) {
      positionals.push(word);
      continue;
    }
    const long = word === "-h" ? "help" : Object.keys(known).find((name) => `-${known[name]?.short}` === word);
    const [, name = "", attached] = /^--([^=]*)(?:=(.*))?$/s.exec(long ? `--${long}` : word) ?? [];
    const flag = Object.hasOwn(known, name) ? known[name] : undefined;
    if (!flag) throw unknownFlag(word.split("=")[0] ?? word, known, verb, typed);
    if (!flag.value && attached !== undefined) throw usageError(`--${name} takes no value.`, verb);
    const value = flag.value ? attached ?? argv[++index] : "";
    if (value === undefined || (flag.value && (value === "" || (attached === undefined && value.startsWith("--"))))) {
      throw usageError(`--${name} needs a value: --${name} ${flag.value}.`, verb);
    }
    flags.set(name, [...flags.get(name) ?? [], value]);
  }
  return { flags, positionals };
}

function unknownFlag(word: string, known: Flags, verb: Verb | undefined, typed: string): BosnError {
  const name = word.replace(/^-+/, "");
  // A mistyped verb is taken for a task, which has other flags.
  const owners = verb === TASK ? VERBS.filter(({ flags }) => Object.hasOwn(flags, name)) : [];
  const meant = nearest(typed, owners.map((owner) => owner.name).filter((owner) => owner !== typed));
  if (meant) return usageError(`There is no flag ${word} for ${typed}.`, verb, `Did you mean "${meant}"?`);
  const close = nearest(name, Object.keys(known));
  const passesOn = verb?.takes === "command" || verb?.takes === "any";
  const hints = [close && `Did you mean --${close}?`, passesOn && "The command's own flags go after `--`."];
  return usageError(
    `There is no flag ${word}${verb && verb !== TASK ? ` for ${verb.name}` : ""}.`,
    verb,
    hints.filter(Boolean).join(" "),
  );
}

export function checkOperands({ positionals }: Arguments, verb: Verb): void {
  if (typeof verb.takes !== "number" || positionals.length === verb.takes) return;
  const extra = positionals[verb.takes];
  throw usageError(
    extra === undefined ? `${verb.name} needs a ${verb.operands}.` : `${verb.name} does not take "${extra}".`,
    verb,
  );
}

/** Whether a failure should be JSON, even when the arguments cannot be parsed. */
export function mentionsJson(argv: readonly string[]): boolean {
  return argv.slice(0, argv.includes("--") ? argv.indexOf("--") : undefined).includes("--json");
}
