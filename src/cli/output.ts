// Prints results, warnings and failures, as text or JSON.
import { BosnError, EXIT_BY_CODE, type Failure, messageOf } from "../base/errors.ts";
import { encode, escapeControls, messageLines, oneLine, printable } from "../base/text.ts";

type Stream = typeof Deno.stdout | typeof Deno.stderr;

/** Writes the text unescaped. A reader that has gone, as `head` does, is not an error. */
export function writeTo(stream: Stream, text: string): void {
  const bytes = encode(text);
  try {
    for (let written = 0; written < bytes.length;) written += stream.writeSync(bytes.subarray(written));
  } catch (error) {
    // If stderr fails, there is nowhere to say so.
    if (error instanceof Deno.errors.BrokenPipe || stream === Deno.stderr) return;
    throw new BosnError("run.output_failed", `Cannot write the output: ${messageOf(error)}`, "Check where it is sent.");
  }
}

/** Names and paths are users' text, so no control character in them reaches the terminal. */
export function textLines(text: string): string {
  return text === "" ? "" : `${printable(text)}\n`;
}

export function print(text: string): void {
  writeTo(Deno.stdout, textLines(text));
}

export function warn(text: string): void {
  writeTo(Deno.stderr, `bosn: ${printable(messageLines(text))}\n`);
}

/** Returns the exit status. */
export function printFailure({ code, message, next }: Failure, json: boolean, fields: object = {}): number {
  const asText = (): void => writeTo(Deno.stderr, printable(`bosn: [${code}] ${message}\nnext: ${next}\n`));
  try {
    if (json) printJson({ ok: false, code, message, next, ...fields });
    else asText();
  } catch {
    asText();
  }
  return EXIT_BY_CODE[code] ?? 1;
}

/** JSON.stringify leaves DEL and the C1 controls as they are, so those are escaped too. */
export function jsonLine(value: unknown): string {
  return `${escapeControls(JSON.stringify(value))}\n`;
}

export function printJson(value: unknown): void {
  writeTo(Deno.stdout, jsonLine(value));
}

/** Columns as wide as their longest cell, two spaces apart. `right` are those that hold amounts. */
export function table(
  cells: readonly (readonly string[])[],
  indent: string = "",
  right: readonly number[] = [],
): string {
  const rows = cells.map((row) => row.map(oneLine));
  const widths: number[] = [];
  for (const row of rows) row.forEach((cell, column) => widths[column] = Math.max(widths[column] ?? 0, cell.length));
  const padded = (cell: string, column: number): string =>
    cell[right.includes(column) ? "padStart" : "padEnd"](widths[column] ?? 0);
  return rows.map((row) => indent + row.map(padded).join("  ").trimEnd()).join("\n");
}

/** As `table`, with the cells of one column cut from their start so that each row fits the screen. */
export function fittedTable(
  cells: readonly (readonly string[])[],
  column: number,
  right: readonly number[] = [],
  indent: string = "",
): string {
  const others = table(cells.map((row) => [...row.toSpliced(column, 1), "|"]), indent).split("\n");
  const room = Math.max(LEAST_CUT_WIDTH, SCREEN_WIDTH + 1 - Math.max(...others.map((line) => line.length)));
  return table(
    cells.map((row) => row.map((cell, index) => index === column ? fitted(cell, room) : cell)),
    indent,
    right,
  );
}

/** The first `most` lines, and how many more there are. */
export function abridged(lines: readonly string[], most: number, indent: string = "  "): string[] {
  const shown = lines.length > most + 1 ? [...lines.slice(0, most), `and ${lines.length - most} more`] : lines;
  return shown.map((line) => indent + line);
}

/** Loses its start if it is too long, since the end of a path says most. */
export function fitted(raw: string, width: number): string {
  const text = oneLine(raw);
  return text.length > width ? `…${text.slice(1 - width)}` : text;
}

/** Fills `width` columns in proportion. Any amount above zero gets a block. */
export function bar(amount: number, whole: number, width: number): string {
  const filled = Math.max(Math.sign(amount), Math.min(width, Math.round(width * amount / whole) || 0));
  return "█".repeat(filled).padEnd(width, "░");
}

export function shortPath(path: string, home: string): string {
  return home !== "/" && `${path}/`.startsWith(`${home}/`) ? `~${path.slice(home.length)}` : path;
}

export const SCREEN_WIDTH = 80;
const LEAST_CUT_WIDTH = 8;

/** Breaks a sentence at its spaces to fit the screen. A command in backticks stays on one line, to be copied. */
export function wrapped(text: string, lead: string = "", indent: string = " ".repeat(lead.length)): string[] {
  // A sentence with a long path or name reads better, and can be searched for, as one line.
  if (/\S{40}/.test(text)) return [lead + oneLine(text)];
  const lines = [lead];
  for (const [index, word] of (oneLine(text).match(/(?:`[^`]*`|\S)+/g) ?? []).entries()) {
    const line = lines.pop() ?? "";
    if (index === 0) lines.push(line + word);
    else lines.push(...line.length + 1 + word.length > SCREEN_WIDTH ? [line, indent + word] : [`${line} ${word}`]);
  }
  return lines;
}

/** The room for a line that may get `bosn: ` before it. */
export const MESSAGE_WIDTH = SCREEN_WIDTH - "bosn: ".length;

/** A sentence, and a command to copy. A command that is too long for a line is broken as a shell allows. */
export function commandLines(sentence: string, label: string, words: readonly string[]): string[] {
  const whole = [sentence, label, ...words].join(" ");
  if (whole.length <= MESSAGE_WIDTH) return [whole];
  const lines: string[] = [];
  let line = label;
  for (const [index, word] of words.entries()) {
    const ending = index === words.length - 1 ? "" : " \\";
    if (index > 1 && `${line} ${word}${ending}`.length > MESSAGE_WIDTH) {
      lines.push(`${line} \\`);
      line = " ";
    }
    line += ` ${word}`;
  }
  return [...wrapped(sentence), [...lines, line].join("\n")];
}
