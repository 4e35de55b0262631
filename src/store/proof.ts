// Decides whether an object in the engine is the one that a row describes.
import type { Container, EngineObject, Listing } from "../engine/objects.ts";
import { typedGeneration } from "../model/generation.ts";
import { bosnLabelsOf, ownLabels } from "../model/labels.ts";
import type { Resource } from "../model/resource.ts";

/** Whether the engine's own account of an object shows it to be the one in our row. A name alone proves nothing. */
export function isProven(resource: Resource, object: EngineObject, registryId: string): boolean {
  if (object.kind !== resource.kind) return false;
  // Such an object can take no labels. Its id was recorded when bosn made it, and the engine never reuses an id.
  if (resource.proof === "id") return object.id === resource.engineId;
  const generation = typedGeneration(resource);
  // A volume's id is its name, which may have been used again.
  if (generation.is === "creation-time") {
    return object.kind === "volume" && object.id === resource.engineId && object.createdAt === generation.createdAt;
  }
  if (generation.is === "nonce") {
    const metadata = bosnLabelsOf(object.labels);
    return object.id === resource.engineId && metadata?.registry === registryId &&
      metadata.generation === generation.nonce;
  }
  // An image that lost its tag is still ours by its id.
  const names = object.kind === "image" && object.id === resource.engineId ? [resource.name] : object.names;
  return names.includes(resource.name) && ownLabels({ ...object, names })?.registry === registryId;
}

export function everyObject({ containers, volumes, images, networks = [] }: Listing): EngineObject[] {
  return [...containers, ...volumes, ...images, ...networks];
}

/** What a container keeps from being removed, as `kind:handle`. A network's handle may be its name. */
export function heldBy({ imageId, volumes, networks = [] }: Container): string[] {
  return [`image:${imageId}`, ...volumes.map((name) => `volume:${name}`), ...networks.map((name) => `network:${name}`)];
}

export function hasOthersTag({ proof, name, tags }: Resource, image: EngineObject): boolean {
  return image.names.some((tag) => proof === "name" ? tag !== name : !tags.includes(tag));
}

/** The object of each row that has one, by the row's key. */
export function matchObjects(
  resources: readonly Resource[],
  listing: Listing,
  registryId: string,
): Map<string, EngineObject> {
  const index = new Map(
    everyObject(listing).flatMap((object) =>
      [object.id, ...object.names].map((handle) => [`${object.kind}:${handle}`, object])
    ),
  );
  return new Map(resources.flatMap((resource) => {
    const object = [resource.engineId, resource.name].map((handle) => index.get(`${resource.kind}:${handle}`))
      .find((candidate) => candidate && isProven(resource, candidate, registryId));
    return object ? [[resource.key, object]] : [];
  }));
}

export interface Census {
  readonly owned: readonly EngineObject[];
  /** By the id of the registry that made them. */
  readonly foreign: ReadonlyMap<string, readonly EngineObject[]>;
  readonly unlabeled: readonly EngineObject[];
}

export function census(listing: Listing, matched: ReadonlyMap<string, EngineObject>, registryId: string): Census {
  const registered = new Set(matched.values());
  const registryOf = (object: EngineObject): string | undefined => {
    if (registered.has(object)) return registryId;
    const metadata = bosnLabelsOf(object.labels);
    // Python bosn wrote no name. That is enough to count an object as another's, though not to claim one.
    const another = metadata?.kind === object.kind && metadata.name === undefined && metadata.registry !== registryId;
    return another ? metadata.registry : ownLabels(object)?.registry;
  };
  const groups = Map.groupBy(everyObject(listing), registryOf);
  const foreign = new Map(
    [...groups].flatMap(([id, objects]) => id === undefined || id === registryId ? [] : [[id, objects]]),
  );
  return {
    owned: groups.get(registryId) ?? [],
    foreign,
    unlabeled: groups.get(undefined)?.filter(({ kind }) => kind !== "network") ?? [],
  };
}
