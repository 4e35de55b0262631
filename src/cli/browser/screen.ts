// Draws one state of `scan -i`.
import { plural, printable } from "../../base/text.ts";
import { formatBytes, totalBytes } from "../../base/units.ts";
import { bar, fitted } from "../output.ts";
import { BAR_WIDTH } from "../screens/scan.ts";
import { type BrowserState, markedParent } from "./state.ts";

export interface ScreenSize {
  readonly columns: number;
  readonly rows: number;
}

const KEYS = "↑↓ move   → open   ← back   space mark   w why it stays   q done";
/** The headline, the trail, the marks and the keys. */
const FIXED_LINES = 4;
const SIZE_WIDTH = 9;
const NOTE_WIDTH = 25;
const LEAST_TITLE_WIDTH = 16;
const REVERSE = "\x1b[7m";
const PLAIN = "\x1b[0m";

export function pageSize({ message }: BrowserState, { rows }: ScreenSize): number {
  return Math.max(1, rows - FIXED_LINES - message.length);
}

export function screenLines(state: BrowserState, headline: string, size: ScreenSize): string[] {
  const { above, level, level: { rows, cursor }, marked, message } = state;
  const page = pageSize(state, size);
  const first = Math.max(0, Math.min(cursor - Math.floor(page / 2), rows.length - page));
  const cut = (line: string): string => [...printable(line)].slice(0, size.columns).join("");
  const titleWidth = Math.max(LEAST_TITLE_WIDTH, size.columns - SIZE_WIDTH - BAR_WIDTH - NOTE_WIDTH - 9);
  const isAllMarked = markedParent(state) !== undefined;
  const listed = rows.slice(first, first + page).map(({ title, note, bytes, handle }, index) => {
    const isCurrent = first + index === cursor;
    const isMarked = isAllMarked || (handle !== undefined && marked.has(handle));
    const line = cut([
      `${isCurrent ? ">" : " "}${isMarked ? "*" : " "} ${formatBytes(bytes).padStart(SIZE_WIDTH)}`,
      bar(bytes, rows[0]?.bytes ?? 0, BAR_WIDTH),
      fitted(printable(title), titleWidth).padEnd(titleWidth),
      note,
    ].join("  "));
    return isCurrent ? REVERSE + line + PLAIN : line;
  });
  const trail = [...above, level].flatMap(({ parent }) => parent?.title ?? []).join(" > ");
  const marks = marked.size === 0
    ? "Nothing is marked."
    : `Marked: ${plural(marked.size, "row")}, ${
      formatBytes(totalBytes([...marked.values()]))
    }. q shows the plan, and asks.`;
  return [
    cut(headline),
    cut(fitted(trail, size.columns)),
    ...Array.from({ length: page }, (_, index) => listed[index] ?? (index === 0 ? "   (empty)" : "")),
    ...[...message, marks, KEYS].map(cut),
  ].slice(0, size.rows);
}
