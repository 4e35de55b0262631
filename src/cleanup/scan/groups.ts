// Sorts all that the engine stores into groups that people know: Compose projects, bosn's workspaces, and the rest.
import { join } from "node:path";
import { projectNameIn, usualName } from "../../compose/files.ts";
import { knownProjects, projectOf } from "../../compose/known_projects.ts";
import { type Container, type EngineObject, isRunning } from "../../engine/objects.ts";
import { RANDOM_NAME } from "../../model/decode.ts";
import { bosnLabelsOf, ownLabels, SETTINGS_LABEL, VAULT_LABEL } from "../../model/labels.ts";
import { isBuilderState } from "../../model/names.ts";
import type { Resource } from "../../model/resource.ts";
import type { Registry } from "../../store/registry/registry.ts";
import { heldBy, matchObjects } from "../../store/proof.ts";
import { whereIs } from "../../store/scope/known_workspaces.ts";
import { type DirectoryState, Repositories } from "./directories.ts";
import type { Contents, Item } from "./engine_contents.ts";

export type GroupKind =
  | "project"
  | "workspace"
  | "container"
  | "builder"
  | "volume"
  | "anonymous-volumes"
  | "dangling-images"
  | "image"
  | "images-in-use"
  | "networks";

export interface Member extends Item {
  /** The containers that refer to it, stopped ones too. */
  readonly users: readonly Container[];
  /** If it is ours. */
  readonly row?: Resource;
  /** Another bosn made it. */
  readonly isAnothers: boolean;
}

export interface Group {
  readonly kind: GroupKind;
  readonly name: string;
  readonly members: readonly Member[];
  readonly running: boolean;
  readonly directory?: string;
  /** `likely`: it has no container left, and only those name their directory. */
  readonly directoryState?: DirectoryState | "likely";
  /** A directory that exists would give a project this name too, so its volumes may be that one's. */
  readonly namesake?: string;
}

function placeOf(
  { object, users, row }: Pick<Member, "object" | "users" | "row">,
  projects: ReadonlySet<string>,
  workspace?: string,
): [GroupKind, string] {
  const { kind, id, names: [name = id] } = object;
  const project = projectOf(object);
  const isNameless = kind === "image" ? object.names.length === 0 : kind === "volume" && RANDOM_NAME.test(id);
  // An image inherits the label too, so it must have the project's name or containers.
  const isBuilt = kind !== "image" || users.some((user) => projectOf(user) === project) ||
    (project !== undefined && projects.has(project) &&
      object.names.some((tag) => new RegExp(`^${RegExp.escape(project)}[-_]`).test(tag)));
  if (project && isBuilt) return ["project", project];
  const [user] = users;
  if (kind === "volume" && isNameless && user) return placeOf({ object: user, users: [] }, projects, workspace);
  if (/^buildx_buildkit_/.test(name) && (kind === "container" || isBuilderState(name))) {
    return ["builder", name.replace(/_state$/, "")];
  }
  if (kind === "volume" && isNameless && row?.purpose !== "anonymous") {
    return ["anonymous-volumes", "anonymous volumes"];
  }
  if (workspace) return ["workspace", workspace];
  if (kind === "network") return ["networks", "networks"];
  if (kind !== "image") return [kind, name];
  if (users.length > 0) return ["images-in-use", "images in use"];
  return isNameless ? ["dangling-images", "dangling images"] : ["image", name];
}

/** The trash's own objects go with their entries. Another registry's vaults are shown, since that trash may be lost. */
export function isOfTrash({ labels }: EngineObject, registry: Registry | undefined): boolean {
  return SETTINGS_LABEL in labels || (registry !== undefined && labels[VAULT_LABEL] === registry.id);
}

/** Puts each object into one group, and finds the directory of each project and workspace. */
export function groupContents({ listing, items }: Contents, registry: Registry | undefined, cwd: string): Group[] {
  const rows = registry?.resources.all() ?? [];
  const matched = registry ? matchObjects(rows, listing, registry.id) : new Map<string, EngineObject>();
  const rowOf = new Map(rows.flatMap((row) => matched.has(row.key) ? [[matched.get(row.key), row]] : []));
  const links = listing.containers.flatMap((user) => heldBy(user).map((held) => ({ held, user })));
  const usersOf = Map.groupBy(links, ({ held }) => held);
  const members = items.filter(({ object }) => !isOfTrash(object, registry)).map((item): Member => {
    const { kind, id, names } = item.object;
    const handles = new Set([id, ...kind === "network" ? names : []]);
    const users = [...handles].flatMap((handle) => usersOf.get(`${kind}:${handle}`) ?? []).map(({ user }) => user);
    const row = rowOf.get(item.object);
    const owner = ownLabels(item.object)?.registry;
    return { ...item, users, row, isAnothers: owner !== undefined && owner !== registry?.id };
  });
  const workspaceOf = ({ row, object }: Member): string | undefined => {
    const [use] = row && row.scope !== "machine" ? registry?.uses.on(row.key) ?? [] : [];
    const known = use && registry?.workspaces.get(use.workspace);
    return known ? whereIs(known).directory : row ? "(machine)" : ownLabels(object)?.workspace;
  };
  const known = knownProjects(listing, registry);
  const projects = new Set([...listing.containers, ...listing.volumes].flatMap((object) => projectOf(object) ?? []));
  const stated = [...known.values()].flatMap(({ statedDirectories }) => statedDirectories);
  const repositories = new Repositories([cwd, ...stated]);
  const present = [...new Set([...repositories.checkouts, ...stated])]
    .filter((directory) => repositories.stateOf(directory) === "present");

  const placed = Map.groupBy(members, (member) => JSON.stringify(placeOf(member, projects, workspaceOf(member))));
  return [...placed].map(([key, own]): Group => {
    const [kind, name] = JSON.parse(key) as [GroupKind, string];
    const group = { kind, name, members: own, running: own.some(({ object }) => isRunning(object)) };
    if (kind === "workspace" && name !== "(machine)") {
      return { ...group, directory: name, directoryState: repositories.stateOf(name) };
    }
    if (kind !== "project") return group;
    const namesake = present.find((directory) => usualName(directory) === name || projectNameIn(directory) === name);
    const { statedDirectories = [], rememberedDirectory } = known.get(name) ?? {};
    const directories = statedDirectories.map((directory) => ({ directory, state: stateOf(directory, own) }));
    const [shown] = directories.toSorted((a, b) => Number(a.state === "gone") - Number(b.state === "gone"));
    if (shown) return { ...group, namesake, directory: shown.directory, directoryState: shown.state };

    const sibling = present.map((directory) => join(directory, "..", name)).find((path) =>
      repositories.stateOf(path) === "present"
    );
    const directory = rememberedDirectory ?? own.map(({ object }) =>
      bosnLabelsOf(object.labels)?.workspace
    ).find(Boolean) ??
      namesake ?? sibling;
    return { ...group, directory, directoryState: "likely" };
  });

  /** The registry knows of a workspace that has moved, or is on an unplugged disk. */
  function stateOf(directory: string, own: readonly Member[]): DirectoryState {
    const users = own.flatMap(({ row }) => row ? registry?.uses.on(row.key) ?? [] : []);
    const isWanted = users.some(({ workspace }) => {
      const known = registry?.workspaces.get(workspace);
      return known !== undefined && whereIs(known).state !== "gone";
    });
    const state = repositories.stateOf(directory);
    return state === "gone" && isWanted ? "unknown" : state;
  }
}
