// Takes volumes over in place. Their labels cannot change, so the row proves ownership by the volume's creation time.
import type { Failure } from "../../base/errors.ts";
import { shellWord } from "../../base/text.ts";
import { type Container, isRunning, nameOf, type Volume } from "../../engine/objects.ts";
import { decodeResource } from "../../model/decode.ts";
import type { BosnLabels } from "../../model/labels.ts";
import { pinnedVolume, secondName } from "../../model/names.ts";
import { type NewResource, resourceKey } from "../../model/resource.ts";
import { recordAdoption } from "../registry/adoption.ts";
import { registerObject, replaceRow } from "../rows.ts";
import type { ResourceStore } from "../store.ts";
import { recordUseInLabels } from "../workspace_labels.ts";
import { refreshWorkspaces } from "../scope/known_workspaces.ts";

export interface Adoptable {
  readonly volume: Volume;
  /** What its labels say of it, or would say if bosn had made it. */
  readonly metadata: BosnLabels;
  /** The registry or tool that it comes from. */
  readonly source: string;
}

export interface Taken {
  readonly volumes: readonly string[];
  readonly failures: readonly (Failure & { readonly volume: string })[];
}

/** Returns why the volume cannot be adopted now. `isHarmless` accepts a running container that writes nothing. */
export async function obstacleTo(
  { registry, engine: { objects } }: ResourceStore,
  { id: name, createdAt }: Volume,
  isHarmless: (container: Container) => Promise<boolean> = () => Promise.resolve(false),
): Promise<Failure | undefined> {
  if (!createdAt) {
    return {
      code: "adopt.failed",
      message:
        `The driver of ${name} does not say when the volume was made, so bosn could not tell it from a later one.`,
      next: "Leave it as it is, or copy its files into a plain volume.",
    };
  }
  for (const container of await objects.containers()) {
    if (!isRunning(container) || !container.volumes.includes(name) || await isHarmless(container)) continue;
    return {
      code: "adopt.in_use",
      message: `${name} is in use by the running container ${nameOf(container)}.`,
      next: `Run \`docker stop ${shellWord(nameOf(container))}\`, then try again.`,
    };
  }
  // bosn made the stand-in because the usual name was taken. Commands would turn away from its data in silence.
  const standIn = secondName(name, registry.id);
  if (registry.resources.withPurpose("pin").some((pin) => pinnedVolume(pin.name) === standIn)) {
    return {
      code: "adopt.in_use",
      message: `Commands would use ${name} in place of ${standIn}, which is pinned.`,
      next: "If its content can go, run `bosn done --pinned` in its workspace, then try again.",
    };
  }
}

/** Registers each volume that has no obstacle. Nothing in the engine is changed. */
export async function takeVolumes(
  store: ResourceStore,
  wanted: readonly Adoptable[],
  isHarmless?: (container: Container) => Promise<boolean>,
): Promise<Taken> {
  const { registry, clock, locks } = store;
  const volumes: string[] = [];
  const failures: Taken["failures"][number][] = [];
  for (const { volume, metadata, source } of wanted) {
    const obstacle = await obstacleTo(store, volume, isHarmless);
    if (obstacle) {
      failures.push({ ...obstacle, volume: volume.id });
      continue;
    }
    const resource = resourceOf(volume, metadata);
    using _lock = await locks.acquire(resourceKey("volume", volume.id));
    registry.transaction(() => {
      replaceRow(registry, resource.key, clock.now(), () => registerObject(registry, resource, volume.id, clock.now()));
      recordUseInLabels(registry, resource.key, metadata, 0);
      refreshWorkspaces(registry);
      recordAdoption(registry, [resource.key], source, clock.now());
    });
    volumes.push(volume.id);
  }
  return { volumes, failures };
}

function resourceOf(volume: Volume, metadata: BosnLabels): NewResource {
  const labelled = decodeResource(volume, metadata);
  return {
    ...labelled,
    proof: "created",
    generation: String(volume.createdAt),
    // The row has no digest that a later one could supersede, so the volume expires only by being idle.
    scope: labelled.scope === "spec" ? "stack" : labelled.scope,
    // Whether the other registry held it disposable is no evidence for this one.
    evidence: {},
    sandbox: null,
  };
}
