// Reads a TOML file that a user wrote, with errors that name the line and a remedy.
import { parse, TomlError } from "smol-toml";
import { BosnError, type Code, messageOf } from "../errors.ts";
import { formatBytes } from "../units.ts";
import { ifExists } from "./files.ts";

export interface TomlFormat {
  readonly code: Code;
  readonly limitBytes: number;
}

/** Reads the text of a TOML file. Undefined if there is no such file. */
export function readTomlText(path: string, { code, limitBytes }: TomlFormat): string | undefined {
  const refuse = (problem: string, next: string): BosnError => new BosnError(code, `${path} ${problem}.`, next);
  let bytes: Uint8Array;
  try {
    const info = ifExists(() => Deno.statSync(path));
    if (!info) return undefined;
    if (info.isCharDevice) return ""; // /dev/null is the usual way to say "no file".
    if (!info.isFile) throw refuse("is not a file", "Put a text file there.");
    if (info.size > limitBytes) throw refuse(`is over the limit of ${formatBytes(limitBytes)}`, "Make it smaller.");
    bytes = Deno.readFileSync(path);
  } catch (error) {
    throw error instanceof BosnError ? error : refuse(`cannot be read: ${messageOf(error)}`, "Check its permissions.");
  }
  try {
    // A carriage return kept inside a multi-line string would end up in a shell command.
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes).replaceAll("\r\n", "\n");
  } catch {
    throw refuse("is not UTF-8 text", "Save it as UTF-8, not as UTF-16 or a legacy code page.");
  }
}

/** Integers come back as bigints, so a number is always a float. */
export function parseToml(path: string, text: string, { code }: TomlFormat): Record<string, unknown> {
  try {
    return parse(text, { integersAsBigInt: true });
  } catch (error) {
    if (!(error instanceof TomlError)) throw error;
    const line = text.split("\n")[error.line - 1]?.split("#")[0] ?? "";
    const key = /^\s*([\w.-]+)\s*=/.exec(line)?.[1];
    // The library's message quotes the line, and a value there may be a secret.
    const problem = error.message.split("\n")[0]?.replace("Invalid TOML document: ", "");
    throw new BosnError(
      code,
      `${path}:${error.line}:${error.column}: not valid TOML${key ? ` at ${key}` : ""}: ${problem}.`,
      syntaxRemedy(text, line, problem ?? ""),
    );
  }
}

function syntaxRemedy(text: string, line: string, problem: string): string {
  if (text.includes("\r")) return "Save it with LF or CRLF line ends, not CR alone.";
  if (problem.includes("redefine")) return "It is set above already. Keep one of the two, or merge them.";
  if (line.trimStart().startsWith("```")) return "Remove the ``` lines, which are Markdown and not TOML.";
  if (/[‘’“”]/.test(line)) return "Replace the curly quotes on that line with straight ones.";
  if (/[\u00a0\u200b\ufeff]/.test(line)) return "Retype that line: it holds a no-break or invisible space.";
  if (/"[^"]*\\/.test(line)) return "Put text with backslashes in single quotes, or use forward slashes.";
  return 'Fix that line. Each is `key = value` or `[table]`, and text needs quotes, as in `key = "72h"`.';
}

/** The ways in which the file spells this float under this key. Parsing loses them: 3.10 becomes 3.1. */
export function floatSpellings(text: string, key: string, value: number): string[] {
  const assignments = text.replace(/^[ \t]*#.*/gm, "")
    .matchAll(new RegExp(`(?<!\\w)${RegExp.escape(key)}["']?\\s*=\\s*([-+\\d.eE]+)`, "g"));
  return [...new Set(assignments.map(([, spelled = ""]) => spelled).filter((spelled) => Number(spelled) === value))];
}

export function isTable(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !(value instanceof Date);
}
