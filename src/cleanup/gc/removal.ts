// Removes one entry of a plan, by the means that its kind needs.
import { SECOND } from "../../base/clock.ts";
import type { Policy } from "../../config/policy/policy_keys.ts";
import type { Listing } from "../../engine/objects.ts";
import { sightingKey } from "../../store/outside/listing_uses.ts";
import { everyObject } from "../../store/proof.ts";
import type { RegistryState } from "../../store/records.ts";
import type { Outcome, RemoveReason } from "../../store/remover.ts";
import type { TrashWishes } from "../../store/trash/trash.ts";
import { SPENT_KEY } from "../buildcache/plan.ts";
import type { CollectorParts } from "./collector.ts";
import type { ResourceFacts } from "./facts.ts";
import { sliceKey } from "./others.ts";

/** `leftAsCache` is given the bytes of each removed image that stay on as build cache, by key. */
export function removing(
  { buildCache, disk, store: { registry, clock, remover } }: CollectorParts,
  { resources: rows, measurement }: RegistryState,
  listing: Listing,
  wishes: TrashWishes & { readonly policy: Policy },
  leftAsCache: Map<string, number> = new Map(),
): (facts: ResourceFacts, reason: RemoveReason) => Promise<Outcome> {
  const resources = new Map(rows.map((resource) => [resource.key, resource]));
  const objects = new Map(everyObject(listing).map((object) => [sightingKey(object), object]));
  const groups = new Map(measurement?.cacheGroups.map((group) => [group.key, group]));
  const slices = new Map(measurement?.builderSlices?.map((slice) => [sliceKey(slice), slice]));
  let spentBytes = groups.get(SPENT_KEY)?.bytes ?? 0;
  const { build_cache: mode, min_age } = wishes.policy;

  return async ({ key, purpose, name, retention, lastUsedAt, others }, reason) => {
    const object = others && objects.get(key);
    if (object) {
      if (object.kind === "image") await disk.releaseImages(object.id);
      return await remover.removeOthers(object, lastUsedAt, reason);
    }
    const resource = resources.get(key);
    if (resource) {
      if (resource.kind === "image") await disk.releaseImages(resource.engineId ?? undefined);
      const outcome = await remover.remove(resource, { by: "plan", reason, asData: retention === "kept" }, wishes);
      // A container takes its anonymous data along, and a replaced sandbox may have been retired since the plan.
      const mayHaveGone = purpose === "unnamed-data" || purpose === "sandbox";
      if (outcome === "leased" && mayHaveGone && !registry.resources.get(key)) return "done";
      // Deleting a BuildKit image frees nothing until the cache that shares its layers goes too.
      if (outcome === "done" && (purpose === "built" || purpose === "image")) {
        const waitingBytes = await buildCache.removeSpent(mode, reason === "pressure");
        leftAsCache.set(key, Math.max(0, waitingBytes - spentBytes));
        spentBytes = waitingBytes;
      }
      return outcome;
    }
    const [group, slice] = [groups.get(key), slices.get(key)];
    if (slice) {
      const idleMs = Math.max(min_age * SECOND, clock.now() - slice.lastUsedAt - 1);
      await remover.trimBuilder(slice.containerId, idleMs, { by: "policy" });
    } else if (!group || await buildCache.remove(group, mode) === "in-use") return "in-use";
    registry.ifWritable(() =>
      registry.history.record({ at: clock.now(), kind: "removed", subject: name, detail: reason })
    );
    return "done";
  };
}
