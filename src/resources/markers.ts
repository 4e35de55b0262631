// Labels cannot change, so a pin or a workspace's hold on data is an empty volume whose own labels say so. The row is
// written first and protects at once. The volume is what outlasts the database.
import type { Objects } from "../engine/objects.ts";
import { createdLabel, isOwnedBy, labelsOf } from "../model/labels.ts";
import { pinName } from "../model/names.ts";
import type { Registry } from "../registry/registry.ts";
import { resourceKey } from "../registry/resources.ts";
import { stackOf } from "../registry/uses.ts";
import { type Pin, unlistedSince } from "./declarations.ts";
import type { ResourceStore } from "./store.ts";
import { workspaceLabels } from "./workspace_labels.ts";

/** Records the pins that only a manifest has so far, and starts or stops the grace of the others. */
export function recordPins({ resources, uses }: Registry, pins: readonly Pin[], now: number): void {
  for (const pin of pins) {
    const { volume, use, statement, marker } = pin;
    if (marker) resources.setUnlistedAt(marker.key, unlistedSince(pin, now) ?? null);
    if (marker || statement !== "pinned") continue;
    const name = pinName(volume, use.workspace, stackOf(use.stack));
    const [key, generation] = [resourceKey("volume", name), use.currentGeneration ?? "unknown"];
    resources.intend({ key, kind: "volume", role: "pin", name, scope: "stack", generation, sandbox: null }, now);
    uses.record(key, use, use.requestId);
  }
}

/** Creates the volume of each marker that has only a row. */
export async function writeMarkers({ registry, locks, clock }: ResourceStore, objects: Objects): Promise<void> {
  const { resources, uses, workspaces } = registry;
  for (const { key, name, generation, state } of [...resources.withRole("pin"), ...resources.withRole("keep")]) {
    if (state !== "creating") continue;
    using _lock = await locks.acquire(key);
    const [use] = uses.on(key);
    const workspace = use && workspaces.get(use.workspace);
    if (!workspace || resources.get(key)?.state !== "creating") continue;
    const metadata = { registry: registry.id, kind: "volume", scope: "stack", generation, name };
    const labels = labelsOf({
      ...metadata,
      ...workspaceLabels(workspace),
      stack: stackOf(use.stack),
      created: createdLabel(clock.now()),
    });
    const volume = await objects.createVolume(name, labels);
    if (isOwnedBy(registry.id, volume)) registry.ifWritable(() => resources.markLive(key, name));
  }
}
