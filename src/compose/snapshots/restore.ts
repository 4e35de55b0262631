// Brings a snapshot's files back into a checkout's volumes. The snapshot stays.

import { BosnError, messageOf } from "../../base/errors.ts";
import type { Volume } from "../../engine/objects.ts";
import { COMPOSE_PROJECT } from "../../model/labels.ts";
import type { Policy } from "../../config/policy/policy_keys.ts";
import { writeMarkers } from "../../store/markers.ts";
import type { ResourceStore } from "../../store/store.ts";
import type { SnapshotPart } from "../../store/trash/entries.ts";
import { registerRestored } from "../../store/trash/register.ts";
import { replaceFiles, type Replacement } from "../../store/trash/replace.ts";
import { checkArchive, restoreCarrier, stage } from "../../store/trash/restore.ts";
import { holdersOf } from "../../store/trash/settle.ts";
import type { Archiving } from "../../store/trash/trash.ts";
import { copyVolumes, INEXACT_COPY_NOTE, requireRoom } from "../../store/volumes/copy.ts";
import { vaultName } from "../../store/volumes/vaults.ts";
import { type CheckoutContents, requireOwn } from "./checkout_volumes.ts";
import { counterpartOf, type SnapshotPlace } from "./choose.ts";

/** The caller holds the snapshot's lock. Returns the names of the volumes, and notes for the user. */
export async function restoreSnapshot(
  store: ResourceStore,
  { snapshot, isOwn }: Pick<SnapshotPlace, "snapshot" | "isOwn">,
  contents: CheckoutContents,
  how: Archiving & { readonly policy: Policy },
): Promise<{ volumes: string[]; notes: string[] }> {
  const { engine: { objects }, trash } = store;
  const { parts, name } = snapshot.snapshot;
  const targets = parts.map((part) => ({ part, counterpart: counterpartOf(part, parts, contents.volumes, isOwn) }));
  for (const { part, counterpart } of targets) {
    if (counterpart) requireOwn(counterpart, "snapshot restore");
    else await requireRecreatable(store, part, isOwn);
  }

  // All copies are whole before any service is stopped.
  await checkArchive(snapshot);
  await using held = new AsyncDisposableStack();
  const from = await objects.volume(vaultName(held.use(await stage(store, snapshot, false)).id));
  if (!from) throw new BosnError("snapshot.failed", `The files of ${name} were removed.`, "See `bosn snapshot ls`.");
  const staged = [];
  for (const target of targets) staged.push({ ...target, vault: held.use(await trash.scratchVault()) });
  const checkRoom = (bytes: number): Promise<void> =>
    requireRoom(store, bytes, { code: "snapshot.no_space", subject: `Restoring ${name}`, sparing: how.policy });
  const copies = staged.map(({ vault }, index) => ({ from, fromDirectory: String(index), to: vault.volume }));
  const { isExact } = await copyVolumes(store, copies, { checkRoom, signal: how.signal }).catch((error) => {
    if (error instanceof BosnError) throw error;
    throw new BosnError(
      "snapshot.failed",
      `${name} was not restored: ${messageOf(error)}.`,
      "Fix that, then try again.",
    );
  });

  const replacements: Replacement[] = [];
  for (const { part, counterpart, vault } of staged) {
    replacements.push({ volume: counterpart?.volume ?? await recreate(store, part), source: vault.id });
  }
  const projects = new Set(targets.map(({ counterpart }) => counterpart?.project));
  const services = contents.services.filter(({ labels }) => projects.has(labels[COMPOSE_PROJECT]));
  const notes = await replaceFiles(store, replacements, services, { ...how, signal: undefined });

  for (const { part: { container, row }, counterpart } of targets) {
    if (container && !counterpart && !await objects.container(container.name)) {
      await restoreCarrier(store, container, { row });
    }
  }
  await writeMarkers(store);
  return {
    volumes: replacements.map(({ volume }) => volume.id),
    notes: [...notes, ...isExact ? [] : [INEXACT_COPY_NOTE]],
  };
}

/** Only the checkout that took the snapshot knows what to call a volume that is missing. */
async function requireRecreatable(store: ResourceStore, part: SnapshotPart, isOwn: boolean): Promise<void> {
  const { objects } = store.engine;
  const namesake = isOwn ? await objects.volume(part.volume) : undefined;
  // After `down`, an anonymous volume is still there, though no container leads to it.
  const isTaken = namesake && (!part.container || (await holdersOf(store, part.volume)).length > 0);
  const hasNewContainer = part.container && await objects.container(part.container.name);
  if (isOwn && !isTaken && !hasNewContainer) return;
  throw new BosnError(
    "volume.unknown",
    `The snapshot has the volume "${part.role}", and this checkout has no such volume.`,
    "Create it with `docker compose up --no-start`, or `bosn up` for a stack, then try again. Nothing was changed.",
  );
}

async function recreate(store: ResourceStore, part: SnapshotPart): Promise<Volume> {
  const { objects } = store.engine;
  const existing = await objects.volume(part.volume);
  if (existing) return existing;
  const volume = await objects.createVolume(part.volume, part.labels);
  registerRestored(store, volume, part);
  return volume;
}
