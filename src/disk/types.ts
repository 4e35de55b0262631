// What collection needs to know about bytes, and the one thing it may do to build cache.
import type { BuildEvent } from "../engine/build_event.ts";
import type { Listing, Removal } from "../engine/objects.ts";
import type { Policy } from "../policy/policy_keys.ts";
import type { Owner } from "../registry/uses.ts";

export interface DiskSpace {
  readonly freeBytes: number;
  readonly totalBytes: number;
}

export interface Space {
  /** The filesystem that holds the engine's data; of several, the one with least room. */
  readonly engine: DiskSpace;
  /** When that is inside a VM, the filesystem that holds the VM's disk file. */
  readonly host?: DiskSpace;
}

export type CacheMode = Policy["build_cache"];

/** Build-cache records that stay or go together. What a registered image needs is counted with that image instead. */
export interface CacheGroup {
  readonly key: string;
  /** For people. */
  readonly name: string;
  /**
   * `spent`: ours, and no image needs it. `attempt`: from builds that have given no image yet. `mount`: a cache mount
   * of ours. `others`: not known to be ours, and offered only when `build_cache` is `all`.
   */
  readonly purpose: "spent" | "attempt" | "mount" | "others";
  readonly bytes: number;
  readonly lastUsedAt: number;
  /** With the containerd store, removing any record makes other cache useless, anyone's. This is how much would be. */
  readonly coolsBytes?: number;
  /** The latest request that built it, where there is one. */
  readonly builder?: Owner & { readonly requestId: number };
}

/** The last measurement, apart from the sizes of registered resources, which are in their rows. */
export interface Measurement {
  readonly at: number;
  readonly space?: Space;
  readonly cacheGroups: readonly CacheGroup[];
  /** All build cache that is counted as ours, whether in a group or with an image. */
  readonly ownCacheBytes: number;
  readonly unattributedCacheBytes: number;
  /** Sizes of objects that are not ours, by `kind:id`. One that is missing is unknown. */
  readonly otherBytes: Readonly<Record<string, number>>;
}

export interface WatchedBuild {
  /** The key of the image's row. */
  readonly imageKey: string;
  readonly builder: Owner & { readonly requestId: number };
  /** As given to `buildImage`. */
  readonly mark: string;
}

export interface BuildWatch {
  observe(event: BuildEvent): void;
  /** Records which cache the build made and needs. Never throws. `imageKey` is for one not known at the start. */
  finish(outcome: "built" | "failed", imageKey?: string): Promise<void>;
}

/**
 * How an engine in a virtual machine is asked for its free space. `passive` asks only a container that runs. `watching`
 * also starts one now and then during a request, and `now` does whatever it takes, for a decision to refuse or evict.
 */
export type Freshness = "passive" | "watching" | "now";

export interface Storage {
  /** Whether the engine's files and sockets are this machine's, and not those of a virtual one. */
  isLocal(): Promise<boolean>;
  /** Cheap enough to ask ten times a second on a local engine. Undefined if it cannot be told. */
  space(freshness?: Freshness): Promise<Space | undefined>;
  /** Slow. Stores each registered resource's size, and the rest as the registry's Measurement. */
  measure(listing: Listing, mode: CacheMode): Promise<void>;
  /** Call before the build starts. Never throws. */
  watchBuild(build: WatchedBuild): Promise<BuildWatch>;
  /** Proves ownership and idleness again from the engine, record by record. */
  removeCache(group: CacheGroup, mode: CacheMode): Promise<Removal>;
  /** Removes what has become spent since the measurement. What would cool other cache goes only `underPressure`. */
  removeSpentCache(mode: CacheMode, underPressure?: boolean): Promise<void>;
}
