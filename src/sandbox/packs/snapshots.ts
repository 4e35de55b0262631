// A sandbox as it stands, for a named pack or for forks.
import { BosnError } from "../../base/errors.ts";
import { suggest } from "../../base/nearest.ts";
import type { Volume } from "../../config/manifest/stack.ts";
import { namedPackTag, packNames } from "../../model/names.ts";
import { type Resource, resourceKey } from "../../model/resource.ts";
import type { Lease } from "../../store/lease.ts";
import type { ResourceStore } from "../../store/store.ts";
import { containersOf } from "../sandboxes.ts";
import type { Target } from "../target.ts";
import { namesOf } from "../volume_names.ts";
import { commitImage, type Committed } from "./packs.ts";

export interface Snapshot extends Committed, AsyncDisposable {
  /** The engine's name for one of the sandbox's volumes, if it has it. */
  volumeOf(volume: Volume): string | undefined;
}

/** The sandbox stays paused until this is disposed of, so that its volumes can be copied as of the same instant. */
export async function takeSnapshot(lease: Lease, { record, stack }: Target): Promise<Snapshot> {
  const { registry, locks, engine: { objects } } = lease.store;
  await using held = new AsyncDisposableStack();
  const [resource] = containersOf(registry, record);
  if (resource) held.use(await locks.acquire(resource.key));
  const container = resource && registry.resources.get(resource.key) &&
    await objects.container(resource.engineId ?? resource.name);
  const base = container && await objects.image(container.imageId);
  if (!resource || !container || !base) {
    throw new BosnError("sandbox.missing", `${record.key} has no sandbox to copy.`, "Start it with `bosn up`.");
  }

  lease.claim(resource);
  lease.reserve(container.volumes.map((name) => resourceKey("volume", name)));
  if (container.state === "running") held.use(await lease.store.pauses.hold([container.id]));
  const committed = await commitImage(lease, container.id, base, "snapshot", resource.generation);
  const volumeOf = (volume: Volume): string | undefined => {
    const owner = { workspace: record.workspaceId, generation: resource.generation, fork: record.parent && record.key };
    return namesOf(registry, stack, volume, owner).find((name) => container.volumes.includes(name));
  };
  const release = held.move();
  return { ...committed, volumeOf, [Symbol.asyncDispose]: () => release.disposeAsync() };
}

/** The row of the snapshot that has this name. */
export async function namedPack({ registry, engine: { objects } }: ResourceStore, name: string): Promise<Resource> {
  const image = await objects.image(namedPackTag(registry.id, name));
  const resource = image &&
    registry.resources.all().find(({ engineId, purpose }) => purpose === "snapshot" && engineId === image.id);
  if (resource) return resource;
  const names = (await objects.list()).images.flatMap((other) => packNames(registry.id, other.names));
  throw new BosnError(
    "pack.unknown",
    `There is no pack named ${name}.`,
    names.length > 0 ? suggest(name, names) : "Make one with `bosn pack save NAME`.",
  );
}
