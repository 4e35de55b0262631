// Brings the ledger up to date with the engine's records.
import { MINUTE } from "../../../base/clock.ts";
import type { CacheRecord } from "../../../engine/buildkit/cache_records.ts";
import type { Build, Claim, Ledger, Need } from "../../../store/registry/build_cache.ts";
import type { CacheRecords } from "../backend.ts";
import { isSameOwner, neededRecords, resolveSteps, withNeed } from "../build_needs.ts";
import { reach } from "../graph.ts";
import { type Finding, findMade, startOf, windowOf } from "./evidence.ts";
import { fingerprintOf, instructionOf, mayMount } from "./step_text.ts";

export interface Observation {
  /** Listed after the ledger's builds were last heard of, so that each step that is done has its record here. */
  readonly records: CacheRecords;
  readonly hasImage: (key: string) => boolean;
  readonly now: number;
}

type Claims = Map<string, Claim>;

/** A cancelled build's upload may be stored after the build has ended for us. */
const BUILD_ID_KEPT_MS = 10 * MINUTE;

/** Entries that do not change stay the same objects. */
export function reconcile(ledger: Ledger, { records, hasImage, now }: Observation): Ledger {
  const followed = followRecords(ledger, records);
  const { claims } = followed;
  let { needs } = followed;
  const findings = findMade(ledger.builds, records, claims);
  const madeBy = (buildId: string): Finding[] => findings.get(buildId) ?? [];
  for (const [buildId, build] of ledger.builds) {
    for (const found of madeBy(buildId)) {
      const counts = build.state !== "settled" || found.step === undefined;
      if (counts && !claims.has(found.record.id)) claims.set(found.record.id, claimOf(found, build));
    }
  }
  for (const [buildId, build] of ledger.builds) {
    if (build.state === "built" || build.state === "failed") {
      needs = settle(build, madeBy(buildId), records, claims, needs);
    }
  }
  const running = [...ledger.builds.values()].filter(({ state }) => state === "running");
  noteUsesByOthers(claims, records, Math.min(...running.map(startOf)));
  for (const [key, need] of needs) {
    if (need.records.length === 0 || need.imageKey !== null && !hasImage(need.imageKey)) needs.delete(key);
  }
  return { claims, needs, builds: stillUseful(ledger.builds, running, now) };
}

/** Removing a record can raise its parents' use counts, which must not be taken for uses by others. */
export function acceptParentUses(ledger: Ledger, removed: readonly CacheRecord[], records: CacheRecords): Ledger {
  const claims = new Map(ledger.claims);
  for (const id of reach(removed.flatMap(({ parents }) => parents), (id) => records.get(id)?.parents ?? [])) {
    const claim = claims.get(id);
    const record = records.get(id);
    if (claim && record && record.uses > claim.uses) claims.set(id, { ...claim, uses: record.uses });
  }
  return { ...ledger, claims };
}

/** Drops the claims whose records are gone, and follows those whose ids have changed. */
function followRecords(ledger: Ledger, records: CacheRecords): { claims: Claims; needs: Map<string, Need> } {
  const missing = [...ledger.claims].filter(([id]) => !records.has(id));
  if (missing.length === 0) return { claims: new Map(ledger.claims), needs: new Map(ledger.needs) };
  const unclaimed = Map.groupBy(records.values().filter(({ id }) => !ledger.claims.has(id)), fingerprintOf);
  const renamed = new Map<string, string>();
  for (const [id, { fingerprint, from, to }] of missing) {
    const [twin, rival] = unclaimed.get(fingerprint)?.filter(({ createdAt }) => from <= createdAt && createdAt <= to) ??
      [];
    if (twin && !rival) renamed.set(id, twin.id);
  }
  const current = (ids: readonly string[]): string[] =>
    ids.flatMap((id) => records.has(id) ? id : renamed.get(id) ?? []);
  const isCurrent = (ids: readonly string[]): boolean => ids.every((id) => records.has(id));
  const claims: Claims = new Map();
  for (const [id, claim] of ledger.claims) {
    const followed = isCurrent(claim.sources) ? claim : { ...claim, sources: current(claim.sources) };
    for (const currentId of current([id])) claims.set(currentId, followed);
  }
  const needs = [...ledger.needs].map(([key, need]): [string, Need] => [
    key,
    isCurrent(need.records) ? need : { ...need, records: current(need.records) },
  ]);
  return { claims, needs: new Map(needs) };
}

function claimOf({ record, kind, step }: Finding, { builder, at }: Build): Claim {
  return {
    kind,
    instruction: step ? instructionOf(step) : "",
    fingerprint: fingerprintOf(record),
    // An upload's description holds the build id, so it needs no time window.
    ...(step ? windowOf(step) : { from: 0, to: Number.MAX_SAFE_INTEGER }),
    sources: [],
    uses: explainedUses(record),
    usedByOthers: false,
    builder,
    usedAt: at,
  };
}

/** A use is counted when it ends. The first measurement of a mount after a use counts as another. */
function explainedUses({ uses, inUse, type }: CacheRecord): number {
  return uses + (inUse ? type === "exec.cachemount" ? 2 : 1 : 0);
}

function settle(
  build: Build,
  made: readonly Finding[],
  records: CacheRecords,
  claims: Claims,
  needs: ReadonlyMap<string, Need>,
): Map<string, Need> {
  const change = (id: string, changes: (claim: Claim, record: CacheRecord) => Partial<Claim>): void => {
    const claim = claims.get(id);
    const record = records.get(id);
    if (claim && record) claims.set(id, { ...claim, ...changes(claim, record) });
  };
  const earlier = [...needs.values()].filter(({ builder }) => isSameOwner(builder, build.builder));
  const resolution = resolveSteps(build, made, earlier.flatMap((need) => need.records), records, claims);
  for (const { record, step, kind } of made) {
    const read = kind === "layer" ? step?.inputs.flatMap((input) => resolution.get(input) ?? []) ?? [] : [];
    const sources = read.filter((id) => claims.get(id)?.kind !== "upload" && !record.parents.includes(id));
    change(record.id, (claim) => ({ sources: [...new Set([...claim.sources, ...sources])] }));
  }
  const needed = neededRecords([...resolution.values()].flat(), records, claims);
  const mounted = [...records.values()].filter((record) =>
    claims.get(record.id)?.kind === "mount" &&
    build.steps.some((step) => step.state !== "cached" && mayMount(step, record))
  );
  for (const id of [...needed, ...mounted.map(({ id }) => id)]) {
    change(id, ({ uses }, record) => ({
      uses: Math.max(uses, explainedUses(record)),
      builder: build.builder,
      usedAt: build.at,
    }));
  }
  return withNeed(needs, build, needed);
}

/** A use since `buildingSince` may be that of a build of ours which is still running, and is judged later. */
function noteUsesByOthers(claims: Claims, records: CacheRecords, buildingSince: number): void {
  for (const [id, claim] of claims) {
    const record = records.get(id);
    if (!record || claim.usedByOthers || claim.kind === "upload") continue;
    if (record.uses > claim.uses && record.lastUsedAt < buildingSince) claims.set(id, { ...claim, usedByOthers: true });
  }
}

function stillUseful(builds: Ledger["builds"], running: readonly Build[], now: number): Map<string, Build> {
  const runningSince = Math.min(...running.map(startOf));
  const kept = new Map<string, Build>();
  for (const [buildId, build] of builds) {
    const overlaps = build.steps.some((step) => windowOf(step).to >= runningSince);
    if (build.state === "running" || build.state === "settled" && overlaps) kept.set(buildId, build);
    else if (overlaps) kept.set(buildId, { ...build, state: "settled" });
    else if (build.state !== "settled" || build.steps.length > 0) {
      kept.set(buildId, { ...build, state: "settled", steps: [] });
    } else if (Math.abs(now - build.at) < BUILD_ID_KEPT_MS) kept.set(buildId, build);
  }
  return kept;
}
