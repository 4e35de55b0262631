import { existsSync } from "node:fs";
import { findPrograms, run, type RunOptions, type RunResult } from "./run.ts";

export type Docker = (args: readonly string[], options?: RunOptions) => Promise<RunResult>;

/** Plain data, so that one process can hand an engine to another. */
export interface CliTarget {
  readonly cli: string;
  /** A DOCKER_HOST value. */
  readonly host: string;
  readonly configDirectory: string;
  /** The engine is Podman, which has no BuildKit. */
  readonly podman?: boolean;
}

/** From this version on, the CLI leaves BuildKit to the buildx plugin. */
const FIRST_CLI_WITHOUT_BUILDKIT = 23;

export function dockerFor({ cli, host, configDirectory, podman }: CliTarget): Docker {
  const env = {
    DOCKER_HOST: host,
    DOCKER_CONFIG: configDirectory,
    DOCKER_CONTEXT: "",
    DOCKER_BUILDKIT: podman ? "0" : "1",
    DOCKER_CLI_HINTS: "false",
    BUILDX_BUILDER: "",
  };
  return (args, options) => run(cli, args, { ...options, env: { ...env, ...options?.env } });
}

/** No credentials and no contexts. Only plugins carry over, because Docker Desktop keeps buildx there. */
export async function makeEmptyConfig(directory: string): Promise<string> {
  await Deno.mkdir(directory);
  const plugins = `${Deno.env.get("DOCKER_CONFIG") || `${Deno.env.get("HOME")}/.docker`}/cli-plugins`;
  if (existsSync(plugins)) await Deno.symlink(await Deno.realPath(plugins), `${directory}/cli-plugins`);
  return directory;
}

export async function findBuildKitCli(): Promise<string | undefined> {
  for (const cli of findPrograms("docker")) {
    const major = Number(/version (\d+)\./.exec((await run(cli, ["--version"], { check: false })).stdout)?.[1]);
    if (major < FIRST_CLI_WITHOUT_BUILDKIT) return cli;
    if ((await run(cli, ["buildx", "version"], { check: false })).code === 0) return cli;
  }
  return undefined;
}
