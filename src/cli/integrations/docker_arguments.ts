// What bosn needs to know of the arguments of a `docker` command.

import type { Environment } from "../../base/platform/host.ts";

const FLAGS_WITH_VALUE = /^(-[Hcl]|--(host|context|config|log-level|tlscacert|tlscert|tlskey|builder))$/;
/** Calls that create nothing. Through a door, some would show or store the door's address in place of the engine's. */
const WITHOUT_DOOR = /^(|(context|help|completion|login|logout) .*|(buildx|builder) (use|ls)|compose version)$/;

/** Words that only read, as a verb or after a noun such as `volume`. The shim's script has the same list. */
export const READING_VERBS =
  "ps ls list images info version inspect logs top stats events port diff history search df config volumes wait".split(
    " ",
  );
export const NOUNS = "container image volume network system".split(" ");

export interface DockerCall {
  readonly needsDoor: boolean;
  /** The arguments after `compose`, if it is Compose. */
  readonly compose: readonly string[] | false;
  /** Whether it may build with buildx, by its own name or as `docker build`. */
  readonly builds?: "buildx" | "alias";
  readonly onlyReads: boolean;
  /** Whether it may remove a volume or prunes, after which bosn has something to say. */
  readonly removesData: boolean;
  /** The variables that mean the same as its flags that choose an engine. */
  readonly engineVariables: Environment;
  /** The arguments without `--host` and `--context`, which would lead past a door. */
  readonly atDoor: readonly string[];
  /** Which tickets serve it, and its flags before Compose's verb. Absent if the shim always asks bosn. */
  readonly ticket?: { readonly kind: string; readonly flags: string };
}

function fromVerb(args: readonly string[]): readonly string[] {
  let at = 0;
  while (args[at]?.startsWith("-")) at += FLAGS_WITH_VALUE.test(args[at] ?? "") ? 2 : 1;
  return args.slice(at);
}

function readGlobalFlags(flags: readonly string[]): { variables: Record<string, string>; others: string[] } {
  const variables: Record<string, string> = {};
  const others: string[] = [];
  for (let at = 0; at < flags.length; at++) {
    const word = flags[at] ?? "";
    const [, name = word, attached] = /^(--[^=]*|-.)=?(.+)?$/s.exec(word) ?? [];
    const value = attached ?? (FLAGS_WITH_VALUE.test(name) ? flags[++at] : undefined);
    if (name === "-H" || name === "--host") variables.DOCKER_HOST = value ?? "";
    else if (name === "-c" || name === "--context") {
      Object.assign(variables, { DOCKER_HOST: "", DOCKER_CONTEXT: value });
    } else others.push(word, ...attached === undefined && value !== undefined ? [value] : []);
    if (name === "--config" && value) variables.DOCKER_CONFIG = value;
  }
  return { variables, others };
}

/** Compose's own flags that take no value. */
export const COMPOSE_SWITCHES = ["--all-resources", "--compatibility", "--dry-run", "--verbose", "--no-ansi", "--help"];

function composeVerbAt(args: readonly string[]): number {
  let at = 0;
  for (let word = args[0]; word?.startsWith("-"); word = args[at]) {
    at += COMPOSE_SWITCHES.includes(word) || word.includes("=") || /^-[^-]./s.test(word) ? 1 : 2;
  }
  return at;
}

export function readDockerCall(args: readonly string[]): DockerCall {
  const [verb, ...rest] = fromVerb(args);
  const flags = args.slice(0, args.length - fromVerb(args).length);
  const { variables, others } = readGlobalFlags(flags);
  const compose = verb === "compose" && rest;
  const second = compose ? rest[composeVerbAt(rest)] : fromVerb(rest)[0];
  const words = verb === undefined ? "" : `${verb} ${second ?? ""}`;
  const action = (compose || NOUNS.includes(verb ?? "") ? second : verb) ?? "";
  const builds = /^(build|builder|image build)\b(?!x)/.test(words)
    ? "alias"
    : verb === "buildx" || compose
    ? "buildx"
    : undefined;
  const withVolumes = verb === "volume" || rest.some((word) => /^-[^-]*v|^--volumes/.test(word));
  const removesData = second === "prune" && !["run", "exec"].includes(verb ?? "") ||
    (["rm", "remove", "down"].includes(action) && withVolumes);
  const needsDoor = !WITHOUT_DOOR.test(words) && !others.some((word) => word.startsWith("--tls"));
  const ticket = compose
    ? { kind: `compose-${action}`, flags: rest.slice(0, composeVerbAt(rest)).map((word) => `${word}\n`).join("") }
    : { kind: "docker", flags: "" };
  const hasTicket = needsDoor && flags.length === 0 && !removesData && (compose ? /^[a-z]+$/.test(action) : !builds);
  return {
    needsDoor,
    compose,
    builds,
    removesData,
    onlyReads: READING_VERBS.includes(action),
    engineVariables: variables,
    atDoor: [...others, ...fromVerb(args)],
    ticket: hasTicket ? ticket : undefined,
  };
}
