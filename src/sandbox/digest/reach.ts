// Follows a Dockerfile from its target stage to the sources and images that it can reach.

import { hasCode } from "../../base/errors.ts";
import { familiarName } from "../../engine/pull/reference.ts";
import type { BuildSource } from "../../config/manifest/stack.ts";
import { flagValues, type Instruction, parseDirectives, parseInstructions } from "./dockerfile.ts";
import { LONGEST_PATTERN, MOST_SOURCES } from "./limits.ts";
import type { Pacer } from "./pacer.ts";
import { quoted, refusal } from "./refusal.ts";
import { isRemoteAsWritten, remoteKind, requirePinned } from "./remote.ts";
import { type Stage, Stages } from "./stages.ts";
import { type ImageFacts, imageKey, type ImageLookup, type ImageRef, type UsedImage } from "./types.ts";
import { platformArguments, Variables } from "./variables.ts";
import { commaFields, firstWord, jsonWords, nameAndValue } from "./words.ts";

export interface Source {
  readonly path: string;
  /** A mount names one path; COPY takes globs; `COPY --parents` also takes `**`. */
  readonly matching: "literal" | "glob" | "deep";
  /** The patterns of `--exclude`. */
  readonly excludes: readonly string[];
  /** Whether its absence is left for the engine to judge. */
  readonly optional: boolean;
  readonly where: string;
}

export interface Reach {
  readonly sources: readonly Source[];
  readonly images: readonly UsedImage[];
  readonly linesToTarget?: number;
}

export interface ReachOptions
  extends Pick<BuildSource, "dockerfile" | "target" | "buildArgs" | "contexts" | "allowUnpinned"> {
  readonly platform?: string;
  readonly enginePlatform: string;
  readonly imageFacts: ImageLookup;
  readonly pacer: Pacer;
}

/** What a stage or an image hands to the stages that start from it. */
interface Base {
  readonly variables: Variables;
  readonly triggers: readonly Instruction[];
}

const STANDARD_FRONTEND = /(?:^|\/)dockerfile(?:-upstream)?(?:[:@][^/]*)?$/;

/** The facts with every variable's value withheld but those in `used`. */
export function withholding(facts: ImageFacts, used: ReadonlySet<string>): ImageFacts {
  const unused = facts.env.filter((setting) => !used.has(setting)).map((setting) => nameAndValue(setting)[0]);
  const env = facts.env.filter((setting) => used.has(setting));
  return { id: facts.id, env, onBuild: facts.onBuild, withheld: [...facts.withheld ?? [], ...unused] };
}

class Tracer {
  readonly #sources: Source[] = [];
  readonly #images = new Map<string, UsedImage>();
  readonly #usedSettings = new Set<string>();
  readonly #stages = new Stages();
  /** Null while a stage is being followed. */
  readonly #visited = new Map<Stage, Base | null>();
  readonly #copiedImages = new Set<string>();
  readonly #globals: Variables;

  constructor(readonly options: ReachOptions, readonly escape: string) {
    const { enginePlatform, platform = enginePlatform, buildArgs } = options;
    const automatic = Object.entries(platformArguments(enginePlatform, platform));
    this.#globals = new Variables(escape, {
      TARGETSTAGE: options.target ?? "default",
      ...Object.fromEntries(automatic.map(([name, value]) => [name, buildArgs[name] ?? value])),
    });
  }

  result(): Reach {
    const images = [...this.#images.values()].map(({ facts, ...image }) =>
      facts ? { ...image, facts: withholding(facts, this.#usedSettings) } : image
    );
    return { sources: this.#sources, images };
  }

  async useImage(image: ImageRef): Promise<ImageFacts | undefined> {
    const key = imageKey(image);
    if (!this.#images.has(key)) this.#images.set(key, { ...image, facts: await this.options.imageFacts(image) });
    return this.#images.get(key)?.facts;
  }

  useWholeContext(where: string): void {
    this.#sources.push({ path: ".", matching: "literal", excludes: [], optional: true, where });
  }

  linesToTarget(): number | undefined {
    const stage = this.options.target ? this.#stages.named(this.options.target) : undefined;
    const next = stage && this.#stages.all[stage.index + 1];
    return next && Number(next.where.split(":").at(-1)) - 1;
  }

  async trace(text: string): Promise<void> {
    const { dockerfile, target, buildArgs, pacer } = this.options;
    for (const instruction of parseInstructions(text, this.escape, (line) => `${dockerfile}:${line}`)) {
      this.#stages.add(instruction);
      if (pacer.due()) await pacer.pace();
    }
    for (const arg of this.#stages.globalArgs) {
      this.#globals.applyArg(arg, buildArgs, this.#globals);
      await pacer.pace();
    }
    const last = this.#stages.all.at(-1);
    if (!last) throw refusal("dockerfile.invalid", dockerfile, "there is no FROM line", "Start with FROM <image>.");
    const stage = target ? this.#stages.named(target) : last;
    if (!stage) {
      const names = this.#stages.all.flatMap(({ name }) => name ?? []).join(", ");
      const remedy = names ? `Set the stack's target to one of: ${names}.` : "Remove the stack's target.";
      throw refusal("dockerfile.invalid", dockerfile, `there is no stage named ${quoted(target ?? "")}`, remedy);
    }
    await this.#visit(stage, stage.where);
  }

  async #visit(stage: Stage, neededAt: string): Promise<Base> {
    const earlier = this.#visited.get(stage);
    if (earlier) return earlier;
    if (earlier === null) {
      const problem = `stage ${quoted(stage.name ?? String(stage.index))} depends on itself`;
      throw refusal("dockerfile.invalid", neededAt, problem, "Copy only from stages that do not need this one.");
    }
    this.#visited.set(stage, null);
    const base = await this.#baseOf(stage);
    const variables = base.variables.child();
    await this.#follow([...base.triggers, ...stage.instructions], variables, false);
    const result = { variables, triggers: stage.instructions.flatMap(({ trigger }) => trigger ?? []) };
    this.#visited.set(stage, result);
    return result;
  }

  async #baseOf({ base, platform, index, where }: Stage): Promise<Base> {
    const reference = this.#required(base, this.#globals, where);
    const parent = this.#stages.named(reference, index);
    if (parent) return await this.#visit(parent, where);
    const chosen = platform === undefined ? undefined : this.#globals.expand(platform).text;
    return await this.#imageBase(reference, chosen || this.options.platform, where);
  }

  async #imageBase(written: string, platform: string | undefined, where: string): Promise<Base> {
    const named = this.options.contexts?.find(({ name }) => familiarName(name) === familiarName(written));
    const reference = named ? /^docker-image:\/\/(.+)/.exec(named.source)?.[1] ?? "scratch" : written;
    if (named && remoteKind(named.source) && !this.options.allowUnpinned) requirePinned(named.source, "", where);
    if (reference === "scratch") return { variables: new Variables(this.escape), triggers: [] };
    const facts = await this.useImage(platform === undefined ? { reference } : { reference, platform });
    const placeOf = (): string => `${where} (ONBUILD of ${reference})`;
    const triggers = (facts?.onBuild ?? []).flatMap((text) => [...parseInstructions(text, "\\", placeOf)]);
    return { variables: Variables.ofImage(this.escape, facts), triggers };
  }

  async #follow(instructions: readonly Instruction[], variables: Variables, optional: boolean): Promise<void> {
    for (const instruction of instructions) {
      const { keyword, where } = instruction;
      if (keyword === "ARG") variables.applyArg(instruction, this.options.buildArgs, this.#globals);
      else if (keyword === "ENV") variables.applyEnv(instruction);
      else if (keyword === "COPY" || keyword === "ADD") await this.#copy(instruction, variables, optional);
      else if (keyword === "RUN") {
        for (const mount of flagValues(instruction, "mount")) await this.#mount(mount, variables, optional, where);
      }
      await this.options.pacer.pace();
    }
  }

  async #copy(instruction: Instruction, variables: Variables, optional: boolean): Promise<void> {
    const { keyword, text, heredocs, where } = instruction;
    const words = jsonWords(text) ?? text.split(/\s+/);
    if (words.length + heredocs < 2) {
      const remedy = `Write ${keyword} <source> <destination>.`;
      throw refusal("dockerfile.invalid", where, `${keyword} needs a source and a destination`, remedy);
    }
    const [from] = flagValues(instruction, "from");
    if (from) return await this.#dependOn(from, variables, where);
    const matching = flagValues(instruction, "parents").some((value) => value !== "false") ? "deep" : "glob";
    const excludes = flagValues(instruction, "exclude");
    for (const word of words.slice(0, -1)) {
      const path = this.#expand(word, variables);
      if (keyword === "ADD" && this.#isRemote(word, path, instruction, variables)) continue;
      this.#useSource(path, { matching, excludes, optional, where });
    }
  }

  /** Throws if it is remote and not pinned. */
  #isRemote(word: string, path: string | null, add: Instruction, variables: Variables): boolean {
    if (path !== null && !remoteKind(path)) return false;
    if (this.options.allowUnpinned) return path !== null || remoteKind(word.replace(/["']/g, "")) !== undefined;
    const [written = ""] = flagValues(add, "checksum");
    const checksum = this.#expand(written, variables) ?? written;
    if (path === null) return isRemoteAsWritten(word, checksum, add.where);
    requirePinned(path, checksum, add.where);
    return true;
  }

  async #mount(flag: string, variables: Variables, optional: boolean, where: string): Promise<void> {
    const fields = new Map(
      commaFields(flag).map(nameAndValue).map(([key, value]) => [key.toLowerCase().replace(/^src$/, "source"), value]),
    );
    const from = fields.get("from");
    if (from) return await this.#dependOn(from, variables, where);
    const type = this.#expand(fields.get("type") ?? "bind", variables);
    if (type !== null && type.toLowerCase() !== "bind") return;
    const path = this.#expand(fields.get("source") ?? ".", variables);
    this.#useSource(path, { matching: "literal", excludes: [], optional, where });
  }

  async #dependOn(from: string, variables: Variables, where: string): Promise<void> {
    const name = this.#required(from, variables, where);
    const numbered = /^\d+$/.test(name);
    const stage = numbered ? this.#stages.all[Number(name)] : this.#stages.named(name);
    if (stage) await this.#visit(stage, where);
    else if (numbered) {
      throw refusal("dockerfile.invalid", where, `there is no stage ${name}`, "Count stages from 0, or name them.");
    } else if (!this.#copiedImages.has(name)) {
      this.#copiedImages.add(name);
      // Some versions of BuildKit run an image's triggers even when it is only copied from.
      const image = await this.#imageBase(name, this.options.platform, where);
      await this.#follow(
        image.triggers.filter(({ flags }) => !flags.some(([flag]) => flag === "from")),
        image.variables,
        true,
      );
    }
  }

  #useSource(path: string | null, source: Omit<Source, "path">): void {
    if (this.#sources.length >= MOST_SOURCES) {
      throw refusal(
        "dockerfile.invalid",
        source.where,
        `more than ${MOST_SOURCES} sources`,
        "Copy directories instead.",
      );
    }
    if (path === null) return this.useWholeContext(source.where);
    if (path.length > LONGEST_PATTERN) {
      const problem = `a source is longer than ${LONGEST_PATTERN} characters`;
      throw refusal("dockerfile.invalid", source.where, problem, "Shorten it.");
    }
    this.#sources.push({ path, ...source });
  }

  #expand(word: string, variables: Variables): string | null {
    const { text, imageSettings } = variables.expand(word);
    for (const setting of imageSettings) this.#usedSettings.add(setting);
    return text;
  }

  /** The name of an image or a stage, which unlike a source has no wider reading to fall back on. */
  #required(word: string, variables: Variables, where: string): string {
    const name = this.#expand(word, variables);
    if (name && !/^[:@/]|[:@/]$|\s/.test(name)) return name;
    const remedy = "Declare its variables with ARG before the first FROM, with a default or a value in build_args.";
    throw refusal("dockerfile.invalid", where, `${quoted(word)} does not expand to an image or a stage`, remedy);
  }
}

export async function reachOf(text: string, options: ReachOptions): Promise<Reach> {
  const { escape, syntax } = parseDirectives(text, options.dockerfile);
  const frontend = firstWord(options.buildArgs.BUILDKIT_SYNTAX ?? "")[0] || syntax;
  const tracer = new Tracer(options, escape);
  if (frontend) await tracer.useImage({ reference: frontend });
  // Another frontend has its own language: it may read any file, and need not parse as a Dockerfile.
  const foreign = frontend !== undefined && !STANDARD_FRONTEND.test(frontend);
  if (foreign) tracer.useWholeContext(`${options.dockerfile}:1`);
  try {
    await tracer.trace(text);
  } catch (error) {
    if (!foreign || !hasCode(error, "dockerfile.invalid")) throw error;
  }
  return { ...tracer.result(), linesToTarget: tracer.linesToTarget() };
}
