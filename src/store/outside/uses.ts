// Records use that did not pass bosn. For bosn's own resources that restarts a clock, and for others' it is a sighting.
import { MINUTE, SECOND } from "../../base/clock.ts";
import type { Container } from "../../engine/objects.ts";
import { bosnLabelsOf, isFromDoor, isHelper, type Labelled } from "../../model/labels.ts";
import { resourceKey } from "../../model/resource.ts";
import type { ResourceStore } from "../store.ts";

/** Uses that are closer together than this are one spell, unless `min_age` is shorter. */
const SPELL_PAUSE_MS = 10 * MINUTE;

/** The times at which objects were last used, by `KIND:ID`. */
export class LastUses extends Map<string, number> {
  add(key: string, at: number): void {
    this.set(key, Math.max(at, this.get(key) ?? 0));
  }

  /** Networks are left out, since a listing names them. Their own events tell of their use. */
  addContainer({ id, imageId, volumes }: Container, at: number): void {
    this.add(resourceKey("container", id), at);
    this.add(resourceKey("image", imageId), at);
    for (const name of volumes) this.add(resourceKey("volume", name), at);
  }
}

/** Whether bosn runs the container for itself. A sandbox idles between commands, so that it runs is no use. */
export function isRunByBosn(container: Labelled): boolean {
  const metadata = bosnLabelsOf(container.labels);
  const isSandbox = metadata?.kind === "container" && !isFromDoor(metadata) &&
    container.names.includes(metadata.name ?? "");
  return isSandbox || isHelper(container);
}

export function recordUses({ registry, clock, policy }: ResourceStore, uses: LastUses): void {
  if (uses.size === 0) return;
  const now = clock.now();
  const pauseMs = Math.min(SPELL_PAUSE_MS, policy().min_age * SECOND);
  registry.ifWritable(() => {
    const rowKeys = registry.resources.keysByEngineId();
    for (const [key, at] of uses) {
      const own = rowKeys.get(key);
      if (own === undefined) registry.sightings.record(key, Math.min(at, now), now, pauseMs);
      else if (at > 0) registry.resources.seenInUse(own, Math.floor(Math.min(at, now)));
    }
  });
}
