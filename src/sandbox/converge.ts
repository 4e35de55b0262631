import { allFinished } from "../base/abort.ts";
import { hasCode } from "../base/errors.ts";
import { type Builder, builtImage, externalImage, type Requester } from "../build/images.ts";
import type { Stack, Volume } from "../config/stack.ts";
import { changesSince, describeChanges } from "../digest/changes.ts";
import { type Digester, generationOf, type StackInputs } from "../digest/inputs.ts";
import { type Labels, marksOf } from "../engine/labels.ts";
import type { ImageDetails, Volume as EngineVolume } from "../engine/objects.ts";
import type { Obtained } from "../registry/custody.ts";
import type { Draft } from "../registry/resources.ts";
import { forkVolumeName, pinName, volumeName } from "./names.ts";

export interface Converger extends Builder {
  readonly digester: Digester;
  /** Called when a stack has moved to another generation, which leaves something to collect. */
  readonly rolled: () => void;
}

export interface AttachedVolume extends Pick<Volume, "scope"> {
  readonly name: string;
  /** Differs once the volume has been removed and made again. */
  readonly life: string;
  readonly destination: string;
  readonly labels: Labels;
}

/** A stack whose image and volumes exist and are leased. */
export interface Converged {
  readonly generation: string;
  readonly image: ImageDetails;
  readonly volumes: readonly AttachedVolume[];
}

const ATTEMPTS_WHILE_EDITED = 5;

/** Runs to its end even if the caller has gone, so that what it builds is registered and what it replaces is let go. */
export async function converge(converger: Converger, requester: Requester, stack: Stack): Promise<Converged> {
  const { inputs, image } = await settledImage(converger, requester, stack);
  const converged = await convergeOn(converger, requester, stack, { image, generation: generationOf(inputs) });
  await converger.digester.remember(requester.lease.consumer.workspace, stack.name, inputs);
  return converged;
}

/** The rest of a converge, once the image is known. A `fork` has volumes of its own, bar the machine's. */
export async function convergeOn(
  converger: Converger,
  requester: Requester,
  stack: Stack,
  { image, generation, fork }: Pick<Converged, "image" | "generation"> & { readonly fork?: string },
): Promise<Converged> {
  const { registry } = converger.custody;
  const { consumer, turn } = requester.lease;
  const volumes = await allFinished(
    stack.volumes.map((volume) =>
      attach(converger, requester, stack, volume, generation, volume.scope === "machine" ? undefined : fork)
    ),
  );
  if (registry.transaction(() => registry.uses.promote(consumer, generation, turn))) converger.rolled();
  return { generation, image, volumes };
}

interface CurrentImage {
  readonly inputs: StackInputs;
  readonly image: ImageDetails;
}

/** A file saved between hashing and sending fails the build; the newer content is then what the caller wants. */
async function settledImage(converger: Converger, requester: Requester, stack: Stack): Promise<CurrentImage> {
  for (let attempt = 1;; attempt++) {
    try {
      return await currentImage(converger, requester, stack);
    } catch (error) {
      if (!hasCode(error, "context.changed") || attempt === ATTEMPTS_WHILE_EDITED) throw error;
      requester.watcher({ type: "note", text: `${error.message} Starting again.` });
    }
  }
}

async function currentImage(converger: Converger, requester: Requester, stack: Stack): Promise<CurrentImage> {
  const { digester, engine, custody } = converger;
  let external: ImageDetails | undefined;
  const inputs = await digester.inputs(stack, {
    enginePlatform: engine.info.platform,
    imageFacts: async (ref) => external = await externalImage(converger, requester, ref),
  });
  await custody.pause("hashed");
  if (stack.source.from === "image" && external) return { inputs, image: external };
  if (stack.source.from === "image" || !inputs.build) throw new Error(`the inputs of ${stack.name} name no image`);

  const cause = async (): Promise<string> => {
    const last = await digester.lastBuilt(requester.lease.consumer.workspace, stack.name);
    if (!last) return "first build here";
    const changes = changesSince(last, inputs);
    return changes.length > 0 ? describeChanges(changes) : "its image is gone";
  };
  const order = { stack, source: stack.source, inputs: inputs.build, generation: generationOf(inputs), cause };
  return { inputs, image: await builtImage(converger, requester, order) };
}

async function attach(
  { engine: { objects }, custody: { registry, clock } }: Converger,
  { lease, watcher }: Requester,
  stack: Stack,
  volume: Volume,
  generation: string,
  fork: string | undefined,
): Promise<AttachedVolume> {
  const { workspace } = lease.consumer;
  const obtain = (draft: Pick<Draft, "role" | "name" | "scope">): Promise<Obtained<EngineVolume>> =>
    lease.obtain<EngineVolume>({
      draft: { ...draft, kind: "volume", generation, sandbox: fork ?? null },
      find: (name) => objects.volume(name),
      create: (name, labels) => objects.createVolume(name, labels),
      discard: ({ id }) => objects.removeVolume(id),
    });

  const usual = fork ? forkVolumeName(stack.name, fork, volume.name) : volumeName(stack, volume, workspace, generation);
  const { key, name, labels, object, created, displacedBy } = await obtain({
    role: "volume",
    name: usual,
    scope: volume.scope,
  });
  if (created && displacedBy) {
    watcher({
      type: "note",
      text:
        `${usual} belongs to the bosn registry ${displacedBy}, so this one starts empty as ${name}. To use that one, run \`bosn adopt --transfer volume:${usual}\`.`,
    });
  }
  if (volume.pinned && !fork) {
    const pin = await obtain({ role: "pin", name: pinName(name, workspace, stack.name), scope: "stack" });
    // A later request may have got the usual name before it was taken. Only one from now on may end this pin.
    if (pin.created && name !== usual) {
      registry.uses.record(pin.key, lease.consumer, registry.leases.spendTurn(clock.now()));
    }
  }
  const life = `${name} ${marksOf(object?.labels ?? {})?.created} ${registry.resources.get(key)?.createdAt}`;
  return { name, labels, life, scope: volume.scope, destination: volume.destination };
}
