import { hasCode } from "../base/errors.ts";
import type { EngineApi } from "../engine/api.ts";
import type { Custody } from "../resources/store.ts";
import { killCommand } from "./control.ts";

/** Ends the commands of a daemon that died, or that could not reach the engine to end them, and frees their leases. */
export async function endOrphans(custody: Custody, api: EngineApi): Promise<void> {
  const { registry, clock } = custody;
  await Promise.all(
    registry.leases.all().filter(({ turn }) => !custody.isOpen(turn)).map(async ({ turn, command }) => {
      try {
        if (command) await killCommand(api, command);
        registry.ifWritable(() => registry.leases.release(turn, clock.now()));
      } catch (error) {
        // Its processes may still run, so the lease is left to lapse.
        if (!hasCode(error, "engine.refused")) throw error;
      }
    }),
  );
}
