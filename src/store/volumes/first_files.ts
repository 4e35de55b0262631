// Gives an empty volume the files and the owner that Docker gives a new volume.
import * as v from "valibot";
import type { Container, Volume } from "../../engine/objects.ts";
import { COMPOSE_PROJECT, TRASH_LABEL } from "../../model/labels.ts";
import { reserveHelper } from "../helpers.ts";
import type { ResourceStore } from "../store.ts";

const MOUNT = v.object({ Target: v.string(), VolumeOptions: v.nullish(v.object({ NoCopy: v.optional(v.boolean()) })) });
const SETTINGS = v.object({
  HostConfig: v.object({ Binds: v.nullish(v.array(v.string()), []), Mounts: v.nullish(v.array(MOUNT), []) }),
});

/**
 * Docker copies from an image only when it creates a container. So a helper is created, and never started, from the
 * image of each of `holders`, with `empty` where that holder has the volume `name`.
 */
export async function fillAsNew(
  store: ResourceStore,
  empty: Volume,
  name: string,
  holders: readonly Container[],
): Promise<void> {
  const { registry, engine: { api } } = store;
  for (const { id, imageId, mounts } of holders) {
    const path = mounts.find(({ volume }) => volume === name)?.path;
    const { Binds = [], Mounts = [] } = (await api.find(`/containers/${id}/json`, SETTINGS))?.HostConfig ?? {};
    const wantsNoCopy = Mounts.some(({ Target, VolumeOptions }) => Target === path && VolumeOptions?.NoCopy) ||
      Binds.some((bind) => bind.startsWith(`${name}:`) && /[:,]nocopy\b/.test(bind));
    if (path === undefined || wantsNoCopy) continue;
    await using helper = reserveHelper(store);
    const json = {
      Image: imageId,
      Cmd: ["never-started"],
      Labels: { [TRASH_LABEL]: registry.id, [COMPOSE_PROJECT]: "" },
      HostConfig: { NetworkMode: "none", Mounts: [{ Type: "volume", Source: empty.id, Target: path }] },
    };
    await api.call({ method: "POST", path: "/containers/create", query: { name: helper.name }, json });
  }
}
