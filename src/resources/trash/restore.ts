// Makes a volume again from its archive.
import { join } from "node:path";
import * as v from "valibot";
import { attempt, BosnError, ignoring, messageOf } from "../../base/errors.ts";
import { shellWord } from "../../base/text.ts";
import type { Volume } from "../../engine/objects.ts";
import { importTree } from "../../engine/volume_copy.ts";
import { decodeResource } from "../../model/decode.ts";
import { ownLabels } from "../../model/labels.ts";
import { resourceKey } from "../../model/resource.ts";
import { ifExists, replaceFile } from "../../platform/files.ts";
import { describedBy, keepFor, subjectOf } from "../keeping.ts";
import type { ResourceStore } from "../store.ts";
import { recordUseInLabels, workspaceInLabels } from "../workspace_labels.ts";
import { type Archive, deleteArchive, deleteUnfinished, listArchives, readTar, verifyTar } from "./archives.ts";
import { withHolder } from "./holder.ts";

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

export function nameTaken(name: string): BosnError {
  return new BosnError(
    "restore.taken",
    `There is a volume ${name} already.`,
    `Add \`--as NEW\` for another name, or \`--replace\` to put that one in the trash: \`bosn restore ${
      shellWord(name)
    } --replace\`.`,
  );
}

/** Under another name it is a plain copy, which neither Compose nor bosn takes for its own, and the archive stays. */
export async function restoreArchive(store: ResourceStore, archive: Archive, name: string): Promise<void> {
  const { engine: { api, objects, info }, locks, clock, pause } = store;
  if (archive.layout !== "none" && (archive.layout === "directory") !== info.copiesVolumesExactly) {
    throw failed(archive, `it is not from ${info.product}`, `Unpack it with \`tar\` from ${archive.path}.`);
  }
  const isCopy = name !== archive.name;
  const labels = Object.entries(archive.labels).filter(([key]) =>
    !isCopy || !/^com\.(zackees\.bosn|docker)\./.test(key)
  );
  // A client at the door waits for this lock, so it never gets a half-filled volume.
  using _lock = await locks.acquire(resourceKey("volume", name));
  if (await objects.volume(name)) throw nameTaken(name);
  const journal = join(archive.path, JOURNAL_FILE);
  replaceFile(journal, JSON.stringify({ name, startedAt: clock.now() }));
  try {
    const volume = await objects.createVolume(name, Object.fromEntries(labels), archive);
    register(store, volume);
    await pause("restoring");
    if (archive.layout === "content") await importTree(api, name, readTar(archive));
    if (archive.layout === "directory") {
      await withHolder(store, volume, (place) => importTree(api, { ...place, path: "/" }, readTar(archive)));
    }
  } catch (error) {
    await withdraw(store, archive).catch(() => {});
    throw failed(archive, messageOf(error), "Fix that, then try again.");
  }
  Deno.removeSync(journal);
  if (!isCopy) deleteArchive(archive);
}

/** What was ours comes back as kept data, whatever its workspace has declared since. */
function register({ registry, clock }: ResourceStore, volume: Volume): void {
  const metadata = ownLabels(volume);
  if (metadata?.registry !== registry.id) return;
  const { resources, leases } = registry;
  const resource = decodeResource(volume, metadata);
  registry.transaction(() => {
    const requestId = leases.newRequestId(clock.now());
    resources.forget(resource.key);
    resources.intend({ ...resource, retention: "kept" }, clock.now());
    resources.markLive(resource.key, volume.id);
    recordUseInLabels(registry, resource.key, metadata, requestId);
    if (resource.purpose !== "data") return;
    resources.describe(resource.key, describedBy(volume));
    const row = resources.get(resource.key);
    if (row) keepFor(registry, subjectOf(row), workspaceInLabels(metadata).id, requestId, clock.now());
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
    const copy = keepCopy ? { from: archive.from, as: `${volume.id}.half-restored` } : undefined;
    const removal = await remover.removeAsSeen(volume, { by: "incomplete" }, { archive: copy });
    if (removal === "done") registry.resources.forget(resourceKey("volume", volume.id));
  }
  ifExists(() => Deno.removeSync(path));
}

/** Clears up after a daemon that died. Someone may have written to a half-filled volume since, so that is archived too. */
export async function recoverTrash(store: ResourceStore): Promise<void> {
  deleteUnfinished(store.trash.directory);
  for (const archive of listArchives(store.trash.directory)) {
    await withdraw(store, archive, true).catch(ignoring("trash.overflow"));
  }
}
