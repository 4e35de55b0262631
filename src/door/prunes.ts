// The door answers a prune itself, in the engine's form, and never passes one on.
import { totalBytes } from "../base/units.ts";
import type { EngineObject } from "../engine/objects.ts";
import { type ResourceFacts, yieldsToPrune } from "../gc/plan.ts";
import { matchObjects } from "../resources/proof.ts";
import { type Answer, type Exchange, jsonAnswer } from "./exchange.ts";
import { type Prunable, selectionOf } from "./prune_filters.ts";
import type { DoorRequest } from "./request.ts";

const PRUNES: Readonly<Record<string, { readonly kind: ResourceFacts["kind"]; readonly field: string }>> = {
  "/containers/prune": { kind: "container", field: "ContainersDeleted" },
  "/volumes/prune": { kind: "volume", field: "VolumesDeleted" },
  "/networks/prune": { kind: "network", field: "NetworksDeleted" },
  "/images/prune": { kind: "image", field: "ImagesDeleted" },
  "/build/prune": { kind: "build-cache", field: "CachesDeleted" },
};

const STREAMED_PRUNE_MINOR = 56;

export async function prune(exchange: Exchange, request: DoorRequest): Promise<Answer> {
  const { store } = request;
  await exchange.text();
  const asked = PRUNES[exchange.path];
  if (!asked) return jsonAnswer(404, { message: "bosn passes no prune on to the engine, and does not know this one" });
  const { kind, field } = asked;
  const minor = exchange.minor ?? store.engine.api.minor;
  const selection = selectionOf(kind, exchange.query.get("filters"), minor, store.clock.now());
  if ("refusal" in selection) return jsonAnswer(400, { message: selection.refusal });

  const { removed, seen } = await pruneCaches(request, kind, selection.matches);
  const entries = removed.flatMap((facts) => entriesOf(facts, seen.get(facts.key)));
  const space = kind === "network" ? {} : { SpaceReclaimed: Math.round(totalBytes(removed)) };
  const report = { [field]: entries.length > 0 ? entries : null, ...space };
  if (minor < STREAMED_PRUNE_MINOR || !exchange.isSet("stream")) return jsonAnswer(200, report);
  // A stream of progress lines that has only its last, the report.
  return { ...jsonAnswer(200, { aux: report }), headers: new Map([["content-type", "application/jsonl"]]) };
}

/** Removes the idle caches of one kind that only the caller's workspace has used. `seen` has their objects, by key. */
export async function pruneCaches(
  { collector, policy, caller }: DoorRequest,
  kind: ResourceFacts["kind"],
  matches: (one: Prunable) => boolean,
): Promise<{ removed: ResourceFacts[]; seen: Map<string, EngineObject> }> {
  const seen = new Map<string, EngineObject>();
  const removed = await collector.prune(
    policy,
    caller.workspace.id,
    (inventory, { resources, uses, registryId, measurement }, listing) => {
      for (const [key, object] of matchObjects(resources, listing, registryId)) seen.set(key, object);
      const rows = new Map(resources.map((row) => [row.key, row]));
      const usesOf = Map.groupBy(uses, ({ resource }) => resource);
      const builders = new Map(measurement?.cacheGroups.map(({ key, builder }) => [key, builder?.workspace]));
      return inventory.filter((facts) => {
        const [row, object] = [rows.get(facts.key), seen.get(facts.key)];
        const users = row
          ? (usesOf.get(facts.key) ?? []).map(({ workspace }) => workspace)
          : [builders.get(facts.key) ?? ""];
        return facts.kind === kind && yieldsToPrune(facts, users, caller.workspace.id) && matches({
          labels: object?.labels ?? {},
          createdAt: row?.createdAt ?? facts.lastUsedAt,
          nameless: kind === "image" ? object?.names.length === 0 : row?.purpose === "unnamed-data",
        });
      });
    },
  );
  return { removed, seen };
}

function entriesOf({ name }: ResourceFacts, object: EngineObject | undefined): unknown[] {
  if (object?.kind === "image") return [...object.names.map((tag) => ({ Untagged: tag })), { Deleted: object.id }];
  return [object?.kind === "container" ? object.id : name];
}
