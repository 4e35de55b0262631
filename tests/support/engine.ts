import { borrowEngine, type DevEngine } from "../../tools/engine/dev_engine.ts";
import { chosenDocker } from "../../tools/engine/engine_programs.ts";
import { type PrivateEngine, type PrivateEngineOptions, startPrivateEngine } from "../../tools/engine/mod.ts";
import { chosenPodman } from "../../tools/engine/podman_programs.ts";
import { waitFor } from "../../tools/engine/wait_for.ts";

export { type DevEngine, type PrivateEngine, startPrivateEngine };

/** For a test that does not depend on the image store. The classic one takes the least processor time. */
export function startQuickEngine(options: PrivateEngineOptions = {}) {
  return startPrivateEngine({ kind: chosenPodman() ?? chosenDocker() ?? "classic", ...options });
}

/**
 * Gives the tests of one file an engine that no other file uses. Call it at the top of the file, and the result inside a
 * test. Whatever a test leaves on the engine is removed before the next, even after a failure.
 */
export function engineForThisFile(
  options: PrivateEngineOptions = {},
  prepare?: (engine: PrivateEngine) => Promise<unknown>,
) {
  let started: Promise<{ engine: PrivateEngine; images: string[] }> | undefined;
  const ids = async ({ docker }: DevEngine, ...args: string[]) =>
    (await docker(args)).stdout.split("\n").filter(Boolean);
  const start = async () => {
    const engine = await startQuickEngine(options);
    await prepare?.(engine);
    return { engine, images: await ids(engine, "images", "--all", "--quiet") };
  };
  Deno.test.afterEach(async () => {
    if (!started) return;
    const { engine, images } = await started;
    const remove = async (command: string[], names: string[]) =>
      names.length > 0 && await engine.docker([...command, ...names], { check: false });
    await remove(["rm", "--force", "--volumes"], await ids(engine, "ps", "--all", "--quiet"));
    const [volumes, all] = await Promise.all([
      ids(engine, "volume", "ls", "--quiet"),
      ids(engine, "images", "--all", "--quiet"),
      engine.docker(["network", "prune", "--force"]),
    ]);
    await Promise.all([
      remove(["volume", "rm"], volumes),
      remove(["rmi", "--force"], all.filter((id) => !images.includes(id))),
    ]);
  });
  Deno.test.afterAll(async () => await (await started)?.engine[Symbol.asyncDispose]());
  return async () => (await (started ??= start())).engine;
}

/** The engine of the whole run. Other tests use it at the same time, and it may be the developer's own. */
export function sharedEngine(): Promise<DevEngine> {
  const engine = borrowEngine();
  if (engine) return Promise.resolve(engine);
  return Promise.reject(
    new Error("This test needs an engine. Run it as `deno task test FILE`, and keep it outside tests/unit."),
  );
}

/** Whether TEST_PODMAN has put Podman in Docker's place. */
export const ON_PODMAN = chosenPodman() !== undefined;

/** The engines that a test of builds or of the disk repeats on: both image stores, unless one engine was asked for. */
export const ENGINE_KINDS = [chosenPodman() ?? chosenDocker() ?? ["containerd", "classic"] as const].flat();

/** Whether this run's Docker is 20.10, whose CLI has no plugins. */
export const ON_OLDEST = chosenDocker() === "oldest";

/** Declares a test or step that Podman cannot run. There it is reported as ignored, with the reason. */
export function dockerOnly(reason: string, name: string, fn: (t: Deno.TestContext) => Promise<void>) {
  return { name: ON_PODMAN ? `${name} [not on Podman: ${reason}]` : name, ignore: ON_PODMAN, fn };
}

/** `docker system df` fails if the engine drops a snapshot meanwhile, as it does just after a build. */
export function systemDf(engine: DevEngine, ...args: string[]) {
  return waitFor("docker system df", async () => {
    try {
      return await engine.docker(["system", "df", ...args]);
    } catch (error) {
      if (!/snapshot \S+ does not exist/.test(String(error))) throw error;
    }
  }).then(({ stdout }) => stdout);
}
