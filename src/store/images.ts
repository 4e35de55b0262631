// Images that take no labels. One is ours if the engine named it as a request's result, and did not have it before.
import { newResource, type Resource, resourceKey } from "../model/resource.ts";
import type { Lease } from "./lease.ts";
import type { ResourceStore } from "./store.ts";

/** The engine's images before a pull or build. */
export interface KnownImages {
  readonly at: number;
  /** By id. */
  readonly tags: ReadonlyMap<string, readonly string[]>;
}

export async function knownImages({ engine, clock }: ResourceStore): Promise<KnownImages> {
  return { tags: new Map((await engine.objects.images()).map(({ id, names }) => [id, names])), at: clock.now() };
}

/** A rebuild reuses the cache of the images that it replaces, so it is worth as much as the costliest of them. */
export function recordBuildCost({ store, owner }: Lease, key: string, startedAt: number): void {
  const { registry: { resources, uses }, clock } = store;
  const built = resources.get(key);
  const replaced = uses.of(owner.workspace).filter(({ stack }) => stack === owner.stack)
    .flatMap(({ resource }) => resources.get(resource) ?? [])
    .filter(({ purpose, name }) => purpose === built?.purpose && (purpose === "built" || name === built.name));
  resources.recordCost(key, Math.max(clock.now() - startedAt, ...replaced.map(({ costMs }) => costMs ?? 0)));
}

/** `fetched` is false if the engine says that it had the image already. */
export async function recordPull(
  lease: Lease,
  before: KnownImages,
  { id, tag, fetched, origin }: { id: string; tag: string; fetched: boolean; origin: Resource["origin"] },
): Promise<Resource | undefined> {
  const evidence = { disposable: lease.disposable || undefined };
  const traits = { key: resourceKey("image", id), origin, evidence, proof: "id", scope: "machine" } as const;
  if (fetched && !before.tags.has(id)) {
    await lease.register(newResource("pulled", tag, id, traits), id);
    lease.store.registry.resources.recordCost(traits.key, lease.store.clock.now() - before.at);
  }
  return await useImage(lease, id, before.tags.get(id)?.includes(tag) ? [] : [tag], "pulled");
}

/** Records a use of the image if it is ours. If it has that purpose, the tags become ours to remove with it. */
export async function useImage(
  lease: Lease,
  id: string,
  tags: readonly string[],
  purpose: "pulled" | "image",
): Promise<Resource | undefined> {
  const { resources } = lease.store.registry;
  const row = await lease.use("image", id, ({ proof }) => proof === "id");
  const all = [...new Set([...row?.tags ?? [], ...tags])];
  if (row?.purpose === purpose) resources.rename(row.key, all[0] ?? row.name, all);
  return row;
}
