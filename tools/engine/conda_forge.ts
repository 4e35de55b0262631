import { existsSync } from "node:fs";
import { MINUTE } from "../../src/base/clock.ts";
import { announce, cacheDirectory, lockCache } from "./debian.ts";
import { findPrograms, run } from "./run.ts";

/** Installs packages into a directory of the cache, once, and returns it. `args` are those of `micromamba create`. */
export async function fetchFromCondaForge(name: string, args: readonly string[]): Promise<string> {
  const root = `${cacheDirectory()}/${name}`;
  // Conda writes the directory's path into programs, so it cannot be filled elsewhere and then renamed.
  const whole = `${root}/.whole`;
  if (existsSync(whole)) return root;
  if (findPrograms("micromamba").length === 0) {
    throw new Error(`${name} comes from conda-forge. Install micromamba and put it on PATH.`);
  }
  using _lock = await lockCache();
  if (existsSync(whole)) return root;

  announce(`Fetching ${name} into ${root}`);
  await run("rm", ["-rf", root]);
  const source = ["--override-channels", "--channel=conda-forge"];
  await run("micromamba", ["create", "--yes", `--prefix=${root}`, ...source, ...args], { timeoutMs: 10 * MINUTE });
  await Deno.writeTextFile(whole, "");
  return root;
}
