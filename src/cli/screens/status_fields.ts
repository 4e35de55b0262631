// `status --json`.
import type { ResolvedPolicy } from "../../config/policy/policy.ts";
import { POLICY_KEYS } from "../../config/policy/policy_keys.ts";
import type { ResourceView, StatusView } from "../../daemon/views/status.ts";
import { totalsOf } from "../../daemon/views/totals.ts";

export function configFields({ values, origins }: ResolvedPolicy, disk?: StatusView["disk"]): object {
  const shown = disk ? { ...values, free_space_floor: disk.floor, free_space_reserve: disk.reserve } : values;
  return Object.fromEntries(POLICY_KEYS.map((key) => [key, { value: shown[key], origin: origins[key] }]));
}

export function resourceFields(resource: ResourceView): object {
  const { name, kind, reason, bytes, workspace, lastUsedAt, expiresAt, pinnedUntil } = resource;
  const times = { last_used: lastUsedAt, expires_at: expiresAt, pinned_until: pinnedUntil };
  const seconds = Object.entries(times).map(([field, ms]) => [field, ms === undefined ? null : ms / 1000]);
  return { name, kind, reason, bytes, workspace, ...Object.fromEntries(seconds) };
}

export function statusFields(status: StatusView, policy: ResolvedPolicy): object {
  const { resources, total, reclaimable, pressure, disk, hostDisk, measured, census, advisories, now } = status;
  const freeSpaceExceeded = pressure.floor || pressure.hostFloor || pressure.reserve;
  const byReason = Map.groupBy(resources, ({ reason }) => reason);
  return {
    registry_id: status.registryId,
    config: configFields(policy, disk),
    registered: status.count,
    collectable: reclaimable.count,
    by_reason: Object.fromEntries([...byReason].map(([reason, group]) => [reason, group.length])),
    engine: {
      owned: census?.owned ?? null,
      foreign: census?.foreign.count ?? null,
      unlabeled: census?.unlabeled.count ?? null,
      error: status.engineFault ?? null,
    },
    foreign_registries: census?.foreignRegistries ?? [],
    foreign_registry_totals: census?.foreign ?? totalsOf([]),
    unlabeled_totals: census?.unlabeled ?? totalsOf([]),
    managed_bytes: total.unmeasured > 0 && total.unmeasured === total.count ? null : total.bytes,
    managed_reclaimable_bytes: reclaimable.bytes,
    unmeasured: total.unmeasured,
    measured_at: measured ? measured.at / 1000 : null,
    measurement_age_seconds: measured ? (now - measured.at) / 1000 : null,
    build_cache: {
      managed_bytes: measured?.ownCacheBytes ?? null,
      unattributed_bytes: measured?.unattributedCacheBytes ?? null,
    },
    pressure: {
      under_pressure: pressure.count || pressure.bytes || freeSpaceExceeded,
      count_exceeded: pressure.count,
      bytes_exceeded: pressure.bytes,
      free_space_exceeded: freeSpaceExceeded,
      bytes_unknown: total.unmeasured > 0,
    },
    storage: {
      free_bytes: disk ? Math.min(disk.freeBytes, hostDisk?.freeBytes ?? Infinity) : null,
      total_bytes: disk?.totalBytes ?? null,
      vhdx_slack_bytes: null,
      compaction_advisory: pressure.hostFloor ? advisories.at(-1) ?? null : null,
    },
    advisories,
    kept_data: status.kept.map(({ cacheKey = null, path = null, ...note }) => ({ ...note, path, cache_key: cacheKey })),
    collection_disabled: status.isDisabled,
    trash: {
      count: status.trash.archives.length,
      bytes: status.trash.bytes,
      ceiling: status.trash.ceiling ?? null,
      removed_early: status.leftEarly.map(({ name, at, reason }) => ({ name, reason, at: at / 1000 })),
    },
    snapshots: status.trash.snapshots,
    growth: status.growth ? { since: status.growth.since / 1000, workspaces: status.growth.workspaces } : null,
    projects: status.projects.map(({ name, isRunning }) => ({ name, running: isRunning })),
    refused_connections: status.refused.map(({ at, checkout = null, ...refused }) => ({
      ...refused,
      checkout,
      at: at / 1000,
    })),
    leases: status.leases,
    attribution: status.byOwner.map(({ kind, ...group }) => ({ ...group, role: kind })),
    decisions: resources.map((resource) => ({ ...resourceFields(resource), eligible: resource.goes })),
  };
}
