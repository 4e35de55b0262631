import type { Clock } from "../base/clock.ts";
import { KeyedLock } from "../base/keyed_lock.ts";
import type { Engine } from "../engine/engine.ts";
import type { Listing, Removal } from "../engine/objects.ts";
import type { Host } from "../platform/host.ts";
import type { Registry } from "../registry/registry.ts";
import { findLocation, type Location } from "./location.ts";
import { MEASUREMENT } from "./measurement.ts";
import { ObjectSizes } from "./object_sizes.ts";
import { SpaceGauge } from "./space_gauge.ts";
import type { BuildWatch, CacheGroup, CacheMode, Space, Storage, WatchedBuild } from "./storage.ts";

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
  readonly #lock = new KeyedLock();
  #location: Location | undefined;

  constructor(options: StorageOptions) {
    const { engine, registry, clock } = options;
    this.#options = options;
    this.#gauge = new SpaceGauge(engine.api, registry, clock);
    this.#sizes = new ObjectSizes(engine, clock);
  }

  async space(): Promise<Space | undefined> {
    const location = await this.#locate().catch(() => undefined);
    return location && await this.#gauge.read(location);
  }

  async measure(listing: Listing, _mode: CacheMode): Promise<void> {
    const { registry, clock } = this.#options;
    using _turn = await this.#lock.acquire("measure");
    const isLocal = (await this.#locate()).reason === "local";
    const { rows, otherBytes } = await this.#sizes.measure(registry.resources.all(), listing, isLocal);
    const space = await this.space();
    registry.ifWritable(() => {
      registry.resources.setSizes(rows);
      const cache = { cacheGroups: [], ownCacheBytes: 0, unattributedCacheBytes: 0 };
      registry.set(MEASUREMENT, { at: clock.now(), space, otherBytes, ...cache });
    });
  }

  watchBuild(_build: WatchedBuild): Promise<BuildWatch> {
    return Promise.resolve({ observe: () => {}, finish: () => Promise.resolve() });
  }

  removeCache(_group: CacheGroup, _mode: CacheMode): Promise<Removal> {
    return Promise.resolve("in-use");
  }

  removeSpentCache(_mode: CacheMode): Promise<void> {
    return Promise.resolve();
  }

  async #locate(): Promise<Location> {
    return this.#location ??= await findLocation(this.#options.engine, this.#options.host);
  }
}
