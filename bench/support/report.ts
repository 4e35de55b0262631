import { encode } from "../../src/base/text.ts";
import type { DevEngine } from "../../tools/engine/mod.ts";

export type Cells = readonly string[];

export function table(rows: readonly Cells[]): string {
  const widthOf = (column: number): number => Math.max(...rows.map((cells) => cells[column]?.length ?? 0));
  return rows.map((cells) => cells.map((cell, column) => cell.padEnd(widthOf(column))).join("  ").trimEnd()).join("\n");
}

export function formatMs(ms: number): string {
  return `${Math.round(ms).toLocaleString("en")} ms`;
}

export function formatRatio(ratio: number): string {
  return `${ratio.toFixed(2)}x`;
}

export function verdict(met: boolean): string {
  return met ? "met" : "MISSED";
}

/** On stderr, so that stdout holds only results. */
export function progress(text: string): void {
  Deno.stderr.writeSync(encode(`... ${text}\n`));
}

export async function engineVersion({ docker }: DevEngine): Promise<string> {
  return `Docker ${(await docker(["version", "--format={{.Server.Version}}"])).stdout.trim()}`;
}
