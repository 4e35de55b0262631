// Which cache records our builds made. Anyone may have been building at the same time.
import { SECOND } from "../../../base/clock.ts";
import type { CacheRecord } from "../../../engine/buildkit/cache_records.ts";
import type { Build, Claim, Step } from "../../../store/registry/build_cache.ts";
import type { CacheRecords } from "../backend.ts";
import { certainlyMade, reach } from "../graph.ts";
import {
  buildIdOf,
  describesMount,
  describesResult,
  isBaseRecord,
  isBaseStep,
  isFileStep,
  isTransferStep,
  isUnpackStep,
} from "./step_text.ts";

export interface Finding {
  readonly record: CacheRecord;
  readonly kind: Claim["kind"];
  /** Undefined for an upload, which is recognised by the build id in its description. */
  readonly step?: Step;
}

type Candidates = Map<Step, CacheRecord[]>;

/** How long after its start a step whose end we never heard of may have made a record. */
const UNFINISHED_WINDOW_MS = 3 * SECOND;

export function windowOf({ startedAt, endedAt }: Step): { from: number; to: number } {
  return { from: startedAt, to: endedAt ?? startedAt + UNFINISHED_WINDOW_MS };
}

/** What each build made, by build id. A record that is surely ours is listed under each step that may have made it. */
export function findMade(
  builds: ReadonlyMap<string, Build>,
  records: CacheRecords,
  claims: ReadonlyMap<string, Claim>,
): Map<string, Finding[]> {
  const byBuildId = Map.groupBy(records.values(), buildIdOf);
  const since = Math.min(...[...builds.values()].map(startOf));
  const recent = [...records.values()].filter((record) =>
    record.createdAt >= since && !builds.has(buildIdOf(record) ?? "")
  );
  const candidates = new Map(
    [...builds].map(([buildId, build]) => [buildId, candidatesOf(build, recent, records, claims)]),
  );

  // Builds that share a step each report the one execution.
  const executions = new Map<string, CacheRecord[]>();
  for (const [step, found] of [...candidates.values()].flatMap((ofBuild) => [...ofBuild])) {
    if (step.state === "done") executions.set(`${step.startedAt}`, found);
  }
  const ours = certainlyMade([...executions.values()]);

  return new Map([...builds].map(([buildId, build]) => {
    const results = resultsOf(build, candidates.get(buildId) ?? new Map(), ours, claims);
    const uploads = (byBuildId.get(buildId) ?? []).map((record): Finding => ({ record, kind: "upload" }));
    return [buildId, [...uploads, ...results, ...basesOf(build, results, recent, records), ...mountsOf(build, recent)]];
  }));
}

/** By the engine's clock. */
export function startOf({ steps }: Build): number {
  return Math.min(...steps.map(({ startedAt }) => startedAt));
}

function createdDuring(step: Step, records: readonly CacheRecord[]): CacheRecord[] {
  const { from, to } = windowOf(step);
  return records.filter(({ createdAt }) => from <= createdAt && createdAt <= to);
}

function candidatesOf(
  { steps }: Build,
  recent: readonly CacheRecord[],
  records: CacheRecords,
  claims: ReadonlyMap<string, Claim>,
): Candidates {
  const byId = new Map(steps.map((step) => [step.id, step]));
  const baseOf = (step: Step): Step | undefined => byId.get(step.inputs[0] ?? "");
  const executed = steps.filter((step) => step.state !== "cached" && !isBaseStep(step))
    .sort((a, b) => a.startedAt - b.startedAt);
  const candidates: Candidates = new Map();
  const isResultOf = (step: Step, record: CacheRecord): boolean => {
    if (isBaseStep(step)) return isBaseRecord(record) || claims.get(record.id)?.kind === "base";
    return candidates.get(step)?.includes(record) ?? !isBaseRecord(record);
  };
  for (const step of executed) {
    const base = baseOf(step);
    const alike = createdDuring(step, recent)
      .filter((record) => (step.state !== "done" || !isBeingMade(record)) && describesResult(step, record));
    const stacked = alike.filter(({ parents }) => {
      const parent = records.get(parents[0] ?? "");
      return parent && !isUnpackStep(step) && (!base || isResultOf(base, parent));
    });
    // A step's first input is what it builds on, unless that is an empty image.
    const mayStandAlone = !base || step.inputs.length === 1 && isFileStep(step) && !isBaseStep(base);
    candidates.set(step, stacked.length > 0 || !mayStandAlone ? stacked : alike.filter(isRoot));
  }
  // If a later step's candidates are known, their parents narrow down those of the step before it.
  for (const step of executed.toReversed()) {
    const base = baseOf(step);
    const parents = new Set(candidates.get(step)?.map(({ parents }) => parents[0]));
    const below = base && candidates.get(base)?.filter(({ id }) => parents.has(id));
    if (step.state === "done" && base && below?.length) candidates.set(base, below);
  }
  return candidates;
}

function isBeingMade({ mutable, inUse }: CacheRecord): boolean {
  return mutable && inUse;
}

function isRoot({ parents }: CacheRecord): boolean {
  return parents.length === 0;
}

function resultsOf(
  build: Build,
  candidates: Candidates,
  ours: ReadonlySet<CacheRecord>,
  claims: ReadonlyMap<string, Claim>,
): Finding[] {
  const isOurLayer = (id: string): boolean =>
    claims.get(id)?.kind === "layer" && !claims.get(id)?.usedByOthers || [...ours].some((record) => record.id === id);
  return [...candidates].flatMap(([step, found]): Finding[] => {
    const kind = isUnpackStep(step) || isTransferStep(step) ? "upload" : "layer";
    if (step.state === "done") {
      return found.filter((record) => ours.has(record)).map((record) => ({ record, kind, step }));
    }
    // A copy runs to its end after it is cancelled, and so may a command that had barely begun.
    const [record, rival] = found;
    const interrupted = build.state !== "running" && step.endedAt === undefined;
    if (!interrupted || !record || rival || !record.parents.some(isOurLayer)) return [];
    return [{ record, kind, step }];
  });
}

/** The records that stand for a base image's layers hold them on disk after that image is removed. */
function basesOf(
  { steps }: Build,
  results: readonly Finding[],
  recent: readonly CacheRecord[],
  records: CacheRecords,
): Finding[] {
  const parentsOf = (id: string): readonly string[] => records.get(id)?.parents ?? [];
  const below = new Set(reach(results.map(({ record }) => record.id), parentsOf));
  return steps.filter(isBaseStep).flatMap((step) => {
    const loaded = createdDuring(step, recent).filter(isBaseRecord);
    const tops = loaded.filter(({ id }) => !loaded.some(({ parents }) => parents.includes(id)));
    const builtOn = results.some((result) => result.step?.inputs[0] === step.id);
    return loaded.filter(({ id }) => below.has(id) || !builtOn && tops.length === 1)
      .map((record): Finding => ({ record, kind: "base", step }));
  });
}

function mountsOf({ steps }: Build, recent: readonly CacheRecord[]): Finding[] {
  return steps.filter(({ state }) => state !== "cached").flatMap((step) =>
    createdDuring(step, recent).filter((record) => describesMount(step, record))
      .map((record): Finding => ({ record, kind: "mount", step }))
  );
}
