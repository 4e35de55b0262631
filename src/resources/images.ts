// Images that take no labels. One is ours if the engine named it as a request's result, and did not have it before.
import type { Engine } from "../engine/engine.ts";
import { newResource, type Resource, resourceKey } from "../model/resource.ts";
import type { Lease } from "./lease.ts";

/** The tags of every image that the engine has, by id. Read it before the pull or build begins. */
export type KnownImages = ReadonlyMap<string, readonly string[]>;

export async function knownImages({ objects }: Engine): Promise<KnownImages> {
  return new Map((await objects.images()).map(({ id, names }) => [id, names]));
}

/** `fetched` is false if the engine says that it had the image already. */
export async function recordPull(
  lease: Lease,
  before: KnownImages,
  { id, tag, fetched, origin }: { id: string; tag: string; fetched: boolean; origin: Resource["origin"] },
): Promise<Resource | undefined> {
  const traits = { key: resourceKey("image", id), origin, proof: "id", scope: "machine" } as const;
  if (fetched && !before.has(id)) await lease.register(newResource("pulled", tag, id, traits), id);
  return await useImage(lease, id, before.get(id)?.includes(tag) ? [] : [tag], "pulled");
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
