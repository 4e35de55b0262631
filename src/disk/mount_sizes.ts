// With overlay2, BuildKit measures a cache mount after its first use and reports that size ever after.
import { KIB } from "../base/units.ts";
import type { CacheRecord } from "../engine/buildkit/cache_records.ts";
import type { EngineInfo } from "../engine/engine.ts";
import { allocatedBytes } from "./allocated.ts";
import type { Probe } from "./probe.ts";

export class MountSizes {
  readonly #info: EngineInfo;
  readonly #probe: Probe;
  /** By record id. A mount changes only when it is used. */
  #known = new Map<string, { readonly usedAt: number; readonly bytes: number }>();

  constructor(info: EngineInfo, probe: Probe) {
    this.#info = info;
    this.#probe = probe;
  }

  /** The sizes of those that could be measured, by id. */
  async measure(mounts: readonly CacheRecord[], isLocal: boolean): Promise<Map<string, number>> {
    if (this.#info.driver !== "overlay2") return new Map();
    const pathOf = ({ id }: CacheRecord): string => `${this.#info.dataRoot}/overlay2/${id}/diff`;
    const paths = mounts.filter(({ id, lastUsedAt }) => this.#known.get(id)?.usedAt !== lastUsedAt).map(pathOf);
    const sizes = await allocatedBytes(isLocal ? paths : []);
    const hidden = paths.filter((path) => !sizes.has(path));
    const output = hidden.length > 0 ? await this.#probe.run(["du", "-skx", ...hidden], hidden) : "";
    for (const [, kibibytes, path = ""] of output?.matchAll(/^(\d+)\t(.+?)\r?$/gm) ?? []) {
      sizes.set(path, Number(kibibytes) * KIB);
    }

    this.#known = new Map(mounts.flatMap((mount) => {
      const bytes = sizes.get(pathOf(mount));
      const entry = bytes === undefined ? this.#known.get(mount.id) : { usedAt: mount.lastUsedAt, bytes };
      return entry ? [[mount.id, entry]] : [];
    }));
    return new Map([...this.#known].map(([id, { bytes }]) => [id, bytes]));
  }
}
