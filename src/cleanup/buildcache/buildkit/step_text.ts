// How the name of a build step relates to the description of the record that it makes.
import { attempt } from "../../../base/errors.ts";
import { sha256 } from "../../../base/hash.ts";
import type { CacheRecord } from "../../../engine/buildkit/cache_records.ts";
import type { Step } from "../../../store/registry/build_cache.ts";

const POSITION = /^\[[^\]]*\]\s*/;
const RUN = /^RUN\s+(?:--\S+\s+)*/i;
const VARIABLE = /\$(?:\{[^}]*\}|\w+)/;
const LAYER_OF_COMMAND = /^mount \/ from exec (.*)$/s;
const CACHE_MOUNT = /^cached mount (.*?) from exec (.*?)(?: with id "(.*)")?$/s;
const DEFAULT_SHELL = "/bin/sh -c ";
const LONGEST_SHELL_WORDS = 12;

function textOf({ name }: Step): string {
  return name.replace(POSITION, "");
}

/** Quotes, escapes and spacing differ between a name and a description. */
function letters(text: string): string {
  return text.replace(/[^\p{L}\p{N}]/gu, "");
}

/** A hash of the step's text that ignores what does not affect its result, such as its position or a stage's name. */
export function instructionOf(step: Step): string {
  return step.hashes?.instruction ??
    sha256(letters(textOf(step).replace(/--from=\S+|\bfrom=[^\s,]+/g, "")).toLowerCase()).slice(0, 16);
}

function shortHash(text: string): string {
  return sha256(text).slice(0, 8);
}

/**
 * The form in which a step is stored. Its name has the values of build arguments in it, which may be secret, so short
 * hashes stand in for all but its position and instruction.
 */
export function withoutArguments(step: Step): Step {
  const name = step.name.replace(
    /^((?:\[[^\]]*\] ?)?(?:RUN|COPY|ADD|WORKDIR|ENV|ARG|LABEL|LINK|USER|ONBUILD)\b).*/is,
    "$1",
  );
  if (name === step.name) return step;
  const command = shortHash(letters(argumentsOf(textOf(step).replace(RUN, ""))));
  return { ...step, name, hashes: { name: shortHash(step.name), command, instruction: instructionOf(step) } };
}

export function fingerprintOf({ type, description, parents }: CacheRecord): string {
  return sha256([type, description, ...parents].join("\n")).slice(0, 16);
}

export function isBaseStep(step: Step): boolean {
  return /^(FROM |docker-image:)/i.test(textOf(step)) || step.name.startsWith("[context ");
}

export function isUnpackStep({ name }: Step): boolean {
  return /^(\[internal\] unpack context |copy \/context \/$)/.test(name);
}

/** A Docker client sends files from its own disk in these steps. Our own builds have none. */
export function isTransferStep({ name }: Step): boolean {
  return /^\[(\S+ )?internal\] load (build context|build definition from |\.dockerignore)/.test(name);
}

export function isFileStep(step: Step): boolean {
  return isUnpackStep(step) || /^(COPY|ADD|WORKDIR|LINK|preparing inline document)\b/i.test(textOf(step));
}

export function isBaseRecord({ type, description }: CacheRecord): boolean {
  return type === "regular" && /^(from local |pulled from |$)/.test(description);
}

/** The id of the build that uploaded it, if it is one of bosn's uploads. */
export function buildIdOf({ description }: CacheRecord): string | undefined {
  return /^(?:http url http:\/\/buildkit-session\/|\[internal\] unpack context |local source for )([a-z0-9-]+)/
    .exec(description)?.[1];
}

/** Whether the record is described as the step's result would be. */
export function describesResult(step: Step, { type, description }: CacheRecord): boolean {
  if (isTransferStep(step)) {
    const source = step.name.includes("load build definition") ? "dockerfile" : "context";
    return type === "source.local" && description === `local source for ${source}`;
  }
  if (type !== "regular") return false;
  if (description === step.name || shortHash(description) === step.hashes?.name) return true;
  // Docker 20.10 describes every COPY, ADD and WORKDIR alike.
  if (description === "fileop target") return isFileStep(step);
  if (description.startsWith("http url ")) return textOf(step).split(/\s+/).includes(description.slice(9));
  const command = LAYER_OF_COMMAND.exec(description)?.[1];
  return command !== undefined && runs(step, command);
}

/** Whether the step is the one that a cache mount names as its first user. */
export function describesMount(step: Step, record: CacheRecord): boolean {
  return mayMount(step, record) && runs(step, CACHE_MOUNT.exec(record.description)?.[2] ?? "");
}

export function mayMount({ name }: Step, { type, description }: CacheRecord): boolean {
  const [, target, , id] = CACHE_MOUNT.exec(description) ?? [];
  if (type !== "exec.cachemount" || target === undefined) return false;
  // A step may give its target relative to the working directory.
  const names = [target, id].flatMap((path) => path?.split("/").findLast((part) => part !== "") ?? []);
  const mounts = name.match(/--mount=\S*type=cache\S*/g) ?? [];
  return mounts.some((mount) => mount.includes("$") || names.some((part) => mount.includes(part)));
}

/** A step's name has its variables expanded and no shell, and a record's description is the other way round. */
function runs(step: Step, executed: string): boolean {
  if (step.hashes && /^RUN$/i.test(textOf(step))) {
    // A hash cannot be compared with a command that has variables, so there the step's time and parent must do.
    return VARIABLE.test(executed) || endings(executed).some((one) => shortHash(letters(one)) === step.hashes?.command);
  }
  if (!RUN.test(textOf(step))) return false;
  const written = textOf(step).replace(RUN, "");
  if (written.includes("<<")) {
    const firstLine = /^<<\S+ \((.*?)(?:\.\.\.)?\)$/s.exec(written)?.[1];
    if (firstLine?.startsWith("#!")) return executed.includes("/dev/pipes/");
    // The name shows only the first line.
    if (endings(executed).some((ending) => fits(firstLine ?? written, ending.trimStart().split("\n", 1)[0] ?? ""))) {
      return true;
    }
  }
  return endings(executed).some((ending) => fits(argumentsOf(written), ending));
}

function argumentsOf(written: string): string {
  const parsed: unknown = attempt(() => JSON.parse(written));
  return Array.isArray(parsed) ? parsed.join(" ") : written;
}

/** The command line, with and without what may be a shell. */
function endings(executed: string): string[] {
  if (executed.startsWith(DEFAULT_SHELL)) return [executed, executed.slice(DEFAULT_SHELL.length)];
  const words = executed.split(" ");
  return words.slice(0, LONGEST_SHELL_WORDS).map((_, skipped) => words.slice(skipped).join(" "));
}

/** Each variable in `pattern` stands for any text. */
function fits(expanded: string, pattern: string): boolean {
  const text = letters(expanded);
  const [first = "", ...rest] = pattern.split(VARIABLE).map(letters);
  const last = rest.pop();
  if (last === undefined) return text === first;
  if (!text.startsWith(first)) return false;
  let position = first.length;
  for (const piece of rest) {
    const found = text.indexOf(piece, position);
    if (found < 0) return false;
    position = found + piece.length;
  }
  return text.slice(position).endsWith(last);
}
