// What may come next on a command line.
import type { Manifest } from "../../config/manifest/stack.ts";
import { flagOf, POLICY_KEYS, POLICY_SETTINGS } from "../../config/policy/policy_keys.ts";
import { COMMON_FLAGS } from "../arguments.ts";
import { type Flags, RESERVED, SCOPING_FLAGS, TASK, type Verb, VERBS } from "../verb_table.ts";
import type { TypedLine } from "./typed_line.ts";

export interface Candidate {
  readonly word: string;
  readonly note?: string;
}

/** `files` leaves the choice to the shell. */
export type Offer = readonly Candidate[] | "files";

/** Looks up candidates in the manifest and the registry. `flags` are the values on the line so far. */
export interface Lookups {
  manifest(flags: ReadonlyMap<string, string>): Manifest | undefined;
  values(flag: string, flags: ReadonlyMap<string, string>): readonly Candidate[];
}

interface Place {
  readonly verb?: Verb;
  readonly flags: ReadonlyMap<string, string>;
  readonly operands: number;
  /** The flag whose value comes next. */
  readonly awaiting?: string;
  /** The rest of the line is someone else's command. */
  readonly handedOver: boolean;
}

const PATH_VALUES: readonly string[] = ["PATH", "DIR", "FILE"];

export function offerFor({ before, current }: TypedLine, lookups: Lookups): Offer {
  const place = placeAfter(before, lookups);
  if (place.handedOver) return "files";
  const [lead = "", attachedTo] = place.awaiting ? [] : /^--([^=]+)=/.exec(current) ?? [];
  const flag = place.awaiting ?? attachedTo;
  const offer = flag !== undefined
    ? valuesOf(flag, place, lookups)
    : current.startsWith("-")
    ? flagsAt(place)
    : place.verb
    ? operandsOf(place.verb, place)
    : firstWords(current.startsWith(":"), lookups.manifest(place.flags));
  if (offer === "files") return offer;
  return offer.map(({ word, note }) => ({ word: lead + word, note })).filter(({ word }) => word.startsWith(current));
}

/** Unlike the real parser, this reads on past a mistake. */
function placeAfter(words: readonly string[], lookups: Lookups): Place {
  const flags = new Map<string, string>();
  let verb: Verb | undefined;
  let awaiting: string | undefined;
  let operands = 0;
  for (const word of words) {
    const [, name, attached] = /^--([^=]+)(?:=(.*))?$/s.exec(word) ?? [];
    if (awaiting !== undefined) {
      flags.set(awaiting, word);
      awaiting = undefined;
    } else if (name !== undefined) {
      if (attached !== undefined) flags.set(name, attached);
      else if (flagsOf(verb)[name]?.value) awaiting = name;
    } else if (verb) {
      operands++;
    } else if (!word.startsWith("-")) {
      const isTask = !RESERVED.includes(word) && lookups.manifest(flags)?.tasks.has(word);
      verb = isTask ? TASK : VERBS.find(({ name }) => name === word.replace(/^:/, "")) ?? TASK;
    }
    if (verb && (word === "--" || verb.takes === "verbatim" || (verb.takes === "command" && operands > 0))) {
      return { verb, flags, operands, handedOver: true };
    }
  }
  return { verb, flags, operands, awaiting, handedOver: false };
}

function flagsOf(verb: Verb | undefined): Flags {
  return { ...COMMON_FLAGS, ...verb?.flags ?? SCOPING_FLAGS };
}

function flagsAt({ verb }: Place): Candidate[] {
  const shown = Object.entries(flagsOf(verb)).filter(([, { help }]) => help);
  return [
    ...shown.map(([name, { help }]) => ({ word: `--${name}`, note: help })),
    ...POLICY_KEYS.map((key) => ({ word: `--${flagOf(key)}`, note: "Policy" })),
  ];
}

function valuesOf(flag: string, { verb, flags }: Place, lookups: Lookups): Offer {
  if (flag === "stack") return plain([...lookups.manifest(flags)?.stacks.keys() ?? []]);
  if (flag === "task") return tasksOf(lookups.manifest(flags));
  const key = POLICY_KEYS.find((one) => flagOf(one) === flag);
  const form = key && POLICY_SETTINGS[key].form;
  if (form) return typeof form === "string" ? [] : plain(form);
  const placeholder = flagsOf(verb)[flag]?.value ?? "";
  // --workdir is a directory of the sandbox, which this shell cannot see.
  if (PATH_VALUES.includes(placeholder) && flag !== "workdir") return "files";
  return [...literalsIn(placeholder), ...lookups.values(flag, flags)];
}

function operandsOf(verb: Verb, { operands }: Place): Offer {
  if (verb === TASK || verb.takes === "command") return "files";
  if (operands > 0) return [];
  return verb.name === "help" ? verbs("") : literalsIn(verb.operands ?? "");
}

function firstWords(forced: boolean, manifest: Manifest | undefined): Candidate[] {
  if (forced) return verbs(":");
  const tasks = tasksOf(manifest).filter(({ word }) => !RESERVED.includes(word));
  return [...tasks, ...verbs("").filter((verb) => !tasks.some(({ word }) => word === verb.word))];
}

function verbs(prefix: string): Candidate[] {
  return VERBS.map(({ name, summary }) => ({ word: prefix + name, note: summary }));
}

function tasksOf(manifest: Manifest | undefined): Candidate[] {
  return [...manifest?.tasks.values() ?? []].map(({ name, cmd }) => ({ word: name, note: cmd }));
}

/** In a usage line, what is in lower case is typed as it stands. */
function literalsIn(usage: string): Candidate[] {
  return plain(usage.match(/\b[a-z]+\b(?!:)/g) ?? []);
}

function plain(words: readonly string[]): Candidate[] {
  return words.map((word) => ({ word }));
}
