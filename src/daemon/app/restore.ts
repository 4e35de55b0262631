// `bosn restore` and `bosn trash rm`.

import { join } from "node:path";
import { BosnError } from "../../base/errors.ts";
import { type EngineObject, isRunning, type Listing, nameOf, type Volume } from "../../engine/objects.ts";
import { type ObjectKind, resourceKey } from "../../model/resource.ts";
import { exists } from "../../base/platform/files.ts";
import type { Policy } from "../../config/policy/policy_keys.ts";
import type { Results } from "../protocol/replies.ts";
import type { Caller, RequestOf } from "../protocol/requests.ts";
import { writeMarkers } from "../../store/markers.ts";
import { everyObject } from "../../store/proof.ts";
import { forgetRemoved } from "../../store/rows.ts";
import type { ResourceStore } from "../../store/store.ts";
import { hasOwnData } from "../../store/trash/archiver.ts";
import { keepAge } from "../../store/trash/describe.ts";
import { type Entry, findEntries, listEntries, readEntry } from "../../store/trash/entries.ts";
import { replaceFiles, type Replacement } from "../../store/trash/replace.ts";
import { checkArchive, nameTaken, restoreCarrier, restoreEntry, stage } from "../../store/trash/restore.ts";
import { carriersOf, withCompanions } from "../../store/trash/restore_plan.ts";
import { holdersOf, settleAbandoned } from "../../store/trash/settle.ts";
import { untrashSnapshot } from "../../store/trash/snapshot_entries.ts";
import { removeSpentSettings, tidyTrash } from "../../store/trash/tidy.ts";
import { type Archiving, type Disposal, TrashOverflow } from "../../store/trash/trash.ts";
import { trashNameOf } from "../views/names_here.ts";
import type { Needs, Sender } from "./app.ts";
import { withServicesRestarted } from "./lifecycle.ts";
import type { SandboxNeeds } from "./open_request.ts";

type Restored = Results["restore"]["restored"][number];

export async function restore(
  app: SandboxNeeds & Needs<"services">,
  { caller, names, as, replace }: RequestOf<"restore">,
  sender: Sender,
): Promise<Results["restore"]> {
  const { store } = await app.link.forCaller(caller.host);
  const { trash, engine: { objects } } = store;
  await settleAbandoned(store);
  await tidyTrash(store, await objects.list());
  const meant = names.map((name) => trashNameOf({ paths: app.paths, cwd: caller.cwd }, store.registry, name));
  const wanted = chooseEntries(trash.directory, await objects.list(), meant, as !== undefined);
  using _locks = await trash.lock(wanted.map(({ id }) => id));
  // Another restore may have taken an entry meanwhile, and packing may have changed one.
  const entries = wanted.map(({ id, name }) => {
    const entry = store.operations.needs(id) ? undefined : readEntry(trash.directory, id);
    if (entry) return entry;
    throw new BosnError("trash.unknown", `Another command has just taken ${name} from the trash.`, "See `bosn trash`.");
  });
  const carriers = as === undefined ? carriersOf(entries) : [];

  // Nothing is changed unless all of them can be restored.
  const listing = await objects.list();
  const occupants = [
    ...carriers.map(({ outline }) => occupantOf(listing, "container", outline.name)),
    ...entries.filter(({ kind }) => kind !== "network").toReversed().map(({ kind, name, image }) => {
      const occupant = occupantOf(listing, kind, as ?? name);
      return occupant?.id === image?.id ? undefined : occupant;
    }),
  ].filter((occupant) => occupant !== undefined);
  const [first] = occupants;
  if (first && !replace) throw nameTaken(first.kind, nameOf(first), names[0]);
  for (const entry of entries) await checkArchive(entry);
  const older = listEntries(trash.directory).filter((other) => !entries.some(({ id }) => id === other.id));

  const progress = (text: string): void => sender.show({ type: "note", text });
  const how = {
    policy: app.policy.forRequest(caller.overrides),
    needsArchive: true,
    from: caller.cwd,
    by: "replaced",
    progress,
  };
  // A volume that a container still needs gets its files in place.
  const isHeld = ({ id }: EngineObject): boolean =>
    listing.containers.some((container) => container.volumes.includes(id) && !occupants.includes(container));
  const inPlace = entries.flatMap((entry) => {
    const volume = entry.kind === "volume" ? occupantOf(listing, "volume", as ?? entry.name) : undefined;
    return volume?.kind === "volume" && isHeld(volume) && hasOwnData(volume) && entry.layout !== "none"
      ? [{ entry, volume }]
      : [];
  });
  for (const occupant of new Set(occupants)) {
    if (!inPlace.some(({ volume }) => volume === occupant)) await moveToTrash(store, occupant, how);
  }
  const notes = await restoreInPlace(app, sender, caller, store, inPlace, how, as !== undefined);

  const restored: Restored[] = [];
  for (const entry of entries) {
    const name = as ?? entry.name;
    const isDone = inPlace.some((one) => one.entry === entry) || (entry.snapshot && untrashSnapshot(store, entry));
    restored.push({
      name,
      kind: entry.snapshot ? "snapshot" : entry.kind,
      archive: entry.id,
      replaced: occupants.some((occupant) => occupant.kind === entry.kind && occupant.names.includes(name)),
      differences: isDone ? [] : await restoreEntry(store, entry, name),
      others: older.filter((other) => other.kind === entry.kind && other.name === entry.name)
        .map(({ id, bytes, removedAt }) => ({ id, bytes, removedAt })),
    });
  }
  for (const { outline, entry } of carriers) await restoreCarrier(store, outline, entry);
  await writeMarkers(store);
  await removeSpentSettings(store, listing.images);
  return { restored, notes };
}

function chooseEntries(trash: string, listing: Listing, names: readonly string[], isCopy: boolean): Entry[] {
  // A container and its volume often share a name, so the newest of each kind is meant.
  const named = [...new Set(names)].flatMap((name) =>
    [...Map.groupBy(findEntries(trash, name), ({ kind }) => kind).values()].flatMap((alike) => alike.slice(0, 1))
  );
  const copied = named.find(({ kind }) => kind === "volume") ?? named[0];
  if (isCopy && copied?.snapshot) {
    throw new BosnError("restore.failed", "A snapshot comes back only under its own name.", "Leave out --as.");
  }
  if (isCopy && copied) return [copied];
  return withCompanions(named, listEntries(trash), ({ kind, name }) => occupantOf(listing, kind, name) !== undefined);
}

function occupantOf(listing: Listing, kind: ObjectKind, name: string): EngineObject | undefined {
  return everyObject(listing).find((object) => object.kind === kind && object.names.includes(name));
}

async function restoreInPlace(
  app: SandboxNeeds & Needs<"services">,
  sender: Sender,
  caller: Caller,
  store: ResourceStore,
  pairs: readonly { entry: Entry; volume: Volume }[],
  how: Archiving & { policy: Policy },
  isCopy: boolean,
): Promise<string[]> {
  if (pairs.length === 0) return [];
  await using held = new AsyncDisposableStack();
  const replacements: Replacement[] = [];
  for (const { entry, volume } of pairs) {
    replacements.push({ volume, source: held.use(await stage(store, entry, isCopy)).id });
  }
  const notes = await withServicesRestarted(app, sender, caller, () => replaceFiles(store, replacements, [], how));
  for (const { entry, volume } of pairs) {
    keepAge(store, volume.id, entry.bornAt);
    if (!isCopy) await store.trash.delete(entry);
  }
  return notes;
}

async function moveToTrash(store: ResourceStore, occupant: EngineObject, archive: Archiving): Promise<void> {
  const { registry, remover, locks } = store;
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
  const [holder] = await holdersOf(store, id);
  if (holder) throw inUse(`the container ${nameOf(holder)} has it`);

  const key = resourceKey(kind, id);
  using _lock = await locks.acquire(key);
  let refusal: BosnError = inUse("a container has it");
  const tell = (disposal: Disposal): void => {
    if (disposal.outcome === "spared") refusal = new TrashOverflow(disposal.name, disposal.cause);
  };
  const how = { archive: { ...archive, tell }, onlyIdle: kind === "container" };
  if (await remover.removeAsSeen(occupant, { by: "consent" }, how) !== "done") throw refusal;
  forgetRemoved(registry, key);
}

/** Deletes entries for good. */
export async function removeEntries(app: Needs<"link">, { caller, ids }: RequestOf<"trash-rm">): Promise<null> {
  const { store, store: { trash, operations } } = await app.link.forCaller(caller.host);
  await settleAbandoned(store);
  for (const id of ids) {
    using _lock = await trash.lock([id]);
    const path = join(trash.directory, id);
    if (exists(path) && !operations.needs(id)) await trash.delete({ id, path });
  }
  await removeSpentSettings(store, await store.engine.objects.images());
  return null;
}
