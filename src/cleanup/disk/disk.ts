// Measures what bosn's resources take, and how much room the engine's disk has left.
import * as v from "valibot";
import { HOUR } from "../../base/clock.ts";
import { KeyedLock } from "../../base/keyed_lock.ts";
import type { Policy } from "../../config/policy/policy_keys.ts";
import { isUnlabelled, sightingKey } from "../../store/outside/listing_uses.ts";
import { LastUses, recordUses } from "../../store/outside/uses.ts";
import type { BuildCache } from "../buildcache/build_cache.ts";
import { readDiskUsage } from "../../engine/disk_usage.ts";
import type { Image, Listing } from "../../engine/objects.ts";
import { isHelper } from "../../model/labels.ts";
import { hasFiles, type Resource, resourceKey } from "../../model/resource.ts";
import type { Host } from "../../base/platform/host.ts";
import { MEASUREMENT, type Measurement, type Space } from "../../store/registry/measurement.ts";
import type { MetaKey } from "../../store/registry/registry.ts";
import { everyObject } from "../../store/proof.ts";
import type { ResourceStore } from "../../store/store.ts";
import { measureBuilders } from "../buildcache/builders.ts";
import { type Drift, mayHaveChanged, type Use } from "./changes.ts";
import { containerSizes, type FileSource, volumeFiles, volumeSizes } from "./file_sizes.ts";
import { ImageSizes, type MeasuredImage } from "./image_sizes.ts";
import { MountSizes } from "./mount_sizes.ts";
import { Probe } from "./probe.ts";
import { type Freshness, SpaceGauge } from "./space_gauge.ts";

export interface Walk {
  readonly space: Space | undefined;
  /** How far free space may move before what runs is measured again, and what only idles. */
  readonly toleranceBytes: { readonly running: number; readonly idle: number };
  /** Others' containers and volumes count against the ceiling, so their sizes must be fresh too. */
  readonly managesEngine?: boolean;
  /** Count the files of volumes too. */
  readonly countFiles?: boolean;
  /** Only the resources with these keys. It does not wait for a walk of others. */
  readonly only?: ReadonlySet<string>;
}

/** Work that bypasses bosn is found by a walk of everything, at most this often. */
const WALK_ALL_EVERY_MS = HOUR;

const walk = v.optional(v.object({ at: v.number(), freeBytes: v.nullable(v.number()) }));
const LAST_WALKS: MetaKey<Partial<Record<Use, v.InferOutput<typeof walk>>>> = {
  name: "walks",
  schema: v.object({ "none": walk, "idle-sandbox": walk, "running": walk }),
};

const NOTHING_MEASURED: Measurement = {
  at: 0,
  cacheGroups: [],
  ownCacheBytes: 0,
  unattributedCacheBytes: 0,
  otherBytes: {},
};

/** The sizes of what is on the engine's disk, and its free space. Sizes are stored in the registry. */
export class Disk {
  readonly #gauge: SpaceGauge;
  readonly #probe: Probe;
  readonly #images: ImageSizes;
  readonly #mounts: MountSizes;
  readonly #lock = new KeyedLock();

  constructor(private readonly store: ResourceStore, private readonly buildCache: BuildCache, host: Host) {
    this.#probe = new Probe(store);
    this.#gauge = new SpaceGauge(store, host, this.#probe);
    this.#mounts = new MountSizes(store.engine, host, this.#probe);
    this.#images = new ImageSizes(store.engine);
  }

  isLocal(): Promise<boolean> {
    return this.#gauge.isLocal();
  }

  space(freshness?: Freshness): Promise<Space | undefined> {
    return this.#gauge.space(freshness);
  }

  prepareToWatch(): Promise<void> {
    return this.#gauge.prepareToWatch();
  }

  /** Call before a container is paused. */
  leave(containerId: string): void {
    this.#gauge.leave(containerId);
  }

  /** Call when free space is no longer being watched. */
  rest(): Promise<void> {
    return this.#gauge.rest();
  }

  /** Call before the removal of that image, or of any. */
  async releaseImages(imageId?: string): Promise<void> {
    const { helpersInUse, engine, trash } = this.store;
    const containers = helpersInUse.size > 0 ? await engine.objects.containers() : [];
    if (containers.some((one) => isHelper(one) && one.imageId === (imageId ?? one.imageId))) {
      await trash.interruptPacking();
    }
    await this.#probe.removeAll(imageId);
  }

  /** Images and build cache. Quick, since the engine knows their sizes. */
  async measureImages(
    listing: Listing,
    { build_cache: mode, manage }: Pick<Policy, "build_cache" | "manage">,
  ): Promise<void> {
    const { registry, clock, engine } = this.store;
    using _lock = await this.#lock.acquire("images");
    const cache = await this.buildCache.plan(mode, this.#mounts.sizes);
    const keepsPacked = (key: string): boolean => engine.info.containerdStore && !cache.imageBytes.has(key);
    // Buildah's cache records are images. They must not pass for someone else's, who would be charged with the layers.
    const images = listing.images.filter(({ id }) => !cache.records.has(id));
    const rows = registry.resources.all().flatMap(({ engineId, ...row }) => engineId ? [{ ...row, engineId }] : []);
    const own = rows.filter(({ kind }) => kind === "image");
    const othersImages = (): MeasuredImage[] => manage === "engine" ? this.#othersImages(images, own) : [];
    let sizes = await this.#images.measure([...own, ...othersImages()], images, keepsPacked);
    if (manage === "engine") {
      const asBase = this.#images.lastUsesAsBase([...own, ...othersImages()]);
      const usedSince = othersImages().filter(({ key, lastUsedAt }) => (asBase.get(key) ?? 0) > lastUsedAt);
      recordUses(this.store, new LastUses(usedSince.map(({ key }) => [key, asBase.get(key) ?? 0])));
      if (usedSince.length > 0) sizes = await this.#images.measure([...own, ...othersImages()], images, keepsPacked);
    }
    const managedImageBytes = Object.fromEntries(
      othersImages().flatMap(({ key }) => sizes.has(key) ? [[key, sizes.get(key) ?? 0]] : []),
    );
    const builderSlices = manage === "engine" && mode !== "off" ? await measureBuilders(engine.api, listing) : [];
    const bytesOf = ({ key, kind }: Resource): number | null => {
      const layers = kind === "network" ? 0 : sizes.get(key);
      return layers === undefined ? null : layers + (cache.imageBytes.get(key) ?? 0);
    };
    // The last reading is kept for `status` to show, though nothing is decided on it.
    const space = await this.space() ?? registry.get(MEASUREMENT)?.space;
    registry.ifWritable(() => {
      registry.resources.setSizes(new Map(rows.filter((row) => !hasFiles(row)).map((row) => [row.key, bytesOf(row)])));
      this.#update({
        at: clock.now(),
        space,
        cacheGroups: cache.groups.map(({ group }) => group),
        managedImageBytes,
        builderSlices,
        ownCacheBytes: cache.ownBytes,
        sharedLayerBytes: this.#images.sharedBytes,
        unattributedCacheBytes: cache.unattributedBytes + this.#mounts.unattributedBytes,
      });
    });
  }

  #othersImages(images: readonly Image[], own: readonly MeasuredImage[]): MeasuredImage[] {
    const { registry, clock } = this.store;
    const ours = new Set(own.map(({ engineId }) => engineId));
    const lastUses = new Map(registry.sightings.all().map(({ key, lastUsedAt }) => [key, lastUsedAt]));
    return images.filter((image) => !ours.has(image.id) && isUnlabelled(image)).map((image) => {
      const key = sightingKey(image);
      return { key, engineId: image.id, lastUsedAt: lastUses.get(key) ?? clock.now() };
    });
  }

  /** Containers, volumes and cache mounts that may have changed, and what is not ours. It can take minutes. */
  async measureFiles(
    listing: Listing,
    { space, toleranceBytes, countFiles, only, managesEngine = false }: Walk,
  ): Promise<void> {
    const { registry, clock, engine } = this.store;
    using _lock = only ? undefined : await this.#lock.acquire("files");
    const now = { at: clock.now(), freeBytes: space?.engine.freeBytes ?? null };
    const walks = registry.get(LAST_WALKS) ?? {};
    const movedBy = (use: Use): number => Math.abs((walks[use]?.freeBytes ?? Infinity) - (now.freeBytes ?? -Infinity));
    const drift: Drift = {
      "running": movedBy("running") >= toleranceBytes.running,
      "idle-sandbox": movedBy("idle-sandbox") >= toleranceBytes.idle,
      "none": movedBy("none") >= toleranceBytes.idle && now.at - (walks.none?.at ?? -Infinity) >= WALK_ALL_EVERY_MS,
    };
    const rows = registry.resources.all().filter(({ engineId }) => engineId !== null);
    const useOf = this.#uses(rows, listing);
    const due = rows.filter((row) => hasFiles(row) && (only?.has(row.key) ?? true))
      .filter((row) => mayHaveChanged(row, useOf(row), drift));
    const source = { engine, clock, isLocal: await this.isLocal(), probe: this.#probe };
    const idsOf = (kind: string): string[] => due.flatMap((row) => row.kind === kind && row.engineId || []);
    const logs = new Map<string, number>();
    const [volume, container] = await Promise.all([
      volumeSizes(source, idsOf("volume")),
      containerSizes(source, idsOf("container"), () => true, (id, bytes) => logs.set(id, bytes)),
    ]);
    registry.ifWritable(() => {
      for (const row of due) {
        const bytes = row.engineId === null
          ? null
          : (row.kind === "volume" ? volume : container).get(row.engineId) ?? null;
        registry.resources.setMeasured(row, bytes, useOf(row) !== "none");
        if (row.purpose === "service") {
          registry.resources.note(row.key, { logBytes: logs.get(row.engineId ?? row.name) });
        }
      }
      const walked = Object.entries(drift).flatMap(([use, isDue]) => isDue && !only ? [[use, now]] : []);
      if (walked.length > 0) registry.set(LAST_WALKS, { ...walks, ...Object.fromEntries(walked) });
    });
    if (only) return;
    const uncounted = registry.resources.all().filter(({ kind, files }) =>
      countFiles && kind === "volume" && files === null
    );
    const files = await volumeFiles(source, uncounted.map(({ name }) => name));
    registry.ifWritable(() =>
      files.forEach((count, name) => registry.resources.setFiles(resourceKey("volume", name), count))
    );
    await this.#mounts.measure(await this.buildCache.mounts(), source.isLocal);
    await this.#measureOthers(source, listing, rows, { all: drift.none, used: drift.running, managesEngine });
  }

  #uses(rows: readonly Resource[], { containers }: Listing): (row: Resource) => Use {
    const { leases, sandboxes } = this.store.registry;
    const leased = new Set(leases.holds().map(({ resource }) => resource));
    const serving = new Set(sandboxes.all().map(({ servingIn }) => servingIn));
    const idle = new Set(
      rows.filter(({ purpose, key, engineId }) =>
        purpose === "sandbox" && !leased.has(key) && !(engineId !== null && serving.has(engineId))
      )
        .map(({ engineId }) => engineId),
    );
    const uses = new Map<string | null, Use>();
    for (const { id, volumes } of containers.filter(({ state }) => state === "running" || state === "paused")) {
      for (const held of [id, ...volumes]) {
        if (uses.get(held) !== "running") uses.set(held, idle.has(id) ? "idle-sandbox" : "running");
      }
    }
    return ({ key, engineId }) => leased.has(key) ? "running" : uses.get(engineId) ?? "none";
  }

  /** Measures objects that are not bosn's: the new ones, and also `all`, or those that were `used` since the last time. */
  async #measureOthers(
    source: FileSource,
    listing: Listing,
    rows: readonly Resource[],
    { all, used, managesEngine }: { all: boolean; used: boolean; managesEngine: boolean },
  ): Promise<void> {
    const { registry, engine, clock } = this.store;
    const ours = new Set(rows.map(({ engineId }) => engineId));
    const others = everyObject(listing).filter(({ id, kind }) => kind !== "network" && !ours.has(id));
    const { otherBytes: known, othersMeasuredAt: measuredAt = 0 } = registry.get(MEASUREMENT) ?? NOTHING_MEASURED;
    const startedAt = clock.now();
    // Without a ceiling on them, the sizes are only shown, and the hourly walk of everything will do.
    const remeasuresUsed = managesEngine && used;
    const changed = new Set(
      (remeasuresUsed ? registry.sightings.all() : []).filter(({ lastUsedAt }) => lastUsedAt >= measuredAt).map((
        { key },
      ) => key),
    );
    const idsOf = (wanted: string): string[] =>
      others.filter(({ kind, id }) =>
        kind === wanted && (all || !(resourceKey(kind, id) in known) || changed.has(resourceKey(kind, id)))
      ).map(({ id }) => id);
    const sizes = {
      volume: await volumeSizes(source, idsOf("volume")),
      container: await containerSizes(source, idsOf("container"), () => managesEngine),
      image: !managesEngine && idsOf("image").length > 0
        ? (await readDiskUsage(engine.api, clock, "image")).images
        : undefined,
      network: undefined,
    };
    const otherBytes = others.flatMap(({ kind, id }): [string, number][] => {
      const key = resourceKey(kind, id);
      // The engine leaves out an image that is only a step of another.
      const bytes = sizes[kind]?.get(id) ?? known[key] ?? (kind === "image" && !managesEngine ? 0 : undefined);
      return bytes === undefined ? [] : [[key, bytes]];
    });
    registry.ifWritable(() =>
      this.#update({
        otherBytes: Object.fromEntries(otherBytes),
        othersMeasuredAt: remeasuresUsed ? startedAt : measuredAt,
      })
    );
  }

  #update(part: Partial<Measurement>): void {
    const { registry } = this.store;
    registry.set(MEASUREMENT, { ...registry.get(MEASUREMENT) ?? NOTHING_MEASURED, ...part });
  }
}
