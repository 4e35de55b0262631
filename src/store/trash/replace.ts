// Gives existing volumes other files, in place, so that their containers stay. The present files go to the trash.
import { join } from "node:path";
import * as v from "valibot";
import { MINUTE, SECOND } from "../../base/clock.ts";
import { BosnError } from "../../base/errors.ts";
import { EngineRefusal } from "../../engine/api.ts";
import { type Container, isRunning, nameOf, type Volume } from "../../engine/objects.ts";
import { anonymousLabel, isHelper } from "../../model/labels.ts";
import { resourceKey } from "../../model/resource.ts";
import type { Policy } from "../../config/policy/policy_keys.ts";
import type { OpenOperation, OperationOf } from "../operations.ts";
import type { ResourceStore } from "../store.ts";
import { isMovable } from "../volumes/access.ts";
import { copyVolumes, noShellImage, writersOf } from "../volumes/copy.ts";
import type { VolumeFiles } from "../volumes/files.ts";
import { vaultName } from "../volumes/vaults.ts";
import { keepAge } from "./describe.ts";
import { newEntryId, readEntry } from "./entries.ts";
import { renewProof } from "./register.ts";
import type { Archiving } from "./trash.ts";

export interface Replacement {
  readonly volume: Volume;
  /** The id of the vault that has the new files. Where the engine allows a move, the vault is left without them. */
  readonly source: string;
}

type OpenReplacement = OpenOperation<OperationOf<"replacement">>;

const HEALTHY_WITHIN_MS = MINUTE;
const HEALTH_POLL_MS = SECOND / 10;

/**
 * Stops the containers that have the volumes and `others`, replaces the files, and starts the containers again.
 * A container that its user had paused is paused again. Returns a line for each container that is not as it was.
 */
export async function replaceFiles(
  store: ResourceStore,
  replacements: readonly Replacement[],
  others: readonly Container[],
  how: Archiving & { readonly policy: Policy },
): Promise<string[]> {
  const { engine, engine: { objects }, locks, trash, operations, pause } = store;
  const volumes = replacements.map(({ volume }) => volume);
  await using held = new AsyncDisposableStack();
  // A client at the door waits for these locks, so none starts a container meanwhile.
  for (const name of volumes.map(({ id }) => id).sort()) held.use(await locks.acquire(resourceKey("volume", name)));
  const running = await servicesToStop(store, volumes, others);
  const services = running.map(({ id }) => id);
  const paused = await store.pauses.pausedByUser(running);
  const parts = replacements.map(({ volume, source }) => ({ volume: volume.id, source, entry: newEntryId() }));
  held.defer(() => trash.onAdded());
  held.use(await trash.lock(parts.map(({ entry }) => entry)));
  const areMovable = volumes.every((volume) => isMovable(engine, volume));
  const files = areMovable ? held.use(await store.volumes.openForMoves()) : undefined;
  if (!files && !held.use(await store.volumes.openForCopies(volumes))) throw noShellImage();

  using replacement: OpenReplacement = operations.begin({
    kind: "replacement",
    parts,
    services,
    paused,
    phase: "stopping",
  });
  try {
    for (const id of services.toReversed()) await objects.stop(id);
    await requireStopped(store, volumes);
    for (const [index, volume] of volumes.entries()) {
      const id = parts[index]?.entry ?? newEntryId();
      const holder = (await objects.containers()).find((one) => one.volumes.includes(volume.id) && !isHelper(one));
      const described = { ...how, shownAs: holder && anonymousLabel(volume.id, { ...holder, name: nameOf(holder) }) };
      if (files) await trash.prepareVault(id, volume, described);
      else await trash.archive(volume, { ...described, id });
    }
    await pause("stopped");
    await requireStopped(store, volumes);
    replacement.update({ phase: files ? "moving" : "copying" });
  } catch (error) {
    await settleReplacement(store, files, replacement);
    throw error;
  }
  const notes = await settleReplacement(store, files, replacement);
  for (const { id } of volumes) how.tell?.({ kind: "volume", name: id, outcome: "archived" });
  return notes;
}

/** In the order in which they were started, which is the order of their dependencies. */
async function servicesToStop(
  store: ResourceStore,
  volumes: readonly Volume[],
  others: readonly Container[],
): Promise<Container[]> {
  const writers = await writersOf(store, volumes);
  const ids = new Set([...writers, ...others].map(({ id }) => id));
  const inspected = await Promise.all([...ids].map((id) => store.engine.objects.container(id)));
  const running = inspected.filter((one) => one !== undefined).filter(isRunning);
  const obstacleOf = (container: Container): string | undefined => {
    const sandbox = store.registry.resources.get(resourceKey("container", nameOf(container)));
    if (sandbox && store.registry.resources.isLeased(sandbox.key)) return "a command is running in it";
    return container.details?.removesItself ? "it was run with --rm, so stopping it would remove it" : undefined;
  };
  for (const container of running.filter((one) => writers.some(({ id }) => id === one.id))) {
    const obstacle = obstacleOf(container);
    if (obstacle === undefined) continue;
    throw new BosnError(
      "volume.in_use",
      `The container ${nameOf(container)} has one of the volumes and cannot be stopped: ${obstacle}.`,
      "Let it end or stop it yourself, then try again. Nothing was changed.",
    );
  }
  const startedAt = ({ details }: Container): number => Date.parse(details?.startedAt ?? "");
  return running.filter((one) => !obstacleOf(one)).sort((a, b) => startedAt(a) - startedAt(b));
}

async function requireStopped(store: ResourceStore, volumes: readonly Volume[]): Promise<void> {
  const [writer] = await writersOf(store, volumes);
  if (!writer) return;
  throw new BosnError(
    "volume.in_use",
    `The container ${nameOf(writer)} has one of the volumes, and is still running.`,
    "Stop it, then try again. Nothing was changed.",
  );
}

/** Undoes a replacement that has not touched the files yet, and completes any other. Each step can be repeated. */
export async function settleReplacement(
  store: ResourceStore,
  files: VolumeFiles | undefined,
  replacement: OpenReplacement,
): Promise<string[]> {
  const { engine: { objects }, trash } = store;
  const { parts, services, paused = [], phase } = replacement.value;
  if (phase === "stopping") {
    for (const { entry: id } of parts) await trash.delete({ id, path: join(trash.directory, id) });
  } else if (phase !== "starting") {
    if (phase === "moving" && !files) return [];
    // Only after a crash can a container have been started meanwhile.
    const volumes = (await Promise.all(parts.map(({ volume }) => objects.volume(volume)))).filter((one) => !!one);
    for (const { id } of await writersOf(store, volumes)) await objects.stop(id);
    const present = parts.filter(({ volume }) => volumes.some(({ id }) => id === volume));
    await (phase === "moving" && files ? swapByMoving(store, files, present) : swapByCopying(store, present));
    for (const { volume, entry: id } of present) {
      const entry = readEntry(trash.directory, id);
      keepAge(store, volume, entry?.bornAt);
      if (entry) await renewProof(store, entry, volume);
    }
    replacement.update({ phase: "starting" });
  }
  await store.pause("replaced");
  const notes = [...await startInOrder(store, services), ...await pauseAgain(store, paused)];
  // An entry whose files have been moved out must not outlast the operation.
  for (const { source } of parts) {
    const entry = readEntry(trash.directory, source);
    if (entry && await files?.contentOf(vaultName(source)) === "missing") await trash.delete(entry);
  }
  replacement.end();
  return notes;
}

type Parts = OperationOf<"replacement">["parts"];

/** All go out before any comes in, so that no container can start on a mix of old and new volumes. */
async function swapByMoving({ pause }: ResourceStore, files: VolumeFiles, parts: Parts): Promise<void> {
  const isThere = async (volume: string): Promise<boolean> => await files.contentOf(volume) !== "missing";
  const waiting = [];
  for (const part of parts) if (await isThere(vaultName(part.source))) waiting.push(part);
  for (const { volume, entry } of waiting) if (await isThere(volume)) await files.move(volume, vaultName(entry));
  for (const { volume, source } of waiting) {
    await pause("replacing");
    await files.move(vaultName(source), volume);
  }
}

async function swapByCopying(store: ResourceStore, parts: Parts): Promise<void> {
  const { objects } = store.engine;
  for (const { volume, source } of parts) {
    const [from, to] = await Promise.all([objects.volume(vaultName(source)), objects.volume(volume)]);
    if (!from || !to) continue;
    {
      await using files = await store.volumes.openForCopies([to]);
      if (!files) throw noShellImage();
      await files.clear(volume);
    }
    await store.pause("replacing");
    await copyVolumes(store, [{ from, to }]);
  }
}

const HEALTH = v.object({ State: v.object({ Health: v.nullish(v.object({ Status: v.string() })) }) });

/** Each container that has a health check gets to pass it before the next starts. */
async function startInOrder(
  { engine: { api, objects }, clock }: ResourceStore,
  ids: readonly string[],
): Promise<string[]> {
  const notStarted: string[] = [];
  for (const id of ids) {
    const container = await objects.container(id);
    if (container?.state !== "stopped") continue;
    await objects.start(container).catch((error) => {
      if (!(error instanceof EngineRefusal)) throw error;
      notStarted.push(`${nameOf(container)} did not start again: ${error.detail}`);
    });
    const deadline = clock.now() + HEALTHY_WITHIN_MS;
    const isStarting = async (): Promise<boolean> =>
      (await api.find(`/containers/${id}/json`, HEALTH))?.State.Health?.Status === "starting";
    while (clock.now() < deadline && await isStarting()) await clock.sleep(HEALTH_POLL_MS);
  }
  return notStarted;
}

/** Call it once all services have started, since a later service may need a paused service in order to start. */
async function pauseAgain({ engine: { objects } }: ResourceStore, ids: readonly string[]): Promise<string[]> {
  const notPaused: string[] = [];
  for (const id of ids) {
    const container = await objects.container(id);
    if (container?.state !== "running") continue;
    await objects.pause(id).catch((error) => {
      if (!(error instanceof EngineRefusal)) throw error;
      notPaused.push(`${nameOf(container)} was not paused again: ${error.detail}`);
    });
  }
  return notPaused;
}
