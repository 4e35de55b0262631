// Which checkouts have to do with a resource or a project.
import { join } from "node:path";
import type { Container } from "../engine/objects.ts";
import { readWorktreeSettings, type WorktreeSettings } from "../config/manifest/worktree_settings.ts";
import { COMPOSE_DIRECTORY, COMPOSE_PROJECT } from "../model/labels.ts";
import type { Resource } from "../model/resource.ts";
import { exists } from "../base/platform/files.ts";
import type { ComposeIsolation, Policy } from "../config/policy/policy_keys.ts";
import type { Registry } from "../store/registry/registry.ts";
import { isWorktree, type Workspace } from "../store/registry/workspaces.ts";
import { owningCheckout } from "../store/scope/git.ts";
import { whereIs } from "../store/scope/known_workspaces.ts";
import { locate, locateManifest, pathBelow, realPath, workspaceInCheckout } from "../store/scope/workspace.ts";
import { linkedWorktreeOf, mainCheckoutOf } from "../store/scope/worktree.ts";
import { findProject, projectNameIn } from "./files.ts";

export const HOW_TO_ISOLATE = 'Run `bosn enable --isolate`, or set compose_isolation = "always" in the policy.';

export interface ComposeSettings extends WorktreeSettings {
  readonly isolation: ComposeIsolation;
  /** The user did not ask for isolation, but a stack has started Compose services here. */
  readonly isOnlyForStack: boolean;
}

/** A checkout in which a stack has started Compose services is always isolated. */
export function composeSettings(directory: string, policy: Policy, registry?: Registry): ComposeSettings {
  const served = registry?.sandboxes.all().flatMap(({ compose }) => compose?.directory ?? []) ?? [];
  const isServed = served.some((one) => checkoutRootOf(one) === checkoutRootOf(directory));
  const settings = readWorktreeSettings(locateManifest(directory, undefined)?.path);
  const asked = settings.isolation ?? policy.compose_isolation;
  return { ...settings, isolation: isServed ? "always" : asked, isOnlyForStack: isServed && asked === "off" };
}

/** The same place as a linked worktree's directory in its main checkout, or that checkout's root if it lacks the place. */
export function twinInMainCheckout(workspace: Workspace, directory: string): string | undefined {
  const worktree = isWorktree(workspace) ? linkedWorktreeOf(workspace) : undefined;
  const mainRoot = worktree && mainCheckoutOf(worktree);
  if (!worktree || mainRoot === undefined) return undefined;
  return [join(mainRoot, pathBelow(worktree.root, directory) ?? ""), mainRoot].find(exists);
}

/**
 * The main checkout's workspace directory, if a linked worktree's project has a name that the main checkout would use too.
 * `files` are the project's Compose files, where those are not the usual ones.
 */
export function mainCheckoutSharing(
  workspace: Workspace,
  directory: string,
  project: string,
  files: readonly string[] = [],
): string | undefined {
  const twin = twinInMainCheckout(workspace, directory);
  if (twin === undefined) return undefined;
  const isFixed = findProject(directory, {}, files.flatMap((file) => ["--file", file]))?.fixedName === project;
  return isFixed || projectNameIn(twin) === project ? workspaceInCheckout(twin) : undefined;
}

/** Outside git, the directory itself. */
export function checkoutRootOf(directory: string): string {
  return owningCheckout(realPath(directory))?.root ?? realPath(directory);
}

/** The roots of those that exist and have used any of the rows. */
export function checkoutsUsing(registry: Registry, rows: readonly Resource[]): string[] {
  const users = rows.flatMap(({ key, evidence }) =>
    registry.uses.on(key).flatMap(({ workspace }) => registry.workspaces.get(workspace) ?? [])
      .filter((user) => !evidence.heldForMain || isWorktree(user))
  );
  const places = [...new Map(users.map((user) => [user.id, user])).values()].map((workspace) => whereIs(workspace));
  return [
    ...new Set(places.filter(({ state }) => state === "present").map(({ directory }) => checkoutRootOf(directory))),
  ];
}

/** The worktrees that have a project of their own, and take from this one only what is listed as shared. */
function guestsOf(registry: Registry, project: string, rows: readonly Resource[]): string[] {
  const tokens = [...registry.isolation.namesOfKind("volume"), ...registry.isolation.namesOfKind("network")]
    .filter((move) => move.isShared && move.project !== project && rows.some(({ name }) => name === move.moved))
    .map(({ worktree }) => worktree);
  return tokens.length === 0 ? [] : registry.workspaces.all()
    .filter(({ id, checkout }) => tokens.includes(checkout?.token ?? id))
    .map((workspace) => checkoutRootOf(whereIs(workspace).directory));
}

/** A project that was started without the door is known only by its containers. */
export function checkoutsOfProject(registry: Registry, containers: readonly Container[], project: string): string[] {
  const stated = containers.flatMap(({ labels }) =>
    labels[COMPOSE_PROJECT] === project && labels[COMPOSE_DIRECTORY] || []
  );
  const rows = registry.resources.ofProject(project);
  const guests = guestsOf(registry, project, rows);
  return [
    ...new Set([
      ...checkoutsUsing(registry, rows).filter((root) => !guests.includes(root)),
      ...stated.filter((directory) => locate(directory)?.exists).map(checkoutRootOf),
    ]),
  ];
}
