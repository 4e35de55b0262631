// Ways to run the same build after each edit.
import { existsSync } from "node:fs";
import { join } from "node:path";
import type { Trial } from "../../tools/trial.ts";
import { BUILD_COMMAND, CACHE_PATHS, CACHES, DATABASE_PATH, type Edit } from "./script.ts";

/** Runs the build in a worktree after the edit with that number, and returns what it printed. */
export type Build = (edit: Edit, directory: string, number: number) => Promise<string>;

export interface Regime {
  readonly build: Build;
  /** Makes the worktree's directory. */
  readonly arrive?: (worktree: string) => Promise<void>;
  readonly finish?: (worktrees: readonly string[]) => Promise<void>;
}

export const PRUNE_EVERY = 25;

/** At its tidiest: no container is left, and an image is built only when it is missing or outdated. */
export function plainDocker({ engine: { docker } }: Trial, built: Set<string> = new Set()): Build {
  return async ({ worktree, kind }, directory) => {
    if (kind === "dependency" || !built.has(worktree)) await docker(["build", `--tag=${worktree}`, directory]);
    built.add(worktree);
    const volumes = Object.keys(CACHES).map((cache) => `--volume=${worktree}-${cache}:${CACHE_PATHS[cache]}`);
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
      await engine.docker(["system", "prune", "-af"]);
      await engine.docker(["volume", "prune", "-af"]);
      // There is no registry to pull the base image from again.
      await engine.docker(["load", `--input=${archive}`]);
      built.clear();
    }
    return await build(edit, directory, number);
  };
}

/** Linked worktrees of one repository, directly or through the door. Each has a Compose project, or named containers. */
export function inWorktrees(trial: Trial, style: "compose" | "docker run", through: "direct" | "door"): Regime {
  const paths = Object.entries({ ...CACHE_PATHS, database: DATABASE_PATH });
  const app = {
    build: ".",
    command: ["sh", "/repo/build.sh"],
    volumes: [".:/repo:ro", ...paths.map(([name, path]) => `${name}:${path}`)],
  };
  const file = { services: { app }, volumes: Object.fromEntries(paths.map(([name]) => [name, {}])) };
  const repository = trial.write("main", { "compose.yaml": JSON.stringify(file), "build.sh": BUILD_COMMAND });
  const git = (...args: string[]): Promise<unknown> =>
    trial.run("git", ["-c", "user.name=Bench", "-c", "user.email=bench@example.com", ...args], { cwd: repository });
  let created: Promise<unknown> | undefined;
  return {
    async arrive(worktree) {
      await (created ??= git("init").then(() => git("add", ".")).then(() => git("commit", "--message=first")));
      await git("worktree", "add", "--detach", `../${worktree}`);
    },
    async build({ worktree, kind }, cwd, number) {
      const docker = (...args: string[]): Promise<{ stdout: string }> =>
        through === "door" ? trial.bosn(["docker", ...args], { cwd }) : trial.run("docker", args, { cwd });
      if (style === "docker run") {
        if (kind !== "source") await docker("build", "--quiet", `--tag=${worktree}`, ".");
        const volumes = [`${cwd}:/repo:ro`, ...paths.map(([name, path]) => `${worktree}-${name}:${path}`)];
        const flags = [
          `--name=${worktree}-${number}`,
          "--network=none",
          ...volumes.map((volume) => `--volume=${volume}`),
        ];
        return (await docker("run", ...flags, worktree, ...app.command)).stdout;
      }
      const building = kind === "source" ? [] : ["--build", "--quiet-build"];
      const { stdout } = await docker("compose", "--progress=quiet", "run", "--rm", "-T", ...building, "app");
      return stdout.slice(Math.max(0, stdout.search(/^[0-9a-f]{32} /m)));
    },
    async finish(worktrees) {
      if (through === "direct") return;
      for (const worktree of worktrees) {
        const directory = join(trial.root, worktree);
        await (existsSync(directory)
          ? trial.bosn(["done"], { cwd: directory })
          : trial.bosn(["done", `--manifest=${directory}`]));
      }
    },
  };
}

export function bosn(trial: Trial): Build {
  const manifest = [
    'dockerfile = "Dockerfile"',
    `family = "${trial.family}"`,
    'mounts.repo = { source = ".", destination = "/repo", readonly = true }',
    ...Object.entries(CACHES).map(([cache, scope]) =>
      `volumes.${cache} = { scope = "${scope}", destination = "${CACHE_PATHS[cache]}" }`
    ),
  ].join("\n");
  return async ({ worktree, kind }, cwd) => {
    if (kind === "arrival") trial.write(worktree, { "bosn.toml": manifest });
    return (await trial.bosn(["run", "--", "sh", "-c", BUILD_COMMAND], { cwd })).stdout;
  };
}
