// Finding, making and pinning the volumes of a stack.
import { formatDuration } from "../base/units.ts";
import type { Requester } from "./build/images.ts";
import type { Volume as EngineVolume } from "../engine/objects.ts";
import type { Stack, Volume } from "../config/manifest/stack.ts";
import { bosnLabelsOf, isOwnedBy, type Labels } from "../model/labels.ts";
import { pinName } from "../model/names.ts";
import { newResource, type Purpose, resourceKey } from "../model/resource.ts";
import { exists } from "../base/platform/files.ts";
import { type HistoryEvent, REMOVED_BY_USER } from "../store/registry/history.ts";
import type { Registry } from "../store/registry/registry.ts";
import type { Lease, Obtained } from "../store/lease.ts";
import { noteMount } from "../store/observations.ts";
import type { Seeder } from "../store/volumes/seeder.ts";
import { workspaceInLabels } from "../store/workspace_labels.ts";
import { lookUpWorkspace } from "../store/scope/known_workspaces.ts";
import { inMainCheckout, linkedWorktreeOf } from "../store/scope/worktree.ts";
import { namesOf, type VolumeOwner } from "./volume_names.ts";

export interface AttachedVolume extends Pick<Volume, "scope"> {
  readonly name: string;
  /** Differs once the volume has been removed and made again. */
  readonly instanceId: string;
  readonly destination: string;
  readonly labels: Labels;
}

export function volumeKeys(registry: Registry, stack: Stack, owner: VolumeOwner): string[] {
  return stack.volumes.flatMap((volume) => namesOf(registry, stack, volume, owner))
    .map((name) => resourceKey("volume", name));
}

export async function attachVolume(
  { lease, watcher }: Requester,
  stack: Stack,
  volume: Volume,
  owner: VolumeOwner & { readonly generation: string },
  seeder?: Seeder,
): Promise<AttachedVolume> {
  const { engine: { objects }, registry, clock } = lease.store;
  const { workspace, generation } = owner;
  const fork = volume.scope === "machine" ? undefined : owner.fork;
  const obtain = (purpose: Purpose, name: string, scope: Volume["scope"]): Promise<Obtained<EngineVolume>> =>
    lease.obtain<EngineVolume>({
      resource: newResource(purpose, name, generation, { scope, sandbox: fork ?? null }),
      find: (name) => objects.volume(name),
      async create(name, labels) {
        const wantsSeed = seeder && volume.seed && purpose === "volume" && !fork;
        const source = wantsSeed ? await mainCheckoutsVolume(lease, stack, volume) : undefined;
        const made = await objects.createVolume(name, labels);
        if (!seeder || !source || !isOwnedBy(registry.id, made)) return made;
        watcher({ type: "note", text: `copying the main checkout's volume ${volume.name}` });
        const isMade = (other: Volume): boolean =>
          namesOf(registry, stack, other, owner).some((one) =>
            registry.resources.get(resourceKey("volume", one))?.state === "live"
          );
        const others = stack.volumes.filter((other) => other.seed && other !== volume && !isMade(other));
        const pending = await Promise.all(others.map((other) => mainCheckoutsVolume(lease, stack, other)));
        const note = await seeder.seed(lease, source, made, pending.filter((one) => one !== undefined));
        if (note) watcher({ type: "note", text: note });
        return made;
      },
    });

  const [usual] = namesOf(registry, stack, volume, owner);
  const { key, name, labels, object, created, displacedBy } = await obtain("volume", usual, volume.scope);
  const madeIn = volume.scope === "machine" ? bosnLabelsOf(object?.labels ?? {}) : undefined;
  registry.resources.note(key, {
    ...madeIn ? { madeIn: workspaceInLabels(madeIn).id } : {},
    ...volume.source !== undefined && !fork ? { devContainerSource: volume.source } : {},
    // The manifest has the last word on whether its volume is a cache.
    ...volume.pinned === undefined ? {} : { wasPinned: undefined },
  });
  if (volume.source !== undefined && !fork) noteMount(registry, name, volume.destination);
  if (created && displacedBy) {
    watcher({
      type: "note",
      text:
        `${usual} belongs to another bosn (${displacedBy}), so this one starts empty as ${name}. To use that one, run \`bosn adopt --transfer volume:${usual}\`.`,
    });
  }
  if (volume.pinned && !fork) {
    const marker = pinName(name, workspace, stack.name);
    const wasPinned = registry.uses.on(resourceKey("volume", marker)).length > 0;
    const loss = created && lossOf(wasPinned, registry.history.lastOf(name), clock.now());
    if (loss) watcher({ type: "warning", text: `the pinned volume ${name} ${loss}, so it starts empty` });
    if (loss) registry.history.record({ at: clock.now(), kind: "recreated", subject: name, detail: "empty" });
    await obtain("pin", marker, "stack");
  }
  const instanceId = `${name} ${bosnLabelsOf(object?.labels ?? {})?.created} ${registry.resources.get(key)?.createdAt}`;
  return { name, labels, instanceId, scope: volume.scope, destination: volume.destination };
}

export async function mainCheckoutsVolume(
  { store, workspace }: Pick<Lease, "store" | "workspace">,
  stack: Stack,
  volume: Volume,
): Promise<EngineVolume | undefined> {
  const { registry, engine: { objects } } = store;
  const worktree = linkedWorktreeOf(workspace);
  const directory = worktree && inMainCheckout(worktree, workspace.directory);
  if (directory === undefined || !exists(directory)) return undefined;
  const { id } = lookUpWorkspace(registry, directory);
  const generation = registry.uses.currentGeneration({ workspace: id, stack: stack.name });
  const name = namesOf(registry, stack, volume, { workspace: id, generation })
    .find((one) => registry.resources.get(resourceKey("volume", one))?.state === "live");
  return name === undefined ? undefined : await objects.volume(name);
}

/** How a pinned volume that had to be created came to be missing. Undefined if it is simply new. */
function lossOf(wasPinned: boolean, last: HistoryEvent | undefined, now: number): string | undefined {
  if (last?.kind === REMOVED_BY_USER) {
    return `was removed ${formatDuration(Math.max(0, now - last.at))} ago by a Docker client in ${last.detail}`;
  }
  if (last?.kind === "removed" && last.detail === "cleaned") return undefined;
  return wasPinned || last?.kind === "vanished" ? "was removed, and not by bosn" : undefined;
}
