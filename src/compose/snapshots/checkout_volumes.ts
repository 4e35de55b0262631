// Finds the volumes of one checkout's Compose projects and stacks, and whether each is that checkout's alone.

import { BosnError } from "../../base/errors.ts";
import { checkoutRootOf, checkoutsUsing, mainCheckoutSharing } from "../checkouts.ts";
import { findProject, type ProjectPlace, usualName } from "../files.ts";
import { projectNameFor } from "../project_name.ts";
import type { Container, Listing, Volume } from "../../engine/objects.ts";
import { RANDOM_NAME } from "../../model/decode.ts";
import { COMPOSE_DIRECTORY, COMPOSE_PROJECT, COMPOSE_VOLUME, isHelper, serviceSlot } from "../../model/labels.ts";
import { titleOf } from "../../model/names.ts";
import type { Resource } from "../../model/resource.ts";
import { exists } from "../../base/platform/files.ts";
import type { Host } from "../../base/platform/host.ts";
import type { Registry } from "../../store/registry/registry.ts";
import type { Workspace } from "../../store/registry/workspaces.ts";
import { pinCheck } from "../../store/pinned.ts";
import type { ResourceStore } from "../../store/store.ts";
import { hasOwnData } from "../../store/trash/archiver.ts";
import { provenRow } from "../../store/trash/describe.ts";
import { owningCheckout } from "../../store/scope/git.ts";
import { pathBelow, realPath } from "../../store/scope/workspace.ts";
import { linkedWorktreeOf } from "../../store/scope/worktree.ts";

export interface CheckoutVolume {
  readonly volume: Volume;
  /** The same in every checkout: the volume's key in its file or manifest, or its service and path. */
  readonly role: string;
  readonly project?: string;
  /** Its project was started under another name than Compose would give that directory now, as with `-p`. */
  readonly isOfSideProject?: boolean;
  /** Where the project's directory is in the checkout, if that is known. */
  readonly projectPath?: string;
  /** The container that has the volume, if the volume is anonymous. */
  readonly container?: Container;
  readonly isData: boolean;
  /** No project of this checkout made the volume, or its files are outside the engine. */
  readonly isExternal: boolean;
  /** Another checkout or project that uses the volume. */
  readonly sharedWith?: string;
}

export interface CheckoutContents {
  readonly root: string;
  readonly volumes: readonly CheckoutVolume[];
  /** The containers of its Compose projects, and of no other checkout's. */
  readonly services: readonly Container[];
}

interface OwnProject {
  readonly directory?: string;
  /** Compose would choose this project in the caller's directory. */
  readonly isUsual?: boolean;
  readonly externalNames?: readonly string[];
  /** The main checkout, if this worktree's project is also that checkout's. */
  readonly sharedWith?: string;
}

export function readCheckout(
  store: ResourceStore,
  listing: Listing,
  workspace: Workspace,
  { cwd, host }: { cwd: string; host: Host },
): CheckoutContents {
  const { registry } = store;
  const root = workspace.checkout?.root ?? workspace.directory;
  const isHere = (directory: string): boolean =>
    workspace.checkout?.kind === "directory" && !owningCheckout(realPath(directory))
      ? realPath(directory) === root
      : checkoutRootOf(directory) === root;
  const containers = listing.containers.filter((container) => !isHelper(container));
  const projects = findProjects(registry, listing, workspace, isHere, findProject(cwd, host.env, []));
  const services = containers.filter(({ labels }) => projects.has(labels[COMPOSE_PROJECT] ?? ""));
  const classifier = store.classifier();
  const isPinned = pinCheck(registry, store.lookAtWorkspaces());

  const volumes = listing.volumes.flatMap((volume): CheckoutVolume[] => {
    const row = provenRow(store, volume);
    const holders = containers.filter((container) => container.volumes.includes(volume.id));
    const users = row ? checkoutsUsing(registry, [row]) : [];
    const found = composeRole(volume, holders, projects) ??
      (row && users.some(isHere) ? stackRole(registry, row) : undefined);
    if (!found) return [];
    const own = found.project === undefined ? undefined : projects.get(found.project);
    const mountedAt = holders.flatMap(({ mounts }) => mounts).filter((one) => one.volume === volume.id).map((
      { path },
    ) => path);
    const ground = row
      ? classifier.groundOf(row, volume, isPinned(row))
      : classifier.groundOfForeign(volume, { mountedAt });
    // A `docker exec` from some plain directory makes that no checkout.
    const otherUser = users.find((user) => !isHere(user) && (row?.purpose === "volume" || owningCheckout(user)));
    const otherProject = holders.flatMap(({ labels }) => labels[COMPOSE_DIRECTORY] ?? []).find((one) =>
      !isHere(one) && exists(one)
    );
    const usual = projects.values().find(({ isUsual }) => isUsual);
    return [{
      ...found,
      volume,
      isOfSideProject: own?.directory !== undefined && own !== usual && own.directory === usual?.directory,
      projectPath: own?.directory && pathBelow(root, realPath(own.directory)),
      isData: ground === undefined,
      isExternal: found.isExternal || !hasOwnData(volume) || (own?.externalNames?.includes(volume.id) ?? false),
      sharedWith: otherProject ?? otherUser ?? own?.sharedWith,
    }];
  });
  return { root, volumes, services: services.filter(({ labels }) => isHere(labels[COMPOSE_DIRECTORY] ?? "/")) };
}

/** By name: the projects that have containers from this checkout, that only it has used, or that Compose would mean here. */
function findProjects(
  registry: Registry,
  listing: Listing,
  workspace: Workspace,
  isHere: (directory: string) => boolean,
  place: ProjectPlace | undefined,
): Map<string, OwnProject> {
  const projects = new Map<string, OwnProject>();
  const startedElsewhere = new Set<string>();
  for (const { labels: { [COMPOSE_PROJECT]: name, [COMPOSE_DIRECTORY]: directory } } of listing.containers) {
    if (!name || !directory) continue;
    if (isHere(directory)) projects.set(name, { directory });
    else startedElsewhere.add(name);
  }
  for (const [name, rows] of Map.groupBy(registry.resources.all(), ({ project }) => project)) {
    if (!name || projects.has(name) || startedElsewhere.has(name)) continue;
    const users = checkoutsUsing(registry, rows);
    if (users.length > 0 && users.every(isHere)) projects.set(name, {});
  }
  if (!place) return projects;
  const { directory, externalNames } = place;
  const written = place.name ?? projectNameFor(directory, listing, registry)?.name ?? usualName(directory);
  const isolated = registry.isolation.projectsOf(linkedWorktreeOf(workspace)?.token ?? workspace.id)
    .find((pair) => realPath(pair.directory) === realPath(directory))?.project;
  const name = isolated ?? written;
  return projects.set(name, {
    directory,
    isUsual: true,
    externalNames,
    sharedWith: mainCheckoutSharing(workspace, directory, name),
  });
}

type Role = Pick<CheckoutVolume, "role" | "project" | "container" | "isExternal">;

function composeRole(
  { id, labels }: Volume,
  holders: readonly Container[],
  projects: ReadonlyMap<string, OwnProject>,
): Role | undefined {
  const { [COMPOSE_PROJECT]: maker, [COMPOSE_VOLUME]: key } = labels;
  if (maker && key && projects.has(maker)) return { role: key, project: maker, isExternal: false };
  const container = holders.find((one) => projects.has(one.labels[COMPOSE_PROJECT] ?? "") && serviceSlot(one.labels));
  const project = container?.labels[COMPOSE_PROJECT] ??
    [...projects].find(([, { externalNames }]) => externalNames?.includes(id))?.[0];
  if (project === undefined) return undefined;
  if (container && RANDOM_NAME.test(id)) {
    const path = container.mounts.find(({ volume }) => volume === id)?.path;
    return {
      role: `${serviceSlot(container.labels)?.replace(/\/1$/, "")}:${path}`,
      project,
      container,
      isExternal: false,
    };
  }
  // Compose also uses a volume that has the right name and that it did not make.
  const isOwn = maker === undefined && id.startsWith(`${project}_`);
  return { role: isOwn ? id.slice(project.length + 1) : key ?? id, project, isExternal: !isOwn };
}

function stackRole({ uses }: Registry, row: Resource): Role | undefined {
  const stack = uses.on(row.key).map(({ role }) => role).find((role) => role.kind === "stack")?.stack;
  if (row.purpose !== "volume" || row.sandbox !== null || stack === undefined) return undefined;
  return { role: `${titleOf({ ...row, stack }).replace(/^volume /, "")} of the stack ${stack}`, isExternal: false };
}

/** Throws unless the volume is this checkout's alone. `verb` is the command that would change the volume. */
export function requireOwn({ volume, isExternal, sharedWith }: CheckoutVolume, verb: string): void {
  if (!isExternal && sharedWith === undefined) return;
  throw new BosnError(
    "volume.shared",
    isExternal
      ? `The volume ${volume.id} is external, so \`${verb}\` does not change it.`
      : `${sharedWith} uses the volume ${volume.id} too, so \`${verb}\` does not change it.`,
    isExternal
      ? "Change it with Docker's own commands. Nothing was changed."
      : "Give each worktree its own data with `bosn enable --isolate`, or run `bosn done` in the checkout that is finished with the volume.",
  );
}
