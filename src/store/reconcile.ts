// Makes the registry agree with the engine, whatever crashed or was done behind our back.
import type { EngineObject, Listing } from "../engine/objects.ts";
import { decodeResource, unnamedVolumesOf } from "../model/decode.ts";
import { type BosnLabels, CREATION_LABEL, isOwnedBy, ownLabels } from "../model/labels.ts";
import { pinnedVolume } from "../model/names.ts";
import { isMarker, isUsedWithoutLease, type NewResource, type Resource, resourceKey } from "../model/resource.ts";
import { REMOVED_BY_USER } from "./registry/history.ts";
import type { Registry } from "./registry/registry.ts";
import { subjectOf } from "./keeping.ts";
import { everyObject, heldBy, matchObjects } from "./proof.ts";
import type { RegistryState } from "./records.ts";
import { recordUseInLabels } from "./workspace_labels.ts";

export interface Differences {
  /** Labelled as ours, with no row. */
  readonly unregistered: readonly {
    readonly object: EngineObject;
    readonly metadata: BosnLabels;
    readonly resource: NewResource;
  }[];
  /** Made, though the daemon did not see it happen. */
  readonly arrived: readonly { readonly resource: Resource; readonly object: EngineObject }[];
  readonly vanished: readonly Resource[];
  /** Markers that are still needed, though their volumes are gone. */
  readonly unmarked: readonly Resource[];
  /** Running services and what they use. No lease marks that time as use. */
  readonly busy: readonly Resource[];
}

/**
 * The engine stores a committed image first and tags it afterwards. If it dies in between, the image has only its
 * labels. They name a random tag that never existed, so no other image can have inherited them.
 */
function untaggedCommitOf(resource: Resource, { images }: Listing, registryId: string): EngineObject | undefined {
  const { purpose, engineId, name } = resource;
  if (engineId !== null || (purpose !== "pack" && purpose !== "snapshot")) return undefined;
  const found = images.filter((image) =>
    image.names.length === 0 && isOwnedBy(registryId, { ...image, names: [name] })
  );
  return found.length === 1 ? found[0] : undefined;
}

/** Finds where the registry and the engine differ. `records` must have been read before the listing was asked for, or a new object would seem to have vanished. */
export function compare(records: RegistryState, listing: Listing): Differences {
  const objects = matchObjects(records.resources, listing, records.registryId);
  for (const resource of records.resources.filter(({ key }) => !objects.has(key))) {
    const image = untaggedCommitOf(resource, listing, records.registryId);
    if (image) objects.set(resource.key, image);
  }
  const registered = new Set(objects.values());
  const leased = new Set(records.holds.map(({ resource }) => resource));
  const idle = records.resources.filter(({ key }) => !leased.has(key));
  // Someone's `docker volume prune` takes the empty marker and may leave the data, which must stay protected.
  const used = new Set(records.uses.map(({ resource }) => resource));
  const subjects = new Set(records.resources.filter(({ key }) => objects.has(key)).map(subjectOf));
  const hasVolume = (name: string | undefined): boolean =>
    name !== undefined && objects.has(resourceKey("volume", name));
  const isNeeded = ({ key, purpose, name, generation, state }: Resource): boolean =>
    used.has(key) &&
    (purpose === "pin"
      ? hasVolume(pinnedVolume(name))
      : purpose === "keep" && state !== "removing" && subjects.has(generation));
  const missing = idle.filter(({ key }) => !objects.has(key));
  const services = new Set(
    records.resources.flatMap(({ purpose, engineId }) => purpose === "service" ? [engineId] : []),
  );
  const held = new Set(
    listing.containers.filter(({ state, id }) => state === "running" && services.has(id))
      .flatMap((container) => [`container:${container.id}`, ...heldBy(container)]),
  );
  return {
    busy: idle.filter(({ kind, engineId, name }) => held.has(`${kind}:${engineId}`) || held.has(`${kind}:${name}`)),
    unregistered: everyObject(listing).flatMap((object) => {
      const metadata = ownLabels(object);
      return metadata?.registry === records.registryId && !registered.has(object)
        ? [{ object, metadata, resource: decodeResource(object, metadata) }]
        : [];
    }),
    arrived: idle.flatMap((resource) => {
      const object = objects.get(resource.key);
      return object && (resource.state === "creating" || resource.engineId !== object.id) ? [{ resource, object }] : [];
    }),
    vanished: missing.filter((resource) => !isNeeded(resource)),
    unmarked: missing.filter(isNeeded),
  };
}

export function reconcile(registry: Registry, differences: Partial<Differences>, now: number): void {
  const { unregistered = [], arrived = [], vanished = [], unmarked = [], busy = [] } = differences;
  const { resources, history } = registry;
  registry.ifWritable(() => {
    for (const resource of vanished.filter((row) => resources.isUntouched(row))) {
      resources.forget(resource.key);
      if (resource.state === "live" && history.lastOf(resource.name)?.kind !== REMOVED_BY_USER) {
        history.record({ at: now, kind: "vanished", subject: resource.name, detail: "not by bosn" });
      }
    }
    for (const row of unmarked) if (resources.isUntouched(row)) resources.setState(row.key, "creating");
    for (const { key } of busy) resources.seenInUse(key, now);
    for (const { resource, object } of arrived) {
      if (resources.isUntouched(resource)) resources.markLive(resource.key, object.id);
    }
    const creations = new Map(registry.creations.all().map((creation) => [creation.id, creation]));
    for (const { object, metadata, resource } of unregistered) {
      // How long it has been idle is lost, so its clock starts afresh.
      if (!resources.intend(resource, now)) continue;
      resources.markLive(resource.key, object.id);
      const creationId = object.labels[CREATION_LABEL];
      const creation = creationId === undefined ? undefined : creations.get(creationId);
      // Otherwise it may be newer than all that the registry remembers, so no earlier `done` counts against data.
      const isData = isUsedWithoutLease(resource) || isMarker(resource);
      const requestId = creation?.requestId ?? (isData ? registry.leases.newRequestId(now) : 0);
      recordUseInLabels(registry, resource.key, metadata, requestId);
      if (creation?.kind === object.kind) registry.creations.end(creation.id);
      if (creation?.namedVolumes && object.kind === "container") {
        for (const volume of unnamedVolumesOf(object, creation.namedVolumes, resource.evidence)) {
          if (!resources.intend(volume, now)) continue;
          resources.markLive(volume.key, volume.name);
          recordUseInLabels(registry, volume.key, metadata, requestId);
        }
      }
      history.record({ at: now, kind: "recovered", subject: resource.name, detail: "from its labels" });
    }
  });
}
