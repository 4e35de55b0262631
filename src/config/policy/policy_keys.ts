// The table of policy keys, with their forms and defaults.
import { GIB } from "../../base/units.ts";

/** A unit, or the words that are allowed. */
export type PolicyForm =
  | "duration"
  | "duration or zero"
  | "path"
  | "paths"
  | "patterns"
  | "switch"
  | "size"
  | "size or zero"
  | "gibibytes"
  | "count"
  | readonly string[];

export const COMPOSE_ISOLATIONS = ["off", "always"] as const;
export type ComposeIsolation = typeof COMPOSE_ISOLATIONS[number];

const HOUR_SECONDS = 3600;
const DAY_SECONDS = 24 * HOUR_SECONDS;

/** Every policy key, under the name and in the unit that users write: seconds or bytes. */
export const POLICY_SETTINGS = {
  container_idle_stop: { form: "duration", default: HOUR_SECONDS },
  container_remove: { form: "duration", default: DAY_SECONDS },
  warm_volume_ttl: { form: "duration", default: 3 * DAY_SECONDS },
  /** Follows `warm_volume_ttl` if the policy sets only that key. */
  costly_cache_ttl: { form: "duration", default: 7 * DAY_SECONDS },
  superseded_cap: { form: "duration", default: DAY_SECONDS },
  pulled_image_ttl: { form: "duration", default: 14 * DAY_SECONDS },
  pin_grace: { form: "duration", default: 30 * DAY_SECONDS },
  shared_cache_ceiling: { form: "size", default: 100 * GIB },
  resource_ceiling: { form: "count", default: 1000 },
  /** Null means that it follows from the size of the disk. The same goes for the reserve and the trash. */
  free_space_floor: { form: "size or zero", default: null },
  free_space_reserve: { form: "size or zero", default: null },
  manage: { form: ["own", "engine"], default: "own" },
  keep: { form: "patterns", default: [] },
  min_age: { form: "duration", default: HOUR_SECONDS },
  max_container_age: { form: "duration or zero", default: 0 },
  metrics_file: { form: "path", default: "" },
  /** Follows `manage`, if the policy sets only that key. */
  build_cache: { form: ["owned", "off", "all"], default: "owned" },
  door_data: { form: ["auto", "cache", "keep"], default: "auto" },
  door_removals: { form: ["any", "own"], default: "any" },
  compose_isolation: { form: COMPOSE_ISOLATIONS, default: "off" },
  trust: { form: ["ask", "all"], default: "ask" },
  adopt_under: { form: "paths", default: [] },
  trash_ttl: { form: "duration or zero", default: 7 * DAY_SECONDS },
  trash_ceiling: { form: "size", default: null },
  trash_overflow: { form: ["remove", "refuse"], default: "remove" },
  auto_snapshots: { form: "switch", default: false },
  packs_keep_last: { form: "count", default: 5 },
  min_free_gb: { form: "gibibytes", default: 5 },
  maintenance_interval: { form: "duration", default: 300 },
  run_max_duration: { form: "duration", default: 8 * HOUR_SECONDS },
  idle_retire_seconds: { form: "duration", default: 900 },
  build_ttl_seconds: { form: "duration", default: HOUR_SECONDS },
  /** `defaultPolicy` raises this to half the number of CPUs. */
  max_builds: { form: "count", default: 2 },
  engine_timeout: { form: "duration", default: 30 },
} as const satisfies Record<
  string,
  { form: PolicyForm; default: number | string | boolean | null | readonly string[] }
>;

export type PolicyKey = keyof typeof POLICY_SETTINGS;
export const POLICY_KEYS = Object.keys(POLICY_SETTINGS) as readonly PolicyKey[];

type ValueOf<S> = S extends { form: readonly (infer Word)[] } ? Word
  : S extends { form: "switch" } ? boolean
  : S extends { form: "paths" | "patterns" } ? readonly string[]
  : S extends { form: "path" } ? string
  : S extends { default: null } ? number | null
  : number;
export type Policy = { readonly [Key in PolicyKey]: ValueOf<typeof POLICY_SETTINGS[Key]> };

export function defaultPolicy(cpus: number): Policy {
  const policy = Object.fromEntries(POLICY_KEYS.map((key) => [key, POLICY_SETTINGS[key].default])) as unknown as Policy;
  return { ...policy, max_builds: Math.max(policy.max_builds, Math.floor(cpus / 2)) };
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
    const variable = env[variableOf(key)];
    const flagged = flag(flagOf(key));
    return [
      ...(variable ? [{ key, text: variable, from: "environment" } as const] : []),
      ...(flagged === undefined ? [] : [{ key, text: flagged, from: "flag" } as const]),
    ];
  });
}
