// Starts the router as a process of its own.
import { within } from "../../base/abort.ts";
import { SECOND } from "../../base/clock.ts";
import type { Host } from "../../base/platform/host.ts";
import { currentInstallation, selfCommand, withoutInheritedFiles } from "../../base/platform/self.ts";
import type { StatePaths } from "../../base/platform/state_paths.ts";

const STARTS_WITHIN_MS = 15 * SECOND;

let starting: Promise<void> | undefined;

/** Resolves when the router holds its ports, or has exited because another one runs. */
export function startRouter(paths: StatePaths, host: Host): Promise<void> {
  return starting ??= spawn(paths, host).finally(() => starting = undefined);
}

async function spawn({ root }: StatePaths, host: Host): Promise<void> {
  const self = selfCommand(currentInstallation(), ["__daemon", "--router", "--state-dir", root]);
  const [program = "", ...args] = withoutInheritedFiles(host, self);
  const streams = { stdin: "null", stdout: "piped", stderr: "null" } as const;
  const child = new Deno.Command(program, { args, cwd: root, detached: true, ...streams }).spawn();
  const output = child.stdout.getReader();
  try {
    await within(STARTS_WITHIN_MS, output.read(), () => new Error("the port router did not start in time"));
  } finally {
    await output.cancel();
    child.unref();
  }
}
