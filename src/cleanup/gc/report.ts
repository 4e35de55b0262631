// What a collection pass tells its caller.
import { titleOf } from "../../model/names.ts";
import type { RemoveReason } from "../../store/remover.ts";
import type { ResourceFacts } from "./facts.ts";

export interface Removed extends Pick<ResourceFacts, "name" | "kind" | "workspace" | "bytes"> {
  readonly reason: RemoveReason;
  /** What people call it. */
  readonly title: string;
  /** The object was data, and not a cache. */
  readonly data: boolean;
  /** bosn did not make it, and `manage = "engine"` covers it. */
  readonly others: boolean;
}

/** In a dry run, `stopped` and `removed` are what a real one would do. */
export interface PassReport {
  readonly stopped: readonly string[];
  readonly removed: readonly Removed[];
  /** The names of the archives that left the trash. */
  readonly expiredArchives: readonly string[];
  readonly kept: number;
  readonly unproven: number;
  readonly errors: readonly string[];
  readonly advisories: readonly string[];
  readonly managedBytes: number;
  /** What `manage = "engine"` lets bosn remove of others', now or later, as it was before the pass. */
  readonly others: { readonly count: number; readonly bytes: number };
  /** Build cache that is no longer needed, and stays since removing it would make other builds cold. */
  readonly waitingBytes: number;
  /** The earliest time at which a pass could find work if nothing happens meanwhile. */
  readonly nextDueAt: number;
}

/** Describes one removal. `bytes` is the room that came back, which leaves out what stays as build cache. */
export function removalOf(facts: ResourceFacts, reason: RemoveReason, leftAsCache: number = 0): Removed {
  const { name, kind, retention, workspace } = facts;
  const bytes = facts.losesOnlyTags ? 0 : facts.bytes === null ? null : Math.max(0, facts.bytes - leftAsCache);
  return {
    name,
    title: titleOf(facts),
    kind,
    workspace,
    bytes,
    reason,
    data: retention === "kept",
    others: facts.others !== undefined,
  };
}

/** The report of two rounds of one pass. */
export function joinReports(first: PassReport | undefined, last: PassReport): PassReport {
  if (!first) return last;
  const errors = [...new Set([...first.errors, ...last.errors])];
  return {
    ...last,
    errors,
    expiredArchives: [...first.expiredArchives, ...last.expiredArchives],
    removed: [...first.removed, ...last.removed],
    stopped: [...first.stopped, ...last.stopped],
  };
}
