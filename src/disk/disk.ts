import { KeyedLock } from "../base/keyed_lock.ts";
import type { BuildCache } from "../buildcache/build_cache.ts";
import type { CacheMode } from "../buildcache/plan.ts";
import type { Listing } from "../engine/objects.ts";
import type { Host } from "../platform/host.ts";
import { MEASUREMENT, type Space } from "../registry/measurement.ts";
import type { ResourceStore } from "../resources/store.ts";
import { MountSizes } from "./mount_sizes.ts";
import { ObjectSizes } from "./object_sizes.ts";
import { Probe } from "./probe.ts";
import { type Freshness, SpaceGauge } from "./space_gauge.ts";

/** The sizes of what is on the engine's disk, and its free space. */
export class Disk {
  readonly #store: ResourceStore;
  readonly #buildCache: BuildCache;
  readonly #gauge: SpaceGauge;
  readonly #sizes: ObjectSizes;
  readonly #mounts: MountSizes;
  readonly #lock = new KeyedLock();

  constructor(store: ResourceStore, buildCache: BuildCache, host: Host) {
    const probe = new Probe(store);
    this.#store = store;
    this.#buildCache = buildCache;
    this.#gauge = new SpaceGauge(store, host, probe);
    this.#mounts = new MountSizes(store.engine.info, probe);
    this.#sizes = new ObjectSizes(store.engine, store.clock);
  }

  isLocal(): Promise<boolean> {
    return this.#gauge.isLocal();
  }

  space(freshness?: Freshness): Promise<Space | undefined> {
    return this.#gauge.space(freshness);
  }

  /** Slow. Stores each resource's size in its row, and the rest as the registry's Measurement. */
  async measure(listing: Listing, mode: CacheMode): Promise<void> {
    const { registry, clock, engine } = this.#store;
    using _lock = await this.#lock.acquire("measure");
    const isLocal = await this.isLocal();
    const cache = await this.#buildCache.plan(mode, (mounts) => this.#mounts.measure(mounts, isLocal));
    const keepsPacked = (key: string): boolean => engine.info.containerdStore && !cache.imageBytes.has(key);
    // Buildah's cache records are images. They must not pass for someone else's, who would be charged with the layers.
    const images = listing.images.filter(({ id }) => !cache.records.has(id));
    const sizes = await this.#sizes.measure(registry.resources.all(), { ...listing, images }, isLocal, keepsPacked);
    const withCache = [...sizes.rows].map(([key, bytes]): [string, number | null] => [
      key,
      bytes === null ? null : bytes + (cache.imageBytes.get(key) ?? 0),
    ]);
    const others = Object.entries(sizes.otherBytes).filter(([key]) => !cache.records.has(key.replace("image:", "")));
    // The last reading is kept for `status` to show, though nothing is decided on it.
    const space = await this.space() ?? registry.get(MEASUREMENT)?.space;
    registry.ifWritable(() => {
      registry.resources.setSizes(new Map(withCache));
      registry.set(MEASUREMENT, {
        at: clock.now(),
        space,
        cacheGroups: cache.groups.map(({ group }) => group),
        ownCacheBytes: cache.ownBytes,
        unattributedCacheBytes: cache.unattributedBytes,
        otherBytes: Object.fromEntries(others),
      });
    });
  }
}
