// Compose names a project after its folder, so two checkouts called `app` would share containers and databases, and
// one that is moved would lose its own.
import { basename, dirname, join } from "node:path";
import { attempt } from "../base/errors.ts";
import { sha256 } from "../base/hash.ts";
import type { EngineObject, Listing } from "../engine/objects.ts";
import { type BosnLabels, bosnLabelsOf, COMPOSE_DIRECTORY, COMPOSE_PROJECT, COMPOSE_VOLUME } from "../model/labels.ts";
import type { Registry } from "../store/registry/registry.ts";
import { isWorktree, type KnownWorkspace, type Workspace } from "../store/registry/workspaces.ts";
import { workspaceInLabels } from "../store/workspace_labels.ts";
import { owningCheckout } from "../store/scope/git.ts";
import { recordWorkspace, refreshWorkspaces, whereIs } from "../store/scope/known_workspaces.ts";
import { locate, pathBelow, realPath, workspaceInCheckout } from "../store/scope/workspace.ts";
import { findProject, projectNameIn, unnamedProjectDirectory, usualName } from "./files.ts";

/** Which directory owns a Compose project. Volumes do not record their directory, so alone they give only `perhaps`. */
export type Holder = "nobody" | "here" | "perhaps-here" | "perhaps-elsewhere" | "elsewhere";

export interface NamingFacts {
  /** The name that Compose would choose. */
  readonly usual: string;
  /** Names that no other directory gets. The second is for a worktree whose predecessor at this path has the first. */
  readonly own: readonly [string, string];
  /** What the directory was given last time, and what it was called before it moved. */
  readonly remembered?: string;
  readonly former: readonly string[];
  /** Another directory has been given the usual name, or the main checkout would get it. */
  readonly reserved: boolean;
  holderOf(name: string): Holder;
}

export function chooseName(
  { usual, own, remembered, former, reserved, holderOf }: NamingFacts,
): { name: string; reason: string } {
  const earlier = [...remembered === undefined ? [] : [remembered], ...former].filter((name) => name !== usual);
  const existing = own.find((name) => !["nobody", "elsewhere"].includes(holderOf(name))) ??
    [usual].find((name) => holderOf(name) === "here") ??
    earlier.find((name) => ["here", "perhaps-here"].includes(holderOf(name)));
  if (existing !== undefined) return { name: existing, reason: "exists" };

  const unused = holderOf(own[0]) === "nobody" ? own[0] : own[1];
  if (holderOf(usual) === "elsewhere") return { name: unused, reason: "taken" };
  if (remembered === usual) return { name: usual, reason: "remembered" };
  if (holderOf(usual) === "perhaps-elsewhere") return { name: unused, reason: "taken" };
  if (remembered === unused) return { name: unused, reason: "remembered" };
  return reserved ? { name: unused, reason: "reserved" } : { name: usual, reason: "free" };
}

export function ownName(directory: string, token: string = ""): string {
  return `${usualName(directory) || "project"}-${sha256(directory + token).slice(0, 8)}`;
}

function hasTwinInMainCheckout(directory: string, usual: string): boolean {
  const checkout = owningCheckout(directory);
  if (!checkout?.linked) return false;
  // The repository of a submodule's worktree is named after the submodule.
  const main = basename(checkout.commonDir) === ".git" ? dirname(checkout.commonDir) : checkout.commonDir;
  return checkout.root !== directory || usualName(main) === usual;
}

/** Whether another directory still gives its project this name. A worktree never takes a name from its main checkout. */
function isRival(other: string, directory: string, name: string): boolean {
  const theirs = owningCheckout(other);
  const ours = owningCheckout(directory);
  if (theirs?.linked && ours && realPath(theirs.commonDir) === realPath(ours.commonDir)) return false;
  const files = attempt(() => [...Deno.readDirSync(other)]);
  const hasComposeFile = files?.some((file) => /\.(ya?ml|json)$/.test(file.name)) ?? true;
  return hasComposeFile && (usualName(other) === name || projectNameIn(other) === name);
}

/**
 * Chooses another name for a project whose usual name belongs to another directory. `path` is the project's directory
 * as Compose will see it. Undefined where Compose's own choice will do. `cause` is what to tell the user, who expects
 * no other name outside a linked worktree.
 */
export function projectNameFor(
  path: string,
  listing: Listing,
  registry: Registry,
): { name: string; cause?: string } | undefined {
  const directory = realPath(path);
  const usual = usualName(path);
  if (usual === "" || !locate(directory)?.exists) return undefined;
  const workspace = recordWorkspace(registry, workspaceInCheckout(directory));
  refreshWorkspaces(registry);
  const { composeProjects } = registry;
  const projects = new Projects(registry, listing, directory, workspace);
  // A directory may be missing only on this branch, so its name is kept for as long as its project exists.
  const { kept = [], stale = [] } = Object.groupBy(
    composeProjects.all(),
    (one) => !projects.has(one.name) && locate(one.directory)?.exists === false ? "stale" : "kept",
  );
  const formerDirectories = projects.formerDirectories();
  const remembered = kept.find((one) => one.directory === directory)?.name;
  const isLinked = isWorktree(workspace);
  const others = kept.filter((one) => one.directory !== directory && one.name === usual).map((one) => one.directory);
  // Outside a linked worktree, a directory that is gone may be this very one before it was moved.
  const hasOwnVolume = !isLinked && projects.hasUnclaimedVolume(usual, findProject(path, {}, [])?.volumeKeys ?? []);
  const rival = [...projects.directoriesOf(usual), ...others].find((one) =>
    one !== directory && locate(one)?.exists !== false &&
    (isLinked || (!hasOwnVolume && isRival(one, directory, usual)))
  );
  // Through a link with another name, Compose sees another project.
  const isAlias = !isLinked && usual !== usualName(directory);
  if (isAlias && rival === undefined && projects.has(usual)) return undefined;
  const holderOf = (one: string): Holder => {
    if (hasTwin && one === usual && projects.isMainCheckouts(one)) return "elsewhere";
    const holder = projects.holderOf(one, one === remembered);
    return one === usual && !isLinked && rival === undefined && holder.endsWith("elsewhere") ? "perhaps-here" : holder;
  };
  const token = workspace.checkout?.token ?? workspace.id;
  const hasTwin = isLinked && hasTwinInMainCheckout(directory, usual);

  const { name } = chooseName({
    usual,
    own: [ownName(directory), ownName(directory, token)],
    remembered,
    former: [
      ...formerDirectories.flatMap((one) => [ownName(one, token), ownName(one), usualName(one)]).filter((name) =>
        kept.every((one) => one.name !== name || formerDirectories.includes(one.directory))
      ),
      ...projects.namedByFirstFormat(),
    ],
    reserved: isLinked ? hasTwin || others.length > 0 : rival !== undefined,
    holderOf,
  });
  registry.ifWritable(() => {
    for (const one of stale) composeProjects.forget(one.directory);
    if (name !== remembered) composeProjects.remember({ directory, name });
  });
  if (name === usual) return undefined;
  const cause = rival !== undefined ? `${rival} has the name "${usual}"` : "its data is under that name";
  return { name, cause: isLinked ? undefined : cause };
}

/** The engine's Compose projects, as seen from one directory. */
class Projects {
  readonly #registry: Registry;
  readonly #objects: ReadonlyMap<string | undefined, readonly EngineObject[]>;
  readonly #directory: string;
  readonly #workspace: Workspace;

  constructor(registry: Registry, { containers, volumes }: Listing, directory: string, workspace: Workspace) {
    this.#registry = registry;
    const members = [...containers.filter(({ labels }) => COMPOSE_DIRECTORY in labels), ...volumes];
    this.#objects = Map.groupBy(members, ({ labels }) => labels[COMPOSE_PROJECT]);
    this.#directory = directory;
    this.#workspace = workspace;
  }

  /** Where the directory was when its workspace made things, which labels tell even if the database was lost. */
  formerDirectories(): string[] {
    const subpath = pathBelow(this.#workspace.directory, this.#directory) ?? "";
    const places = [...this.#objects.values()].flat().flatMap(({ labels }) => bosnLabelsOf(labels) ?? [])
      .filter((metadata) => workspaceInLabels(metadata).id === this.#workspace.id).map((metadata) =>
        join(metadata.workspace, subpath)
      );
    return [...new Set(places)].filter((place) => place !== this.#directory);
  }

  /** Under `wrap`, format 1 gave every project the name that it had chosen for the shell's own directory. */
  namedByFirstFormat(): string[] {
    return [...this.#objects].flatMap(([name = "", objects]) =>
      objects.some((object) => {
          const metadata = bosnLabelsOf(object.labels);
          return metadata && !metadata.checkout && /-[0-9a-f]{8}$/.test(name) &&
            this.#directoryOf(object) === this.#directory;
        })
        ? [name]
        : []
    );
  }

  /** Where the project's containers were started from or, if it has none left, where its volumes were made. */
  directoriesOf(project: string): string[] {
    const objects = this.#objects.get(project) ?? [];
    const stated = objects.flatMap((object) => this.#directoryOf(object) ?? []);
    const places = objects.flatMap(({ labels }) => bosnLabelsOf(labels) ?? []).flatMap((metadata) =>
      this.#placeOf(metadata) ?? []
    );
    return stated.length > 0
      ? stated
      : places.filter((place) => !this.#contains(place) && usualName(place) === project);
  }

  /** Whether the project has a volume with one of these keys that no other directory is known to have made or mounted. */
  hasUnclaimedVolume(project: string, keys: readonly string[]): boolean {
    const objects = this.#objects.get(project) ?? [];
    const mounted = objects.flatMap((object) => object.kind === "container" ? object.volumes : []);
    return objects.some(({ kind, id, labels }) =>
      kind === "volume" && keys.some((key) => labels[COMPOSE_VOLUME] === key) && !bosnLabelsOf(labels) &&
      !mounted.includes(id)
    );
  }

  has(project: string): boolean {
    return this.#objects.has(project);
  }

  isMainCheckouts(project: string): boolean {
    return this.#usersOf(project).some(({ checkout }) => checkout?.kind === "main");
  }

  holderOf(project: string, remembered: boolean): Holder {
    const objects = this.#objects.get(project);
    if (!objects) return "nobody";
    const users = this.#usersOf(project);
    const usedHere = users.some((user) => this.#isThisCheckout(user));
    if (usedHere && remembered) return "here";
    const metadata = objects.flatMap(({ labels }) => bosnLabelsOf(labels) ?? []);
    const predecessors =
      metadata.some((one) => this.#contains(one.workspace) && this.#placeOf(one) !== one.workspace) ||
      users.some((user) => this.#contains(user.directory) && whereIs(user).state === "gone");
    if (predecessors && !usedHere) return "elsewhere";

    const directories = objects.flatMap((object) => this.#directoryOf(object) ?? [])
      .filter((directory) => !remembered || locate(directory)?.exists !== false);
    if (directories.length > 0) return directories.includes(this.#directory) ? "here" : "elsewhere";
    const madeElsewhere = metadata.some(({ workspace }) => !this.#contains(workspace));
    return madeElsewhere && !usedHere ? "perhaps-elsewhere" : "perhaps-here";
  }

  /** A container's project directory, moved along with the workspace that made it. */
  #directoryOf({ labels }: EngineObject): string | undefined {
    const stated = labels[COMPOSE_DIRECTORY];
    const metadata = bosnLabelsOf(labels);
    if (stated === undefined) return undefined;
    const [subpath, place] = metadata ? [pathBelow(metadata.workspace, realPath(stated)), this.#placeOf(metadata)] : [];
    return subpath !== undefined && place !== undefined ? join(place, subpath) : realPath(stated);
  }

  /** Where the workspace in these labels is now. Undefined if it was deleted. */
  #placeOf(metadata: BosnLabels): string | undefined {
    const known = metadata.registry === this.#registry.id
      ? this.#registry.workspaces.get(workspaceInLabels(metadata).id)
      : undefined;
    const place = known && whereIs(known);
    return place?.state === "gone" ? undefined : place?.directory ?? metadata.workspace;
  }

  #usersOf(project: string): KnownWorkspace[] {
    const { resources, uses, workspaces } = this.#registry;
    const ids = new Set(resources.ofProject(project).flatMap(({ key }) => uses.on(key)).map((use) => use.workspace));
    return [...ids].flatMap((id) => workspaces.get(id) ?? []);
  }

  #isThisCheckout(user: Workspace): boolean {
    const { root = user.directory, kind } = user.checkout ?? {};
    const fits = kind === "directory" ? this.#contains(root) : root === this.#workspace.checkout?.root;
    return fits && whereIs(user).state !== "gone";
  }

  #contains(directory: string): boolean {
    return pathBelow(directory, this.#directory) !== undefined;
  }
}

/**
 * For a Compose call that bosn could not name: the directory in another checkout whose project this is, if the caller's
 * worktree has a directory that Compose would give the same name.
 */
export function mistakableFor(
  project: string,
  directories: readonly string[],
  { checkout }: Workspace,
): string | undefined {
  if (checkout?.kind !== "linked") return undefined;
  return directories.find((directory) => {
    const other = owningCheckout(realPath(directory));
    if (!other || other.root === checkout.root || usualName(directory) !== project) return false;
    const twin = join(checkout.root, pathBelow(other.root, realPath(directory)) ?? "");
    return usualName(twin) === project && unnamedProjectDirectory(twin, {}, []) === twin;
  });
}
