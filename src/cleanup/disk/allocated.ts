// Measures directory trees by the blocks or the inodes that they take.
import { onAbort } from "../../base/abort.ts";
import { MINUTE } from "../../base/clock.ts";
import { decode } from "../../base/text.ts";
import { KIB } from "../../base/units.ts";

const PATHS_PER_CALL = 500;
const WALK_TIMEOUT_MS = 20 * MINUTE;

/** A program that prints a number, a tab and the path for each directory. It walks many times faster than we could. */
export interface Walker {
  readonly argv: readonly [string, ...string[]];
  readonly unit: number;
}

/** The room that a directory takes, which for sparse or tiny files is far from the engine's figure. */
export const BYTES: Walker = { argv: ["du", "-skx"], unit: KIB };
export const FILES: Walker = {
  argv: ["sh", "-c", `for path; do printf '%d\\t%s\\n' $(find "$path" -xdev | wc -l) "$path"; done`, "sh"],
  unit: 1,
};

export function parseWalk(output: string, { unit }: Walker): [path: string, amount: number][] {
  return [...output.matchAll(/^(\d+)\t(.+?)\r?$/gm)].map(([, amount, path = ""]) => [path, Number(amount) * unit]);
}

/** By absolute path. A directory that could not be read in full is left out. */
export async function walkLocally(
  paths: readonly string[],
  walker: Walker = BYTES,
  signal?: AbortSignal,
): Promise<Map<string, number>> {
  const sizes = new Map<string, number>();
  for (let start = 0; start < paths.length; start += PATHS_PER_CALL) {
    const output = await run([...walker.argv, ...paths.slice(start, start + PATHS_PER_CALL)], signal);
    // A file that vanishes during the walk is no error worth heeding.
    const errors = output.errors.split("\n").filter((line) => !line.includes("No such file")).join("\n");
    for (const [path, amount] of parseWalk(output.sizes, walker)) if (!errors.includes(path)) sizes.set(path, amount);
  }
  return sizes;
}

async function run(
  [program = "", ...args]: readonly string[],
  signal?: AbortSignal,
): Promise<{ sizes: string; errors: string }> {
  const stop = new AbortController();
  using _abort = signal && onAbort(signal, () => stop.abort());
  const timer = setTimeout(() => stop.abort(), WALK_TIMEOUT_MS);
  try {
    const options = { args, env: { LC_ALL: "C" }, stdin: "null", signal: stop.signal } as const;
    const { stdout, stderr } = await new Deno.Command(program, options).output();
    return { sizes: decode(stdout), errors: decode(stderr) };
  } catch {
    return { sizes: "", errors: "" };
  } finally {
    clearTimeout(timer);
  }
}
