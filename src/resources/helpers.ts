// The lifetime of bosn's helper containers. The engine reads and writes a volume only through a container.
import { randomHex } from "../base/text.ts";
import type { Listing, Volume } from "../engine/objects.ts";
import { type ContainerPath, createHolder, importEmptyImage } from "../engine/volume_copy.ts";
import { TRASH_LABEL } from "../model/labels.ts";
import { ResourceStore } from "./store.ts";

/** Runs `work` with the name of a new empty image, from which it may create one container of the same name. */
export async function withHelper<T>(store: ResourceStore, work: (name: string) => Promise<T>): Promise<T> {
  const { engine: { api, objects }, registry, remover } = store;
  const name = `bosn-trash-${randomHex(8)}`;
  try {
    await importEmptyImage(api, name, { [TRASH_LABEL]: registry.id });
    return await work(name);
  } finally {
    for (const kind of ["container", "image"] as const) {
      const helper = await objects[kind](name);
      if (helper) await remover.removeAsSeen(helper, { by: "creator" });
    }
  }
}

/** While `work` runs, the engine lets nobody remove the volume. The volume is at `/data`. */
export function withHolder<T>(
  store: ResourceStore,
  volume: Volume,
  work: (place: ContainerPath) => Promise<T>,
): Promise<T> {
  const { api, objects } = store.engine;
  return withHelper(store, async (name) => {
    await createHolder(api, { name, imageId: name, volume: volume.id, labels: volume.labels, path: "/data" });
    // The engine makes a volume that is missing, and that one would be empty.
    if ((await objects.volume(volume.id))?.createdAt !== volume.createdAt) throw new Error("it was replaced meanwhile");
    return await work({ container: name, path: "/data" });
  });
}

/** Removes the helpers of a daemon that died. One would keep its volume from being removed. */
export async function removeHelpers(
  { registry, remover }: ResourceStore,
  { containers, images }: Listing,
): Promise<void> {
  for (const helper of [...containers, ...images]) {
    if (helper.labels[TRASH_LABEL] === registry.id) await remover.removeAsSeen(helper, { by: "creator" });
  }
}
