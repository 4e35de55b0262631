import { ifExists } from "../base/platform/files.ts";
import type { Call } from "./call.ts";

const FOLLOW_EVERY_MS = 250;
const MOST_LINES = 100_000;

export async function showLog(call: Call): Promise<number> {
  const { log } = call.paths;
  const linesOf = (path: string): string[] =>
    ifExists(() => Deno.readTextFileSync(path))?.split("\n").slice(0, -1) ?? [];
  const show = (lines: readonly string[]): number => call.report({ lines }, () => lines.join("\n"));
  let current = linesOf(log);
  show([...linesOf(`${log}.1`), ...current].slice(-call.count("tail", 100, MOST_LINES)));
  while (call.has("follow")) {
    await new Promise((resolve) => setTimeout(resolve, FOLLOW_EVERY_MS));
    const now = linesOf(log);
    // A full log is renamed, and a new one begun.
    const fresh = (now[0] === current[0] || current.length === 0 ? now : [...linesOf(`${log}.1`), ...now]).slice(
      current.length,
    );
    if (fresh.length > 0) show(fresh);
    current = now;
  }
  return 0;
}
