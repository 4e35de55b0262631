// The ways in which code outside the store may add or drop a resource's row. A layers test holds it to these.
import type { NewResource } from "../model/resource.ts";
import type { Registry } from "./registry/registry.ts";

/** Gives a row to an object that exists. Returns false, and changes nothing, if its key has a row already. */
export function registerObject({ resources }: Registry, resource: NewResource, engineId: string, now: number): boolean {
  if (!resources.intend(resource, now)) return false;
  resources.markLive(resource.key, engineId);
  return true;
}

/** Records that the object of a claimed row exists now. */
export function confirmObject({ resources }: Registry, key: string, engineId: string): void {
  resources.markLive(key, engineId);
}

/** Drops the row of an object that the caller has seen to be gone. */
export function forgetRemoved({ resources }: Registry, key: string): void {
  resources.forget(key);
}

/**
 * Drops the row of an earlier object with that name, and lets `write` add the new one. The leases on the name carry
 * over, since their requests are about to use whatever has it.
 */
export function replaceRow(registry: Registry, key: string, now: number, write: () => void): void {
  const { resources, leases } = registry;
  registry.transaction(() => {
    const holders = leases.holdersOf(key);
    resources.forget(key);
    write();
    if (resources.get(key)) { for (const requestId of holders) leases.hold(requestId, key, now); }
  });
}
