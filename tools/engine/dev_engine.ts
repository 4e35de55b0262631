import { type CliTarget, type Docker, dockerFor, makeEmptyConfig } from "./docker_cli.ts";

/** An engine that tests, the demo and the benchmark can use. */
export interface DevEngine extends AsyncDisposable {
  /** A DOCKER_HOST value. */
  readonly host: string;
  /** Empty if `host` is not a Unix socket. */
  readonly socketPath: string;
  /** Busybox with every applet in /bin, a /tmp, and the users root and nobody. */
  readonly baseImage: string;
  /** The real CLI, time-limited, without the user's configuration. `build` uses BuildKit, except on Podman. */
  readonly docker: Docker;
  /** Fills a new directory, and returns the variables under which `docker` is this engine's CLI with its plugins. */
  clientVariables(directory: string): Record<"DOCKER_HOST" | "DOCKER_CONFIG" | "PATH", string>;
  /** The variables with which `borrowEngine` finds this engine in a child process. */
  readonly handover: Readonly<Record<string, string>>;
}

interface EngineFacts extends CliTarget {
  readonly baseImage: string;
}

const HANDOVER_VARIABLE = "TEST_ENGINE";

export function devEngine(facts: EngineFacts, dispose: () => Promise<void>): DevEngine {
  return {
    host: facts.host,
    socketPath: socketPathOf(facts.host),
    baseImage: facts.baseImage,
    docker: dockerFor(facts),
    clientVariables(directory): ReturnType<DevEngine["clientVariables"]> {
      makeEmptyConfig(directory, facts.plugins);
      Deno.mkdirSync(`${directory}/bin`);
      Deno.symlinkSync(facts.cli, `${directory}/bin/docker`);
      return { DOCKER_HOST: facts.host, DOCKER_CONFIG: directory, PATH: `${directory}/bin:${Deno.env.get("PATH")}` };
    },
    handover: { [HANDOVER_VARIABLE]: JSON.stringify(facts) },
    [Symbol.asyncDispose]: dispose,
  };
}

/** The engine that a parent process handed over, if any. Disposing of it does nothing, as the parent owns it. */
export function borrowEngine(): DevEngine | undefined {
  const facts = Deno.env.get(HANDOVER_VARIABLE);
  return facts ? devEngine(JSON.parse(facts) as EngineFacts, () => Promise.resolve()) : undefined;
}

export function socketPathOf(host: string): string {
  return /^unix:\/\/(.*)$/.exec(host)?.[1] ?? "";
}
