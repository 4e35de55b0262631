// Podman's build cache is an untagged image for each step. One is ours if a build of ours named it, and the engine
// did not have it before.
import { readHistory } from "../../engine/disk_usage.ts";
import type { Image } from "../../engine/objects.ts";
import type { Resource } from "../../model/resource.ts";
import { type Build, type Ledger, type Need, PLAIN_LAYER } from "../../store/registry/build_cache.ts";
import type { ResourceStore } from "../../store/store.ts";
import type { CacheBackend, CacheRecords } from "./backend.ts";
import { withNeed } from "./build_needs.ts";
import { reach } from "./graph.ts";

export function buildahBackend({ engine: { api, objects }, registry }: ResourceStore): CacheBackend {
  let sizes = new Map<string, number>();
  return {
    async beforeBuild() {
      const before = await objects.images().catch(() => undefined);
      const existed = (prefix: string): boolean => before?.some(({ id }) => id.startsWith(`sha256:${prefix}`)) ?? true;
      return (step) => step.image && existed(step.image) ? { ...step, state: "cached" } : step;
    },
    async survey(known) {
      const images = await objects.images();
      const ledger = attributeSteps(known, images, registry.resources.all().filter(({ kind }) => kind === "image"));
      const measured = new Map<string, number>();
      for (const id of ledger.claims.keys()) {
        measured.set(id, sizes.get(id) ?? (await readHistory(api, id))?.at(-1)?.bytes ?? 0);
      }
      sizes = measured;
      return { ledger, records: stepRecords(images, sizes) };
    },
  };
}

/** Claims the steps that our builds made. A step that has gone, or has become a tagged image, is no longer cache. */
export function attributeSteps(
  { claims, needs, builds }: Ledger,
  images: readonly Image[],
  rows: readonly Pick<Resource, "key" | "engineId">[],
): Ledger {
  const untagged = images.filter(({ id, names }) => names.length === 0 && !rows.some((row) => row.engineId === id));
  const idsOf = (steps: Build["steps"]): string[] =>
    steps.flatMap(({ image }) => untagged.find(({ id }) => image && id.startsWith(`sha256:${image}`))?.id ?? []);
  const made = [...builds.values()].flatMap(({ steps }) => idsOf(steps.filter(({ state }) => state === "done")));
  const ours = new Set([...claims.keys(), ...made]).intersection(new Set(untagged.map(({ id }) => id)));
  const { running = [], ended = [] } = Object.groupBy(builds, ([, { state }]) => state === "running" ? state : "ended");
  const all = ended.reduce((sum, [, build]) => withNeed(sum, build, idsOf(build.steps)), needs);
  const isLive = ({ imageKey, records }: Need): boolean =>
    records.some((id) => ours.has(id)) && (imageKey === null || rows.some(({ key }) => key === imageKey));
  return {
    claims: new Map([...ours].map((id) => [id, claims.get(id) ?? PLAIN_LAYER])),
    needs: new Map([...all].filter(([, need]) => isLive(need))),
    builds: new Map(running),
  };
}

/** `sizes` has our steps. One that any other image is built on is `shared`, as a layer of an image is in BuildKit. */
export function stepRecords(images: readonly Image[], sizes: ReadonlyMap<string, number>): CacheRecords {
  const parents = new Map(images.map(({ id, parentId }) => [id, parentId ? [parentId] : []]));
  const below = (ids: Iterable<string>): string[] => reach(ids, (id) => parents.get(id) ?? []);
  const inImages = new Set(below(parents.keys().filter((id) => !sizes.has(id))));
  const unused = { type: "regular", description: "", mutable: false, inUse: false, lastUsedAt: 0, uses: 0 };
  return new Map([...sizes].map(([id, bytes]) => {
    // The depth stands for the time, so that children count as younger than their parents.
    const createdAt = below([id]).length;
    return [id, { ...unused, id, bytes, createdAt, parents: parents.get(id) ?? [], shared: inImages.has(id) }];
  }));
}
