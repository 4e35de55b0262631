// From a directory to its workspace in the registry, wherever that was when it was last seen.
import { join, relative, sep } from "node:path";
import { sha256 } from "../../base/hash.ts";
import type { Registry } from "../registry/registry.ts";
import { type CheckoutIdentity, isWorktree, type KnownWorkspace, type Workspace } from "../registry/workspaces.ts";
import {
  CheckoutFinder,
  compareCheckouts,
  hasMovedTo,
  listingOf,
  seeCheckout,
  type SeenCheckout,
  withToken,
} from "./checkout_identity.ts";
import { checkoutAt, standsForMain } from "./git.ts";
import { locate, pathBelow, workspaceInCheckout } from "./workspace.ts";

/** `missing`: its checkout is there, but on a branch without this directory. `gone`: the checkout was deleted. */
export interface Whereabouts {
  readonly state: "present" | "missing" | "gone";
  /** For a linked worktree that is gone. One that git still lists, or whose repository is gone too, may only have moved. */
  readonly listing?: ReturnType<typeof listingOf>;
  readonly directory: string;
}

function directoryUnder(root: string, { directory, checkout }: Workspace): string {
  return join(root, relative(checkout?.root ?? directory, directory));
}

export function whereIs(workspace: Workspace, finder: CheckoutFinder = new CheckoutFinder()): Whereabouts {
  const root = finder.rootOf(workspace);
  if (root === undefined) {
    const { directory, checkout } = workspace;
    return { state: "gone", directory, ...checkout && isWorktree(workspace) ? { listing: listingOf(checkout) } : {} };
  }
  const directory = directoryUnder(root, workspace);
  const missing = directory !== root && locate(root)?.exists && locate(directory)?.exists === false;
  return { state: missing ? "missing" : "present", directory };
}

function findKnown({ workspaces }: Registry, directory: string, seen: SeenCheckout): KnownWorkspace | undefined {
  const here = workspaces.at(directory).filter(({ checkout }) =>
    !checkout || compareCheckouts(checkout, seen) !== "other"
  );
  const unchanged = here.find(({ checkout }) => checkout && checkout.inode === seen.inode);
  if (unchanged) return unchanged;
  // A checkout that was moved here has a better claim than one that merely had this path.
  const moved = workspaces.alike(seen).find((known) =>
    known.checkout && hasMovedTo(known.checkout, seen) && directoryUnder(seen.root, known) === directory
  );
  const stayed = here.filter((known) => whereIs(known).directory === directory);
  return moved ?? stayed.find(({ checkout }) => checkout) ?? stayed[0];
}

/** Deterministic, so that a reader gets the same id as the daemon that will record it. */
function unusedId(registry: Registry | undefined, directory: string, { inode }: CheckoutIdentity): string {
  let id = directory;
  while (registry?.workspaces.get(id)) id = `${directory}#${sha256(`${id} ${inode}`).slice(0, 8)}`;
  return id;
}

/** The workspace in an existing directory, whose links are resolved. It writes nothing. */
export function lookUpWorkspace(
  registry: Registry | undefined,
  directory: string,
  seen: SeenCheckout = seeCheckout(directory),
): Workspace {
  const known = registry && findKnown(registry, directory, seen);
  const { tokenMissing: _, ...checkout } = seen;
  // While git's links are broken the token cannot be read, but it is still there.
  const token = seen.token ?? (seen.kind === "linked" ? known?.checkout?.token : undefined);
  const id = known?.id ?? unusedId(registry, directory, seen);
  const adminDir = seen.adminDir ?? (seen.kind === "linked" ? known?.checkout?.adminDir : undefined);
  // A switch to another branch does not end that role.
  const role = known?.checkout?.standsForMain ? { standsForMain: true } : {};
  const device = locate(seen.root)?.device ?? null;
  return { id, directory, device, checkout: { ...checkout, adminDir, token, ...role } };
}

/** As `lookUpWorkspace`, and records what it found. */
export function recordWorkspace(registry: Registry, directory: string): Workspace {
  const { workspaces } = registry;
  const workspace = lookUpWorkspace(registry, directory, withToken(seeCheckout(directory)));
  const from = workspaces.get(workspace.id)?.checkout?.root;
  const to = workspace.checkout?.root;
  registry.ifWritable(() => {
    for (const other of workspaces.at(directory).filter(({ id }) => id !== workspace.id)) {
      const checkout = other.checkout ?? { root: directory, kind: "directory" };
      workspaces.save({ ...other, checkout: { ...checkout, displaced: true } });
    }
    const moved = from !== undefined && to !== undefined && workspaces.get(workspace.id)?.directory !== directory;
    if (moved) workspaces.movePaths(workspace.id, from, to, sep);
    workspaces.save(workspace);
    workspaces.setMissingSince(workspace.id, null);
  });
  return workspace;
}

function hasNewRole(known: Workspace): boolean {
  const checkout = known.checkout && isWorktree(known) && checkoutAt(known.checkout.root);
  return checkout ? !checkout.linked || standsForMain(checkout) : false;
}

/** Records the identity of each workspace that has none yet, and the new place of each that has moved. */
export function refreshWorkspaces(registry: Registry): void {
  const finder = new CheckoutFinder();
  for (const known of registry.workspaces.all()) {
    const { state, directory } = whereIs(known, finder);
    // A workspace that was rebuilt from labels has no device yet.
    const outdated = directory !== known.directory || !known.checkout || known.device === null || hasNewRole(known);
    if (state === "present" && outdated && locate(directory)?.exists) recordWorkspace(registry, directory);
  }
}

/** The workspaces that `done` ends for a directory. `named`: by --manifest, which also reaches deleted ones. */
export function workspacesEndedIn(registry: Registry, directory: string, named: boolean): KnownWorkspace[] {
  const finder = new CheckoutFinder();
  const own = locate(directory)?.exists ? lookUpWorkspace(registry, directory) : undefined;
  return registry.workspaces.all().filter((known) => {
    if (known.id === own?.id) return true;
    const subpath = pathBelow(directory, known.directory);
    if (subpath === undefined) return false;
    const place = whereIs(known, finder);
    if (place.state === "gone" || !own) {
      // A main checkout that left this path may only have moved, so the checkout now there must not end its data.
      const mayEnd = !own || known.checkout?.kind === "linked";
      return named && mayEnd && place.directory === known.directory &&
        (subpath === "" || known.checkout?.root === directory);
    }
    // A submodule, or a directory whose manifest has been removed, is now part of this workspace.
    return known.checkout?.root === own.checkout?.root && workspaceInCheckout(place.directory) === directory;
  });
}

/** A directory that a removed worktree left inside another checkout looks like a part of that checkout. */
export function removedWorktreeAround(registry: Registry, directory: string): string | undefined {
  const { root } = seeCheckout(directory);
  return registry.workspaces.all().flatMap(({ checkout }) => checkout?.kind === "linked" ? [checkout.root] : [])
    .find((former) => pathBelow(former, directory) !== undefined && Boolean(pathBelow(root, former)));
}
