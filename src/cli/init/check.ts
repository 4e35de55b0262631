// Tries a proposal as far as can be done without an engine.
import { systemClock } from "../../base/clock.ts";
import { BosnError, hasCode } from "../../base/errors.ts";
import { Digester } from "../../sandbox/digest/inputs.ts";
import { parseManifest } from "../../config/manifest/manifest.ts";
import type { StatePaths } from "../../base/platform/state_paths.ts";
import { declaredBinds } from "../../sandbox/binds.ts";
import { type Proposal, renderManifest } from "./render.ts";

/** Fixes what a key can fix, and adds the rest to the omissions. */
export async function checked(
  proposal: Proposal,
  path: string,
  directory: string,
  paths: StatePaths,
): Promise<Proposal> {
  const digester = new Digester({
    directory: paths.digests,
    exclude: [paths.root],
    readOnly: true,
    clock: systemClock,
  });
  const faultOf = async (name: string): Promise<BosnError | undefined> => {
    const stack = parseManifest(path, renderManifest(proposal), directory).stacks.get(name);
    try {
      declaredBinds(stack?.mounts ?? []);
      if (stack) {
        await digester.inputs(stack, {
          enginePlatform: "linux/amd64",
          imageFacts: () => Promise.resolve(undefined),
        });
      }
    } catch (error) {
      if (error instanceof BosnError) return error;
      throw error;
    }
  };

  const { stack } = proposal;
  if (stack) {
    let fault = await faultOf(stack.name);
    if (hasCode(fault, "dockerfile.unpinned")) {
      stack.set(["allow_unpinned"], true, "An ADD fetches what can change. `bosn up --rebuild` fetches it again.");
      fault = await faultOf(stack.name);
    }
    if (fault) stack.omit(`it will not run yet: ${fault.message} ${fault.next}`);
  }
  return proposal;
}
