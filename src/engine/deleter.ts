// The engine's delete calls. They can be reached only with the keys in this file, and outside engine/ only
// store/remover.ts imports it. tests/unit/layers_test.ts checks that.
import type { CacheRecord } from "./buildkit/cache_records.ts";
import type { Network, Removal } from "./objects.ts";

/** The property of an `Engine` that holds its deleter. */
export const DELETER = Symbol("deleter");

/** `EngineApi` takes this method in no other form. */
export const DELETE = "DELETE" as "DELETE" & { readonly [DELETER]: true };

/** None of these forces. Each gives `in-use` when the engine refuses. */
export interface EngineDeleter {
  /** With its anonymous volumes, unless they are to stay. */
  removeContainer(id: string, volumes?: "stay"): Promise<Removal>;
  /** A stopped member holds it too, though the engine would let it go. */
  removeNetwork(network: Network): Promise<Removal>;
  removeVolume(name: string): Promise<Removal>;
  /** By tag it only untags an image that has others. Parents are left alone. */
  removeImage(tagOrId: string): Promise<Removal>;
  /** Removes the cache of a buildx builder's container that has been idle for that long. */
  trimBuilder(containerId: string, idleMs: number): Promise<void>;
  /** Returns the ids of those that went. */
  removeCacheRecords(records: readonly CacheRecord[]): Promise<Set<string>>;
}
