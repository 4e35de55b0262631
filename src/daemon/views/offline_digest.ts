import { systemClock } from "../../base/clock.ts";
import { Digester, type Remembered, type StackInputs } from "../../sandbox/digest/inputs.ts";
import type { Stack } from "../../config/manifest/stack.ts";
import type { StatePaths } from "../../base/platform/state_paths.ts";
import { realPath } from "../../store/scope/workspace.ts";

/** Digests without the engine or the daemon. What is known of base images comes from each stack's last build. */
export function offlineDigester(
  paths: StatePaths,
  workspace: string,
): (stack: Stack) => Promise<{ inputs: StackInputs; last?: Remembered }> {
  const digester = new Digester({
    directory: paths.digests,
    exclude: [realPath(paths.root)],
    readOnly: true,
    clock: systemClock,
  });
  const enginePlatform = Deno.build.arch === "aarch64" ? "linux/arm64" : "linux/amd64";
  return async (stack) => {
    const last = await digester.lastBuilt(workspace, stack.name);
    const imageFacts = last?.imageFacts ?? (() => Promise.resolve(undefined));
    return { inputs: await digester.inputs(stack, { enginePlatform, imageFacts }), last };
  };
}
