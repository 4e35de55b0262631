// Brings an operation of the journal to a state in which its data is whole in one place.

import { join } from "node:path";
import { MINUTE } from "../../base/clock.ts";
import type { Container } from "../../engine/objects.ts";
import { isHelper } from "../../model/labels.ts";
import { isIncomplete, resourceKey } from "../../model/resource.ts";
import { removeLeftHelpers } from "../helpers.ts";
import { type OpenOperation, type Operation, type OperationOf, volumesOf } from "../operations.ts";
import type { ResourceStore } from "../store.ts";
import { isMovable } from "../volumes/access.ts";
import type { VolumeFiles } from "../volumes/files.ts";
import { vaultName } from "../volumes/vaults.ts";
import { readEntry } from "./entries.ts";
import { renewProof } from "./register.ts";
import { settleReplacement } from "./replace.ts";

/** The engine's clock may differ from ours, and gives whole seconds. */
const CREATED_WITHIN_MS = MINUTE;
/** By then the engine has carried out a forced removal, or never got it. */
const REMOVED_WITHIN_MS = MINUTE;

/** Finishes or undoes each operation that a crash has cut short, as far as that is possible now. */
export async function settleAbandoned(store: ResourceStore): Promise<void> {
  const { operations, locks, volumes } = store;
  if (operations.abandoned().length === 0) return;
  using _alone = await locks.acquire("settling");
  await removeLeftHelpers(store, await store.engine.objects.list());
  for (const { value, take } of operations.abandoned()) {
    using held = new DisposableStack();
    const names = volumesOf(value);
    const taken = await Promise.all(
      names.map(async (name) => held.use(await locks.tryAcquire(resourceKey("volume", name)))),
    );
    using operation = taken.includes(undefined) ? undefined : take();
    if (!operation) continue;
    await using files = await volumes.openForMoves();
    if (isKind(operation, "fill")) await settleFill(store, files, operation);
    else if (isKind(operation, "replacement")) await settleReplacement(store, files, operation);
    else if (isKind(operation, "removal") && files) await settleRemoval(store, files, operation);
  }
}

function isKind<Kind extends Operation["kind"]>(
  operation: { readonly value: Operation },
  kind: Kind,
): operation is OpenOperation<OperationOf<Kind>> {
  return operation.value.kind === kind;
}

export async function holdersOf({ engine }: ResourceStore, volume: string): Promise<Container[]> {
  return (await engine.objects.containers()).filter((one) => one.volumes.includes(volume) && !isHelper(one));
}

/**
 * Gives their files back to the volumes that have stayed, and returns their names.
 *
 * A removal that got no answer may still be under way, and would delete files that were put back. So such a removal
 * is completed instead, unless a container shows that the engine must have refused it.
 */
export async function settleRemoval(
  store: ResourceStore,
  files: VolumeFiles,
  removal: OpenOperation<OperationOf<"removal">>,
  outcome?: "answered",
): Promise<string[]> {
  const { engine: { objects }, registry, remover, trash, clock } = store;
  const { parts, sentAt } = removal.value;
  const returned: string[] = [];
  let isSettled = true;
  for (const { volume: name, entry: id } of parts) {
    const entry = readEntry(trash.directory, id);
    const volume = await objects.volume(name);
    if (!volume || entry?.layout !== "vault") continue;
    if (await files.contentOf(name) !== "missing") {
      // Either the files were never moved, or another volume has the name by now.
      if (await files.contentOf(vaultName(id)) !== "files") await trash.delete(entry);
      continue;
    }
    if (sentAt !== undefined && outcome !== "answered") {
      const holders = await holdersOf(store, name);
      if (holders.length === 0 && await remover.removeAsSeen(volume, { by: "incomplete" }) === "done") continue;
      const mayBeGoing = holders.length === 0 || holders.some(({ state }) => state !== "stopped");
      if (mayBeGoing && clock.now() - sentAt < REMOVED_WITHIN_MS) {
        isSettled = false;
        continue;
      }
    }
    // Otherwise a pass would take the volume for half removed.
    const key = resourceKey("volume", name);
    if (isIncomplete(registry.resources.get(key))) registry.resources.setState(key, "live");
    await files.move(vaultName(id), name);
    await renewProof(store, entry, name);
    await trash.delete(entry);
    returned.push(name);
  }
  if (isSettled) removal.end();
  return returned;
}

/** A volume that got all its files stays. Any other is removed, and whatever it holds goes to the trash. */
export async function settleFill(
  store: ResourceStore,
  files: VolumeFiles | undefined,
  fill: OpenOperation<OperationOf<"fill">>,
): Promise<void> {
  const { engine: { objects }, registry, remover, trash } = store;
  const { volume: name, startedAt, from, source, entry, isWhole } = fill.value;
  const volume = await objects.volume(name);
  if (source !== undefined && !files) return;
  if (volume && source !== undefined && await files?.contentOf(vaultName(source)) === "missing") {
    if (entry !== undefined) await trash.delete({ id: entry, path: join(trash.directory, entry) });
    const key = resourceKey("volume", name);
    if (isIncomplete(registry.resources.get(key))) registry.resources.setState(key, "live");
  } else if (volume && Math.abs(Date.parse(volume.createdAt ?? "") - startedAt) < CREATED_WITHIN_MS) {
    // Someone may have written to the volume since, past the door.
    const isEmpty = files && isMovable(store.engine, volume) && await files.contentOf(name) !== "files";
    const archive = isEmpty ? undefined : { from, by: "interrupted", as: `${name}.incomplete` };
    const isHeld = (await holdersOf(store, name)).length > 0;
    const outcome = isHeld ? "in-use" : await remover.removeAsSeen(volume, { by: "incomplete" }, { archive });
    if (outcome === "done") registry.resources.forget(resourceKey("volume", name));
    // While the operation is in the journal, the door hands the volume to nobody.
    else if (source === undefined && !isWhole) return;
  }
  fill.end();
}
