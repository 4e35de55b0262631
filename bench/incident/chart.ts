import { formatBytes, MIB } from "../../src/base/units.ts";
import type { Outcome } from "./replay.ts";

const [WIDTH, HEIGHT] = [720, 300];
const PLOT = { left: 64, right: 530, top: 36, bottom: 256 } as const;
const BYTES_PER_GRID_LINE = 250 * MIB;
const EDITS_PER_TICK = 50;
const LABEL_HEIGHT = 36;
/** Mid-tones, since the background is the page's and may be white or nearly black. */
const GREY = "#7b838d";
const COLOURS: readonly string[] = ["#d9534f", "#2f81f7"];

function text(x: number, y: number, content: string, attributes: string = ""): string {
  return `<text x="${x}" y="${y}"${attributes && ` ${attributes}`}>${content}</text>`;
}

function multiples(step: number, limit: number): number[] {
  return Array.from({ length: Math.floor(limit / step) + 1 }, (_, index) => index * step);
}

/** An SVG of disk use by edit, with each line labelled at its end. */
export function chart(outcomes: readonly Outcome[], ceilingBytes: number): string {
  const edits = Math.max(...outcomes.map(({ bytesByEdit }) => bytesByEdit.length));
  const topBytes = 1.05 * Math.max(ceilingBytes, ...outcomes.map(({ peakBytes }) => peakBytes));
  const x = (edit: number): number => Math.round(10 * (PLOT.left + (PLOT.right - PLOT.left) * edit / edits)) / 10;
  const y = (bytes: number): number => Math.round(PLOT.bottom - (PLOT.bottom - PLOT.top) * bytes / topBytes);
  const rule = (bytes: number, style: string): string =>
    `<path d="M${PLOT.left} ${y(bytes)}H${PLOT.right}" stroke="${GREY}" ${style}/>`;

  let lastLabelY = -Infinity;
  const lines = outcomes
    .map((outcome, index) => ({ ...outcome, colour: COLOURS[index], endY: y(outcome.bytesByEdit.at(-1) ?? 0) }))
    .sort((a, b) => a.endY - b.endY)
    .flatMap(({ name, bytesByEdit, peakBytes, warmRuns, colour, endY }) => {
      const points = bytesByEdit.map((bytes, edit) => `${x(edit + 1)},${y(bytes)}`).join(" ");
      const labelY = lastLabelY = Math.max(endY, lastLabelY + LABEL_HEIGHT);
      return [
        `<polyline points="${points}" fill="none" stroke="${colour}" stroke-width="2" stroke-linejoin="round"/>`,
        text(PLOT.right + 10, labelY, name, `fill="${colour}" font-weight="bold"`),
        text(
          PLOT.right + 10,
          labelY + 15,
          `peak ${formatBytes(peakBytes)}, ${Math.round(100 * warmRuns / edits)} % warm`,
        ),
      ];
    });
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${HEIGHT}" width="${WIDTH}" height="${HEIGHT}" ` +
    `role="img" font-family="Helvetica, Arial, sans-serif" font-size="12" fill="${GREY}">`,
    "<title>Disk used as worktrees come and go</title>",
    text(8, 18, "Disk used as worktrees come and go (dashed: bosn's ceiling)", 'font-size="14" font-weight="bold"'),
    ...multiples(BYTES_PER_GRID_LINE, topBytes).flatMap((bytes) => [
      rule(bytes, 'stroke-opacity="0.25"'),
      text(PLOT.left - 6, y(bytes) + 4, `${bytes / MIB} MiB`, 'text-anchor="end"'),
    ]),
    ...multiples(EDITS_PER_TICK, edits).map((edit) =>
      text(x(edit), PLOT.bottom + 18, `${edit}`, 'text-anchor="middle"')
    ),
    text(x(edits / 2), PLOT.bottom + 36, "edits", 'text-anchor="middle"'),
    rule(ceilingBytes, 'stroke-dasharray="5 4"'),
    ...lines,
    "</svg>\n",
  ].join("\n");
}
