// Makes sure that a stack's image and volumes exist, under the request's lease.
import { posix } from "node:path";
import { allFinished } from "../base/abort.ts";
import { hasCode } from "../base/errors.ts";
import { sha256 } from "../base/hash.ts";
import { type BuildDeps, builtImage, externalImage, type Requester } from "./build/images.ts";
import { changesSince, describeChanges } from "./digest/changes.ts";
import { type Digester, generationOf, type StackInputs } from "./digest/inputs.ts";
import type { ImageDetails } from "../engine/objects.ts";
import type { Stack, Volume } from "../config/manifest/stack.ts";
import { resourceKey } from "../model/resource.ts";
import { reviewPins } from "../store/pins.ts";
import type { Seeder } from "../store/volumes/seeder.ts";
import { type AttachedVolume, attachVolume, volumeKeys } from "./volumes.ts";

export interface ConvergeDeps {
  readonly builds: BuildDeps;
  readonly seeder: Seeder;
  readonly digester: Pick<Digester, "inputs" | "remember" | "lastBuilt">;
  /** Called when a stack has moved to another generation, which leaves something to collect. */
  readonly onNewGeneration: () => void;
}

/** A stack whose image and volumes exist and are leased. */
export interface Converged {
  readonly generation: string;
  readonly image: ImageDetails;
  readonly volumes: readonly AttachedVolume[];
}

const ATTEMPTS_WHILE_EDITED = 5;

/** Makes the stack's image and volumes. It goes on if the caller leaves, so that what it builds is registered. */
export async function converge(
  deps: ConvergeDeps,
  requester: Requester,
  stack: Stack,
  manifest?: string,
): Promise<Converged> {
  const { registry } = requester.lease.store;
  const { lease } = requester;
  // A pull or build can set off a collection, which must not take the volumes that the command is about to use.
  const reserved = new Set<string>();
  const reserve = (generation: string | undefined): void => {
    const keys = volumeKeys(registry, stack, { workspace: lease.workspace.id, generation }).filter((key) =>
      !reserved.has(key)
    );
    if (keys.length > 0) lease.reserve(keys);
    for (const key of keys) reserved.add(key);
  };
  reserve(registry.uses.currentGeneration(lease.owner));

  const { inputs, image } = await retryIfEdited(requester, () => currentImage(deps, requester, stack, reserve));
  const converged = await convergeOn(deps, requester, stack, {
    image,
    generation: generationOf(inputs),
    manifest,
  });
  for (const { name } of converged.volumes) reserved.delete(resourceKey("volume", name));
  for (const key of reserved) lease.drop(key);
  await deps.digester.remember(lease.workspace.directory, stack.name, inputs);
  return converged;
}

/** Attaches the volumes and makes this generation the stack's current one. */
export async function convergeOn(
  deps: ConvergeDeps,
  requester: Requester,
  stack: Stack,
  { image, generation, fork, manifest }: Pick<Converged, "image" | "generation"> & { fork?: string; manifest?: string },
): Promise<Converged> {
  const { registry, clock } = requester.lease.store;
  const { owner, requestId } = requester.lease;
  const volumes = await allFinished(
    [...stack.volumes, ...devContainerImageVolumes(stack, image)].map((volume) =>
      attachVolume(requester, stack, volume, { workspace: owner.workspace, generation, fork }, deps.seeder)
    ),
  );
  const changed = registry.transaction(() => {
    reviewPins(registry, stack, owner.workspace, requestId, clock.now());
    return registry.uses.promote(owner, generation, requestId, manifest);
  });
  if (changed) deps.onNewGeneration();
  return { generation, image, volumes };
}

/** A `VOLUME` line of a dev container's image may hold a database, so it gets a volume that outlasts the container. */
function devContainerImageVolumes({ devContainer, volumes, mounts, tmpfs }: Stack, image: ImageDetails): Volume[] {
  const covered = [...tmpfs, ...[...volumes, ...mounts].map(({ destination }) => destination)];
  const paths = new Set(devContainer ? image.volumes.filter(posix.isAbsolute).map((path) => posix.resolve(path)) : []);
  return [...paths].filter((path) => !covered.includes(path)).map((destination) => ({
    name: `image-${sha256(destination).slice(0, 8)}`,
    scope: "spec",
    destination,
    source: `:${destination}`,
    pinned: false,
    seed: false,
  }));
}

/** A file saved between hashing and sending fails the build; the newer content is then what the caller wants. */
async function retryIfEdited<T>(requester: Requester, build: () => Promise<T>): Promise<T> {
  for (let attempt = 1;; attempt++) {
    try {
      return await build();
    } catch (error) {
      if (!hasCode(error, "context.changed") || attempt === ATTEMPTS_WHILE_EDITED) throw error;
      requester.watcher({ type: "note", text: `${error.message} Starting again.` });
    }
  }
}

async function currentImage(
  deps: ConvergeDeps,
  requester: Requester,
  stack: Stack,
  beforeBuild: (generation: string) => void,
): Promise<{ inputs: StackInputs; image: ImageDetails }> {
  const { digester, builds } = deps;
  const { store, store: { engine } } = requester.lease;
  let external: ImageDetails | undefined;
  const read = (): Promise<StackInputs> =>
    digester.inputs(stack, {
      enginePlatform: engine.info.platform,
      imageFacts: async (ref) => external = await externalImage(builds, requester, ref),
    });
  const inputs = await read();
  await store.pause("hashed");
  if (stack.source.from === "image" && external) return { inputs, image: external };
  if (stack.source.from === "image" || !inputs.build) throw new Error(`the inputs of ${stack.name} name no image`);

  const cause = async (): Promise<string> => {
    const last = await digester.lastBuilt(requester.lease.workspace.directory, stack.name);
    if (!last) return "first build here";
    const changes = changesSince(last, inputs);
    return changes.length > 0 ? describeChanges(changes) : "its image is gone";
  };
  const generation = generationOf(inputs);
  const isCurrent = async (): Promise<boolean> => generationOf(await read()) === generation;
  const spec = { stack, source: stack.source, inputs: inputs.build, generation, cause, isCurrent };
  beforeBuild(spec.generation);
  return { inputs, image: await builtImage(builds, requester, spec) };
}
