import { existsSync } from "node:fs";
import { SECOND } from "../../src/base/clock.ts";
import { createBaseImage } from "./base_image.ts";
import { announce } from "./debian.ts";
import { type DevEngine, devEngine, socketPathOf } from "./dev_engine.ts";
import { dockerFor, findBuildKitCli, makeEmptyConfig, usersPlugins } from "./docker_cli.ts";
import { chosenDocker } from "./engine_programs.ts";
import { chosenPodman } from "./podman_programs.ts";
import { startPrivateEngine } from "./private_engine.ts";
import { findPrograms, run } from "./run.ts";
import { scratchDirectory } from "./scratch_directory.ts";

const PROBE_TIMEOUT_MS = 20 * SECOND;

/** The engine that `docker` is set to if it is running, or else a private one, as TEST_DOCKER and TEST_PODMAN always ask. */
export async function obtainEngine(): Promise<DevEngine> {
  if (chosenPodman() ?? chosenDocker()) return await startPrivateEngine();
  return await useRunningEngine() ?? await startPrivateEngine();
}

async function useRunningEngine(): Promise<DevEngine | undefined> {
  const [usersCli] = findPrograms("docker");
  if (!usersCli) return undefined;
  const host = Deno.env.get("DOCKER_HOST") || await hostOfCurrentContext(usersCli);
  if (!host || (socketPathOf(host) && !existsSync(socketPathOf(host)))) return undefined;

  await using stack = new AsyncDisposableStack();
  const configDirectory = makeEmptyConfig(`${stack.use(await scratchDirectory()).path}/docker`, usersPlugins());
  const target = { cli: await findBuildKitCli() ?? usersCli, host, configDirectory, plugins: usersPlugins() };
  const docker = dockerFor(target);
  const probe = await docker(["version"], { check: false, timeoutMs: PROBE_TIMEOUT_MS });
  if (probe.code !== 0) {
    announce(`Not using the engine at ${host}: ${probe.stderr.trim()}`);
    return undefined;
  }

  const baseImage = await createBaseImage(docker);
  stack.defer(async () => {
    const { code, stderr } = await docker(["rmi", baseImage], { check: false });
    if (code !== 0) announce(`The image ${baseImage} is left on ${host}: ${stderr.trim()}`);
  });
  const owned = stack.move();
  return devEngine({ ...target, baseImage }, () => owned.disposeAsync());
}

async function hostOfCurrentContext(cli: string): Promise<string> {
  const { stdout } = await run(cli, ["context", "inspect", "--format", "{{.Endpoints.docker.Host}}"], { check: false });
  return stdout.trim();
}
