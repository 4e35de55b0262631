// The Compose projects that the engine and the registry know of. `ls`, `scan` and `why` all start from this view.
import { join } from "node:path";
import { exists } from "../base/platform/files.ts";
import type { Container, EngineObject, Listing } from "../engine/objects.ts";
import { COMPOSE_DIRECTORY, COMPOSE_PROJECT } from "../model/labels.ts";
import type { Resource } from "../model/resource.ts";
import { everyObject } from "../store/proof.ts";
import type { Registry } from "../store/registry/registry.ts";
import { isWorktree } from "../store/registry/workspaces.ts";
import { owningCheckout, standsForMain } from "../store/scope/git.ts";
import { whereIs } from "../store/scope/known_workspaces.ts";
import { pathBelow, realPath } from "../store/scope/workspace.ts";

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
export function isListed({ containers, rows }: KnownProject): boolean {
  return containers.length > 0 || rows.length > 0;
}

export interface ProjectWhereabouts {
  readonly directory: string;
  /** The directory of the project's workspace, if bosn keeps something of the project. */
  readonly workspace: string | undefined;
  /** The project's checkout was deleted. Another checkout may be at the same path now. */
  readonly isGone: boolean;
  readonly isWorktree: boolean;
}

export function placeOfProject(
  { rows, statedDirectories, rememberedDirectory }: KnownProject,
  registry: Registry | undefined,
): ProjectWhereabouts {
  const stated = statedDirectories[0] ?? rememberedDirectory;
  const users = [...new Set(rows.flatMap(({ key }) => registry?.uses.on(key) ?? []).map(({ workspace }) => workspace))]
    .flatMap((id) => registry?.workspaces.get(id) ?? []).map((known) => ({ known, ...whereIs(known) }));
  const around = users.filter(({ known, directory }) =>
    stated !== undefined && [known.directory, directory].some((one) => pathBelow(one, realPath(stated)) !== undefined)
  );
  const user = around.find(({ state }) => state !== "gone") ?? around[0] ?? users[0];
  const written = realPath(stated ?? user?.directory ?? "/");
  const hasMoved = user !== undefined && user.state === "present" && pathBelow(user.directory, written) === undefined;
  const directory = hasMoved ? join(user.directory, pathBelow(user.known.directory, written) ?? "") : written;
  const isGone = user?.state === "gone" || !exists(directory);
  const checkout = isGone ? undefined : owningCheckout(directory);
  return {
    directory,
    workspace: user?.directory,
    isGone,
    isWorktree: isGone
      ? user !== undefined && isWorktree(user.known)
      : checkout !== undefined && checkout.linked && !standsForMain(checkout),
  };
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
