// Reads the rows that a decision needs, as one consistent copy.
import type { LeaseRow } from "./registry/leases.ts";
import { MEASUREMENT, type Measurement } from "./registry/measurement.ts";
import type { Registry } from "./registry/registry.ts";
import type { ClaimRecords } from "./claims.ts";

/** The registry at one instant. */
export interface RegistryState extends ClaimRecords {
  readonly leases: readonly LeaseRow[];
  readonly holds: readonly { readonly resource: string; readonly lease: number }[];
  readonly measurement?: Measurement;
}

export function readRecords(registry: Registry): RegistryState {
  return registry.transaction(() => ({
    registryId: registry.id,
    resources: registry.resources.all(),
    uses: registry.uses.all(),
    workspaces: registry.workspaces.all(),
    sandboxes: registry.sandboxes.all(),
    leases: registry.leases.all(),
    holds: registry.leases.holds(),
    measurement: registry.get(MEASUREMENT),
  }));
}
