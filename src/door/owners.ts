// Decides which workspace owns a request through the door, and the objects that the request creates.
import { isAbsolute } from "node:path";
import { mainCheckoutSharing, twinInMainCheckout } from "../compose/checkouts.ts";
import { findProject, usualName } from "../compose/files.ts";

import { COMPOSE_DIRECTORY, COMPOSE_FILES, COMPOSE_PROJECT, COMPOSE_VOLUME, type Labels } from "../model/labels.ts";
import { isMadeUp } from "../model/names.ts";
import { CLIENTS, type Owner, roleNamed } from "../model/owner.ts";
import { exists } from "../base/platform/files.ts";
import type { Policy } from "../config/policy/policy_keys.ts";
import type { Registry } from "../store/registry/registry.ts";
import { isWorktree, type Workspace } from "../store/registry/workspaces.ts";
import { owningCheckout } from "../store/scope/git.ts";
import { recordWorkspace } from "../store/scope/known_workspaces.ts";
import { locate, pathBelow, realPath, workspaceInCheckout } from "../store/scope/workspace.ts";
import { linkedWorktreeOf } from "../store/scope/worktree.ts";

export interface Client {
  readonly workspace: Workspace;
  readonly ownerName: string;
  /** The client runs under `wrap --done` or `door_data = "cache"`, so all that it makes is a cache. */
  readonly disposable: boolean;
}

export function clientOf(workspace: Workspace, ownerName: string, policy: Policy): Client {
  return { workspace, ownerName, disposable: roleNamed(ownerName).kind === "wrap" || policy.door_data === "cache" };
}

/** Whether what the client uses must outlast every linked worktree. */
export function isKeeping({ workspace, disposable }: Client): boolean {
  return !disposable && !isWorktree(workspace);
}

/** The directory of a Compose object's project, if that is known and exists. */
function projectDirectory(labels: Labels, { composeProjects }: Registry): string | undefined {
  // Only a container's labels have the directory. For the rest, it is the one that bosn gave this name to.
  const stated = labels[COMPOSE_DIRECTORY] ??
    composeProjects.all().find(({ name }) => name === labels[COMPOSE_PROJECT])?.directory;
  return stated !== undefined && isAbsolute(stated) && locate(stated)?.exists ? realPath(stated) : undefined;
}

/** A Compose object belongs to the checkout that holds its project's directory. Any other belongs to the caller. */
export function owningClient(labels: Labels, caller: Client, registry: Registry, policy: Policy): Client {
  const directory = COMPOSE_PROJECT in labels ? projectDirectory(labels, registry) : undefined;
  if (directory === undefined) return caller;

  const root = owningCheckout(directory)?.root;
  // Outside git it may be a temporary directory of a `wrap --done`, which is to give back all that it makes.
  const isCallers = (root === undefined || root === caller.workspace.checkout?.root) &&
    (roleNamed(caller.ownerName).kind === "wrap" || pathBelow(caller.workspace.directory, directory) !== undefined);
  return isCallers ? caller : clientOf(recordWorkspace(registry, workspaceInCheckout(directory)), CLIENTS, policy);
}

/** Whether every checkout gets this same Compose volume, since the file gives it a `name`. */
export function hasFixedName(name: string, labels: Labels, { workspace }: Client, registry: Registry): boolean {
  const project = labels[COMPOSE_PROJECT];
  if (project === undefined || !(COMPOSE_VOLUME in labels)) return false;
  const suffix = linkedWorktreeOf(workspace)?.suffix;
  if (suffix !== undefined && name.endsWith(`-${suffix}`)) return false;
  const directory = projectDirectory(labels, registry) ?? workspace.directory;
  return !isMadeUp(name, project) || (findProject(directory, {}, [])?.writtenNames.includes(name) ?? false);
}

/**
 * The main checkout, if a linked worktree's Compose object has a name that the main checkout would use too.
 * Such an object belongs to the main checkout, whoever starts it first.
 */
export function mainCheckoutOwning(
  labels: Labels,
  isFixedVolume: boolean,
  owner: Client,
  registry: Registry,
  policy: Policy,
): Client | undefined {
  const { workspace, disposable } = owner;
  const project = labels[COMPOSE_PROJECT];
  if (disposable || !isWorktree(workspace) || project === undefined) return undefined;

  const paired = registry.isolation.project(workspace.checkout?.token ?? workspace.id, project);
  const directory = projectDirectory(labels, registry) ?? paired?.directory ?? workspace.directory;
  // With the worktree's files gone, a name that says nothing of the worktree may have been written in those files.
  const hints = [workspace.directory, workspace.checkout?.root ?? workspace.directory].map(usualName);
  const mayBeFixed = !exists(directory) && !/-[0-9a-f]{8}$/.test(project) &&
    !hints.some((hint) => project.includes(hint));
  const twin = isFixedVolume || mayBeFixed ? twinInMainCheckout(workspace, directory) : undefined;
  const main = twin
    ? workspaceInCheckout(twin)
    : mainCheckoutSharing(workspace, directory, project, labels[COMPOSE_FILES]?.split(","));
  return main === undefined ? undefined : clientOf(recordWorkspace(registry, main), CLIENTS, policy);
}

export function ownerOfClient({ workspace, ownerName }: Client): Owner {
  return { workspace: workspace.id, stack: ownerName };
}
