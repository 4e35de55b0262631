import { DAY } from "../../base/clock.ts";
import type { Registry } from "./registry.ts";

const QUIET_PERIOD_MS = DAY;

/** Marks registered resources as adopted, which keeps them from expiring for a day. */
export function recordAdoption(registry: Registry, keys: readonly string[], origin: string, now: number): void {
  const { database, leases, history, resources } = registry;
  registry.transaction(() => {
    // Use a new request id, or an earlier `done` or build in the workspace would make these uses look outdated.
    const requestId = leases.open({ pid: Deno.pid, startedAt: null }, "adopt", now);
    for (const key of keys) {
      leases.hold(requestId, key, now);
      database.run("UPDATE uses SET request_id = :requestId WHERE resource = :key", { requestId, key });
      database.run("UPDATE resources SET origin = 'adopted', quiet_until = :until WHERE key = :key", {
        until: now + QUIET_PERIOD_MS,
        key,
      });
      history.record({ at: now, kind: "adopted", subject: resources.get(key)?.name ?? key, detail: `from ${origin}` });
    }
    leases.release(requestId, now);
  });
}

/** A registry keeps its id while anything depends on it. */
export function mayChangeId(registry: Registry): boolean {
  return registry.resources.isEmpty() && registry.leases.all().length === 0;
}
