// What the ledger of build cache needs from a builder. BuildKit and Buildah each have an implementation.
import type { StepEvent } from "../../engine/build_event.ts";
import type { CacheRecord } from "../../engine/buildkit/cache_records.ts";
import type { Build, Ledger } from "../../store/registry/build_cache.ts";

/** By id. */
export type CacheRecords = ReadonlyMap<string, CacheRecord>;

/** What differs between builders: how their cache is listed, and how a record is known to come from one of our builds. */
export interface CacheBackend {
  /** Lists the records, and brings the ledger up to date with them. */
  survey(ledger: Ledger): Promise<{ readonly ledger: Ledger; readonly records: CacheRecords }>;
  /** Returns a function that corrects each step that the build will report. */
  beforeBuild?(): Promise<(step: StepEvent) => StepEvent>;
  /** Resolves when the builder has let go of the build's records. */
  afterBuild?(buildId: string, build: Build): Promise<void>;
  /** Returns a function that updates the ledger for the removal. */
  afterRemoval?(removed: readonly CacheRecord[]): Promise<(ledger: Ledger) => Ledger>;
}
