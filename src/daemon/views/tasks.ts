// A manifest's tasks and stacks, as `bosn tasks` shows them.
import { BosnError } from "../../base/errors.ts";
import { defaultStack, loadManifest } from "../../config/manifest/manifest.ts";
import type { Manifest, Task } from "../../config/manifest/stack.ts";
import { load } from "../../base/platform/load.ts";
import type { StatePaths } from "../../base/platform/state_paths.ts";
import { typedGeneration } from "../../model/generation.ts";
import { lookUpWorkspace } from "../../store/scope/known_workspaces.ts";
import { requireManifest } from "../../store/scope/workspace.ts";
import type { Reader } from "./reader.ts";

interface Readiness {
  readonly state: "ready" | "unregistered";
  readonly resources: number;
  readonly generations: readonly string[];
}

function readinessByStack({ registry }: Reader, { workspace }: Manifest): (stack: string) => Readiness {
  const { id } = lookUpWorkspace(registry, workspace);
  const doneRequestId = registry?.workspaces.get(id)?.cachesDoneRequestId;
  const uses = (registry?.uses.of(id) ?? []).flatMap((use) => {
    const resource = registry?.resources.get(use.resource);
    if (resource?.state !== "live" || resource.purpose === "pin") return [];
    const generation = typedGeneration(resource);
    return [{ ...use, generation: generation.is === "digest" ? generation.digest : null }];
  });
  return (stack) => {
    const own = uses.filter((use) => use.stack === stack);
    const active = own.some(({ requestId }) => requestId > (doneRequestId ?? -1));
    return {
      state: active ? "ready" : "unregistered",
      resources: own.length,
      generations: [...new Set(own.flatMap((use) => [use.currentGeneration, use.generation]))].filter((digest) =>
        digest !== null
      ),
    };
  };
}

export interface TasksView {
  readonly manifest: string;
  readonly stacks: readonly {
    readonly name: string;
    readonly dockerfile: string | null;
    readonly image: string | null;
    readonly family: string | null;
    readonly isDefault: boolean;
    readonly digest?: string;
    readonly volumes: Readonly<Record<string, string>>;
    readonly readiness: Readiness;
  }[];
  readonly tasks: readonly (Pick<Task, "name" | "stack" | "cmd" | "description"> & { readonly readiness: Readiness })[];
}

/** Digests can take a while on a big tree. */
export async function listTasks(reader: Reader, withDigests: boolean): Promise<TasksView> {
  const { caller, paths } = reader.viewer;
  const manifest = loadManifest(requireManifest(caller.cwd, caller.manifest), caller.host.env);
  const readiness = readinessByStack(reader, manifest);
  const digests = withDigests ? await contentDigests(paths, manifest) : [];
  return {
    manifest: manifest.path,
    stacks: [...manifest.stacks.values()].map(({ name, source, family = null, volumes }, index) => ({
      name,
      dockerfile: source.from === "image" ? null : source.dockerfile,
      image: source.from === "image" ? source.reference : null,
      family,
      isDefault: name === defaultStack(manifest.stacks)?.name,
      digest: digests[index],
      volumes: Object.fromEntries(volumes.map(({ name, scope }) => [name, scope])),
      readiness: readiness(name),
    })),
    tasks: [...manifest.tasks.values()].map(({ name, stack, cmd, description }) => ({
      description,
      name,
      stack,
      cmd,
      readiness: readiness(stack),
    })),
  };
}

async function contentDigests(paths: StatePaths, { workspace, stacks }: Manifest): Promise<string[]> {
  const { offlineDigester } = await load<typeof import("./offline_digest.ts")>("daemon/views/offline_digest.ts");
  const digest = offlineDigester(paths, workspace);
  const digests: string[] = [];
  for (const stack of stacks.values()) {
    const { inputs } = await digest(stack).catch((error) => {
      if (!(error instanceof BosnError)) throw error;
      throw new BosnError(
        "manifest.digest_failed",
        `The stack "${stack.name}" has no digest: ${error.message}`,
        error.next,
      );
    });
    digests.push(inputs.contentDigest);
  }
  return digests;
}
