// Expands a Dockerfile's `ARG` and `ENV` variables as the builder does.
import type { Instruction } from "./dockerfile.ts";
import { expand } from "./expand.ts";
import type { ImageFacts } from "./types.ts";
import { firstWord, nameAndValue, quotedWords } from "./words.ts";

export interface Value {
  /** Null when it cannot be known. */
  readonly text: string | null;
  /** The `NAME=value` settings of base images that went into it. */
  readonly imageSettings: readonly string[];
}

function known(text: string): Value {
  return { text, imageSettings: [] };
}

const UNKNOWN: Value = { text: null, imageSettings: [] };

/** What ARG and ENV have set so far. As in BuildKit, the later of the two wins and a child stage inherits both. */
export class Variables {
  readonly #values = new Map<string, Value>();
  readonly #escape: string;
  #parent?: Variables;
  /** False when variables may be set that are not listed. */
  #complete = true;

  constructor(escape: string, initial: Readonly<Record<string, string>> = {}) {
    this.#escape = escape;
    for (const [name, text] of Object.entries(initial)) this.#values.set(name, known(text));
  }

  static ofImage(escape: string, facts: ImageFacts | undefined): Variables {
    const variables = new Variables(escape);
    variables.#complete = facts !== undefined;
    for (const name of facts?.withheld ?? []) variables.#values.set(name, UNKNOWN);
    for (const setting of facts?.env ?? []) {
      const [name, text = ""] = nameAndValue(setting);
      variables.#values.set(name, { text, imageSettings: [setting] });
    }
    return variables;
  }

  child(): Variables {
    const child = new Variables(this.#escape);
    child.#parent = this;
    return child;
  }

  expand(word: string): Value {
    const imageSettings = new Set<string>();
    const text = expand(word, this.#escape, (name) => {
      const value = this.#get(name);
      for (const setting of value?.imageSettings ?? []) imageSettings.add(setting);
      return value?.text;
    });
    return { text, imageSettings: [...imageSettings] };
  }

  applyArg({ text }: Instruction, buildArgs: Readonly<Record<string, string>>, globals: Variables): void {
    for (const word of quotedWords(text, this.#escape)) {
      const [name, fallback] = nameAndValue(word);
      const given = Object.hasOwn(buildArgs, name) ? known(buildArgs[name] ?? "") : undefined;
      const value = given ?? (fallback === undefined ? globals.#get(name) : this.expand(fallback));
      if (value) this.#values.set(name, value);
    }
  }

  applyEnv({ text }: Instruction): void {
    const words = quotedWords(text, this.#escape);
    const pairs = words[0]?.includes("=") ? words.map(nameAndValue) : [firstWord(text)];
    // Every pair sees the values from before the instruction.
    const expanded = pairs.map(([name, value = ""]) => [this.expand(name), this.expand(value)] as const);
    for (const [name, value] of expanded) {
      if (name.text === null) {
        this.#values.clear();
        this.#complete = false;
      } else this.#values.set(name.text, value);
    }
  }

  #get(name: string): Value | undefined {
    return this.#values.get(name) ?? (this.#complete ? this.#parent && this.#parent.#get(name) : UNKNOWN);
  }
}

/** The arguments that BuildKit defines before the first FROM. */
export function platformArguments(build: string, target: string): Record<string, string> {
  return Object.fromEntries([["BUILD", build] as const, ["TARGET", target] as const].flatMap(([prefix, platform]) => {
    const [os = "", written = "", writtenVariant = ""] = platform.toLowerCase().split("/");
    const arch = written === "x86_64" ? "amd64" : written === "aarch64" ? "arm64" : written;
    const implied = (arch === "arm64" && writtenVariant === "v8") || (arch === "amd64" && writtenVariant === "v1");
    const variant = implied ? "" : writtenVariant || (arch === "arm" ? "v7" : "");
    return [
      [`${prefix}PLATFORM`, [os, arch, variant].filter((part) => part !== "").join("/")],
      [`${prefix}OS`, os],
      [`${prefix}ARCH`, arch],
      [`${prefix}VARIANT`, variant],
    ];
  }));
}
