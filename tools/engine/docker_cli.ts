import { existsSync } from "node:fs";
import { findPrograms, run, type RunOptions, type RunResult } from "./run.ts";

export type Docker = (args: readonly string[], options?: RunOptions) => Promise<RunResult>;

/** Plain data, so that one process can hand an engine to another. */
export interface CliTarget {
  readonly cli: string;
  /** A DOCKER_HOST value. */
  readonly host: string;
  readonly configDirectory: string;
  /** The directory of the plugins that go with the CLI. */
  readonly plugins?: string;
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

/** Docker Desktop keeps buildx and Compose there. */
export function usersPlugins(): string {
  return `${Deno.env.get("DOCKER_CONFIG") || `${Deno.env.get("HOME")}/.docker`}/cli-plugins`;
}

/** A DOCKER_CONFIG with these plugins, and no credentials or contexts. */
export function makeEmptyConfig(directory: string, plugins: string | undefined): string {
  Deno.mkdirSync(`${directory}/cli-plugins`, { recursive: true });
  for (const { name } of plugins && existsSync(plugins) ? Deno.readDirSync(plugins) : []) {
    Deno.symlinkSync(`${plugins}/${name}`, `${directory}/cli-plugins/${name}`);
  }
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
