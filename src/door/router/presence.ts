// Whether the router is needed and whether it runs. Every bosn command asks, so this file loads no library.
import { attempt } from "../../base/errors.ts";
import { exists } from "../../base/platform/files.ts";
import type { Host } from "../../base/platform/host.ts";
import { load } from "../../base/platform/load.ts";
import type { StatePaths } from "../../base/platform/state_paths.ts";

/** The router holds its lock for as long as it lives. */
export function isRouterRunning(paths: StatePaths): boolean {
  using lock = attempt(() => Deno.openSync(paths.routerLock));
  return lock !== undefined && !lock.tryLockSync(false);
}

/** Starts the router if a container needs it and it is not running, as after a crash or a reboot. */
export async function reviveRouter(paths: StatePaths, host: Host): Promise<void> {
  if (!attempt(() => exists(paths.routerOrder)) || isRouterRunning(paths)) return;
  const { startRouter } = await load<typeof import("./start.ts")>("door/router/start.ts");
  await startRouter(paths, host).catch(() => {});
}
