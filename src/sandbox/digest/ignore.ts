// Ignore rules, applied one directory at a time as Docker's client applies them.

import { Automaton, type State } from "./automaton.ts";
import { cleanSegments, parseGlob, type Token } from "./glob.ts";
import { LONGEST_PATTERN, MOST_IGNORE_PATTERNS } from "./limits.ts";
import { quoted, refusal } from "./refusal.ts";

interface Rule {
  readonly tokens: readonly Token[];
  /** A `!` line. */
  readonly restores: boolean;
}

interface RuleSet {
  readonly rules: readonly Rule[];
  readonly automaton: Automaton;
}

/** The rules as they stand inside one directory. */
export class IgnoreScope {
  readonly #set: RuleSet;
  readonly #state: State;
  /** The rules that took effect on this directory or one above it, ascending. */
  readonly #applied: readonly number[];
  /** Whether the directory itself is ignored. */
  readonly ignored: boolean;

  private constructor(set: RuleSet, state: State, applied: readonly number[]) {
    this.#set = set;
    this.#state = state;
    this.#applied = applied;
    this.ignored = this.#endsIgnored(applied);
  }

  static root(rules: readonly Rule[]): IgnoreScope {
    const automaton = new Automaton(rules.map(({ tokens }) => tokens));
    return new IgnoreScope({ rules, automaton }, automaton.start, []);
  }

  /** Whether the directory is ignored and no `!` line can reach into it. */
  get sealed(): boolean {
    const last = this.#applied.at(-1) ?? -1;
    return this.ignored && !this.#state.alive.some((index) => index > last && this.#set.rules[index]?.restores);
  }

  ignores(name: string): boolean {
    const { matching } = this.#set.automaton.after(this.#state, name);
    return matching.length === 0 ? this.ignored : this.#endsIgnored(this.#applying(matching));
  }

  inside(name: string): IgnoreScope {
    if (this.#state.positions.length === 0) return this;
    const { automaton } = this.#set;
    const state = automaton.after(this.#state, name);
    return new IgnoreScope(this.#set, automaton.after(state, "/"), this.#applying(state.matching));
  }

  /** A rule that matches a directory without changing its verdict is not passed on to what is inside. */
  #applying(matching: readonly number[]): number[] {
    const inherited = new Set(this.#applied);
    const applied: number[] = [];
    for (const index of [...new Set([...inherited, ...matching])].sort((a, b) => a - b)) {
      if (inherited.has(index) || this.#set.rules[index]?.restores === this.#endsIgnored(applied)) applied.push(index);
    }
    return applied;
  }

  #endsIgnored(applied: readonly number[]): boolean {
    const last = applied.at(-1);
    return last !== undefined && !this.#set.rules[last]?.restores;
  }
}

export const IGNORE_NOTHING: IgnoreScope = IgnoreScope.root([]);

/**
 * Parses a .dockerignore file. `name` is for messages. On Windows a backslash separates directories instead of
 * escaping.
 */
export function parseIgnoreFile(text: string, name: string, backslashSeparates: boolean = false): IgnoreScope {
  const rules: Rule[] = [];
  for (const [index, line] of text.split("\n").entries()) {
    const written = line.trim();
    if (line.startsWith("#") || written === "") continue;
    const refuse = (problem: string, remedy: string): Error =>
      refusal("dockerignore.invalid", `${name}:${index + 1}`, problem, remedy);
    if (rules.length >= MOST_IGNORE_PATTERNS) {
      throw refuse(
        `more than ${MOST_IGNORE_PATTERNS} patterns`,
        "Ignore directories or globs instead of single files.",
      );
    }
    if (written.length > LONGEST_PATTERN) throw refuse(`longer than ${LONGEST_PATTERN} characters`, "Shorten it.");
    if (written === "!") throw refuse('"!" has no pattern after it', "Add the path to bring back, or remove the line.");
    const restores = written.startsWith("!");
    const pattern = written.slice(restores ? 1 : 0).trim();
    const tokens = parseGlob(
      cleanSegments(backslashSeparates ? pattern.replaceAll("\\", "/") : pattern).join("/"),
      true,
    );
    if (!tokens) {
      throw refuse(
        `${quoted(written)} is not a valid pattern`,
        "Close the [class], or put \\ before a literal [ or \\.",
      );
    }
    rules.push({ tokens, restores });
  }
  return IgnoreScope.root(rules);
}

/** The patterns of `COPY --exclude`, relative to a copied directory. Unless all are plain, nothing is excluded. */
export function parseExcludes(patterns: readonly string[]): IgnoreScope {
  const rules = patterns.flatMap((pattern) => {
    const plain = pattern.length <= LONGEST_PATTERN && !/^[!/]|[$\\]/.test(pattern);
    const tokens = plain ? parseGlob(cleanSegments(pattern).join("/"), true) : undefined;
    return tokens ? [{ tokens, restores: false }] : [];
  });
  return rules.length > 0 && rules.length === patterns.length ? IgnoreScope.root(rules) : IGNORE_NOTHING;
}
