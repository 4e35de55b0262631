// `status` as data. The text and the metrics are drawn from this.
import type { Space } from "../../disk/types.ts";
import type { EngineObject } from "../../engine/objects.ts";
import type { ResourceFacts } from "../../gc/plan.ts";
import { isCounted, pressureOf, totalBytes } from "../../gc/pressure.ts";
import { type ResolvedPolicy, spaceLimits } from "../../policy/policy.ts";
import { POLICY_KEYS } from "../../policy/policy_keys.ts";
import type { Survey } from "../../views/survey.ts";

export interface Totals {
  readonly count: number;
  /** Of those that were measured. */
  readonly bytes: number;
  readonly unmeasured: number;
}

export function totalsOf(objects: readonly Pick<ResourceFacts, "bytes">[]): Totals {
  return {
    count: objects.length,
    bytes: totalBytes(objects),
    unmeasured: objects.filter(({ bytes }) => bytes === null).length,
  };
}

export function otherTotals({ records }: Survey, objects: readonly EngineObject[]): Totals {
  return totalsOf(objects.map(({ kind, id }) => ({ bytes: records.measurement?.otherBytes[`${kind}:${id}`] ?? null })));
}

export function attribution(
  { decisions }: Survey,
): (Totals & Pick<ResourceFacts, "workspace" | "stack"> & { role: ResourceFacts["kind"] })[] {
  const groups = Map.groupBy(
    decisions.map(({ facts }) => facts),
    ({ workspace, stack, kind }) => JSON.stringify([workspace, stack, kind]),
  );
  return [...groups.values()].flatMap((group) =>
    group.slice(0, 1).map(({ workspace, stack, kind }) => ({ workspace, stack, role: kind, ...totalsOf(group) }))
  );
}

export function configFields({ values, origins }: ResolvedPolicy, space?: Space): object {
  const limits = space && spaceLimits(values, space.engine.totalBytes);
  const shown = limits ? { ...values, free_space_floor: limits.floor, free_space_reserve: limits.reserve } : values;
  return Object.fromEntries(POLICY_KEYS.map((key) => [key, { value: shown[key], origin: origins[key] }]));
}

export function statusFields(survey: Survey): object {
  const { records, policy, decisions, usage, census, advisories, now } = survey;
  const { measurement } = records;
  const { space } = usage;
  const eligible = decisions.filter(({ verdict }) => verdict.action === "remove").map(({ facts }) => facts);
  const pressure = pressureOf(usage, policy.values);
  const freeSpaceExceeded = pressure.floor || pressure.hostFloor || pressure.reserve;
  const foreign = [...census?.foreign.values() ?? []].flat();
  const unmeasured = decisions.filter(({ facts }) => facts.bytes === null).length;
  const byReason = Map.groupBy(decisions, ({ verdict }) => verdict.reason);
  return {
    registry_id: records.registryId,
    config: configFields(policy, space),
    registered: usage.count,
    collectable: eligible.filter(isCounted).length,
    by_reason: Object.fromEntries([...byReason].map(([reason, group]) => [reason, group.length])),
    engine: {
      owned: census?.owned.length ?? null,
      foreign: census ? foreign.length : null,
      unlabeled: census?.unlabeled.length ?? null,
      error: survey.engineFault?.message ?? null,
    },
    foreign_registries: [...census?.foreign.keys() ?? []].sort(),
    foreign_registry_totals: otherTotals(survey, foreign),
    unlabeled_totals: otherTotals(survey, census?.unlabeled ?? []),
    managed_bytes: unmeasured > 0 && unmeasured === decisions.length ? null : usage.bytes,
    managed_reclaimable_bytes: totalBytes(eligible),
    unmeasured,
    measured_at: measurement ? measurement.at / 1000 : null,
    measurement_age_seconds: measurement ? (now - measurement.at) / 1000 : null,
    build_cache: {
      managed_bytes: measurement?.ownCacheBytes ?? null,
      unattributed_bytes: measurement?.unattributedCacheBytes ?? null,
    },
    pressure: {
      under_pressure: pressure.count || pressure.bytes || freeSpaceExceeded,
      count_exceeded: pressure.count,
      bytes_exceeded: pressure.bytes,
      free_space_exceeded: freeSpaceExceeded,
      bytes_unknown: unmeasured > 0,
    },
    storage: {
      free_bytes: space ? Math.min(space.engine.freeBytes, space.host?.freeBytes ?? Infinity) : null,
      total_bytes: space?.engine.totalBytes ?? null,
      vhdx_slack_bytes: null,
      compaction_advisory: pressure.hostFloor ? advisories.at(-1) ?? null : null,
    },
    advisories,
    leases: records.leases.map(({ pid, purpose }) => ({ pid, purpose })),
    attribution: attribution(survey),
    decisions: decisions.map(({ facts: { name, kind, bytes, workspace, lastUsedAt }, verdict, pinnedUntil }) => ({
      name,
      kind,
      eligible: verdict.action === "remove",
      reason: verdict.reason,
      bytes,
      workspace,
      last_used: lastUsedAt / 1000,
      expires_at: verdict.action !== "remove" && verdict.until ? verdict.until / 1000 : null,
      pinned_until: pinnedUntil ? pinnedUntil / 1000 : null,
    })),
  };
}
