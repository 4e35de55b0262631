// The door answers a prune itself, in the engine's form, and never passes one on.
import { plural } from "../base/text.ts";
import { totalBytes } from "../base/units.ts";
import { type EngineObject, isRunning, type Listing, nameOf } from "../engine/objects.ts";
import { yieldsToPrune } from "../cleanup/gc/plan.ts";
import type { ResourceFacts } from "../cleanup/gc/facts.ts";
import { RANDOM_NAME } from "../model/decode.ts";
import { isHelper, SETTINGS_LABEL } from "../model/labels.ts";
import { isMarkerName, shortName } from "../model/names.ts";
import { resourceKey } from "../model/resource.ts";
import { everyObject, heldBy, matchObjects } from "../store/proof.ts";
import type { ResourceStore } from "../store/store.ts";
import { type Answer, type Exchange, jsonAnswer } from "./exchange.ts";
import { type Prunable, selectionOf } from "./prune_filters.ts";
import { type DoorRequest, trashWishesOf } from "./request.ts";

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
  if (request.report) {
    request.report.notes.push(...sparedNotes(kind, await store.engine.objects.list(), selection.matches, store));
  }
  const entries = removed.flatMap((facts) => entriesOf(facts, seen.get(facts.key)));
  const space = kind === "network" ? {} : { SpaceReclaimed: Math.round(totalBytes(removed)) };
  const report = { [field]: entries.length > 0 ? entries : null, ...space };
  if (minor < STREAMED_PRUNE_MINOR || !exchange.isSet("stream")) return jsonAnswer(200, report);
  // A stream of progress lines that has only its last, the report.
  return { ...jsonAnswer(200, { aux: report }), headers: new Map([["content-type", "application/jsonl"]]) };
}

const SPARED_NAMES_SHOWN = 3;

/** Says what Docker's own prune would have taken of the objects that are left. */
function sparedNotes(
  kind: ResourceFacts["kind"],
  listing: Listing,
  matches: (one: Prunable) => boolean,
  { registry }: ResourceStore,
): string[] {
  const holders = listing.containers.filter((container) => kind !== "network" || isRunning(container));
  const held = new Set([...holders.flatMap(heldBy), ...listing.images.map(({ parentId }) => `image:${parentId}`)]);
  const spared = everyObject(listing).filter((object) => {
    const { id, names, labels } = object;
    const isInUse = isRunning(object) || [id, ...names].some((handle) => held.has(`${object.kind}:${handle}`));
    const isOurOwn = isHelper(object) || SETTINGS_LABEL in labels || isMarkerName(id);
    const hasOptions = object.kind === "volume" && Object.keys(object.options ?? {}).length > 0;
    const createdAt = registry.resources.get(resourceKey(object.kind, id))?.createdAt ?? 0;
    const nameless = object.kind === "image" ? names.length === 0 : RANDOM_NAME.test(id);
    return object.kind === kind && !isInUse && !isOurOwn && !hasOptions && matches({ labels, createdAt, nameless });
  });
  if (spared.length === 0) return [];
  const names = spared.slice(0, SPARED_NAMES_SHOWN).map((object) => shortName(nameOf(object)));
  const more = spared.length > names.length ? `, and ${spared.length - names.length} more` : "";
  return [
    `the prune spared ${plural(spared.length, kind)} that Docker's would take (${names.join(", ")}${more}). ` +
    "A prune takes only this checkout's caches and leftovers; remove the rest by name, or with `bosn clean`.",
  ];
}

/** Removes what a prune of one kind may take for the caller's workspace. `seen` has their objects, by key. */
export async function pruneCaches(
  request: DoorRequest,
  kind: ResourceFacts["kind"],
  matches: (one: Prunable) => boolean,
): Promise<{ removed: ResourceFacts[]; seen: Map<string, EngineObject> }> {
  const { collector, caller } = request;
  const seen = new Map<string, EngineObject>();
  const removed = await collector.prune(
    trashWishesOf(request),
    caller.workspace.id,
    (inventory, { resources, uses, registryId, measurement }, listing) => {
      for (const [key, object] of matchObjects(resources, listing, registryId)) seen.set(key, object);
      const rows = new Map(resources.map((row) => [row.key, row]));
      const usesOf = Map.groupBy(uses, ({ resource }) => resource);
      const builders = new Map(measurement?.cacheGroups.map(({ key, builder }) => [key, builder?.workspace]));
      return inventory.filter((facts) => {
        const row = rows.get(facts.key);
        const object = seen.get(facts.key);
        const users = row
          ? (usesOf.get(facts.key) ?? []).map(({ workspace }) => workspace)
          : [builders.get(facts.key)].filter((builder) => builder !== undefined);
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
