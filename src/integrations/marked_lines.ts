// Lines that bosn adds to a user's file, and can take out again leaving every other byte as it was.
import { Buffer } from "node:buffer";
import { appendFileSync, readFileSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { ifExists } from "../platform/files.ts";

const MARK = " # added by `bosn enable`";

function textOf(path: string): string {
  // Latin-1 keeps bytes that are not UTF-8.
  return ifExists(() => readFileSync(path, "latin1")) ?? "";
}

export function hasMarkedLine(path: string): boolean {
  return textOf(path).includes(MARK);
}

/** At the end, or before the first match of `before`. It writes in place, since the file may be a link. */
export function addMarkedLine(path: string, line: string, before?: RegExp): void {
  const text = textOf(path);
  const ending = text.includes("\r\n") ? "\r\n" : "\n";
  const marked = Buffer.from(line + MARK).toString("latin1");
  const at = before?.exec(text)?.index ?? text.length;
  // A last line without its ending stays so, which `removeMarkedLines` can tell.
  const added = at === text.length && !/(^|\n)$/.test(text) ? ending + marked : marked + ending;
  Deno.mkdirSync(dirname(path), { recursive: true });
  if (at === text.length) appendFileSync(path, added, "latin1");
  else writeFileSync(path, text.slice(0, at) + added + text.slice(at), "latin1");
}

export function removeMarkedLines(path: string): void {
  const text = textOf(path);
  const mark = RegExp.escape(MARK);
  const without = text.replace(
    new RegExp(`[^\\n\\xef\\xbb\\xbf][^\\n]*${mark}\\r?\\n|\\r?\\n[^\\n]*${mark}$`, "g"),
    "",
  );
  if (without !== text) writeFileSync(path, without, "latin1");
}
