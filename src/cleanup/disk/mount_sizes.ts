// The sizes of cache mounts, where the engine gets them wrong. Podman does not report them at all.
// With overlay2, BuildKit measures a cache mount after its first use and reports that size ever after.
import type { CacheRecord } from "../../engine/buildkit/cache_records.ts";
import type { Engine } from "../../engine/engine.ts";
import { cacheMountDirectories } from "../../engine/podman/cache_mounts.ts";
import type { Host } from "../../base/platform/host.ts";
import type { Probe } from "./probe.ts";
import { treeSizes } from "./tree_sizes.ts";

export class MountSizes {
  /** What Buildah's take, which nothing ties to a build. */
  unattributedBytes: number = 0;
  /** By record id. A mount changes only when it is used. */
  #known = new Map<string, { readonly usedAt: number; readonly bytes: number }>();

  constructor(private readonly engine: Engine, private readonly host: Host, private readonly probe: Probe) {}

  /** The sizes that `measure` found, by id. */
  get sizes(): Map<string, number> {
    return new Map([...this.#known].map(([id, { bytes }]) => [id, bytes]));
  }

  async measure(mounts: readonly CacheRecord[], isLocal: boolean): Promise<void> {
    const { api, info } = this.engine;
    if (info.builder === "buildah") {
      const directories = await cacheMountDirectories(api, info.rootless ? this.host.uid ?? 0 : 0);
      const sizes = await treeSizes(directories, isLocal, this.probe);
      this.unattributedBytes = sizes.values().reduce((sum, bytes) => sum + bytes, 0);
    }
    if (info.driver !== "overlay2") return;
    const pathOf = ({ id }: CacheRecord): string => `${info.dataRoot}/overlay2/${id}/diff`;
    const paths = mounts.filter(({ id, lastUsedAt }) => this.#known.get(id)?.usedAt !== lastUsedAt).map(pathOf);
    const sizes = await treeSizes(paths, isLocal, this.probe);
    this.#known = new Map(mounts.flatMap((mount) => {
      const bytes = sizes.get(pathOf(mount));
      const entry = bytes === undefined ? this.#known.get(mount.id) : { usedAt: mount.lastUsedAt, bytes };
      return entry ? [[mount.id, entry]] : [];
    }));
  }
}
