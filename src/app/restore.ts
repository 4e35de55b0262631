// `bosn restore`, and the return of a worktree that was taken for deleted.
import { BosnError } from "../base/errors.ts";
import { type EngineObject, isRunning, type Listing, nameOf } from "../engine/objects.ts";
import { type ObjectKind, resourceKey } from "../model/resource.ts";
import type { Results } from "../protocol/replies.ts";
import type { RequestOf } from "../protocol/requests.ts";
import { writeMarkers } from "../resources/markers.ts";
import { everyObject } from "../resources/proof.ts";
import { ResourceStore } from "../resources/store.ts";
import { findArchives, listArchives } from "../resources/trash/archives.ts";
import { checkArchive, nameTaken, restoreArchive, restoreCarrier } from "../resources/trash/restore.ts";
import { carriersOf, withCompanions } from "../resources/trash/restore_plan.ts";
import { type Archiving, type Disposal, TrashOverflow } from "../resources/trash/trash.ts";
import type { Needs } from "./app.ts";

type Restored = Results["restore"][number];

export async function restore(
  app: Needs<"link" | "policy">,
  { caller, names, as, replace }: RequestOf<"restore">,
): Promise<Results["restore"]> {
  const { store } = await app.link.forCaller(caller.host);
  const { trash } = store;
  // A container and its volume often share a name, so the newest of each kind is meant.
  const named = [...new Set(names)].flatMap((name) =>
    [...Map.groupBy(findArchives(trash.directory, name), ({ kind }) => kind).values()].flatMap((alike) =>
      alike.slice(0, 1)
    )
  );
  const listing = await store.engine.objects.list();
  const copied = named.find(({ kind }) => kind === "volume") ?? named[0];
  const archives = as !== undefined && copied
    ? [copied]
    : withCompanions(named, listArchives(trash.directory), (archive) =>
      occupantOf(listing, archive.kind, archive.name) !== undefined);
  const carriers = as === undefined ? carriersOf(archives) : [];

  // Nothing is changed unless all of them can be restored.
  const occupants = [
    ...carriers.map(({ outline }) => occupantOf(listing, "container", outline.name)),
    ...archives.filter(({ kind }) => kind !== "network").toReversed().map(({ kind, name, image }) => {
      const occupant = occupantOf(listing, kind, as ?? name);
      return occupant?.id === image?.id ? undefined : occupant;
    }),
  ].filter((occupant) => occupant !== undefined);
  const [first] = occupants;
  if (first && !replace) throw nameTaken(first.kind, nameOf(first), names[0]);
  using kept = new DisposableStack();
  for (const archive of archives) {
    kept.use(trash.keep(archive));
    if (first) await checkArchive(archive);
  }

  const wishes = { policy: app.policy.forRequest(caller.overrides), needsArchive: true };
  for (const occupant of new Set(occupants)) {
    await moveToTrash(store, occupant, { ...wishes, from: caller.cwd, by: "replaced" });
  }
  const restored: Restored[] = [];
  for (const archive of archives) {
    const { id, kind } = archive;
    const name = as ?? archive.name;
    const replaced = occupants.some((occupant) => occupant.kind === kind && occupant.names.includes(name));
    restored.push({ name, kind, archive: id, replaced, differences: await restoreArchive(store, archive, name) });
  }
  for (const { outline, archive } of carriers) await restoreCarrier(store, outline, archive);
  await writeMarkers(store);
  await trash.removeSpentSettings(listing.images);
  return restored;
}

function occupantOf(listing: Listing, kind: ObjectKind, name: string): EngineObject | undefined {
  return everyObject(listing).find((object) => object.kind === kind && object.names.includes(name));
}

/** Our idle sandboxes make way for a volume, since their next command makes them again. */
async function moveToTrash(store: ResourceStore, occupant: EngineObject, archive: Archiving): Promise<void> {
  const { engine: { objects }, registry, remover, locks } = store;
  const { kind, id } = occupant;
  const inUse = (by: string): BosnError =>
    new BosnError(
      "restore.taken",
      `The ${kind} ${nameOf(occupant)} cannot be replaced while ${by}.`,
      "Take that container down, as with `docker compose down`, then try again.",
    );
  if (isRunning(occupant)) throw inUse("it runs");
  // The restored image takes only the tag, and the present image stays under its id.
  if (kind === "image") return void registry.resources.note(resourceKey(kind, id), { retagged: true });

  const users = (await objects.containers()).filter(({ volumes }) => volumes.includes(id))
    .map((container) => ({
      name: nameOf(container),
      row: registry.resources.get(resourceKey("container", nameOf(container))),
    }));
  const other = users.find(({ row }) => row?.purpose !== "sandbox");
  if (other) throw inUse(`the container ${other.name} has it`);
  for (const { name, row } of users) {
    if (row && await remover.remove(row, { by: "consent" }) !== "done") throw inUse(`the sandbox ${name} has it`);
  }

  const key = resourceKey(kind, id);
  using _lock = await locks.acquire(key);
  let refusal: BosnError = inUse("a container has it");
  const tell = (disposal: Disposal): void => {
    if (disposal.outcome === "spared") refusal = new TrashOverflow(disposal.name, disposal.cause);
  };
  const how = { archive: { ...archive, tell }, onlyIdle: kind === "container" };
  if (await remover.removeAsSeen(occupant, { by: "consent" }, how) !== "done") throw refusal;
  registry.resources.forget(key);
}
