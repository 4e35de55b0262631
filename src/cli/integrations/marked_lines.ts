// Lines that bosn adds to a user's file, and can take out again leaving every other byte as it was.
import { readFileSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { ifExists } from "../../base/platform/files.ts";

const MARK = " # added by `bosn enable`";

function textOf(path: string): string {
  // Latin-1 keeps bytes that are not UTF-8.
  return ifExists(() => readFileSync(path, "latin1")) ?? "";
}

export function hasMarkedLine(path: string): boolean {
  return textOf(path).includes(MARK);
}

/** Appends a line that bosn can find again. The file is changed in place, since it may be a link. */
export function addMarkedLine(path: string, line: string): void {
  const text = textOf(path);
  const ending = text.includes("\r\n") ? "\r\n" : "\n";
  Deno.mkdirSync(dirname(path), { recursive: true });
  // A last line without its ending stays so, which `removeMarkedLines` can tell.
  // Deno's `appendFileSync` from node:fs would make the file writable for every user.
  Deno.writeTextFileSync(path, /(^|\n)$/.test(text) ? line + MARK + ending : ending + line + MARK, { append: true });
}

/** Release 0.2 left each file that it had added a line to writable for every user. */
export function closeToOthers(path: string): void {
  const mode = ifExists(() => Deno.statSync(path).mode) ?? 0;
  if ((mode & 0o777) === 0o666 && Deno.build.os !== "windows" && hasMarkedLine(path)) Deno.chmodSync(path, 0o644);
}

export function removeMarkedLines(path: string): void {
  const text = textOf(path);
  closeToOthers(path);
  const mark = RegExp.escape(MARK);
  const without = text.replace(
    new RegExp(`[^\\n\\xef\\xbb\\xbf][^\\n]*${mark}\\r?\\n|\\r?\\n[^\\n]*${mark}$`, "g"),
    "",
  );
  if (without !== text) writeFileSync(path, without, "latin1");
}
