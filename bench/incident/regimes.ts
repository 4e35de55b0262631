// Three ways to run the same build after each edit.
import type { Trial } from "../../tools/trial.ts";
import { BUILD_COMMAND, CACHES, type Edit } from "./script.ts";

/** Runs the build in a worktree after the edit with that number, and returns what it printed. */
export type Build = (edit: Edit, directory: string, number: number) => Promise<string>;

export const PRUNE_EVERY = 25;

/** At its tidiest: no container is left, and an image is built only when it is missing or outdated. */
export function plainDocker({ engine: { docker } }: Trial, built: Set<string> = new Set()): Build {
  return async ({ worktree, kind }, directory) => {
    if (kind === "dependency" || !built.has(worktree)) await docker(["build", `--tag=${worktree}`, directory]);
    built.add(worktree);
    const volumes = Object.keys(CACHES).map((cache) => `--volume=${worktree}-${cache}:/caches/${cache}`);
    const flags = ["--rm", "--network=none", `--volume=${directory}:/repo:ro`, ...volumes];
    return (await docker(["run", ...flags, worktree, "sh", "-c", BUILD_COMMAND])).stdout;
  };
}

export function prunedDocker(trial: Trial): Build {
  const { engine } = trial;
  if (!("dataRoot" in engine)) throw new Error("Only a private engine may be pruned");
  const built = new Set<string>();
  const build = plainDocker(trial, built);
  const archive = `${trial.root}/base.tar`;
  return async (edit, directory, number) => {
    if (number > 0 && number % PRUNE_EVERY === 0) {
      await engine.docker(["save", `--output=${archive}`, engine.baseImage]);
      await engine.docker(["system", "prune", "-af", "--volumes"]);
      // There is no registry to pull the base image from again.
      await engine.docker(["load", `--input=${archive}`]);
      built.clear();
    }
    return await build(edit, directory, number);
  };
}

export function bosn(trial: Trial): Build {
  const manifest = [
    'dockerfile = "Dockerfile"',
    `family = "${trial.family}"`,
    'mounts.repo = { source = ".", destination = "/repo", readonly = true }',
    ...Object.entries(CACHES).map(([cache, scope]) =>
      `volumes.${cache} = { scope = "${scope}", destination = "/caches/${cache}" }`
    ),
  ].join("\n");
  return async ({ worktree, kind }, cwd) => {
    if (kind === "arrival") trial.write(worktree, { "bosn.toml": manifest });
    return (await trial.bosn(["run", "--", "sh", "-c", BUILD_COMMAND], { cwd })).stdout;
  };
}
