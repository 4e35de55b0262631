// Labels cannot change, so a pin or a workspace's hold on data is an empty volume whose own labels say so. The row is
// written first and protects at once. The volume is what outlasts the database.
import { isOwnedBy } from "../model/labels.ts";
import { pinName } from "../model/names.ts";
import { stackOf } from "../model/owner.ts";
import { newResource } from "../model/resource.ts";
import type { Registry } from "./registry/registry.ts";
import { type Pin, unlistedSince } from "./declarations.ts";
import type { ResourceStore } from "./store.ts";

/** Gives a row to each pin that only a manifest has so far. For a pin that has a row, records since when no manifest lists it. */
export function recordPins({ resources, uses }: Registry, pins: readonly Pin[], now: number): void {
  for (const pin of pins) {
    const { volume, use, statement, marker } = pin;
    if (marker) resources.setUnlistedAt(marker.key, unlistedSince(pin, now) ?? null);
    if (marker || statement !== "pinned") continue;
    const name = pinName(volume, use.workspace, stackOf(use.stack));
    const resource = newResource("pin", name, use.currentGeneration ?? "unknown");
    resources.intend(resource, now);
    uses.record(resource.key, use, use.requestId);
  }
}

/** Creates the volume of each marker that has only a row. */
export async function writeMarkers(store: ResourceStore): Promise<void> {
  const { registry, locks, engine: { objects } } = store;
  const { resources, uses, workspaces } = registry;
  for (const marker of [...resources.withPurpose("pin"), ...resources.withPurpose("keep")]) {
    const { key, name, state } = marker;
    if (state !== "creating") continue;
    using _lock = await locks.acquire(key);
    const [use] = uses.on(key);
    const workspace = use && workspaces.get(use.workspace);
    if (!workspace || resources.get(key)?.state !== "creating") continue;
    const volume = await objects.createVolume(name, store.labelsFor(marker, workspace, use.stack));
    if (isOwnedBy(registry.id, volume)) registry.ifWritable(() => resources.markLive(key, name));
  }
}
