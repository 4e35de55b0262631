// The name that a stack's volume has in the engine.
import { dirname } from "node:path";
import { BosnError } from "../base/errors.ts";
import { sha256 } from "../base/hash.ts";
import type { Stack, Volume } from "../config/manifest/stack.ts";
import { forkVolumeName, isRepositoryVolume, secondName, volumeName } from "../model/names.ts";
import type { Registry } from "../store/registry/registry.ts";
import { pinnedName } from "../store/pins.ts";
import { checkoutAround } from "../store/scope/git.ts";
import { whereIs } from "../store/scope/known_workspaces.ts";
import { realPath } from "../store/scope/workspace.ts";

/** A `fork` has its own volumes, except for those with machine scope. */
export interface VolumeOwner {
  readonly workspace: string;
  /** Undefined before the stack's first build, when it has no volume of the `spec` scope yet. */
  readonly generation: string | undefined;
  readonly fork?: string;
}

/** The names that a stack's volume may have in the engine, the usual one first. */
export function namesOf(registry: Registry, stack: Stack, volume: Volume, owner: VolumeOwner): [string, string] {
  const usual = usualNameOf(registry, stack, volume, owner);
  return [usual, secondName(usual, registry.id)];
}

function usualNameOf(registry: Registry, stack: Stack, volume: Volume, owner: VolumeOwner): string {
  const { workspace, generation, fork } = owner;
  if (fork && volume.scope !== "machine") return forkVolumeName(stack.name, fork, volume.name);
  if (volume.source !== undefined) return nameBySource(registry, stack, volume, owner);
  if (volume.scope === "machine" && stack.family === undefined) {
    return nameInRepository(registry, stack, volume, workspace);
  }
  return volume.pinned
    ? pinnedName(stack, volume, workspace, registry.uses.of(workspace))
    : volumeName(stack, volume, workspace, generation);
}

function withoutSuffix(name: string, { id }: Registry): string {
  return name.endsWith(secondName("", id)) ? name.slice(0, -secondName("", id).length) : name;
}

/** Git's common directory, which is the same for all of a repository's checkouts. Outside git, the workspace itself. */
function repositoryOf({ workspaces }: Registry, id: string): string {
  const workspace = workspaces.get(id);
  if (!workspace) return id;
  const { state, directory } = whereIs(workspace);
  const adminDir = workspace.checkout?.adminDir;
  if (state === "gone") return adminDir === undefined ? id : realPath(dirname(dirname(adminDir)));
  return realPath(checkoutAround(directory)?.commonDir ?? directory);
}

/**
 * With no `family`, one repository's checkouts share a machine volume. A volume that this repository has made already
 * is found by its maker, since the repository may have moved, and since earlier formats gave all projects one name.
 */
function nameInRepository(registry: Registry, stack: Stack, volume: Volume, workspace: string): string {
  const repository = repositoryOf(registry, workspace);
  const made = registry.resources.volumesNamedFrom(`bosn-m-${stack.name}-`).sort((a, b) => a.createdAt - b.createdAt)
    .find(({ name, evidence: { madeIn } }) =>
      isRepositoryVolume(name, stack.name, volume.name) && madeIn !== undefined &&
      repositoryOf(registry, madeIn) === repository
    );
  const family = `${stack.name}-${sha256(repository).slice(0, 10)}`;
  return made ? withoutSuffix(made.name, registry) : volumeName({ ...stack, family }, volume, workspace, "");
}

/**
 * A dev container's volume is known by its `source`. Earlier formats named it after the last part of its destination,
 * with a `_` for each mount before it that ended alike. Such a volume keeps its name once its source is known.
 */
function nameBySource(
  registry: Registry,
  stack: Stack,
  volume: Volume,
  { workspace, generation }: VolumeOwner,
): string {
  const nameOf = (name: string): string => volumeName(stack, { scope: volume.scope, name }, workspace, generation);
  const newName = ({ source = "" }: Volume): string =>
    nameOf(
      `${source.replace(/\{\w+\}/g, "").replace(/[^\w]+/g, "-").replace(/^-|-$/g, "").slice(0, 40) || "data"}.${
        sha256(source).slice(0, 8)
      }`,
    );
  const rows = registry.resources.volumesNamedFrom(nameOf("")).map((row) => ({
    ...row,
    name: withoutSuffix(row.name, registry),
  }));
  const former = rows.filter(({ name, evidence }) => !evidence.devContainerSource && !/\.[0-9a-f]{8}$/.test(name));
  const known = (one: Volume): string | undefined => {
    const mounted = former.filter(({ evidence }) => evidence.mountedAt?.includes(one.destination));
    return (rows.find(({ name }) => name === one.source) ??
      rows.find(({ name, evidence }) => evidence.devContainerSource === one.source || name === newName(one)) ??
      mounted.find(({ name }) => name === nameOf(one.name)) ?? mounted[0])?.name;
  };
  const found = known(volume);
  if (found !== undefined) return found;

  const stem = (name: string): string => name.replace(/_+$/, "");
  const alike = stack.volumes.filter(({ name, scope }) => scope === volume.scope && stem(name) === stem(volume.name));
  const unclaimed = former.filter(({ name, evidence }) =>
    stem(name) === nameOf(stem(volume.name)) && !evidence.mountedAt && !stack.volumes.some((one) => known(one) === name)
  ).map(({ name }) => name);
  if (unclaimed.length === 0) return newName(volume);
  const unknown = alike.filter((one) => known(one) === undefined);
  if (unclaimed.length === unknown.length && unclaimed.includes(nameOf(volume.name))) return nameOf(volume.name);
  throw new BosnError(
    "manifest.invalid",
    `The mounts of the dev container have changed, and nothing shows which of them had ${unclaimed.join(" or ")}.`,
    `Make that name the \`source\` of the mount that had it, of ${
      unknown.map(({ destination }) => destination).join(" and ")
    }.`,
  );
}
