// Makes a Compose project that was started without the door ours. Its objects keep their labels, so each is known by its
// id, and a named volume by its creation time too.
import { isAbsolute, join } from "node:path";
import type { EngineObject, Listing } from "../engine/objects.ts";
import { RANDOM_NAME } from "../model/decode.ts";
import { COMPOSE_DIRECTORY, COMPOSE_PROJECT, COMPOSE_VOLUME, ownLabels } from "../model/labels.ts";
import { isMadeUp } from "../model/names.ts";
import { CLIENTS } from "../model/owner.ts";
import { type NewResource, newResource, resourceKey, UNLABELLED } from "../model/resource.ts";
import type { Policy } from "../config/policy/policy_keys.ts";
import { recordAdoption } from "../store/registry/adoption.ts";
import type { Registry } from "../store/registry/registry.ts";
import { isWorktree } from "../store/registry/workspaces.ts";
import { noteMounts } from "../store/observations.ts";
import { matchObjects } from "../store/proof.ts";
import { registerObject } from "../store/rows.ts";
import { recordWorkspace } from "../store/scope/known_workspaces.ts";
import { locate, pathBelow, realPath, workspaceInCheckout } from "../store/scope/workspace.ts";
import { mainCheckoutSharing } from "./checkouts.ts";
import { projectNameIn } from "./files.ts";

export interface FoundProject {
  readonly name: string;
  readonly directory: string;
}

/** Finds the projects whose containers name an existing directory at or below one of `roots`. */
export function projectsBelow({ containers }: Listing, roots: readonly string[]): FoundProject[] {
  const stated = new Set(
    containers.map(({ labels }) => JSON.stringify([labels[COMPOSE_PROJECT], labels[COMPOSE_DIRECTORY]])),
  );
  return [...stated].flatMap((pair) => {
    const [name, path] = JSON.parse(pair) as (string | null)[];
    const directory = name && path && isAbsolute(path) && locate(path)?.exists ? realPath(path) : undefined;
    return name && directory && roots.some((root) => pathBelow(root, directory) !== undefined)
      ? [{ name, directory }]
      : [];
  });
}

/** After `compose down` only volumes are left, which have the project's name and no directory. */
export function projectsLeftBy({ containers, volumes }: Listing, directory: string): FoundProject[] {
  const names = new Set(volumes.flatMap(({ labels }) => labels[COMPOSE_PROJECT] ?? []));
  return [...names].filter((name) => name === projectNameIn(directory))
    .filter((name) => !containers.some(({ labels }) => labels[COMPOSE_PROJECT] === name && COMPOSE_DIRECTORY in labels))
    .map((name) => ({ name, directory }));
}

function resourceOf(object: EngineObject, project: string, inWorktree: boolean): NewResource {
  const { kind, id, labels, names: [name = id] } = object;
  const traits = { key: resourceKey(kind, id), origin: "adopted", proof: "id" } as const;
  if (object.kind === "container") {
    return newResource("service", name, UNLABELLED, {
      ...traits,
      evidence: { worktreeProject: inWorktree || undefined },
    });
  }
  if (object.kind !== "volume") return newResource(object.kind, name, UNLABELLED, traits);
  if (RANDOM_NAME.test(id)) return newResource("unnamed-data", id, UNLABELLED, traits);
  // Other checkouts may have used a volume with a fixed name before bosn could see it.
  const isFixed = !isMadeUp(id, project) || undefined;
  const evidence = { composeKey: labels[COMPOSE_VOLUME], fixedName: isFixed, outlived: isFixed };
  return newResource("data", id, String(object.createdAt), { ...traits, proof: "created", evidence });
}

/** Returns the names of what became ours. External volumes, and what any bosn has already, are left out. */
export function adoptProject(
  registry: Registry,
  listing: Listing,
  { name: project, directory }: FoundProject,
  now: number,
): string[] {
  const { resources, uses } = registry;
  const isMember = ({ labels }: EngineObject): boolean => labels[COMPOSE_PROJECT] === project;
  const containers = listing.containers.filter((one) => isMember(one) && COMPOSE_DIRECTORY in one.labels);
  const mounted = new Set(containers.flatMap(({ volumes }) => volumes));
  const members = [
    ...containers,
    ...listing.volumes.filter((volume) => isMember(volume) || (mounted.has(volume.id) && RANDOM_NAME.test(volume.id))),
    ...listing.networks?.filter(isMember) ?? [],
    ...listing.images.filter((image) => isMember(image) && containers.some(({ imageId }) => imageId === image.id)),
  ];
  const ours = new Set(matchObjects(resources.all(), listing, registry.id).values());
  // Without its creation time, a named volume could not be told from a later one of the same name.
  const isProvable = (object: EngineObject): boolean => object.kind !== "volume" || Boolean(object.createdAt);
  const fresh = members.filter((object) => !ours.has(object) && !ownLabels(object) && isProvable(object));
  const workspace = recordWorkspace(registry, workspaceInCheckout(directory));
  const main = mainCheckoutSharing(workspace, directory, project);
  const owner = main === undefined ? workspace : recordWorkspace(registry, main);
  return registry.transaction(() => {
    const keys = fresh.flatMap((object) => {
      const resource = resourceOf(object, project, isWorktree(owner));
      if (!registerObject(registry, resource, object.id, now)) return [];
      resources.describe(resource.key, { project: object.kind === "image" ? "" : project, keeper: null });
      if (object.kind === "image") resources.rename(resource.key, resource.name, object.names);
      uses.record(resource.key, { workspace: owner.id, stack: CLIENTS }, 0);
      return [resource.key];
    });
    for (const container of containers) noteMounts(registry, container);
    if (keys.length > 0) recordAdoption(registry, keys, `the Compose project ${project}`, now);
    // A second directory with the same project shares its data, which must outlast the first.
    for (const { key } of resources.ofProject(project)) {
      if (uses.on(key).every((use) => use.workspace !== workspace.id)) {
        uses.record(key, { workspace: workspace.id, stack: CLIENTS }, registry.leases.newRequestId(now));
      }
    }
    return keys.flatMap((key) => resources.get(key)?.name ?? []);
  });
}

export function adoptUnder(registry: Registry, listing: Listing, policy: Policy, home: string, now: number): void {
  const roots = policy.adopt_under.map((path) => realPath(path.startsWith("~") ? join(home, path.slice(1)) : path));
  for (const project of roots.length > 0 ? projectsBelow(listing, roots) : []) {
    adoptProject(registry, listing, project, now);
  }
}
