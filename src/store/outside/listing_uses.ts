// Reads use out of a listing of the engine. That covers what the events cannot: long runs, and the time of a gap.
import * as v from "valibot";
import type { Policy } from "../../config/policy/policy_keys.ts";
import { type Container, type EngineObject, isRunning, type Listing } from "../../engine/objects.ts";
import { isBosnsOwn, isHelper, ownLabels } from "../../model/labels.ts";
import { resourceKey } from "../../model/resource.ts";
import { everyObject } from "../proof.ts";
import type { MetaKey } from "../registry/registry.ts";
import { WATCHED_SINCE } from "../registry/sightings.ts";
import type { ResourceStore } from "../store.ts";
import { isRunByBosn, LastUses, recordUses } from "./uses.ts";

const LAST_LOOK: MetaKey<number> = { name: "last_look_at_others", schema: v.number() };

export function sightingKey({ kind, id }: EngineObject): string {
  return resourceKey(kind, id);
}

/** Whether no bosn has put its labels on the object, be it this one or another. */
export function isUnlabelled(object: EngineObject): boolean {
  return ownLabels(object) === undefined && !isBosnsOwn(object) && !isHelper(object);
}

function startOf({ details }: Container): number {
  return Math.max(0, Date.parse(details?.startedAt ?? "") || 0);
}

/** Brings the sightings up to date with a listing that the registry agrees with. `listedAt` is from before the listing. */
export async function lookAtOthers(
  store: ResourceStore,
  listing: Listing,
  listedAt: number,
  policy: Policy,
): Promise<void> {
  const { registry, clock, lookups, engine: { objects } } = store;
  const now = clock.now();
  const known = new Map(registry.sightings.all().map((sighting) => [sighting.key, sighting]));
  const rowKeys = registry.resources.keysByEngineId();
  const others = everyObject(listing).filter((object) => !rowKeys.has(sightingKey(object)) && isUnlabelled(object));
  const wasWatched = (registry.get(WATCHED_SINCE) ?? Infinity) <= (registry.get(LAST_LOOK) ?? -Infinity);

  const uses = new LastUses();
  for (const object of others) {
    const key = sightingKey(object);
    const sighting = known.get(key);
    // Some engines raise no event for a build, so what has turned up between two looks is taken to be new.
    if (!sighting) uses.add(key, wasWatched ? now : 0);
    // In a gap, another volume may have taken the name.
    const madeAt = object.kind === "volume" && !wasWatched ? Date.parse(object.createdAt ?? "") : NaN;
    if (madeAt > (sighting?.lastUsedAt ?? 0)) uses.add(key, madeAt);
    if (object.kind === "image" && policy.manage === "engine" && !wasWatched && !sighting?.lastUsedAt) {
      uses.add(key, await lookups.imageChangedAt(object) ?? 0);
    }
    if (object.kind === "container" && !isRunning(object) && !(sighting && wasWatched)) {
      const stopped = await objects.container(object.id);
      const { createdAt = 0, stoppedAt = 0 } = stopped?.details ?? {};
      if (stopped) uses.addContainer(stopped, Math.max(createdAt, startOf(stopped), stoppedAt));
    }
  }

  const running = listing.containers.filter((container) => isRunning(container) && !isRunByBosn(container));
  const networks = Map.groupBy(listing.networks ?? [], ({ names }) => names[0]);
  for (const container of running) {
    uses.addContainer(container, now);
    for (const network of container.networks?.flatMap((name) => networks.get(name) ?? []) ?? []) {
      uses.add(sightingKey(network), now);
    }
  }
  recordUses(store, uses);

  const starts = new Map<string, number>();
  for (const { id } of policy.manage === "engine" && policy.max_container_age > 0 ? running : []) {
    const container = await objects.container(id);
    if (container?.details?.hasRestartPolicy === false) starts.set(sightingKey(container), startOf(container));
  }
  const present = new Set([...others.map(sightingKey), ...starts.keys()]);
  registry.ifWritable(() => {
    for (const { key, lastUsedAt, runningSince } of known.values()) {
      if (!present.has(key) && lastUsedAt < listedAt) registry.sightings.forget(key);
      else if (runningSince !== null && !starts.has(key)) registry.sightings.setRunningSince(key, null);
    }
    for (const [key, at] of starts) {
      registry.sightings.record(key, now, now, Infinity);
      registry.sightings.setRunningSince(key, at);
    }
    registry.set(LAST_LOOK, listedAt);
  });
}
