// Drafts a stack from a Dockerfile or an image.
import { BosnError } from "../../base/errors.ts";
import { flagValues, type Instruction, parseDirectives, parseInstructions } from "../../sandbox/digest/dockerfile.ts";
import { type Stage, Stages } from "../../sandbox/digest/stages.ts";
import { platformArguments, Variables } from "../../sandbox/digest/variables.ts";
import { jsonWords, quotedWords, unquote } from "../../sandbox/digest/words.ts";
import { proposeCaches } from "./caches.ts";
import { StackDraft } from "./draft.ts";

export interface Project {
  /** Its directory, as the manifest spells it. */
  readonly root: string;
  readonly files: readonly string[];
}

const STACK = "dev";
const MOUNTED_AT = "/workspace";
/** Best first. The last stage of such a file is usually stripped of the tools that commands need. */
export const DEVELOPMENT_STAGE = /(^|[-_.])(dev|devel|develop|development|local)($|[-_.])/;
const WORKING_STAGES: readonly RegExp[] = [/^dev(elopment)?$/, DEVELOPMENT_STAGE, /^test$/, /^builder$/, /^build$/];
const FINISHED_STAGE = /(^|[-_.])(prod|production|release|runtime|runner|final|dist|tests?|lint|export)($|[-_.])/;
/** No engine is asked, and stages that differ by architecture seldom differ in their settings. */
const ANY_PLATFORM = "linux/amd64";
const WITHOUT_SHELL = /^scratch$|distroless\/(?!.*debug)|chainguard\/static/;

export function stackFromImage(image: string, project: Project): StackDraft {
  const stack = new StackDraft(STACK);
  stack.set(["image"], image, "Pin the version that the project uses.");
  addWorkspace(stack, project, undefined);
  return stack;
}

/** Parses a Dockerfile into its stages. `stage` is the best one to run commands in. */
export function readStages(name: string, text: string): {
  stages: Stages;
  usable: Stage[];
  stage?: Stage;
  globals: Variables;
  lineage: (stage: Stage) => Stage[];
} {
  const stages = new Stages();
  const { escape } = parseDirectives(text, name);
  for (const one of parseInstructions(text, escape, (line) => `${name}:${line}`)) stages.add(one);
  const globals = new Variables(escape, platformArguments(ANY_PLATFORM, ANY_PLATFORM));
  for (const arg of stages.globalArgs) globals.applyArg(arg, {}, globals);
  const baseOf = ({ base }: Stage): string => globals.expand(base).text ?? base;
  /** The stage and those it is built on, the oldest first. */
  const lineage = (stage: Stage): [Stage, ...Stage[]] => {
    const parent = stages.named(baseOf(stage), stage.index);
    return parent ? [...lineage(parent), stage] : [stage];
  };
  const usable = stages.all.filter((stage) =>
    !WITHOUT_SHELL.test(baseOf(lineage(stage)[0])) && (stage.name || stage === stages.all.at(-1))
  );
  const stage = WORKING_STAGES.flatMap((wanted) => usable.filter((one) => wanted.test(one.name ?? "")))[0] ??
    usable.findLast((one) => !FINISHED_STAGE.test(one.name ?? "")) ?? usable.at(-1);
  return { stages, usable, stage, globals, lineage };
}

export function stackFromDockerfile(name: string, text: string, project: Project): StackDraft {
  const { stages, stage, globals, lineage } = readStages(name, text);
  const { escape } = parseDirectives(text, name);
  if (!stage) {
    throw new BosnError(
      "init.failed",
      `${name} has no stage that bosn can run commands in: it needs one with a shell, either the last or a named one.`,
      "Name one, as in `FROM alpine:3.20 AS dev`.",
    );
  }

  const stack = new StackDraft(STACK);
  stack.set(["dockerfile"], project.root === "." ? name : `${project.root}/${name}`);
  if (project.root !== ".") stack.set(["context"], project.root);
  if (stage.name && stage !== stages.all.at(-1)) {
    stack.set(["target"], stage.name, "The stage that seems to have the tools. Without this, the last is built.");
  }
  const instructions = lineage(stage).flatMap((one) => one.instructions);
  const settings = settingsOf(instructions, globals, escape);
  const wordsOf = (keyword: string): string[] => settings.filter(([own]) => own === keyword).map(([, word]) => word);
  const user = wordsOf("USER").at(-1);
  addWorkspace(stack, project, user);

  for (const path of wordsOf("VOLUME")) {
    if (path.includes("$")) stack.omit(`VOLUME ${path}: it depends on a variable`);
    else if (stack.isFree(path)) stack.addVolume(path, { scope: "stack", destination: path });
  }
  const ports = wordsOf("EXPOSE").flatMap((port) => {
    const number = Number(/^(\d+)(\/tcp)?$/i.exec(port)?.[1]);
    if (number >= 1 && number <= 65535) return `auto:${number}`;
    stack.omit(`EXPOSE ${port}: only single TCP ports are published`);
    return [];
  });
  stack.set(["ports"], [...new Set(ports)], "Published on loopback; `bosn up` shows where.");
  noteOmissions(stack, stages.globalArgs, instructions);
  return stack;
}

/** The words of USER, VOLUME and EXPOSE, expanded where the Dockerfile alone gives their variables a value. */
function settingsOf(instructions: readonly Instruction[], globals: Variables, escape: string): [string, string][] {
  const variables = Variables.ofImage(escape, undefined);
  return instructions.flatMap((instruction) => {
    const { keyword } = instruction;
    if (keyword === "ARG") variables.applyArg(instruction, {}, globals);
    if (keyword === "ENV") variables.applyEnv(instruction);
    if (!["USER", "VOLUME", "EXPOSE"].includes(keyword)) return [];
    return words(instruction).flatMap((word) => {
      const text = word.includes("$") && variables.expand(word).text || word;
      // One variable may hold several ports.
      return (keyword === "EXPOSE" ? text.trim().split(/\s+/) : [text]).map((one): [string, string] => [keyword, one]);
    });
  });
}

function words({ text }: Instruction): string[] {
  return jsonWords(text) ?? quotedWords(text, "\\").map(unquote);
}

function addWorkspace(stack: StackDraft, { root, files }: Project, user: string | undefined): void {
  stack.set(["workdir"], MOUNTED_AT);
  stack.addMount(root, MOUNTED_AT, false);
  proposeCaches(stack, { files, mountedAt: MOUNTED_AT, user });
}

function noteOmissions(stack: StackDraft, globalArgs: readonly Instruction[], own: readonly Instruction[]): void {
  const declared = [...globalArgs, ...own].filter(({ keyword }) => keyword === "ARG").flatMap(words);
  const isSet = (name: string): boolean =>
    /^(TARGET|BUILD)(PLATFORM|OS|ARCH|VARIANT)$/.test(name) || declared.some((one) => one.startsWith(`${name}=`));
  for (const name of declared.filter((one) => !one.includes("=") && !isSet(one))) {
    stack.omit(`ARG ${name}: it has no default; if the build needs it, set \`build_args.${name}\``);
  }
  for (const instruction of own) {
    const { keyword } = instruction;
    if (keyword === "CMD" || keyword === "ENTRYPOINT") {
      stack.omit("CMD and ENTRYPOINT: a sandbox runs neither; put a service's command in `start`");
    }
    if (keyword === "HEALTHCHECK") stack.omit("HEALTHCHECK: put its command in `ready`");
    if (flagValues(instruction, "mount").some((mount) => /type=(secret|ssh)/.test(mount))) {
      stack.omit("secret and ssh mounts: declare them with `secrets` and `ssh`");
    }
  }
}
