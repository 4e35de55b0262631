import { MINUTE } from "../base/clock.ts";
import { decode } from "../base/text.ts";
import { KIB } from "../base/units.ts";

const PATHS_PER_CALL = 500;
const WALK_TIMEOUT_MS = 20 * MINUTE;

/**
 * The room that directories take, which for sparse or tiny files is far from the engine's figure. A directory that
 * could not be read in full is left out. `du` walks many times faster than we could, and off our event loop.
 */
export async function allocatedBytes(paths: readonly string[]): Promise<Map<string, number>> {
  const sizes = new Map<string, number>();
  for (let start = 0; start < paths.length; start += PATHS_PER_CALL) {
    const output = await du(paths.slice(start, start + PATHS_PER_CALL));
    // A file that vanishes during the walk is no error worth heeding.
    const errors = output.errors.split("\n").filter((line) => !line.includes("No such file")).join("\n");
    for (const [, kibibytes, path = ""] of output.sizes.matchAll(/^(\d+)\t(.+)$/gm)) {
      if (!errors.includes(path)) sizes.set(path, Number(kibibytes) * KIB);
    }
  }
  return sizes;
}

async function du(paths: readonly string[]): Promise<{ sizes: string; errors: string }> {
  const stop = new AbortController();
  const timer = setTimeout(() => stop.abort(), WALK_TIMEOUT_MS);
  try {
    const { stdout, stderr } = await new Deno.Command("du", {
      args: ["-skx", "--", ...paths],
      env: { LC_ALL: "C" },
      stdin: "null",
      signal: stop.signal,
    }).output();
    return { sizes: decode(stdout), errors: decode(stderr) };
  } catch {
    return { sizes: "", errors: "" };
  } finally {
    clearTimeout(timer);
  }
}
