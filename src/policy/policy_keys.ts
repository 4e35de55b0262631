import { GIB } from "../base/units.ts";

/** Machine policy, under the names and in the units that users write: seconds and bytes. */
export interface Policy {
  readonly container_idle_stop: number;
  readonly container_remove: number;
  readonly warm_volume_ttl: number;
  readonly superseded_cap: number;
  readonly pulled_image_ttl: number;
  readonly pin_grace: number;
  readonly shared_cache_ceiling: number;
  readonly resource_ceiling: number;
  /** Null: it follows from the size of the disk. The same goes for the reserve. */
  readonly free_space_floor: number | null;
  readonly free_space_reserve: number | null;
  readonly build_cache: "owned" | "off" | "all";
  readonly door_data: "auto" | "cache" | "keep";
  readonly packs_keep_last: number;
  /** The one size that is in GiB. */
  readonly min_free_gb: number;
  readonly maintenance_interval: number;
  readonly run_max_duration: number;
  readonly idle_retire_seconds: number;
  readonly build_ttl_seconds: number;
  readonly max_builds: number;
  readonly engine_timeout: number;
}

export type PolicyKey = keyof Policy;

/** A unit, or the words that are allowed. */
export type PolicyForm = "duration" | "size" | "size or zero" | "gibibytes" | "count" | readonly string[];

export const POLICY_FORMS: Readonly<Record<PolicyKey, PolicyForm>> = {
  container_idle_stop: "duration",
  container_remove: "duration",
  warm_volume_ttl: "duration",
  superseded_cap: "duration",
  pulled_image_ttl: "duration",
  pin_grace: "duration",
  shared_cache_ceiling: "size",
  resource_ceiling: "count",
  free_space_floor: "size or zero",
  free_space_reserve: "size or zero",
  build_cache: ["owned", "off", "all"],
  door_data: ["auto", "cache", "keep"],
  packs_keep_last: "count",
  min_free_gb: "gibibytes",
  maintenance_interval: "duration",
  run_max_duration: "duration",
  idle_retire_seconds: "duration",
  build_ttl_seconds: "duration",
  max_builds: "count",
  engine_timeout: "duration",
};

export const POLICY_KEYS = Object.keys(POLICY_FORMS) as readonly PolicyKey[];

export function defaultPolicy(cpus: number): Policy {
  const hour = 3600;
  return {
    container_idle_stop: hour,
    container_remove: 24 * hour,
    warm_volume_ttl: 72 * hour,
    superseded_cap: 24 * hour,
    pulled_image_ttl: 14 * 24 * hour,
    pin_grace: 30 * 24 * hour,
    shared_cache_ceiling: 100 * GIB,
    resource_ceiling: 1000,
    free_space_floor: null,
    free_space_reserve: null,
    build_cache: "owned",
    door_data: "auto",
    packs_keep_last: 5,
    min_free_gb: 5,
    maintenance_interval: 300,
    run_max_duration: 8 * hour,
    idle_retire_seconds: 900,
    build_ttl_seconds: hour,
    max_builds: Math.max(2, Math.floor(cpus / 2)),
    engine_timeout: 30,
  };
}

export function variableOf(key: PolicyKey): string {
  return `BOSN_${key.toUpperCase()}`;
}

export function flagOf(key: PolicyKey): string {
  return key.replaceAll("_", "-");
}

/** A value from the environment or a flag, as typed. Later ones win. */
export interface Override {
  readonly key: PolicyKey;
  readonly text: string;
  readonly from: "environment" | "flag";
}

export function overridesOf(
  env: Readonly<Record<string, string>>,
  flag: (name: string) => string | undefined,
): Override[] {
  return POLICY_KEYS.flatMap((key) => {
    const [variable, flagged] = [env[variableOf(key)], flag(flagOf(key))];
    return [
      ...(variable ? [{ key, text: variable, from: "environment" } as const] : []),
      ...(flagged === undefined ? [] : [{ key, text: flagged, from: "flag" } as const]),
    ];
  });
}
