// What the last measurement of the disk found.
import * as v from "valibot";
import type { MetaKey } from "./registry.ts";

export const VM_PRODUCTS = [
  "wsl",
  "docker-desktop",
  "orbstack",
  "rancher-desktop",
  "colima",
  "lima",
  "podman",
] as const;
export type VmProduct = typeof VM_PRODUCTS[number];

const diskSpace = v.object({
  freeBytes: v.number(),
  totalBytes: v.number(),
  /** Absent where the filesystem has no fixed number of them. */
  inodes: v.optional(v.object({ free: v.number(), total: v.number() })),
});

const space = v.object({
  /** The filesystem that holds the engine's data; of several, the one with least room. */
  engine: diskSpace,
  /** When that is inside a VM, the filesystem that holds the VM's disk file. */
  host: v.optional(diskSpace),
  /** The product that runs that VM. */
  product: v.optional(v.picklist(VM_PRODUCTS)),
});

/** Build-cache records that stay or go together. What a registered image needs is counted with that image instead. */
const cacheGroup = v.object({
  key: v.string(),
  /** For people. */
  name: v.string(),
  /**
   * `spent`: ours, and no image needs it. `attempt`: from builds that have given no image yet. `mount`: a cache mount
   * of ours. `others`: not known to be ours, and offered only when `build_cache` is `all`.
   */
  purpose: v.picklist(["spent", "attempt", "mount", "others"]),
  bytes: v.number(),
  lastUsedAt: v.number(),
  /** With the containerd store, removing any record makes other cache useless, anyone's. This is how much would be. */
  invalidatedBytes: v.optional(v.number()),
  /** The latest request that built it, where there is one. */
  builder: v.optional(v.object({ workspace: v.string(), stack: v.string(), requestId: v.number() })),
});

/** The part of a buildx builder's cache that was last used between the slice before and `lastUsedAt`. */
const builderSlice = v.object({
  containerId: v.string(),
  /** The volume that holds the builder's cache. */
  volume: v.optional(v.string()),
  bytes: v.number(),
  lastUsedAt: v.number(),
});
export type BuilderSlice = Readonly<v.InferOutput<typeof builderSlice>>;

/** The last measurement, apart from the sizes of registered resources, which are in their rows. */
const measurement = v.object({
  at: v.number(),
  space: v.optional(space),
  cacheGroups: v.array(cacheGroup),
  /** All build cache that is counted as ours, whether in a group or with an image. */
  ownCacheBytes: v.number(),
  unattributedCacheBytes: v.number(),
  /** Layers that an image which is not ours shares with any other. They are in no object's size. */
  sharedLayerBytes: v.optional(v.number()),
  /** Sizes of objects that are not ours, by `kind:id`. One that is missing is unknown. */
  otherBytes: v.record(v.string(), v.number()),
  othersMeasuredAt: v.optional(v.number()),
  /** Under `manage = "engine"`: the sizes of others' images with each shared layer counted once, by `kind:id`. */
  managedImageBytes: v.optional(v.record(v.string(), v.number())),
  builderSlices: v.optional(v.array(builderSlice)),
});

export type DiskSpace = Readonly<v.InferOutput<typeof diskSpace>>;
export type Space = Readonly<v.InferOutput<typeof space>>;
export type CacheGroup = Readonly<v.InferOutput<typeof cacheGroup>>;
export type Measurement = Readonly<v.InferOutput<typeof measurement>>;

export const MEASUREMENT: MetaKey<Measurement> = { name: "measurement", schema: measurement };
