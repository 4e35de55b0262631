// Resolves the machine's policy from its file, the environment and flags.
import { BosnError } from "../../base/errors.ts";
import { suggest } from "../../base/nearest.ts";
import { disambiguation, GIB, KIB, parseBytes, parseNumber, parseSeconds } from "../../base/units.ts";
import { below, homeDirectory, type Host } from "../../base/platform/host.ts";
import { floatSpellings, isTable, parseToml, readTomlText, type TomlFormat } from "../../base/platform/toml_file.ts";
import {
  defaultPolicy,
  flagOf,
  type Override,
  type Policy,
  POLICY_KEYS,
  POLICY_SETTINGS,
  type PolicyForm,
  type PolicyKey,
  variableOf,
} from "./policy_keys.ts";

const FORMAT: TomlFormat = { code: "policy.invalid", limitBytes: 64 * KIB };

export interface ResolvedPolicy {
  readonly values: Policy;
  /** `default`, the file's path, the variable's name, or `flag`. */
  readonly origins: Readonly<Record<PolicyKey, string>>;
}

export function policyPath(host: Host): string {
  if (host.env.BOSN_CONFIG) return host.env.BOSN_CONFIG;
  return below(host, host.env.XDG_CONFIG_HOME || below(host, homeDirectory(host), ".config"), "bosn", "config.toml");
}

/** Reads the file each time, which is how a running daemon follows edits. */
export function loadPolicy(path: string, overrides: readonly Override[]): ResolvedPolicy {
  return resolvePolicy({ path, text: readTomlText(path, FORMAT) ?? "" }, overrides, navigator.hardwareConcurrency);
}

export function resolvePolicy(
  file: { readonly path: string; readonly text: string },
  overrides: readonly Override[],
  cpus: number,
): ResolvedPolicy {
  const values = defaultPolicy(cpus);
  const origins = Object.fromEntries(POLICY_KEYS.map((key) => [key, "default"])) as Record<PolicyKey, string>;
  const set = (key: PolicyKey, written: unknown, origin: string, place: string): void => {
    Object.assign(values, { [key]: parseValue(POLICY_SETTINGS[key].form, written, `${place}: ${key}`) });
    origins[key] = origin;
  };
  for (const [key, written] of fileEntries(file.path, file.text)) set(key, written, file.path, file.path);
  for (const { key, text, from } of overrides) {
    if (from === "flag") set(key, text, "flag", `--${flagOf(key)}`);
    else set(key, text, variableOf(key), variableOf(key));
  }
  if (origins.build_cache === "default" && values.manage === "engine") Object.assign(values, { build_cache: "all" });
  if (origins.costly_cache_ttl === "default" && origins.warm_volume_ttl !== "default") {
    return { values: { ...values, costly_cache_ttl: values.warm_volume_ttl }, origins };
  }
  return { values, origins };
}

function fileEntries(path: string, text: string): [PolicyKey, unknown][] {
  const document = parseToml(path, text, FORMAT);
  const table = isTable(document.policy) ? document.policy : document;
  const stray = table === document ? undefined : Object.keys(document).find((key) => key !== "policy");
  if (stray !== undefined) {
    throw new BosnError(FORMAT.code, `${path}: ${stray} is outside the [policy] table.`, "Move it below [policy].");
  }
  return Object.entries(table).map(([name, written]) => {
    const key = POLICY_KEYS.find((known) => known === name);
    if (key) return [key, typeof written === "number" ? floatSpellings(text, key, written)[0] ?? written : written];
    throw new BosnError(FORMAT.code, `${path}: ${name} is not a known key.`, suggest(name, [...POLICY_KEYS, "policy"]));
  });
}

interface Quantity {
  readonly parse: (text: string) => number | undefined;
  readonly accepts: (amount: number) => boolean;
  readonly remedy: string;
}

const SIZE_REMEDY = 'a whole number of bytes, or a size with its unit, such as "20GiB" or "1.5GB"';
const QUANTITIES: Readonly<
  Record<Exclude<Extract<PolicyForm, string>, "path" | "paths" | "patterns" | "switch">, Quantity>
> = {
  duration: {
    parse: parseSeconds,
    accepts: (amount) => amount > 0,
    remedy: 'a number of seconds above zero, or a time with its unit, such as "90s", "15m", "72h" or "14d"',
  },
  "duration or zero": {
    parse: parseSeconds,
    accepts: () => true,
    remedy: 'a number of seconds, or a time with its unit, such as "12h" or "7d"; 0 turns it off',
  },
  size: { parse: parseBytes, accepts: (amount) => amount > 0, remedy: `${SIZE_REMEDY}, above zero` },
  "size or zero": { parse: parseBytes, accepts: () => true, remedy: `${SIZE_REMEDY}; 0 turns it off` },
  gibibytes: {
    parse: (text) => {
      const bytes = parseBytes(text);
      return parseNumber(text) ?? (bytes === undefined ? undefined : bytes / GIB);
    },
    accepts: () => true,
    remedy: 'a number of GiB, or a size with its unit, such as "500MB"; 0 turns it off',
  },
  count: {
    parse: parseNumber,
    accepts: (amount) => Number.isInteger(amount) && amount > 0,
    remedy: "a whole number above zero",
  },
};

function parseValue(form: PolicyForm, written: unknown, place: string): number | string | boolean | string[] {
  if (form === "switch") return parseValue(["true", "false"], String(written), place) === "true";
  if (form === "paths") return parsePaths(written, place);
  if (form === "path") return written === "" ? "" : parsePaths([written], place).join();
  if (form === "patterns") return parsePatterns(written, place);
  const text = ["string", "number", "bigint"].includes(typeof written) ? String(written) : undefined;
  const refuse = (remedy: string): BosnError =>
    new BosnError(
      FORMAT.code,
      `${place} cannot be ${text === undefined ? "that kind of value" : `"${text}"`}.`,
      remedy,
    );
  if (typeof form !== "string") {
    const word = text?.trim().toLowerCase() ?? "";
    if (form.includes(word)) return word;
    throw refuse(suggest(word, form));
  }
  const { parse, accepts, remedy } = QUANTITIES[form];
  const amount = text === undefined ? undefined : parse(text);
  if (amount !== undefined && accepts(amount)) return amount;
  throw refuse(disambiguation(text ?? "", form.startsWith("duration") ? "time" : "other") ?? `Write ${remedy}.`);
}

/** In a variable or a flag, commas separate them. No name has a comma or a space. */
function parsePatterns(written: unknown, place: string): string[] {
  return [written].flat().flatMap((pattern) => {
    const parts = typeof pattern === "string"
      ? pattern.split(",").map((part) => part.trim()).filter(Boolean)
      : undefined;
    if (parts?.every((part) => part.startsWith("label:") || /^[\w*./:@-]+$/.test(part))) return parts;
    const shown = typeof pattern === "string" ? `"${pattern}"` : "that kind of value";
    const remedy = 'List names in which only * is special, as in ["postgres:*", "runner-*", "label:keep"].';
    throw new BosnError(FORMAT.code, `${place} cannot hold ${shown}.`, remedy);
  });
}

/** In a variable or a flag, commas separate them. */
function parsePaths(written: unknown, place: string): string[] {
  const paths: unknown[] = Array.isArray(written)
    ? written
    : typeof written === "string"
    ? written.split(",")
    : [written];
  return paths.map((path) => {
    if (typeof path === "string" && /^(\/|~(\/|$)|[a-z]:[\\/])/i.test(path.trim())) return path.trim();
    const shown = typeof path === "string" ? `"${path}"` : "that kind of value";
    throw new BosnError(
      FORMAT.code,
      `${place} cannot hold ${shown}.`,
      'List whole paths, as in ["~/src", "/srv/apps"].',
    );
  });
}

export function trashCeiling(policy: Policy, diskBytes: number): number {
  return policy.trash_ceiling ?? Math.min(20 * GIB, Math.floor(diskBytes / 10));
}

/** The two free-space limits in bytes, on a disk of the given size. */
export function spaceLimits(policy: Policy, diskBytes: number): { floor: number; reserve: number } {
  return {
    floor: policy.free_space_floor ?? Math.min(10 * GIB, Math.floor(diskBytes / 10)),
    reserve: policy.free_space_reserve ?? Math.min(GIB, Math.floor(diskBytes / 50)),
  };
}
