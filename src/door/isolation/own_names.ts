// Which names in a Compose file a worktree gets its own of.
import { familiarName } from "../../engine/pull/reference.ts";
import { isMadeUp } from "../../model/names.ts";
import type { ObjectKind } from "../../model/resource.ts";
import type { NameMove } from "../../store/registry/isolation.ts";
import type { Registry } from "../../store/registry/registry.ts";
import type { Worktree } from "../../store/scope/worktree.ts";
import type { DeclaredNames } from "../../compose/config.ts";

export interface NamingFacts {
  readonly project: string;
  /** The same project in the main checkout. */
  readonly mainProject: string;
  readonly suffix: string;
  readonly shared: readonly string[];
  /** Whether an object of that name exists, and only this worktree has used it. */
  isAlreadyOwn(kind: ObjectKind, name: string): boolean;
  /** Whether the project's files spell the name out, so that it is the same in every checkout. */
  isWritten(name: string): boolean;
}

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
  return [...declared("volume", volumes), ...declared("network", networks), ...ofServices];
}

/** What a name means in a worktree. */
export function resolveName(registry: Registry, { token, suffix }: Worktree, kind: ObjectKind, name: string): string {
  const original = kind === "image" ? familiarName(name) : name;
  const move = registry.isolation.namesOf(token).find((one) => one.kind === kind && one.original === original);
  // The object itself is proof of a move that a lost database has forgotten.
  const own = `${name}-${suffix}`;
  return move?.moved ?? (registry.resources.idsNamed(kind, own).length > 0 ? own : name);
}
