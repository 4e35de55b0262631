// Podman's build cache is an untagged image for each step. This sorts ours into what stays and what may go.
import * as v from "valibot";
import type { CacheGroup } from "../../disk/types.ts";
import type { Image } from "../../engine/objects.ts";
import type { MetaKey } from "../../registry/registry.ts";
import { reach } from "../graph.ts";
import { SPENT_KEY } from "../plan.ts";

const ledger = v.object({
  /** The size of each step's own layer, by image id. One is here only if a build of ours was seen to make it. */
  steps: v.record(v.string(), v.number()),
  /** By the key of an image's row or, for builds that have given none, by `attemptKey`. */
  needs: v.record(
    v.string(),
    v.object({
      attempt: v.boolean(),
      builder: v.object({ workspace: v.string(), stack: v.string(), requestId: v.number() }),
      usedAt: v.number(),
      steps: v.array(v.string()),
    }),
  ),
});

export type StepLedger = v.InferOutput<typeof ledger>;
export const STEP_LEDGER: MetaKey<StepLedger> = { name: "build_steps", schema: ledger };

export interface StepFacts {
  readonly ledger: StepLedger;
  readonly images: readonly Image[];
  /** The registered images, most recently used first. */
  readonly rows: readonly { readonly key: string; readonly engineId: string | null }[];
}

export interface StepPlan {
  /** In each, children come before their parents. */
  readonly groups: readonly { readonly group: CacheGroup; readonly steps: readonly string[] }[];
  /** What each image's other stages take, by key. Its own stage's layers are counted with the image. */
  readonly imageBytes: ReadonlyMap<string, number>;
  readonly ownBytes: number;
  /** Of our steps that someone else's image is built on. */
  readonly unattributedBytes: number;
  readonly stepImages: ReadonlySet<string>;
}

/** Drops the steps that are gone, tagged or registered as images, and the needs that nothing has any more. */
export function currentLedger({ ledger, images, rows }: StepFacts): StepLedger {
  const untagged = new Set(images.filter(({ names }) => names.length === 0).map(({ id }) => id))
    .difference(new Set(rows.map(({ engineId }) => engineId)));
  const keys = new Set(rows.map(({ key }) => key));
  const needs = Object.entries(ledger.needs).flatMap(([key, need]) => {
    const steps = need.steps.filter((id) => untagged.has(id));
    return steps.length > 0 && (need.attempt || keys.has(key)) ? [[key, { ...need, steps }] as const] : [];
  });
  return {
    steps: Object.fromEntries(Object.entries(ledger.steps).filter(([id]) => untagged.has(id))),
    needs: Object.fromEntries(needs),
  };
}

/** No step is in two places, and none that any other image is built on is in a group. */
export function planSteps(facts: StepFacts): StepPlan {
  const { steps, needs } = currentLedger(facts);
  const stepImages = new Set(Object.keys(steps));
  const parents = new Map(facts.images.map(({ id, parentId }) => [id, parentId ? [parentId] : []]));
  const parentOf = (id: string): string[] => parents.get(id) ?? [];
  const placed = new Set<string>();
  const take = (ids: Iterable<string>): string[] => reach(ids, parentOf, placed).filter((id) => stepImages.has(id));
  const bytesOf = (ids: readonly string[]): number => ids.reduce((total, id) => total + (steps[id] ?? 0), 0);
  const depth = (id: string): number => reach([id], parentOf).length;

  take(facts.rows.flatMap(({ engineId }) => engineId ?? []));
  const imageBytes = new Map(facts.rows.map(({ key }) => [key, bytesOf(take(needs[key]?.steps ?? []))]));
  const unattributedBytes = bytesOf(take(parents.keys().filter((id) => !stepImages.has(id))));

  const groupOf = (ids: string[], group: Omit<CacheGroup, "bytes">): StepPlan["groups"] =>
    ids.length === 0
      ? []
      : [{ group: { ...group, bytes: bytesOf(ids) }, steps: ids.sort((a, b) => depth(b) - depth(a)) }];
  const attempts = Object.entries(needs).filter(([, { attempt }]) => attempt).sort(([, a], [, b]) =>
    b.usedAt - a.usedAt
  );
  const groups = [
    ...attempts.flatMap(([key, { builder, usedAt: lastUsedAt, steps }]) =>
      groupOf(take(steps), {
        key,
        name: `unfinished build of ${builder.stack}`,
        purpose: "attempt",
        lastUsedAt,
        builder,
      })
    ),
    ...groupOf(take(stepImages), { key: SPENT_KEY, name: "spent build cache", purpose: "spent", lastUsedAt: 0 }),
  ];
  const ownBytes = [...groups.map(({ group }) => group.bytes), ...imageBytes.values()].reduce((a, b) => a + b, 0);
  return { groups, imageBytes, ownBytes, unattributedBytes, stepImages };
}
