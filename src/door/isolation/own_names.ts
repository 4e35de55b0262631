// Which names in a Compose file a worktree gets its own of.
import { familiarName } from "../../engine/pull/reference.ts";
import { isMadeUp } from "../../model/names.ts";
import type { ObjectKind } from "../../model/resource.ts";
import type { NameMove } from "../../store/registry/isolation.ts";
import type { DeclaredNames } from "../../compose/config.ts";

export interface NamingFacts {
  readonly project: string;
  /** The same project in the main checkout. */
  readonly mainProject: string;
  /** The name by which the repository's scripts know the project, if this worktree's has another. */
  readonly nameInScripts?: string;
  readonly suffix: string;
  readonly shared: readonly string[];
  /** Whether an object of that name exists, and only this worktree has used it. */
  isAlreadyOwn(kind: ObjectKind, name: string): boolean;
  /** Whether the project's files spell the name out, so that it is the same in every checkout. */
  isWritten(name: string): boolean;
}

const FIRST_REPLICA = "-1";

type PlannedName = Omit<NameMove, "worktree" | "project">;

/** Returns each name in the project's files that means another object in this worktree. */
export function planNames({ services, volumes, networks }: DeclaredNames, facts: NamingFacts): PlannedName[] {
  const { project, mainProject, suffix, shared, isAlreadyOwn, isWritten } = facts;
  // A worktree called `redis` may have a file that names a volume `redis_data`.
  const followsProject = (name: string): boolean => isMadeUp(name, project) && !isWritten(name.replace(/:[^/]*$/, ""));
  const own = (kind: ObjectKind, original: string): PlannedName[] =>
    followsProject(original) || isAlreadyOwn(kind, original)
      ? []
      : [{ kind, original, moved: `${original}-${suffix}`, isShared: false }];
  const declared = (kind: ObjectKind, all: DeclaredNames["volumes"]): PlannedName[] =>
    Object.entries(all).flatMap(([key, { name = `${project}_${key}`, external }]) => {
      if (external) return [];
      if (!shared.includes(key) && !shared.includes(name)) return own(kind, name);
      const isUnnamed = name === `${project}_${key}` && followsProject(name);
      if (isUnnamed && isAlreadyOwn(kind, name)) return [];
      return [{ kind, original: name, moved: isUnnamed ? `${mainProject}_${key}` : name, isShared: true }];
    });
  const ofServices = Object.entries(services).flatMap(([service, { image, build, container_name: name }]) => [
    ...name === undefined ? [] : own("container", name),
    ...(build && !shared.includes(service) ? [...image ? [image] : [], ...build.tags] : [])
      .filter((tag) => !shared.includes(tag)).flatMap((tag) => own("image", familiarName(tag))),
  ]);
  const aliases = planAliases({ services, volumes, networks }, facts);
  const moves = [...declared("volume", volumes), ...declared("network", networks), ...ofServices];
  const isFree = (alias: PlannedName): boolean =>
    !moves.some(({ kind, original, moved }) => kind === alias.kind && [original, moved].includes(alias.original));
  return [...moves, ...aliases.filter(isFree)];
}

/** Scripts spell out the names that Compose makes up, as in `docker exec shop-db-1`. Those mean this worktree's too. */
function planAliases({ services, volumes, networks }: DeclaredNames, facts: NamingFacts): PlannedName[] {
  const { project, nameInScripts, shared } = facts;
  if (nameInScripts === undefined) return [];
  const alias = (kind: ObjectKind, ending: string): PlannedName => ({
    kind,
    original: nameInScripts + ending,
    moved: project + ending,
    isShared: false,
  });
  const declared = (kind: ObjectKind, all: DeclaredNames["volumes"]): PlannedName[] => {
    const externals = Object.values(all).flatMap(({ name, external }) => external ? name : []);
    return Object.entries(all).filter(([key, { name = `${project}_${key}` }]) =>
      name === `${project}_${key}` && !shared.includes(key)
    )
      .map(([key]) => alias(kind, `_${key}`)).filter(({ original }) => !externals.includes(original));
  };
  const ofServices = Object.entries(services).flatMap(([service, { image, build, container_name }]) => [
    ...container_name === undefined ? [alias("container", `-${service}${FIRST_REPLICA}`)] : [],
    ...build && image === undefined && !shared.includes(service) ? [alias("image", `-${service}:latest`)] : [],
  ]);
  return [...declared("volume", volumes), ...declared("network", networks), ...ofServices];
}

/** Whether the move is one of `planAliases`. Compose itself then uses the moved name, and never the original. */
export function isAlias({ original, moved, isShared }: PlannedName): boolean {
  return !isShared && moved !== original && !moved.startsWith(`${original}-`);
}

/** The name by which scripts know the project, if the move is an alias. */
export function aliasedProject(move: NameMove): string | undefined {
  return isAlias(move) ? move.original.slice(0, move.project.length - move.moved.length) : undefined;
}

/** What a worktree's moves of one kind make of a name. Undefined if none is about that name. */
export function movedName(moves: readonly PlannedName[], kind: ObjectKind, name: string): string | undefined {
  // The engine takes a container's name with or without a slash before it.
  const original = kind === "image" ? familiarName(name) : name.replace(kind === "container" ? /^\// : /^$/, "");
  const moved = moves.find((one) => one.original === original)?.moved;
  const replica = kind === "container" ? /-\d+$/.exec(original)?.[0] : undefined;
  if (moved !== undefined || replica === undefined) return moved;
  const first = moves.find((one) =>
    isAlias(one) && one.original === original.slice(0, -replica.length) + FIRST_REPLICA
  );
  return first && first.moved.slice(0, -FIRST_REPLICA.length) + replica;
}
