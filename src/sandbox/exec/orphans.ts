import { hasCode } from "../../base/errors.ts";
import type { ResourceStore } from "../../store/store.ts";
import { killCommand } from "./control.ts";

/** Ends the commands of a daemon that died, or that could not reach the engine to end them, and frees their leases. */
export async function endOrphans(store: ResourceStore): Promise<void> {
  const { registry, clock, engine: { api } } = store;
  await Promise.all(
    registry.leases.all().filter(({ requestId }) => !store.isOpen(requestId)).map(async ({ requestId, command }) => {
      try {
        if (command) await killCommand(api, command);
        registry.ifWritable(() => registry.leases.release(requestId, clock.now()));
      } catch (error) {
        // The command's processes may still run, so its lease is left to lapse.
        if (!hasCode(error, "engine.refused")) throw error;
      }
    }),
  );
}
