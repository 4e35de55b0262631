// Encoding, quoting and cleaning of text, so that users' text stays text.
const encoder = new TextEncoder();
const decoder = new TextDecoder();

export function encode(text: string): Uint8Array {
  return encoder.encode(text);
}

/** Drops a leading byte-order mark. */
export function decode(bytes: Uint8Array): string {
  return decoder.decode(bytes);
}

/** Makes text from users or the engine safe on a terminal: control characters but newline and tab are spelled out. */
export function printable(text: string): string {
  return text.replace(/[^\P{Cc}\n\t]/gu, (control) => `\\x${control.charCodeAt(0).toString(16).padStart(2, "0")}`);
}

/** Writes control characters as `\uXXXX`, which JSON, TOML and systemd all read. */
export function escapeControls(text: string): string {
  return text.replace(/\p{Cc}/gu, (control) => `\\u${control.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

const LONGEST_LINE = 1000;

/** A user's name or path as part of one line: its line breaks are spelled out, and a very long one loses its middle. */
export function oneLine(text: string): string {
  const kept = LONGEST_LINE / 4;
  const short = text.length > LONGEST_LINE ? `${text.slice(0, kept)}…${text.slice(-kept)}`.toWellFormed() : text;
  return short.replaceAll("\n", "\\n");
}

/** In our messages every further line is indented, so any other line break came from a name or a path. */
export function messageLines(text: string): string {
  return text.split(/\n(?= )/).map(oneLine).join("\n");
}

/** One POSIX shell word that stands for exactly `text`. */
export function shellWord(text: string): string {
  return /^[\w@%+:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}

export function plural(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

export function randomHex(bytes: number): string {
  return crypto.getRandomValues(new Uint8Array(bytes)).toHex();
}

/** Whether `typed` is the text itself, or the text as a screen has cut it: an ellipsis, and then its end. */
export function isShownAs(text: string, typed: string): boolean {
  return typed === text || (typed.length > 1 && typed.startsWith("…") && text.endsWith(typed.slice(1)));
}
