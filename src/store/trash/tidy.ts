// Makes the entries in the state directory and their objects in the engine agree again, after a crash or a deletion.

import { dirname, join } from "node:path";
import type { Image, Listing, Volume } from "../../engine/objects.ts";
import { SETTINGS_LABEL, VAULT_LABEL } from "../../model/labels.ts";
import { exists, ifExists } from "../../base/platform/files.ts";
import type { ResourceStore } from "../store.ts";
import { descriptionIn, entryIdOf, removeVault, vaultName } from "../volumes/vaults.ts";
import { ARCHIVE_FILE } from "./archive_file.ts";
import {
  describeEntry,
  listDamaged,
  listEntries,
  parseDescription,
  readEntry,
  settingsTag,
  unfinishedIds,
  unfinishedPath,
} from "./entries.ts";
import { expiresAt } from "./room.ts";
import { LEFT_TRASH_EARLY } from "./trash.ts";

export async function tidyTrash(store: ResourceStore, listing: Listing): Promise<void> {
  const { trash, registry, engine: { objects }, clock } = store;
  const directories = [trash.directory, trash.snapshotDirectory];
  const vaults = (listing.vaults ?? []).filter(({ labels }) => labels[VAULT_LABEL] === registry.id);
  for (const directory of directories) {
    for (const id of unfinishedIds(directory)) {
      using lock = await trash.tryLock(id);
      // The entry may have been finished since the directory was read.
      if (lock && exists(unfinishedPath(directory, id))) await trash.delete({ id, path: join(directory, id) });
    }
  }
  for (const id of vaults.map(entryIdOf)) {
    using lock = await trash.tryLock(id);
    const vault = lock && await objects.volume(vaultName(id));
    if (!vault || directories.some((directory) => exists(unfinishedPath(directory, id)))) continue;
    const [entry] = directories.flatMap((directory) => readEntry(directory, id) ?? []);
    if (entry?.layout === "vault") ifExists(() => Deno.removeSync(join(entry.path, ARCHIVE_FILE)));
    else if (entry || !relist(store, vault)) await removeVault(store, id);
  }
  for (const entry of directories.flatMap(listEntries).filter(({ layout }) => layout === "vault")) {
    if (vaults.some((vault) => entryIdOf(vault) === entry.id)) continue;
    using lock = await trash.tryLock(entry.id);
    const isLost = lock && readEntry(dirname(entry.path), entry.id)?.layout === "vault" &&
      !await objects.volume(vaultName(entry.id));
    if (!isLost) continue;
    await trash.delete(entry);
    const event = { at: clock.now(), kind: LEFT_TRASH_EARLY, subject: entry.name, detail: "vanished" };
    registry.ifWritable(() => registry.history.record(event));
  }
  for (const damaged of listDamaged(trash.directory)) {
    using lock = await trash.tryLock(damaged.id);
    if (lock && clock.now() >= expiresAt(damaged, store.policy())) await trash.delete(damaged);
  }
  await removeSpentSettings(store, listing.images);
}

/** Writes a lost or damaged description again from the vault's label. Returns false for a vault that has none. */
function relist({ trash }: ResourceStore, vault: Volume): boolean {
  const description = parseDescription(descriptionIn(vault));
  if (!description) return false;
  const id = entryIdOf(vault);
  const isSnapshot = description.snapshot !== undefined && !exists(join(trash.directory, id));
  describeEntry(join(isSnapshot ? trash.snapshotDirectory : trash.directory, id), description);
  return true;
}

/** Removes the images that hold the settings of containers which have left the trash. */
export async function removeSpentSettings(
  { registry, remover, trash }: ResourceStore,
  images: readonly Image[],
): Promise<void> {
  const own = images.filter(({ labels }) => labels[SETTINGS_LABEL] === registry.id);
  if (own.length === 0 || trash.isBusy) return;
  const needed = new Set(listEntries(trash.directory).map(({ id }) => settingsTag(id)));
  for (const image of own.filter(({ names }) => !names.some((tag) => needed.has(tag)))) {
    await remover.removeAsSeen(image, { by: "creator" });
  }
}
