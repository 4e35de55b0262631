import type { Clock } from "../base/clock.ts";
import { KeyedLock } from "../base/keyed_lock.ts";
import { CacheKeeper, type CacheSettings } from "../buildcache/build_cache.ts";
import { StepKeeper } from "../buildcache/buildah/step_keeper.ts";
import type { Engine } from "../engine/engine.ts";
import type { Listing, Removal } from "../engine/objects.ts";
import type { Host } from "../platform/host.ts";
import type { Registry } from "../registry/registry.ts";
import { findLocation, type Location } from "./location.ts";
import { MEASUREMENT } from "./measurement.ts";
import { MountSizes } from "./mount_sizes.ts";
import { ObjectSizes } from "./object_sizes.ts";
import { Probe } from "./probe.ts";
import { SpaceGauge } from "./space_gauge.ts";
import type { BuildWatch, CacheGroup, CacheMode, Freshness, Space, Storage, WatchedBuild } from "./types.ts";

export interface StorageOptions {
  readonly engine: Engine;
  readonly registry: Registry;
  readonly host: Host;
  readonly clock: Clock;
}

/** One per daemon and engine connection. */
export class EngineStorage implements Storage {
  readonly #options: StorageOptions;
  readonly #gauge: SpaceGauge;
  readonly #sizes: ObjectSizes;
  readonly #mounts: MountSizes;
  readonly #cache: CacheKeeper | StepKeeper;
  readonly #lock = new KeyedLock();
  #location: Location | undefined;

  constructor(options: StorageOptions) {
    const { engine, registry, clock } = options;
    this.#options = options;
    const probe = new Probe(engine, registry);
    this.#gauge = new SpaceGauge(engine.api, registry, clock, probe);
    this.#mounts = new MountSizes(engine.info, probe);
    this.#sizes = new ObjectSizes(engine, clock);
    this.#cache = engine.api.podman
      ? new StepKeeper(engine, registry, clock)
      : new CacheKeeper(engine.api, registry, clock);
  }

  async isLocal(): Promise<boolean> {
    return (await this.#locate()).reason === "local";
  }

  async space(freshness: Freshness = "passive"): Promise<Space | undefined> {
    const location = await this.#locate().catch(() => undefined);
    return location && await this.#gauge.read(location, freshness);
  }

  async measure(listing: Listing, mode: CacheMode): Promise<void> {
    const { registry, clock } = this.#options;
    using _lock = await this.#lock.acquire("measure");
    const { reason, containerdStore } = await this.#locate();
    const cache = await this.#cache.plan(
      await this.#settings(mode),
      (mounts) => this.#mounts.measure(mounts, reason === "local"),
    );
    const keepsPacked = (key: string): boolean => containerdStore && !cache.imageBytes.has(key);
    // Our own step images must not pass for someone else's, who would then be charged with the layers.
    const steps = "stepImages" in cache ? cache.stepImages : new Set<string>();
    const images = listing.images.filter(({ id }) => !steps.has(id));
    const sizes = await this.#sizes.measure(
      registry.resources.all(),
      { ...listing, images },
      reason === "local",
      keepsPacked,
    );
    const withCache = [...sizes.rows].map(([key, bytes]): [string, number | null] => [
      key,
      bytes === null ? null : bytes + (cache.imageBytes.get(key) ?? 0),
    ]);
    const others = Object.entries(sizes.otherBytes).filter(([key]) => !steps.has(key.replace("image:", "")));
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

  watchBuild(build: WatchedBuild): Promise<BuildWatch> {
    return this.#cache.watch(build);
  }

  async removeCache(group: CacheGroup, mode: CacheMode): Promise<Removal> {
    return await this.#cache.remove(group, await this.#settings(mode));
  }

  async removeSpentCache(mode: CacheMode, underPressure: boolean = false): Promise<void> {
    await this.#cache.removeSpent(await this.#settings(mode), underPressure);
  }

  async #settings(mode: CacheMode): Promise<CacheSettings> {
    const { containerdStore } = await this.#locate();
    return { mode, containerdStore };
  }

  async #locate(): Promise<Location> {
    return this.#location ??= await findLocation(this.#options.engine, this.#options.host);
  }
}
