// Gathers the facts on which model/cache_or_data.ts decides, from the registry or from a copy of its rows.
import type { Container, EngineObject } from "../engine/objects.ts";
import { isDevContainerFile } from "../config/manifest/manifest_file.ts";
import { type CacheGround, cacheGround, type ClassFacts } from "../model/cache_or_data.ts";
import { clientPurposeOf, RANDOM_NAME } from "../model/decode.ts";
import type { Evidence } from "../model/evidence.ts";
import { COMPOSE_PROJECT } from "../model/labels.ts";
import { type Purpose, type Resource, resourceKey } from "../model/resource.ts";
import type { Policy } from "../config/policy/policy_keys.ts";
import type { Registry } from "./registry/registry.ts";
import type { Use } from "./registry/uses.ts";
import { isWorktree, type Workspace } from "./registry/workspaces.ts";
import { hasOthersTag } from "./proof.ts";
import type { WorkspaceFiles } from "./workspace_files.ts";

/** The rows that a classification reads. */
export interface Rows {
  row(key: string): Resource | undefined;
  usesOf(key: string): readonly Use[];
  workspace(id: string): Workspace | undefined;
  /** The images that Docker's clients built. */
  builtImages(): readonly Resource[];
}

export function rowsIn({ resources, uses, workspaces }: Registry): Rows {
  return {
    row: (key) => resources.get(key),
    usesOf: (key) => uses.on(key),
    workspace: (id) => workspaces.get(id),
    builtImages: () => resources.withPurpose("image"),
  };
}

/** For where there is no registry yet. */
export const NO_ROWS: Rows = {
  row: () => undefined,
  usesOf: () => [],
  workspace: () => undefined,
  builtImages: () => [],
};

function repositoryOf(tag: string): string {
  return tag.replace(/:[^:/]*$/, "");
}

/** Make a new one for each decision, since it reads each manifest once. */
export class Classifier {
  #imagesByRepository: ReadonlyMap<string, readonly { readonly row: Resource }[]> | undefined;

  constructor(
    private readonly rows: Rows,
    private readonly files: WorkspaceFiles,
    private readonly doorData: Policy["door_data"],
  ) {}

  /**
   * Returns why the resource is a cache, or undefined if it is data. Without `object`, the engine's account of it, a
   * container or an image of a Docker client counts as data.
   */
  groundOf(row: Resource, object: EngineObject | undefined, pinned: boolean = false): CacheGround | undefined {
    const { key, purpose, evidence } = row;
    const users = this.usersOf(key);
    const facts: ClassFacts = {
      purpose,
      evidence,
      pinned,
      inProject: Boolean(row.project),
      onlyWorktrees: users.length > 0 && users.every(isWorktree),
      ofDevContainer: this.isOfDevContainer(row),
      declaredByAll: users.length > 0 && users.every((user) => this.declares(user, row)),
      hasAnonymousData: purpose === "service" &&
        (object?.kind !== "container" || this.anonymousData(object).length > 0),
      ...purpose === "image" ? this.#imageFacts(row, object) : {},
    };
    return cacheGround(facts, this.doorData);
  }

  /** The same for an object that has no row. `evidence` is what the caller could learn of it from the engine. */
  groundOfForeign(
    object: EngineObject,
    evidence: Evidence = {},
    purpose: Purpose = clientPurposeOf(object),
  ): CacheGround | undefined {
    const inProject = Boolean(object.labels[COMPOSE_PROJECT]);
    const tags = object.names.length === 0 ? "lost" : "foreign";
    return cacheGround({ purpose, evidence, inProject, onlyWorktrees: false, tags }, this.doorData);
  }

  /** The names of the container's anonymous volumes that are data. */
  anonymousData({ volumes }: Container): string[] {
    return volumes.filter((name) => RANDOM_NAME.test(name) && !this.isCacheVolume(name));
  }

  isCacheVolume(name: string): boolean {
    const row = this.rows.row(resourceKey("volume", name));
    return row !== undefined && this.groundOf(row, undefined) !== undefined;
  }

  /** The workspaces that have used the resource. A `wrap --done` gives up what it used, so its uses do not count. */
  usersOf(key: string): Workspace[] {
    return this.rows.usesOf(key).filter(({ role }) => role.kind !== "wrap")
      .map(({ workspace: id }) => this.rows.workspace(id) ?? { id, directory: id, device: null, checkout: null });
  }

  /** Whether the workspace's manifest lists the volume as a cache, or did so before the workspace was deleted. */
  declares(workspace: Workspace, { name, evidence: { composeKey, declaredCacheBy } }: Resource): boolean {
    if (composeKey === undefined) return false;
    const { state, directory } = this.files.whereIs(workspace);
    if (state === "gone") return declaredCacheBy?.includes(workspace.id) ?? false;
    return state === "present" &&
      this.files.declaredCaches(directory).some((one) => one === composeKey || one === name);
  }

  /** Whether the resource is a dev container's volume. Forks' copies and machine-wide volumes do not count. */
  isOfDevContainer({ key, evidence, purpose, scope, sandbox }: Resource): boolean {
    if (purpose !== "volume" || scope === "machine" || sandbox !== null) return false;
    return evidence.devContainerSource !== undefined || this.rows.usesOf(key).some(({ manifest, stack, workspace }) => {
      if (manifest !== null) return isDevContainerFile(manifest);
      // The use was read back from labels, which do not say what kind of file declared the stack.
      const known = stack === "default" ? this.rows.workspace(workspace) : undefined;
      const place = known && this.files.whereIs(known);
      return place?.state === "present" && this.files.manifests(place.directory, null).length === 0;
    });
  }

  #imageFacts(row: Resource, image: EngineObject | undefined): Pick<ClassFacts, "tags" | "newerBuilds"> {
    // Another's tag keeps the image, so removing such a cache takes only its own tags.
    const ownTags = image?.names.filter((tag) => row.tags.includes(tag)) ?? [];
    if (!image || (hasOthersTag(row, image) && ownTags.length === 0)) return { tags: "foreign" };
    const byRepository = this.#imagesByRepository ??= Map.groupBy(
      this.rows.builtImages().flatMap((one) => one.tags.map((tag) => ({ repository: repositoryOf(tag), row: one }))),
      ({ repository }) => repository,
    );
    if (image.names.length === 0) {
      const wasTakenByBuild = (tag: string): boolean =>
        row.evidence.tagsLostToBuilds?.includes(tag) ||
        (byRepository.get(repositoryOf(tag)) ?? []).some((other) =>
          other.row.createdAt > row.createdAt && other.row.tags.includes(tag)
        );
      return { tags: row.tags.length > 0 && row.tags.every(wasTakenByBuild) ? "lost" : "none" };
    }

    const builders = new Set(this.usersOf(row.key).filter((user) => !isWorktree(user)).map(({ id }) => id));
    const isNewerBuild = ({ key, createdAt, evidence }: Resource): boolean =>
      createdAt > row.createdAt && evidence.builtIn === "elsewhere" &&
      this.usersOf(key).some(({ id }) => builders.has(id));
    // Builds under one tag replace each other, so they count as one.
    const newerTags = (repository: string): Set<string> =>
      new Set(
        (byRepository.get(repository) ?? []).filter((other) => isNewerBuild(other.row))
          .flatMap((other) => other.row.tags.filter((tag) => repositoryOf(tag) === repository).toSorted().join()),
      );
    return { tags: "own", newerBuilds: Math.min(...ownTags.map((tag) => newerTags(repositoryOf(tag)).size)) };
  }
}
