// What is known about the build cache. Its records take no labels, so nothing else says which are ours.
import * as v from "valibot";
import type { Database } from "./database.ts";

const ids = v.pipe(v.array(v.string()), v.readonly());
const builder = v.object({ workspace: v.string(), stack: v.string(), requestId: v.number() });

const text = v.optional(v.string(), "");
const number = v.optional(v.number(), 0);
const flag = v.optional(v.boolean(), false);

/** A cache record that one of our builds made. Only BuildKit's need more than `kind`. */
const claim = v.object({
  kind: v.picklist(["layer", "base", "upload", "mount"]),
  /** A hash of the text of the step that made it. */
  instruction: text,
  /** With the step's times, by the engine's clock, this finds the record again when its id changes. */
  fingerprint: text,
  from: number,
  to: number,
  /** The records that the step read, such as an earlier stage. */
  sources: v.optional(ids, []),
  /** How many of the record's uses came from our builds. */
  uses: number,
  /** Someone else has used it, so it is theirs to keep. */
  usedByOthers: flag,
  builder: v.optional(builder),
  usedAt: number,
});

export const PLAIN_LAYER: Claim = v.parse(claim, { kind: "layer" });

/** The records that an image needs or, without one, that failed builds left. */
const need = v.object({ imageKey: v.nullable(v.string()), builder, usedAt: v.number(), records: ids });

const step = v.object({
  id: v.string(),
  name: v.string(),
  /** For a step that was read back from the database, whose name has only its position and instruction. */
  hashes: v.optional(v.object({ name: v.string(), command: v.string(), instruction: v.string() })),
  inputs: ids,
  state: v.picklist(["unfinished", "cached", "done"]),
  /** By the engine's clock. */
  startedAt: v.number(),
  endedAt: v.optional(v.number()),
  /** With Buildah, the start of the id of the image that holds its result. */
  image: v.optional(v.string()),
});

const build = v.object({
  imageKey: v.string(),
  builder,
  steps: v.pipe(v.array(step), v.readonly()),
  /** `settled` is accounted for, and kept while its steps help to tell overlapping builds apart. */
  state: v.picklist(["running", "built", "failed", "settled"]),
  at: v.number(),
});

export type Claim = Readonly<v.InferOutput<typeof claim>>;
export type Need = Readonly<v.InferOutput<typeof need>>;
export type Step = Readonly<v.InferOutput<typeof step>>;
export type Build = Readonly<v.InferOutput<typeof build>>;

export interface Ledger {
  /** By record id. */
  readonly claims: ReadonlyMap<string, Claim>;
  readonly needs: ReadonlyMap<string, Need>;
  /** By build id. */
  readonly builds: ReadonlyMap<string, Build>;
}

export function readLedger(database: Database): Ledger {
  const read = <T>(part: keyof Ledger, schema: v.GenericSchema<unknown, T>): Map<string, T> => {
    const row = v.object({ key: v.string(), value: v.pipe(v.string(), v.parseJson(), schema) });
    const rows = database.all(row, "SELECT key, value FROM build_cache WHERE part = :part", { part });
    return new Map(rows.map(({ key, value }) => [key, value]));
  };
  return { claims: read("claims", claim), needs: read("needs", need), builds: read("builds", build) };
}

/** Writes the entries that are not the very objects in `stored`. Each step is stored as `redact` gives it. */
export function writeLedger(database: Database, stored: Ledger, ledger: Ledger, redact: (step: Step) => Step): void {
  database.transaction(() => {
    for (const part of ["claims", "needs", "builds"] as const) {
      if (stored[part] === ledger[part]) continue;
      for (const key of stored[part].keys()) {
        if (ledger[part].has(key)) continue;
        database.run("DELETE FROM build_cache WHERE part = :part AND key = :key", { part, key });
      }
      for (const [key, entry] of ledger[part]) {
        if (stored[part].get(key) === entry) continue;
        const value = JSON.stringify("steps" in entry ? { ...entry, steps: entry.steps.map(redact) } : entry);
        database.run("INSERT OR REPLACE INTO build_cache VALUES (:part, :key, :value)", { part, key, value });
      }
    }
  });
}
