// Reads the rows that a decision needs, as one consistent copy.
import { HELD_DOORS } from "./registry/doors.ts";
import type { LeaseRow } from "./registry/leases.ts";
import { MEASUREMENT, type Measurement } from "./registry/measurement.ts";
import type { Registry } from "./registry/registry.ts";
import type { ClaimRecords } from "./claims.ts";
import { type Sighting, WATCHED_SINCE } from "./registry/sightings.ts";

/** The registry at one instant. */
export interface RegistryState extends ClaimRecords {
  readonly leases: readonly LeaseRow[];
  readonly holds: readonly { readonly resource: string; readonly lease: number }[];
  readonly measurement?: Measurement;
  readonly sightings: readonly Sighting[];
  /** Since when the engine's events have been followed without a gap. Undefined if they are not. */
  readonly watchedSince?: number;
  /** The owner names of the clients whose doors are open. */
  readonly openOwners: readonly string[];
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
    sightings: registry.sightings.all(),
    watchedSince: registry.get(WATCHED_SINCE) ?? undefined,
    openOwners: registry.get(HELD_DOORS)?.map(({ owner }) => owner.stack) ?? [],
  }));
}
