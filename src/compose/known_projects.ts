// The Compose projects that the engine and the registry know of. `ls`, `scan` and `why` all start from this view.
import type { Container, EngineObject, Listing } from "../engine/objects.ts";
import { COMPOSE_DIRECTORY, COMPOSE_PROJECT } from "../model/labels.ts";
import type { Resource } from "../model/resource.ts";
import { everyObject } from "../store/proof.ts";
import type { Registry } from "../store/registry/registry.ts";

export interface KnownProject {
  readonly name: string;
  /** Every object that Compose has labelled with the project, whoever owns the object. */
  readonly objects: readonly EngineObject[];
  readonly containers: readonly Container[];
  /** The rows of the objects that are bosn's. */
  readonly rows: readonly Resource[];
  /** The directories from which its containers were started. */
  readonly statedDirectories: readonly string[];
  /** Where bosn last saw a call for the project. That is all that is known once its containers have gone. */
  readonly rememberedDirectory: string | undefined;
  readonly hasReservedPorts: boolean;
}

/** Whether `ls` and `status` show the project: it has containers, or bosn keeps something of it. */
export function isListed({ containers, rows, hasReservedPorts }: KnownProject): boolean {
  return containers.length > 0 || rows.length > 0 || hasReservedPorts;
}

/** The name of the object's project. A container that only inherited the label from its image has none. */
export function projectOf({ kind, labels }: EngineObject): string | undefined {
  return kind === "container" && !(COMPOSE_DIRECTORY in labels) ? undefined : labels[COMPOSE_PROJECT] || undefined;
}

/** Returns, by name, each project that has an object, a row or a reserved port. */
export function knownProjects(listing: Listing | undefined, registry: Registry | undefined): Map<string, KnownProject> {
  const objectsOf = Map.groupBy(listing ? everyObject(listing) : [], projectOf);
  const rowsOf = Map.groupBy(registry?.resources.all() ?? [], ({ project }) => project || undefined);
  const remembered = new Map([
    ...registry?.isolation.projects().map(({ project, directory }) => [project, directory] as const) ?? [],
    ...registry?.composeProjects.all().map(({ name, directory }) => [name, directory] as const) ?? [],
  ]);
  const withPorts = registry?.isolation.ports().map(({ project }) => project) ?? [];
  const names = [...objectsOf.keys(), ...rowsOf.keys(), ...withPorts].filter((name) => name !== undefined);
  return new Map([...new Set(names)].map((name) => {
    const objects = objectsOf.get(name) ?? [];
    const containers = objects.filter((object) => object.kind === "container");
    return [name, {
      name,
      objects,
      containers,
      rows: rowsOf.get(name) ?? [],
      statedDirectories: [...new Set(containers.flatMap(({ labels }) => labels[COMPOSE_DIRECTORY] || []))],
      rememberedDirectory: remembered.get(name),
      hasReservedPorts: withPorts.includes(name),
    }];
  }));
}
