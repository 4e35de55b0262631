// Which of two caches is the greater loss for the room that it frees.
import { MINUTE, SECOND } from "../../base/clock.ts";
import { MIB } from "../../base/units.ts";

/** Assumed for a cache whose cost was not measured, so that such caches go least recently used first. */
const USUAL_MS_PER_BYTE = SECOND / (10 * MIB);
/** One odd measurement must not keep a cache for ever, or doom it at once. */
const MOST_WEIGHT = 64;
const MOST_REUSE = 8;
/** Caches that were used within this of each other count as about equally cold. */
const SAME_SESSION_MS = 10 * MINUTE;

/** The time to make it again for each byte, times a chance of being needed that falls as it stays idle. */
export function worthOf(
  { costMs, bytes, others }: { costMs?: number; bytes: number | null; others?: { timesUsed: number } },
  idleMs: number,
): number {
  // bosn has not timed the making of others' objects. One that later jobs came back to has saved that time more often.
  const reuse = Math.min(MOST_REUSE, Math.max(1, others?.timesUsed ?? 1));
  const weight = costMs === undefined || !bytes ? reuse : costMs / bytes / USUAL_MS_PER_BYTE;
  return Math.max(1 / MOST_WEIGHT, Math.min(MOST_WEIGHT, weight)) / (idleMs + SAME_SESSION_MS);
}
