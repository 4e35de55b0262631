// The one way in which seeding, forks and snapshots copy volumes: all as of one instant, with their writers paused.

import { allFinished } from "../../base/abort.ts";
import { BosnError, type Code } from "../../base/errors.ts";
import { formatBytes, totalBytes } from "../../base/units.ts";
import { readDiskUsage } from "../../engine/disk_usage.ts";
import { type Container, isRunning, nameOf, type Volume } from "../../engine/objects.ts";
import { copyTree, exportTree, importTree } from "../../engine/volume_copy.ts";
import { isHelper } from "../../model/labels.ts";
import { spaceLimits } from "../../config/policy/policy.ts";
import type { Policy } from "../../config/policy/policy_keys.ts";
import { withHolder } from "../helpers.ts";
import type { ResourceStore } from "../store.ts";
import { isMovable } from "./access.ts";
import type { Place, VolumeFiles } from "./files.ts";
import { type CopyFacts, planUpdate } from "./stale_files.ts";

export interface VolumeCopy {
  readonly from: Volume;
  readonly to: Volume;
  /** Only a directory of `from` is copied, or the copy goes into a directory of `to`. Both need a shell. */
  readonly fromDirectory?: string;
  readonly toDirectory?: string;
}

export interface CopyOptions {
  readonly signal?: AbortSignal;
  /** Called before anything is copied, with the room that the copies will take. It throws to refuse. */
  readonly checkRoom?: (bytes: number) => Promise<void>;
}

export interface CopyReport {
  /** False if extended attributes, ACLs and holes could not be kept. */
  readonly isExact: boolean;
  readonly pausedMs: number;
}

export const INEXACT_COPY_NOTE =
  "no local image has GNU's cp and tar, so the copy has no extended attributes or ACLs, and its holes are filled";

function sourceOf({ from, fromDirectory }: VolumeCopy): Place {
  return { volume: from.id, directory: fromDirectory };
}

function targetOf({ to, toDirectory }: VolumeCopy): Place {
  return { volume: to.id, directory: toDirectory };
}

/** The containers that run, or are paused, and have one of the volumes. */
export async function writersOf({ engine }: ResourceStore, volumes: readonly Volume[]): Promise<Container[]> {
  return (await engine.objects.containers()).filter((container) =>
    isRunning(container) && !isHelper(container) && volumes.some(({ id }) => container.volumes.includes(id))
  );
}

/** The targets must be empty. After a failure they hold part of a copy, which the caller must not hand out. */
export async function copyVolumes(
  store: ResourceStore,
  copies: readonly VolumeCopy[],
  { signal, checkRoom }: CopyOptions = {},
): Promise<CopyReport> {
  const { clock, pause } = store;
  const sources = copies.map(({ from }) => from);
  const involved = new Map(copies.flatMap(({ from, to }) => [[from.id, from], [to.id, to]]));
  await using files = await store.volumes.openForCopies([...involved.values()]);
  if (checkRoom) await checkRoom(await roomFor(store, files, copies));

  const running = (await writersOf(store, sources)).filter(({ state }) => state === "running");
  const drafts = files && running.length > 0 ? await draftCopies(store, files, copies, signal) : undefined;

  const writers = await writersOf(store, sources);
  const ids = writers.map(({ id }) => id);
  const requireStill = async (): Promise<void> => {
    const runner = (await writersOf(store, sources)).find(({ state }) => state === "running");
    if (runner) throw new Error(`${nameOf(runner)} could not be kept paused`);
  };
  const pausedAt = clock.now();
  {
    // A hold is recorded before the engine answers, so after a crash it would end the user's own pause.
    const usersOwn = await store.pauses.pausedByUser(writers);
    await using _paused = await store.pauses.hold(ids.filter((id) => !usersOwn.includes(id)));
    using watch = await store.trash.watchUse(sources);
    await requireStill();
    await pause("copying");
    const busy = drafts && await files?.busyFiles(ids);
    await allFinished(copies.map(async (copy, index) => {
      const draft = drafts?.[index];
      if (!files) return await copyThroughEngine(store, copy, signal);
      if (!draft) return await files.copy(sourceOf(copy), targetOf(copy), signal);
      const now = await files.list(sourceOf(copy));
      // Without the list of busy files, any file may have changed.
      const busyNow = busy ? [...busy.mapped, ...busy.openForWriting] : now.values().map(({ inode }) => inode);
      const busyInodes = new Set([...draft.busyInodes, ...busyNow]);
      await files.update(sourceOf(copy), targetOf(copy), planUpdate({ ...draft, now, busyInodes }));
    }));
    await requireStill();
    watch.signal.throwIfAborted();
  }
  return { isExact: files?.abilities.hasGnuTools ?? false, pausedMs: ids.length > 0 ? clock.now() - pausedAt : 0 };
}

/** Copies the volumes while their writers run. Undefined if the shell could not tell afterwards what has changed. */
async function draftCopies(
  store: ResourceStore,
  files: VolumeFiles,
  copies: readonly VolumeCopy[],
  signal: AbortSignal | undefined,
): Promise<Omit<CopyFacts, "now">[] | undefined> {
  if (!files.abilities.hasGnuTools) return undefined;
  const startedAt = await files.now();
  // A mapping that is made after this look stamps its file at the first write.
  const busy = await files.busyFiles((await writersOf(store, copies.map(({ from }) => from))).map(({ id }) => id));
  if (!busy) return undefined;
  const busyInodes = new Set([...busy.mapped, ...busy.openForWriting]);
  const drafts = [];
  for (const copy of copies) {
    const before = await files.list(sourceOf(copy), true);
    // `cp` fails over each file that vanishes. Whatever it misses is copied under the pause, where a failure counts.
    await files.copy(sourceOf(copy), targetOf(copy), signal).catch(() => signal?.throwIfAborted());
    drafts.push({ startedAt, before, busyInodes, copied: await files.list(targetOf(copy)) });
  }
  await store.pause("drafted");
  return drafts;
}

async function roomFor(
  { engine, clock }: ResourceStore,
  files: VolumeFiles | undefined,
  copies: readonly VolumeCopy[],
): Promise<number> {
  if (!files) {
    const { volumes } = await readDiskUsage(engine.api, clock, "volume");
    return totalBytes(copies.map(({ from }) => ({ bytes: volumes.get(from.id) ?? null })));
  }
  const [first] = copies;
  const areLocal = copies.every(({ from }) => isMovable(engine, from));
  if (first && areLocal && await files.hasReflinks(first.to.id)) return 0;
  return totalBytes(await Promise.all(copies.map(async (copy) => ({ bytes: await files.sizeOf(sourceOf(copy)) }))));
}

async function copyThroughEngine(store: ResourceStore, copy: VolumeCopy, signal?: AbortSignal): Promise<void> {
  const { api, info } = store.engine;
  const { from, to } = copy;
  if ((copy.fromDirectory ?? copy.toDirectory) !== undefined) throw noShellImage();
  if (!info.copiesVolumesExactly) return await exportTree(api, from.id, (tar) => importTree(api, to.id, tar), signal);
  await withHolder(
    store,
    from,
    (source) => withHolder(store, to, (target) => copyTree(api, source, { ...target, path: "/" }, signal)),
  );
}

export function noShellImage(): BosnError {
  return new BosnError(
    "image.no_shell",
    "Copying these volumes takes a local image that has `sh`, `cp` and `tar`, and the engine has none.",
    "Pull one, as with `docker pull debian:stable-slim`, then try again.",
  );
}

/** Throws unless the engine's disk has that much room, above the reserve of `sparing` if that is given. */
export async function requireRoom(
  store: ResourceStore,
  bytes: number,
  { code, subject, sparing }: { code: Code; subject: string; sparing?: Policy },
): Promise<void> {
  const disk = await store.space();
  if (!disk) return;
  const room = disk.freeBytes - (sparing ? spaceLimits(sparing, disk.totalBytes).reserve : 0);
  if (bytes <= room) return;
  throw new BosnError(
    code,
    `${subject} needs ${formatBytes(bytes)}, and the engine's disk can spare ${formatBytes(Math.max(0, room))}.`,
    "Make room with `bosn gc --apply`, `bosn clean` or `bosn trash empty`, then try again.",
  );
}
