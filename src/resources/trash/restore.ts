// Makes an object again from its archive.
import { join } from "node:path";
import * as v from "valibot";
import { attempt, BosnError, hasCode, messageOf } from "../../base/errors.ts";
import { plural, shellWord } from "../../base/text.ts";
import { createNetworkAgain } from "../../engine/container_copy.ts";
import { loadImage } from "../../engine/image_transfer.ts";
import { type EngineObject, nameOf } from "../../engine/objects.ts";
import { familiarName } from "../../engine/pull/reference.ts";
import { importTree } from "../../engine/volume_copy.ts";
import { decodeResource } from "../../model/decode.ts";
import { ownLabels } from "../../model/labels.ts";
import { isUsedWithoutLease, type ObjectKind, resourceKey } from "../../model/resource.ts";
import { ifExists, replaceFile } from "../../platform/files.ts";
import { isWorktree } from "../../registry/workspaces.ts";
import { withHolder } from "../helpers.ts";
import { describedBy, keepFor, subjectOf } from "../keeping.ts";
import { registerSavedRow } from "../saved_row.ts";
import type { ResourceStore } from "../store.ts";
import { recordUseInLabels } from "../workspace_labels.ts";
import {
  type Archive,
  deleteArchive,
  deleteUnfinished,
  listArchives,
  type Outline,
  readTar,
  removeStoredSecrets,
  verifyTar,
} from "./archives.ts";
import { createAgain } from "./containers.ts";

/** In an archive's directory while its volume is half filled. */
const JOURNAL_FILE = "restoring.json";
const JOURNAL = v.pipe(v.string(), v.parseJson(), v.object({ name: v.string(), startedAt: v.number() }));
/** The engine's clock may differ from ours, and gives whole seconds. */
const CREATED_WITHIN_MS = 60_000;

function failed({ name }: Archive, cause: string, next: string): BosnError {
  return new BosnError("restore.failed", `${name} was not restored: ${cause}. Its archive stays.`, next);
}

export async function checkArchive(archive: Archive): Promise<void> {
  if (archive.layout === "none") return;
  await verifyTar(archive).catch((error) => {
    throw failed(
      archive,
      `its archive is damaged (${messageOf(error)})`,
      `Save what \`tar\` can read in ${archive.path}.`,
    );
  });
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
 * Under another name the result is a plain copy, which neither Compose nor bosn takes for its own, and the archive stays.
 * Returns what about the result differs from the original.
 */
export async function restoreArchive(store: ResourceStore, archive: Archive, name: string): Promise<string[]> {
  const restore =
    { volume: restoreVolume, container: restoreContainer, image: restoreImage, network: restoreNetwork }[archive.kind];
  const differences = await restore(store, archive, name).catch((error) => {
    throw hasCode(error, "restore.failed", "restore.taken")
      ? error
      : failed(archive, messageOf(error), "Fix that, then try again.");
  });
  if (name === archive.name) deleteArchive(archive);
  return differences ?? [];
}

async function restoreImage(store: ResourceStore, archive: Archive, name: string): Promise<undefined> {
  const { api, objects } = store.engine;
  const { id, tags = [] } = archive.image ?? {};
  await checkArchive(archive);
  const image = await objects.image(await loadImage(api, readTar(archive)) ?? id ?? "none");
  if (!image) throw new Error("the engine did not load it");
  for (const tag of name === archive.name ? tags : [familiarName(name)]) await objects.tagImage(image.id, tag);
  register(store, image, archive);
}

async function restoreNetwork(store: ResourceStore, archive: Archive, name: string): Promise<undefined> {
  const { api, objects } = store.engine;
  if (!archive.network) throw new Error("its settings are missing");
  if (!await objects.network(name)) await createNetworkAgain(api, { ...archive.network, Name: name });
  const network = await objects.network(name);
  if (network) register(store, network, archive);
}

async function restoreContainer(store: ResourceStore, archive: Archive, name: string): Promise<string[]> {
  const { engine: { api }, remover } = store;
  if (!archive.container) throw new Error("its description lacks the container");
  await checkArchive(archive);
  const { container, differences } = await createAgain(store, archive.container, name, archive.id);
  try {
    if (archive.layout !== "none") await importTree(api, { container: container.id, path: "/" }, readTar(archive));
  } catch (error) {
    await remover.removeAsSeen(container, { by: "incomplete" }, { onlyIdle: true }).catch(() => {});
    throw error;
  }
  if (name === archive.name) register(store, container, archive);
  const { deletedFiles } = archive;
  return [
    ...differences,
    ...deletedFiles > 0 ? [`it has ${plural(deletedFiles, "file")} of its image again that it had deleted`] : [],
  ];
}

/** Compose gives a service the anonymous volumes of the container that it replaces, so it needs a container to replace. */
export async function restoreCarrier(store: ResourceStore, outline: Outline, { row }: Archive): Promise<void> {
  const { container } = await createAgain(store, outline, outline.name);
  register(store, container, { row: row && { ...row, evidence: {}, purpose: "service", proof: "id", tags: [] } });
}

async function restoreVolume(store: ResourceStore, archive: Archive, name: string): Promise<string[]> {
  const { engine: { api, objects, info }, locks, clock, pause } = store;
  if (archive.layout !== "none" && (archive.layout === "directory") !== info.copiesVolumesExactly) {
    throw failed(archive, `it is not from ${info.product}`, `Unpack it with \`tar\` from ${archive.path}.`);
  }
  const withheld = `its options had ${
    archive.withheld.join(", ")
  }, which may be secret and which the trash does not keep`;
  if (archive.withheld.length > 0 && archive.layout === "none") {
    throw failed(
      archive,
      withheld,
      "Create the volume again as you did before. The files on its share were never touched.",
    );
  }
  const backing = archive.withheld.length > 0 ? undefined : archive;
  const isCopy = name !== archive.name;
  const labels = Object.entries(archive.labels).filter(([key]) =>
    !isCopy || !/^com\.(zackees\.bosn|docker)\./.test(key)
  );
  // A client at the door waits for this lock, so it never gets a half-filled volume.
  using _lock = await locks.acquire(resourceKey("volume", name));
  if (await objects.volume(name)) throw nameTaken("volume", name);
  const journal = join(archive.path, JOURNAL_FILE);
  replaceFile(journal, JSON.stringify({ name, startedAt: clock.now() }));
  try {
    const volume = await objects.createVolume(name, Object.fromEntries(labels), backing);
    if (!isCopy) register(store, volume, archive);
    await pause("restoring");
    if (archive.layout === "content") await importTree(api, name, readTar(archive));
    if (archive.layout === "directory") {
      await withHolder(store, volume, (place) => importTree(api, { ...place, path: "/" }, readTar(archive)));
    }
  } catch (error) {
    await withdraw(store, archive).catch(() => {});
    throw error;
  }
  Deno.removeSync(journal);
  return backing ? [] : [`it is a local volume now, since ${withheld}`];
}

/** What was ours comes back as data of the workspaces that had it, whatever they have declared since. */
function register(store: ResourceStore, object: EngineObject, { row }: Pick<Archive, "row">): void {
  const { registry, registry: { resources, leases }, clock } = store;
  const metadata = ownLabels(object);
  const labelled = metadata?.registry === registry.id ? decodeResource(object, metadata) : undefined;
  const key = resourceKey(object.kind, object.id);
  const files = store.lookAtWorkspaces();
  registry.transaction(() => {
    resources.forget(key);
    if (row) {
      const { purpose, proof, generation } = labelled ?? row;
      const since = object.kind === "volume" && proof === "created" ? object.createdAt ?? "" : generation;
      const name = object.kind === "image" ? row.name : nameOf(object);
      registerSavedRow(registry, {
        ...row,
        key,
        kind: object.kind,
        name,
        purpose,
        proof,
        generation: since,
        engineId: object.id,
      }, clock.now());
    } else if (labelled && metadata) {
      resources.intend(labelled, clock.now());
      resources.markLive(key, object.id);
      recordUseInLabels(registry, key, metadata, leases.newRequestId(clock.now()));
    }
    if (labelled) resources.describe(key, describedBy(object));
    const users = store.classifier().usersOf(key);
    resources.endDisposable(key);
    resources.note(key, {
      outlived: users.every((user) => files.whereIs(user).state === "gone") || undefined,
      wasPinned: (resources.get(key)?.purpose === "volume" && row?.evidence.devContainerSource === undefined) ||
        undefined,
      ...{ oneShot: undefined, replaced: undefined, unfit: undefined, stoppingUntil: undefined, markReadAt: undefined },
    });
    const restored = resources.get(key);
    if (restored && isUsedWithoutLease(restored)) {
      for (const { id } of users.filter((user) => !isWorktree(user))) {
        keepFor(registry, subjectOf(restored), id, leases.newRequestId(clock.now()), clock.now());
      }
    }
  });
}

/** Removes the half-filled volume, if that is still what has its name. One that a container has by now stays. */
async function withdraw(
  { engine, remover, registry }: ResourceStore,
  archive: Archive,
  keepCopy?: boolean,
): Promise<void> {
  const path = join(archive.path, JOURNAL_FILE);
  const journal = attempt(() => v.parse(JOURNAL, Deno.readTextFileSync(path)));
  if (!journal) return;
  const volume = await engine.objects.volume(journal.name);
  if (volume && Math.abs(Date.parse(volume.createdAt ?? "") - journal.startedAt) < CREATED_WITHIN_MS) {
    const copy = keepCopy ? { from: archive.from, by: "interrupted", as: `${volume.id}.half-restored` } : undefined;
    const removal = await remover.removeAsSeen(volume, { by: "incomplete" }, { archive: copy });
    if (removal === "done") registry.resources.forget(resourceKey("volume", volume.id));
  }
  ifExists(() => Deno.removeSync(path));
}

/** Clears up after a daemon that died. Someone may have written to a half-filled volume since, so that is archived too. */
export async function recoverTrash(store: ResourceStore): Promise<void> {
  deleteUnfinished(store.trash.directory);
  removeStoredSecrets(store.trash.directory);
  for (const archive of listArchives(store.trash.directory)) {
    await withdraw(store, archive, true);
  }
}
