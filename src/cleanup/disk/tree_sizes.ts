import { dirname } from "node:path";
import { ignoring } from "../../base/errors.ts";
import { BYTES, parseWalk, type Walker, walkLocally } from "./allocated.ts";
import type { Probe } from "./probe.ts";

const PATHS_PER_PROBE = 1000;

/** The room that directories of the engine take, by path. Those that this process cannot read are walked by a probe. */
export async function treeSizes(
  paths: readonly string[],
  isLocal: boolean,
  probe: Pick<Probe, "run"> | undefined,
  walker: Walker = BYTES,
): Promise<Map<string, number>> {
  const sizes = await walkLocally(isLocal ? paths : [], walker);
  const hidden = paths.filter((path) => !sizes.has(path) && !(isLocal && isMissing(path)));
  for (let start = 0; probe && start < hidden.length; start += PATHS_PER_PROBE) {
    const some = hidden.slice(start, start + PATHS_PER_PROBE);
    const output = await probe.run([...walker.argv, ...some], [...new Set(some.map(dirname))])
      .catch(ignoring("engine.refused"));
    for (const [path, amount] of parseWalk(output ?? "", walker)) sizes.set(path, amount);
  }
  return sizes;
}

export function isMissing(path: string): boolean {
  try {
    return !Deno.statSync(path);
  } catch (error) {
    return error instanceof Deno.errors.NotFound;
  }
}
