// The ways a Dockerfile instruction is cut into words. None of them expands variables.
import { attempt } from "../../base/errors.ts";

const SPACE = /\s/;

/** The first whitespace-delimited word, and the trimmed rest. */
export function firstWord(text: string): [word: string, rest: string] {
  const trimmed = text.trim();
  const end = trimmed.search(SPACE);
  return end < 0 ? [trimmed, ""] : [trimmed.slice(0, end), trimmed.slice(end).trimStart()];
}

/** `name=value` cut at the first equals sign. */
export function nameAndValue(text: string): [name: string, value: string | undefined] {
  const equals = text.indexOf("=");
  return equals < 0 ? [text, undefined] : [text.slice(0, equals), text.slice(equals + 1)];
}

interface Word {
  readonly raw: string;
  readonly unquoted: string;
  /** Where the next word starts. */
  readonly next: number;
}

function wordAt(text: string, start: number, escape: string): Word {
  let unquoted = "";
  let quote = "";
  let end = start;
  for (; end < text.length; end++) {
    const char = text.charAt(end);
    if (quote === "" && SPACE.test(char)) break;
    if (char === escape && quote !== "'") unquoted += text.charAt(++end);
    else if (char === quote) quote = "";
    else if (quote === "" && (char === '"' || char === "'")) quote = char;
    else unquoted += char;
  }
  let next = end;
  while (SPACE.test(text.charAt(next))) next++;
  return { raw: text.slice(start, end), unquoted, next };
}

/** Splits trimmed text at whitespace outside quotes. The words keep their quotes and escapes. */
export function quotedWords(text: string, escape: string): string[] {
  const words: string[] = [];
  for (let at = 0; at < text.length;) {
    const word = wordAt(text, at, escape);
    words.push(word.raw);
    at = word.next;
  }
  return words;
}

export function unquote(word: string): string {
  return wordAt(word, 0, "\\").unquoted;
}

export type Flag = readonly [name: string, value: string | undefined];

/** Takes the leading `--name=value` words off trimmed text. */
export function splitFlags(text: string, escape: string): { flags: Flag[]; rest: string } {
  const flags: Flag[] = [];
  let at = 0;
  while (text.startsWith("--", at)) {
    const word = wordAt(text, at, escape);
    at = word.next;
    if (word.unquoted === "--") break;
    flags.push(nameAndValue(word.unquoted.slice(2)));
  }
  return { flags, rest: text.slice(at) };
}

/** The words of the JSON form; undefined if `text` is in the shell form. */
export function jsonWords(text: string): string[] | undefined {
  const words: unknown[] | undefined = text.startsWith("[") ? attempt(() => JSON.parse(text)) : undefined;
  return words?.every((word) => typeof word === "string") ? words : undefined;
}

/** The fields of a `--mount` value, which is one record of CSV. */
export function commaFields(text: string): string[] {
  const fields: string[] = [];
  let field = "";
  let inQuotes = false;
  for (let at = 0; at < text.length; at++) {
    const char = text.charAt(at);
    if (char === '"' && inQuotes && text.charAt(at + 1) === '"') field += text.charAt(++at);
    else if (char === '"') inQuotes = !inQuotes;
    else if (char === "," && !inQuotes) {
      fields.push(field);
      field = "";
    } else field += char;
  }
  return [...fields, field];
}
