import { borrowEngine, type DevEngine } from "../../tools/engine/dev_engine.ts";
import { chosenDocker } from "../../tools/engine/engine_programs.ts";
import { chosenPodman } from "../../tools/engine/podman_programs.ts";
import { type PrivateEngine, type PrivateEngineOptions, startPrivateEngine } from "../../tools/engine/mod.ts";
import { waitFor } from "../../tools/engine/wait_for.ts";

export { type DevEngine, type PrivateEngine, startPrivateEngine };

/** For a test that does not depend on the image store. The classic one takes the least processor time. */
export function startQuickEngine(options: PrivateEngineOptions = {}) {
  return startPrivateEngine({ kind: chosenPodman() ?? chosenDocker() ?? "classic", ...options });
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
