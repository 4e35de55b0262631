// Parses and formats sizes and durations.
import { DAY, HOUR, MINUTE, SECOND } from "./clock.ts";

export const KIB = 1024;
export const MIB = 1024 * KIB;
export const GIB = 1024 * MIB;
const TIB = 1024 * GIB;

function spellings(units: readonly (readonly [names: string, size: number])[]): ReadonlyMap<string, number> {
  return new Map(units.flatMap(([names, size]) => names.split(" ").map((name) => [name, size] as const)));
}

const SECONDS_IN = spellings([
  ["ms", 0.001],
  ["s sec secs second seconds", 1],
  ["m min mins minute minutes", 60],
  ["h hr hrs hour hours", 3600],
  ["d day days", 86400],
  ["w week weeks", 604800],
]);

// A lone letter is binary, as in Docker's own flags.
const BYTES_IN = spellings([
  ["b byte bytes", 1],
  ["kb", 1e3],
  ["mb", 1e6],
  ["gb", 1e9],
  ["tb", 1e12],
  ["k ki kib", KIB],
  ["m mi mib", MIB],
  ["g gi gib", GIB],
  ["t ti tib", TIB],
]);

const TERM = /(\d+(?:\.\d+)?(?:e[+-]?\d+)?|\.\d+)\s*([a-z]*)\s*/gy;
const LONGEST_QUANTITY = 64;
/** In much of the world "86.400" is a day's seconds. */
const MAYBE_THOUSANDS = /^[1-9]\d{0,2}\.\d{3}$/;
/** To systemd "3M" is three months, and to others three minutes. */
const MAYBE_MONTHS = /\d\s*M(?![a-zA-Z])/;

function parseQuantity(text: string, units: ReadonlyMap<string, number>): number | undefined {
  const plain = text.trim().toLowerCase();
  if (plain.length > LONGEST_QUANTITY || MAYBE_THOUSANDS.test(plain)) return undefined;
  const terms = [...plain.matchAll(TERM)];
  if (terms.length === 0 || terms.map(([whole]) => whole).join("") !== plain) return undefined;
  // "1h30" could mean seconds or minutes, so only a lone number may go without a unit.
  const sizeOf = (unit: string): number => unit === "" && terms.length === 1 ? 1 : units.get(unit) ?? NaN;
  const total = terms.reduce((sum, [, number, unit = ""]) => sum + Number(number) * sizeOf(unit), 0);
  return Number.isFinite(total) ? total : undefined;
}

/** "90", "72h" or "1h30m" in seconds; undefined for anything else. */
export function parseSeconds(text: string): number | undefined {
  return MAYBE_MONTHS.test(text) ? undefined : parseQuantity(text, SECONDS_IN);
}

/** "512", "20GiB" or "1.5 GB" in bytes; undefined for anything else. */
export function parseBytes(text: string): number | undefined {
  // Nobody means a byte and a half: the unit was left out.
  if (!Number.isInteger(parseNumber(text) ?? 0)) return undefined;
  const bytes = parseQuantity(text, BYTES_IN);
  return bytes === undefined ? undefined : Math.ceil(bytes);
}

export function parseNumber(text: string): number | undefined {
  return parseQuantity(text, new Map());
}

/** Advice for a quantity that was refused because it can be read in two ways. */
export function disambiguation(text: string, kind: "time" | "other"): string | undefined {
  const plain = text.trim();
  if (MAYBE_THOUSANDS.test(plain)) {
    return `Write ${plain.replace(".", "")} if the point marks thousands, or ${plain}0 if it marks a fraction.`;
  }
  if (kind === "time" && MAYBE_MONTHS.test(plain)) return 'Write "m" for minutes. For months, give days, as in "90d".';
}

function inLargestUnit(amount: number, units: readonly (readonly [name: string, size: number])[]): string | undefined {
  const unit = units.find(([, size]) => amount >= size);
  if (!unit) return undefined;
  const scaled = amount / unit[1];
  return `${Number(scaled.toFixed(scaled < 100 ? 1 : 0))} ${unit[0]}`;
}

export function formatBytes(bytes: number | null): string {
  if (bytes === null) return "unknown";
  return inLargestUnit(bytes, [["TiB", TIB], ["GiB", GIB], ["MiB", MIB], ["KiB", KIB]]) ?? `${Math.round(bytes)} B`;
}

export function formatDuration(ms: number): string {
  return inLargestUnit(ms, [["d", DAY], ["h", HOUR], ["min", MINUTE], ["s", SECOND]]) ?? `${Math.round(ms)} ms`;
}

/** A size that is unknown counts as nothing. */
export function totalBytes(items: readonly { readonly bytes: number | null }[]): number {
  return items.reduce((sum, { bytes }) => sum + (bytes ?? 0), 0);
}
