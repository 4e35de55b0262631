// Works out which of our records a build needs. A cached step does not say which record it hit, and may touch none.
import type { Owner } from "../../model/owner.ts";
import type { Build, Claim, Need, Step } from "../../store/registry/build_cache.ts";
import type { CacheRecords } from "./backend.ts";
import { type Finding, startOf } from "./buildkit/evidence.ts";
import { instructionOf, isBaseStep } from "./buildkit/step_text.ts";
import { reach } from "./graph.ts";

/** Record ids by step id. Where it cannot be told, a step has every record that it may have used. */
export type Resolution = ReadonlyMap<string, readonly string[]>;

/** `earlier` is what the same workspace and stack needed before. */
export function resolveSteps(
  build: Build,
  made: readonly Finding[],
  earlier: readonly string[],
  records: CacheRecords,
  claims: ReadonlyMap<string, Claim>,
): Resolution {
  const start = startOf(build);
  const touched = [...records.values()].filter(({ inUse, lastUsedAt }) => inUse || lastUsedAt >= start)
    .map(({ id }) => id);
  const lastUse = (id: string): number => records.get(id)?.lastUsedAt ?? 0;
  const resolved = new Map<string, string[]>();
  const resolve = (step: Step): string[] => {
    const known = resolved.get(step.id);
    if (known) return known;
    const own = made.filter((found) => found.step === step && found.kind !== "mount").map(({ record }) => record.id);
    resolved.set(step.id, own);
    // Fetching a cached result's layers is reported as if the step ran, so a step that is done may have hit one too.
    if (step.state === "unfinished" || own.length > 0 && !isBaseStep(step)) return own;

    const instruction = instructionOf(step);
    const alike = (ids: readonly string[]): string[] =>
      ids.filter((id) => claims.get(id)?.instruction === instruction && claims.get(id)?.kind !== "mount");
    const readers = build.steps.filter(({ inputs }) => inputs.includes(step.id));
    const above = readers.filter(({ inputs }) => inputs[0] === step.id).flatMap(resolve);
    const below = alike(above.flatMap((id) => records.get(id)?.parents ?? []));
    const read = alike(readers.flatMap(resolve).flatMap((id) => claims.get(id)?.sources ?? []));
    // A copy also hits when another record has the same files, so what it first read may not be what it reads now.
    const hit = alike(touched);
    const likely = hit.length > 0 ? hit : alike(earlier).sort((a, b) => lastUse(b) - lastUse(a)).slice(0, 1);
    const all = [...new Set([...own, ...below, ...read, ...(below.length > 0 ? [] : likely)])];
    resolved.set(step.id, all);
    return all;
  };
  build.steps.forEach(resolve);
  return resolved;
}

/** Returns the given records and their ancestors, except for uploads, which the next build sends again. */
export function neededRecords(
  ids: Iterable<string>,
  records: CacheRecords,
  claims: ReadonlyMap<string, Claim>,
): string[] {
  return reach(ids, (id) => records.get(id)?.parents ?? [])
    .filter((id) => claims.has(id) && claims.get(id)?.kind !== "upload");
}

export function isSameOwner(a: Owner, b: Owner): boolean {
  return a.workspace === b.workspace && a.stack === b.stack;
}

/**
 * Of a stack's failed builds the latest is kept warm, and the one that got furthest: a typo on the first line must not
 * cost the hour's work of the try before. A build that gives an image ends both.
 */
export function withNeed(
  needs: ReadonlyMap<string, Need>,
  build: Build,
  records: readonly string[],
): Map<string, Need> {
  const { builder, imageKey, at: usedAt } = build;
  const keyOf = (which: string): string => JSON.stringify([which, builder.workspace, builder.stack]);
  const latest = keyOf("latest");
  const furthest = keyOf("furthest");
  const next = new Map(needs);
  if (build.state === "built") {
    for (const key of [latest, furthest]) {
      if ((needs.get(key)?.builder.requestId ?? 0) <= builder.requestId) next.delete(key);
    }
    return next.set(imageKey, { imageKey, builder, usedAt, records });
  }
  const attempt: Need = { imageKey: null, builder, usedAt, records };
  if (records.length >= (needs.get(furthest)?.records.length ?? 0)) next.set(furthest, attempt);
  return next.set(latest, attempt);
}
