// The data that `status` names: what bosn would have reclaimed if it could, and what needs the user's eye.
import { MIB } from "../../base/units.ts";
import type { ResourceFacts } from "../../cleanup/gc/facts.ts";
import { looksLikeBuildOutput } from "../../model/cache_places.ts";
import type { Resource } from "../../model/resource.ts";
import type { Policy } from "../../config/policy/policy_keys.ts";

export interface KeptNote {
  readonly kind: ResourceFacts["kind"];
  readonly name: string;
  readonly bytes: number | null;
  readonly why: "paused" | "outlived" | "unfit" | "stranded" | "large" | "log";
  /** Where a volume was last mounted. */
  readonly path?: string;
  /** The key to list under `[compose] caches`, for a volume whose path looks like build output. */
  readonly cacheKey?: string;
}

/** A volume or a log is large from this share of `shared_cache_ceiling` on, or from the size below if that is less. */
const LARGE_SHARE = 0.01;
const LARGE_BYTES = { volume: 100 * MIB, log: 60 * MIB };

/**
 * Returns the notes about kept data that `status` shows. `paused` are the ids of the containers that the disk guard
 * holds. Most urgent first, and then largest first.
 */
export function keptNotes(
  staying: readonly ResourceFacts[],
  rows: readonly Resource[],
  paused: readonly string[],
  policy: Policy,
): KeptNote[] {
  const byKey = new Map(rows.map((row) => [row.key, row]));
  const isLarge = (bytes: number | null | undefined, what: keyof typeof LARGE_BYTES): boolean =>
    (bytes ?? 0) >= Math.min(LARGE_BYTES[what], LARGE_SHARE * policy.shared_cache_ceiling);

  const notes = staying.flatMap((facts): KeptNote[] => {
    const { kind, name, bytes, purpose, retention, claim, holders, otherUsers, running } = facts;
    const row = byKey.get(facts.key);
    if (!row || retention !== "kept") return [];
    const { mountedAt = [], composeKey, logBytes, unfit } = row.evidence;
    const isOutput = mountedAt.length > 0 && mountedAt.every(looksLikeBuildOutput);
    const note = { kind, name, bytes, path: mountedAt.at(-1), cacheKey: isOutput ? composeKey : undefined };
    const log: KeptNote[] = logBytes && isLarge(logBytes, "log") ? [{ kind, name, bytes: logBytes, why: "log" }] : [];

    if (running && paused.includes(row.engineId ?? name)) return [{ ...note, why: "paused" }, ...log];
    if (unfit) return [{ ...note, why: "unfit" }, ...log];
    const isLeftBehind = kind === "container"
      ? running || facts.outlives
      : kind === "volume" && facts.outlives && holders.length === 0;
    if (claim === "gone" && isLeftBehind) return [{ ...note, why: "outlived" }, ...log];
    if (purpose === "unnamed-data" && holders.length === 0 && otherUsers === "none") {
      return [{ ...note, why: "stranded" }];
    }
    return kind === "volume" && isLarge(bytes, "volume") ? [{ ...note, why: "large" }] : log;
  });
  const order = ["paused", "outlived", "unfit", "large", "log", "stranded"];
  return notes.sort((a, b) => order.indexOf(a.why) - order.indexOf(b.why) || (b.bytes ?? 0) - (a.bytes ?? 0));
}
