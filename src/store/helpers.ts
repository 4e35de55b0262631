// The lifetime of bosn's helper containers. The engine reads and writes a volume only through a container.

import { randomHex } from "../base/text.ts";
import type { EngineInfo } from "../engine/engine.ts";
import type { Listing, Volume } from "../engine/objects.ts";
import { type ContainerPath, importEmptyImage } from "../engine/volume_copy.ts";
import { isVault, TRASH_LABEL } from "../model/labels.ts";
import type { ResourceStore } from "./store.ts";

/** Gives a name for one helper container and one helper image. Disposing of the result removes both. */
export function reserveHelper(store: ResourceStore): { readonly name: string } & AsyncDisposable {
  const { engine: { objects }, remover, helpersInUse } = store;
  const name = `bosn-trash-${randomHex(8)}`;
  helpersInUse.add(name);
  return {
    name,
    async [Symbol.asyncDispose](): Promise<void> {
      helpersInUse.delete(name);
      for (const kind of ["container", "image"] as const) {
        const helper = await objects[kind](name);
        if (helper) await remover.removeAsSeen(helper, { by: "creator" });
      }
    },
  };
}

/** Runs `work` with the name of a new empty image, from which it may create one container of the same name. */
export async function withHelper<T>(store: ResourceStore, work: (name: string) => Promise<T>): Promise<T> {
  await using helper = reserveHelper(store);
  await importEmptyImage(store.engine.api, helper.name, { [TRASH_LABEL]: store.registry.id });
  return await work(helper.name);
}

/** How a helper mounts a volume. A vault's own mount would keep its directory from being renamed, so that is bound. */
export function helperMount(info: EngineInfo, volume: Volume, Target: string): object {
  return isVault(volume) && info.hasDockersLayout
    ? { Type: "bind", Source: volume.mountpoint, Target }
    : { Type: "volume", Source: volume.id, Target, VolumeOptions: { NoCopy: true, Labels: volume.labels } };
}

/** Runs `work` with a container that is never started, and has the volume at `/data`. */
export function withHolder<T>(
  store: ResourceStore,
  volume: Volume,
  work: (place: ContainerPath) => Promise<T>,
): Promise<T> {
  const { api, objects, info } = store.engine;
  return withHelper(store, async (name) => {
    const HostConfig = { NetworkMode: "none", Mounts: [helperMount(info, volume, "/data")] };
    const json = { Image: name, Cmd: ["never-started"], HostConfig };
    await api.call({ method: "POST", path: "/containers/create", query: { name }, json });
    // The engine makes a volume that is missing, and that one would be empty.
    if ((await objects.volume(volume.id))?.createdAt !== volume.createdAt) throw new Error("it was replaced meanwhile");
    return await work({ container: name, path: "/data" });
  });
}

/** Removes the helpers that a crash of the daemon or the engine has left. One would keep its volume from being removed. */
export async function removeLeftHelpers(
  { registry, remover, helpersInUse }: ResourceStore,
  { containers, images }: Listing,
): Promise<void> {
  for (const helper of [...containers, ...images]) {
    const isInUse = helper.names.some((name) => helpersInUse.has(name.replace(/^localhost\/|:latest$/g, "")));
    if (helper.labels[TRASH_LABEL] !== registry.id || isInUse) continue;
    await remover.removeAsSeen(helper, { by: "creator" });
  }
}
