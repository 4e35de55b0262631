// The `filters` of a prune, as the engine reads them. One that is not understood refuses the prune, since ignoring it
// would remove more than was asked.
import * as v from "valibot";
import type { ResourceFacts } from "../cleanup/gc/facts.ts";
import type { Labels } from "../model/labels.ts";

export interface Prunable {
  readonly labels: Labels;
  readonly createdAt: number;
  /** A volume without a name, or an image without a tag. */
  readonly nameless: boolean;
}

export type Selection = { readonly matches: (one: Prunable) => boolean } | { readonly refusal: string };

const FILTERS = v.pipe(
  v.string(),
  v.parseJson(),
  v.record(
    v.string(),
    v.union([v.array(v.string()), v.pipe(v.record(v.string(), v.boolean()), v.transform((set) => Object.keys(set)))]),
  ),
);

const ACCEPTED: Readonly<Record<ResourceFacts["kind"], readonly string[]>> = {
  "container": ["label", "label!", "until"],
  "network": ["label", "label!", "until"],
  "image": ["label", "label!", "until", "dangling"],
  "volume": ["label", "label!", "all"],
  "build-cache": ["until", "unused-for"],
};
const UNIT_MS: Readonly<Record<string, number>> = { h: 3_600_000, m: 60_000, s: 1000, ms: 1 };
/** From this API version on, a volume prune spares named volumes unless it is given `all`. */
const FIRST_MINOR_SPARING_NAMED = 42;

/** A duration before now, seconds since the epoch, or a date. NaN for anything else. */
function timeOf(text: string, now: number): number {
  if (/^\d+(\.\d+)?$/.test(text)) return Number(text) * 1000;
  if (/^\d{4}-\d\d-\d\d/.test(text)) return Date.parse(text);
  if (!/^([\d.]+(ms|h|m|s))+$/.test(text)) return NaN;
  return text.matchAll(/([\d.]+)(ms|h|m|s)/g)
    .reduce((time, [, count, unit = ""]) => time - Number(count) * (UNIT_MS[unit] ?? NaN), now);
}

function hasLabel(labels: Labels, wanted: string): boolean {
  const [name = "", ...value] = wanted.split("=");
  return Object.hasOwn(labels, name) && (value.length === 0 || labels[name] === value.join("="));
}

export function selectionOf(kind: ResourceFacts["kind"], text: string | null, minor: number, now: number): Selection {
  const parsed = v.safeParse(FILTERS, text || "{}");
  if (!parsed.success) return { refusal: "invalid filter" };
  const filters = parsed.output;
  const unknown = Object.keys(filters).find((name) => !ACCEPTED[kind].includes(name));
  if (unknown !== undefined) return { refusal: `invalid filter '${unknown}'` };
  const { label = [], "label!": unwanted = [], until = [], "unused-for": unused = [], dangling = [], all = [] } =
    filters;
  const cutoff = Math.min(...[...until, ...unused].map((one) => timeOf(one, now)));
  if (Number.isNaN(cutoff)) return { refusal: "invalid filter 'until'" };

  const onlyNameless = kind === "image"
    ? !dangling.some((value) => value === "false" || value === "0")
    : kind === "volume" && minor >= FIRST_MINOR_SPARING_NAMED &&
      !all.some((value) => value === "true" || value === "1");
  return {
    matches: ({ labels, createdAt, nameless }) =>
      createdAt < cutoff && (nameless || !onlyNameless) && label.every((one) => hasLabel(labels, one)) &&
      !(unwanted.length > 0 && unwanted.every((one) => hasLabel(labels, one))),
  };
}
