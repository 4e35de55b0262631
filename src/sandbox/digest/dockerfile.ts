// Turns a Dockerfile's text into instructions, by BuildKit's rules.

import { quoted, refusal } from "./refusal.ts";
import { firstWord, type Flag, jsonWords, nameAndValue, quotedWords, splitFlags, unquote } from "./words.ts";

export interface Instruction {
  /** Upper case. */
  readonly keyword: string;
  readonly flags: readonly Flag[];
  /** What follows the flags, with continuations joined and the words that open heredocs in COPY and ADD removed. */
  readonly text: string;
  readonly heredocs: number;
  /** Such as `Dockerfile:12`. */
  readonly where: string;
  /** What an ONBUILD defers. */
  readonly trigger?: Instruction;
}

export interface Directives {
  readonly escape: string;
  readonly syntax?: string;
}

const KEYWORDS: ReadonlySet<string> = new Set(
  ("ADD ARG CMD COPY ENTRYPOINT ENV EXPOSE FROM HEALTHCHECK LABEL MAINTAINER ONBUILD RUN SHELL STOPSIGNAL USER " +
    "VOLUME WORKDIR").split(" "),
);

function directivesIn(lines: readonly string[], name: string): Map<string, string> {
  const found = new Map<string, string>();
  for (const line of lines) {
    const [written, value = ""] = nameAndValue(line.trim());
    const key = written.slice(1).trim().toLowerCase();
    if (!written.startsWith("#") || value === "" || !["syntax", "escape", "check"].includes(key)) break;
    if (found.has(key)) {
      throw refusal("dockerfile.invalid", `${name}:${found.size + 1}`, `a second ${key} directive`, "Remove one.");
    }
    if (key === "escape" && !["\\", "`"].includes(value.trim())) {
      const problem = `${quoted(value.trim())} cannot be the escape character`;
      throw refusal("dockerfile.invalid", `${name}:${found.size + 1}`, problem, "Use a backslash or a backtick.");
    }
    found.set(key, value.trim());
  }
  return found;
}

export function parseDirectives(text: string, name: string): Directives {
  const lines = text.split("\n", 5);
  // Only the choice of frontend looks past a shebang.
  const syntax = directivesIn(text.startsWith("#!") ? lines.slice(1) : lines, name).get("syntax");
  return { escape: directivesIn(lines, name).get("escape") ?? "\\", syntax: syntax && firstWord(syntax)[0] };
}

function withoutTrailing(text: string, characters: string): string {
  let end = text.length;
  while (end > 0 && characters.includes(text.charAt(end - 1))) end--;
  return text.slice(0, end);
}

function withoutIndent(line: string): string {
  return line.replace(/^\t+/, "");
}

class Lines {
  readonly #lines: readonly string[];
  readonly #escape: string;
  /** Where each possible heredoc terminator last occurs, so that a search never runs in vain. */
  #lastSeen?: { readonly plain: Map<string, number>; readonly indented: Map<string, number> };
  #next = 0;

  constructor(text: string, escape: string) {
    this.#lines = text.split("\n").map((line) => withoutTrailing(line, "\r"));
    this.#escape = escape;
  }

  /** The next instruction with its continuations joined, and the number of its first line. */
  logical(): { text: string; number: number } | undefined {
    let text = "";
    let number = 0;
    while (this.#next < this.#lines.length) {
      const line = this.#lines[this.#next++] ?? "";
      const start = line.trimStart();
      if (start === "" || start.startsWith("#")) continue;
      number ||= this.#next;
      const bare = withoutTrailing(line, " \t");
      const continues = bare.endsWith(this.#escape) && !bare.endsWith(this.#escape + this.#escape);
      text += continues ? bare.slice(0, -1) : line;
      if (!continues) break;
    }
    return text.trim() === "" ? undefined : { text, number };
  }

  /** Moves past the line that ends a heredoc; false, and stays, if there is none. */
  skipPast(terminator: string, indented: boolean): boolean {
    this.#lastSeen ??= {
      plain: new Map(this.#lines.map((line, index) => [line, index])),
      indented: new Map(this.#lines.map((line, index) => [withoutIndent(line), index])),
    };
    if ((this.#lastSeen[indented ? "indented" : "plain"].get(terminator) ?? -1) < this.#next) return false;
    for (;;) {
      const line = this.#lines[this.#next++] ?? "";
      if ((indented ? withoutIndent(line) : line) === terminator) return true;
    }
  }
}

/** Consumes the bodies of the heredocs that `text` opens, and returns the text without the words that opened them. */
function takeHeredocs(text: string, lines: Lines, where: string): { text: string; heredocs: number } {
  if (!text.includes("<<") || jsonWords(text)) return { text, heredocs: 0 };
  const words = quotedWords(text, "\\");
  const kept: string[] = [];
  let heredocs = 0;
  for (let at = 0; at < words.length; at++) {
    const word = words[at] ?? "";
    const [opener, dash, attached] = /^\d*<<(-?)([^<]*)$/.exec(word) ?? [];
    const terminator = opener === undefined ? "" : unquote(attached || (words[at + 1] ?? ""));
    if (terminator !== "" && lines.skipPast(terminator, dash === "-")) {
      heredocs++;
      if (!attached) at++;
    } else if (attached && /^[A-Za-z_]\w*$/.test(terminator)) {
      const remedy = `End it with a line that holds only ${terminator}, with no space after it.`;
      throw refusal("dockerfile.invalid", where, `the heredoc ${quoted(terminator)} never ends`, remedy);
    } else kept.push(word); // Such as the shift in `$((1 << 2))`.
  }
  return { text: heredocs > 0 ? kept.join(" ") : text, heredocs };
}

function parseInstruction(line: string, lines: Lines, escape: string, where: string, deferred: boolean): Instruction {
  const [written, afterKeyword] = firstWord(line);
  const keyword = written.toUpperCase();
  if (!KEYWORDS.has(keyword)) {
    const remedy = `Correct the spelling, or end the line before it with ${escape} if this one continues it.`;
    throw refusal("dockerfile.invalid", where, `unknown instruction ${quoted(written)}`, remedy);
  }
  if (deferred && (keyword === "ONBUILD" || keyword === "FROM")) {
    throw refusal("dockerfile.invalid", where, `ONBUILD cannot defer ${keyword}`, "Remove the instruction.");
  }
  const { flags, rest } = splitFlags(afterKeyword, escape);
  const plain = { keyword, flags, text: rest, heredocs: 0, where };
  if (keyword === "ONBUILD") return { ...plain, trigger: parseInstruction(rest, lines, escape, where, true) };
  return ["RUN", "COPY", "ADD"].includes(keyword) ? { ...plain, ...takeHeredocs(rest, lines, where) } : plain;
}

export function* parseInstructions(
  text: string,
  escape: string,
  placeOf: (line: number) => string,
): Generator<Instruction> {
  const lines = new Lines(text, escape);
  for (let line = lines.logical(); line; line = lines.logical()) {
    yield parseInstruction(line.text, lines, escape, placeOf(line.number), false);
  }
}

export function flagValues({ flags }: Instruction, name: string): string[] {
  return flags.filter(([flag]) => flag === name).map(([, value]) => value ?? "");
}
