import { BosnError } from "../base/errors.ts";
import { resourceKey } from "../model/resource.ts";
import type { Results } from "../protocol/replies.ts";
import type { RequestOf } from "../protocol/requests.ts";
import { writeMarkers } from "../resources/markers.ts";
import type { ResourceStore } from "../resources/store.ts";
import { findArchives } from "../resources/trash/archives.ts";
import { checkArchive, nameTaken, restoreArchive } from "../resources/trash/restore.ts";
import type { Needs } from "./app.ts";

export async function restore(
  app: Needs<"link" | "policy">,
  { caller, names, as, replace }: RequestOf<"restore">,
): Promise<Results["restore"]> {
  const { store } = await app.link.forCaller(caller.host);
  const wanted = [...new Set(names)].map((name) => findArchives(store.trash.directory, name)[0]);
  // Nothing is changed unless all of them can be restored.
  const taken = new Set<string>();
  for (const archive of wanted) {
    const name = as ?? archive.name;
    if (await store.engine.objects.volume(name)) taken.add(name);
    if (taken.has(name) && !replace) throw nameTaken(name);
    if (taken.has(name)) await checkArchive(archive);
  }
  for (const archive of wanted) {
    const name = as ?? archive.name;
    using _kept = store.trash.keep(archive);
    if (taken.has(name)) await moveToTrash(store, name, caller.cwd);
    await restoreArchive(store, archive, name);
  }
  await writeMarkers(store);
  return wanted.map(({ id, name }) => ({ name: as ?? name, archive: id, replaced: taken.has(as ?? name) }));
}

/** Our idle sandboxes make way, since their next command makes them again. */
async function moveToTrash(store: ResourceStore, name: string, from: string): Promise<void> {
  const { engine: { objects }, registry, remover, locks } = store;
  const inUse = (by: string): BosnError =>
    new BosnError(
      "restore.taken",
      `The volume ${name} cannot be replaced while ${by} has it.`,
      "Remove that container, as with `docker compose down`, then try again.",
    );
  const users = (await objects.containers()).filter(({ volumes }) => volumes.includes(name))
    .map(({ names: [container = ""] }) => ({
      container,
      row: registry.resources.get(resourceKey("container", container)),
    }));
  const other = users.find(({ row }) => row?.purpose !== "sandbox");
  if (other) throw inUse(`the container ${other.container}`);
  for (const { container, row } of users) {
    if (row && await remover.remove(row, { by: "consent" }) !== "done") throw inUse(`the sandbox ${container}`);
  }
  const key = resourceKey("volume", name);
  using _lock = await locks.acquire(key);
  const volume = await objects.volume(name);
  const archive = { from, witness: { spares: true, tell(): void {} } };
  if (volume && await remover.removeAsSeen(volume, { by: "consent" }, { archive }) !== "done") {
    throw inUse("a container");
  }
  registry.resources.forget(key);
}
