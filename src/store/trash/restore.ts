// Makes an object again from its entry in the trash.
import { BosnError, hasCode, messageOf } from "../../base/errors.ts";
import { plural, shellWord } from "../../base/text.ts";
import { createNetworkAgain } from "../../engine/container_copy.ts";
import { loadImage } from "../../engine/image_transfer.ts";
import type { Volume } from "../../engine/objects.ts";
import { familiarName } from "../../engine/pull/reference.ts";
import { importTree } from "../../engine/volume_copy.ts";
import { type ObjectKind, resourceKey } from "../../model/resource.ts";
import type { OperationOf } from "../operations.ts";
import type { SavedRow } from "../saved_row.ts";
import type { ResourceStore } from "../store.ts";
import { isMovable } from "../volumes/access.ts";
import { copyVolumes, requireRoom } from "../volumes/copy.ts";
import { vaultName } from "../volumes/vaults.ts";
import { readArchive, verifyArchive } from "./archive_file.ts";
import { unpackInto } from "./archiver.ts";
import { keepAge } from "./describe.ts";
import { archiveOf, type Entry, isPacked, type Outline } from "./entries.ts";
import { createAgain } from "./containers.ts";
import { registerRestored, renewProof } from "./register.ts";
import { settleFill } from "./settle.ts";

const INEXACT_RESTORE = "it has lost any extended attributes, ACLs and holes";

function failed({ name }: Entry, cause: string, next: string): BosnError {
  return new BosnError("restore.failed", `${name} was not restored: ${cause}. It stays in the trash.`, next);
}

export async function checkArchive(entry: Entry): Promise<void> {
  if (isPacked(entry)) await verifyArchive(archiveOf(entry));
}

export function nameTaken(kind: ObjectKind, name: string, typed: string = name): BosnError {
  return new BosnError(
    "restore.taken",
    `The ${kind} name ${name} is taken.`,
    `Add \`--as NEW\` for another name, or \`--replace\` to put the present ${kind} in the trash: ` +
      `\`bosn restore ${shellWord(typed)} --replace\`.`,
  );
}

/**
 * Under another name the result is a plain copy, which neither Compose nor bosn takes for its own, and the entry stays.
 * The caller holds the entry's lock, and has called `checkArchive`.
 * Returns what about the result differs from the original.
 */
export async function restoreEntry(store: ResourceStore, entry: Entry, name: string): Promise<string[]> {
  const restore =
    { volume: restoreVolume, container: restoreContainer, image: restoreImage, network: restoreNetwork }[entry.kind];
  const differences = await restore(store, entry, name).catch((error) => {
    throw hasCode(error, "restore.failed", "restore.taken", "engine.unreachable")
      ? error
      : failed(entry, messageOf(error), "Fix that, then try again.");
  });
  if (name === entry.name) await store.trash.delete(entry);
  return differences ?? [];
}

async function restoreImage(store: ResourceStore, entry: Entry, name: string): Promise<undefined> {
  const { api, objects } = store.engine;
  const { id, tags = [] } = entry.image ?? {};
  const image = await objects.image(await loadImage(api, readArchive(archiveOf(entry))) ?? id ?? "none");
  if (!image) throw new Error("the engine did not load it");
  for (const tag of name === entry.name ? tags : [familiarName(name)]) await objects.tagImage(image.id, tag);
  registerRestored(store, image, entry);
}

async function restoreNetwork(store: ResourceStore, entry: Entry, name: string): Promise<undefined> {
  const { api, objects } = store.engine;
  if (!entry.network) throw new Error("its settings are missing");
  if (!await objects.network(name)) await createNetworkAgain(api, { ...entry.network, Name: name });
  const network = await objects.network(name);
  if (network) registerRestored(store, network, entry);
}

async function restoreContainer(store: ResourceStore, entry: Entry, name: string): Promise<string[]> {
  const { engine: { api }, remover } = store;
  if (!entry.container) throw new Error("its description lacks the container");
  const { container, differences } = await createAgain(store, entry.container, name, entry.id);
  try {
    if (entry.layout !== "none") {
      await importTree(api, { container: container.id, path: "/" }, readArchive(archiveOf(entry)));
    }
  } catch (error) {
    await remover.removeAsSeen(container, { by: "incomplete" }, { onlyIdle: true }).catch(() => {});
    throw error;
  }
  if (name === entry.name) registerRestored(store, container, entry);
  const { deletedFiles } = entry;
  return [
    ...differences,
    ...deletedFiles > 0 ? [`it has ${plural(deletedFiles, "file")} of its image again that it had deleted`] : [],
  ];
}

/** Compose gives a service the anonymous volumes of the container that it replaces, so it needs a container to replace. */
export async function restoreCarrier(
  store: ResourceStore,
  outline: Outline,
  { row }: { readonly row?: SavedRow },
): Promise<void> {
  const { container } = await createAgain(store, outline, outline.name);
  registerRestored(store, container, {
    row: row && { ...row, evidence: {}, purpose: "service", proof: "id", tags: [] },
  });
}

async function restoreVolume(store: ResourceStore, entry: Entry, name: string): Promise<string[]> {
  const { engine, engine: { objects }, locks, clock, pause, operations, trash } = store;
  const withheld = `its options had ${
    entry.withheld.join(", ")
  }, which may be secret and which the trash does not keep`;
  if (entry.withheld.length > 0 && entry.layout === "none") {
    throw failed(
      entry,
      withheld,
      "Create the volume again as you did before. The files on its share were never touched.",
    );
  }
  const backing = entry.withheld.length > 0 ? undefined : entry;
  const isCopy = name !== entry.name;
  const labels = Object.entries(entry.labels).filter(([key]) => !isCopy || !/^com\.(zackees\.bosn|docker)\./.test(key));
  // A client at the door waits for this lock, so it never gets a half-filled volume.
  using _lock = await locks.acquire(resourceKey("volume", name));
  if (await objects.volume(name)) throw nameTaken("volume", name);
  await using held = new AsyncDisposableStack();
  const isPlain = entry.layout !== "none" && (!backing || (entry.driver === "local" && isEmpty(entry.options)));
  const files = isPlain ? held.use(await store.volumes.openForMoves()) : undefined;
  const staged = files && held.use(await stage(store, entry, isCopy));

  const filling = { volume: name, startedAt: clock.now(), from: entry.from, source: staged?.id };
  using fill = operations.begin<OperationOf<"fill">>({
    kind: "fill",
    ...filling,
    entry: isCopy ? undefined : entry.id,
  });
  let isExact = staged?.isExact ?? true;
  try {
    const volume = await objects.createVolume(name, Object.fromEntries(labels), backing);
    if (!isCopy) registerRestored(store, volume, entry);
    await pause("restoring");
    if (files && staged && isMovable(engine, volume)) await files.move(vaultName(staged.id), name);
    else if (entry.layout !== "none") {
      fill.update({ source: undefined });
      isExact = await writeFiles(store, entry, volume);
    }
    await pause("restored");
  } catch (error) {
    await settleFill(store, files, fill).catch(() => {});
    throw error;
  }
  keepAge(store, name, entry.bornAt);
  if (!isCopy) await renewProof(store, entry, name);
  // An entry whose files have been moved out must not outlast the operation.
  if (!isCopy && fill.value.source !== undefined) await trash.delete(entry);
  fill.end();
  return [...backing ? [] : [`it is a local volume now, since ${withheld}`], ...isExact ? [] : [INEXACT_RESTORE]];
}

function isEmpty(options: Entry["options"]): boolean {
  return Object.keys(options).length === 0;
}

export interface Staged extends AsyncDisposable {
  /** The id of the vault. */
  readonly id: string;
  readonly isExact: boolean;
}

/** Gives a vault that has the entry's files: the entry's own or, if that must keep its files or is gone, a new one. */
export async function stage(store: ResourceStore, entry: Entry, keepsFiles: boolean): Promise<Staged> {
  if (entry.layout === "vault" && !keepsFiles) {
    return { id: entry.id, isExact: true, [Symbol.asyncDispose]: () => Promise.resolve() };
  }
  await using held = new AsyncDisposableStack();
  const vault = held.use(await store.trash.scratchVault());
  const isExact = await writeFiles(store, entry, vault.volume);
  held.move();
  return { ...vault, isExact };
}

/** Copies or unpacks the entry's files into an empty volume. Returns whether nothing of them was lost. */
async function writeFiles(store: ResourceStore, entry: Entry, volume: Volume): Promise<boolean> {
  const checkRoom = (bytes: number): Promise<void> =>
    requireRoom(store, bytes, { code: "restore.failed", subject: `Restoring ${entry.name}` });
  if (entry.layout !== "vault") return await checkRoom(entry.tarBytes).then(() => unpackInto(store, entry, volume));
  const vault = await store.engine.objects.volume(vaultName(entry.id));
  if (!vault) throw new Error(`the volume ${vaultName(entry.id)}, which had its files, was removed`);
  return (await copyVolumes(store, [{ from: vault, to: volume }], { checkRoom })).isExact;
}
