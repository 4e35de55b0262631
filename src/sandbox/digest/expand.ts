// Quote removal and variable expansion in one word of a Dockerfile.

/** A variable's value: undefined if it is unset, null if it cannot be known. */
export type Lookup = (name: string) => string | undefined | null;

const LONGEST_VALUE = 64 * 1024;
const DEEPEST_NESTING = 32;
const MOST_MATCH_STEPS = 200_000;
const NAME = /\p{Nd}+|[@*#?$!-]|[\p{L}\p{Nd}_]*/uy;

class Unknowable extends Error {}
const UNKNOWABLE = new Unknowable();

const ANY_RUN = Symbol("*");
const ANY_ONE = Symbol("?");
type Wildcard = readonly (string | typeof ANY_RUN | typeof ANY_ONE)[];

function parseWildcard(pattern: string): Wildcard {
  return (pattern.match(/\\?./gsu) ?? []).map((piece) =>
    piece === "*" ? ANY_RUN : piece === "?" ? ANY_ONE : piece.replace(/^\\(?=.)/s, "")
  );
}

class Expansion {
  #at = 0;
  #depth = 0;
  #matchSteps = 0;

  constructor(readonly word: string, readonly escape: string, readonly lookup: Lookup) {}

  /** Expands up to and past `stop`, or to the end if that is "". Patterns keep their escapes. */
  until(stop: string, keepEscapes: boolean = false): string {
    let result = "";
    for (let char = this.#take(); char !== stop; char = this.#take()) {
      if (char === "" || result.length > LONGEST_VALUE) throw UNKNOWABLE;
      if (char === "$") result += this.#variable();
      else if (char === "'") result += this.#singleQuoted();
      else if (char === '"') result += this.#doubleQuoted();
      else if (char === this.escape) result += (keepEscapes ? char : "") + this.#take();
      else result += char;
    }
    if (result.length > LONGEST_VALUE) throw UNKNOWABLE;
    return result;
  }

  #take(): string {
    return this.word.charAt(this.#at++);
  }

  #skip(char: string): boolean {
    if (this.word.charAt(this.#at) !== char) return false;
    this.#at++;
    return true;
  }

  #singleQuoted(): string {
    const start = this.#at;
    const end = this.word.indexOf("'", start);
    if (end < 0) throw UNKNOWABLE;
    this.#at = end + 1;
    return this.word.slice(start, end);
  }

  #doubleQuoted(): string {
    let result = "";
    for (let char = this.#take(); char !== '"'; char = this.#take()) {
      if (char === "" || result.length > LONGEST_VALUE) throw UNKNOWABLE;
      if (char === "$") result += this.#variable();
      else if (char === this.escape && ['"', "$", char].includes(this.word.charAt(this.#at))) result += this.#take();
      else result += char;
    }
    return result;
  }

  #variable(): string {
    const braced = this.#skip("{");
    NAME.lastIndex = this.#at;
    const name = NAME.exec(this.word)?.[0] ?? "";
    this.#at += name.length;
    if (name === "" && !braced) return "$";
    const value = name === "" ? null : this.lookup(name);
    if (value === null) throw UNKNOWABLE;
    if (!braced || this.#skip("}")) return value ?? "";
    if (++this.#depth > DEEPEST_NESTING) throw UNKNOWABLE;
    const modified = this.#modified(value);
    this.#depth--;
    return modified;
  }

  #modified(value: string | undefined): string {
    const emptyIsUnset = this.#skip(":");
    const modifier = this.#take();
    if (modifier === "-" || modifier === "+" || modifier === "?") {
      const word = this.until("}");
      const isSet = value !== undefined && !(emptyIsUnset && value === "");
      if (modifier === "+") return isSet ? word : "";
      if (isSet) return value;
      if (modifier === "-") return word;
    } else if (!emptyIsUnset && (modifier === "#" || modifier === "%")) {
      const longest = this.#skip(modifier);
      const pattern = parseWildcard(this.until("}", true));
      const chars = [...value ?? ""];
      if (modifier === "#") return this.#withoutPrefix(chars, pattern, longest).join("");
      return this.#withoutPrefix(chars.reverse(), pattern.toReversed(), longest).reverse().join("");
    } else if (!emptyIsUnset && modifier === "/") {
      const everywhere = this.#skip("/");
      const pattern = parseWildcard(this.until("/", true));
      return this.#replaced([...value ?? ""], pattern, this.until("}", true), everywhere);
    }
    throw UNKNOWABLE;
  }

  #withoutPrefix(chars: readonly string[], pattern: Wildcard, longest: boolean): string[] {
    return chars.slice(this.#matchEnds(chars, 0, pattern).at(longest ? -1 : 0) ?? 0);
  }

  #replaced(chars: readonly string[], pattern: Wildcard, replacement: string, everywhere: boolean): string {
    // BuildKit hands these to a regular expression, where they have meanings of their own.
    if (pattern.length === 0 || replacement.includes("$")) throw UNKNOWABLE;
    let result = "";
    let at = 0;
    do {
      const end = this.#matchEnds(chars, at, pattern).at(-1);
      if (end !== undefined && !everywhere) return result + replacement + chars.slice(end).join("");
      result += end === undefined ? chars[at] ?? "" : replacement;
      if (result.length > LONGEST_VALUE) throw UNKNOWABLE;
      at = end ?? at + 1;
    } while (at < chars.length);
    return result;
  }

  /** Every index at which a match from `start` can end, ascending. */
  #matchEnds(chars: readonly string[], start: number, pattern: Wildcard): number[] {
    let ends = [start];
    for (const piece of pattern) {
      const [first] = ends;
      if (first === undefined) break;
      ends = piece === ANY_RUN
        ? Array.from({ length: chars.length - first + 1 }, (_, offset) => first + offset)
        : ends.filter((end) => end < chars.length && (piece === ANY_ONE || piece === chars[end])).map((end) => end + 1);
      this.#matchSteps += ends.length + 1;
      if (this.#matchSteps > MOST_MATCH_STEPS) throw UNKNOWABLE;
    }
    return ends;
  }
}

/** Null when the result cannot be known: it uses an unknown variable, is malformed, or is absurdly large. */
export function expand(word: string, escape: string, lookup: Lookup): string | null {
  try {
    return new Expansion(word, escape, lookup).until("");
  } catch (error) {
    if (error instanceof Unknowable) return null;
    throw error;
  }
}
