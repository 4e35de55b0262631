// A vault is a volume in which the trash or a snapshot keeps files. It is declared as a bind of its own directory,
// because Docker's prunes skip every volume that has driver options.

import { EngineRefusal } from "../../engine/api.ts";
import type { EngineInfo } from "../../engine/engine.ts";
import type { Volume } from "../../engine/objects.ts";
import { isVault, VAULT_LABEL } from "../../model/labels.ts";
import type { ResourceStore } from "../store.ts";

const PREFIX = "bosn-vault-";
/** Has the description of the vault's entry, so that the entry outlives the loss of its directory. */
const DESCRIPTION_LABEL = `${VAULT_LABEL}-description`;

export function vaultName(entryId: string): string {
  return PREFIX + entryId;
}

export function entryIdOf(vault: Volume): string {
  return vault.id.slice(PREFIX.length);
}

export function descriptionIn(vault: Volume): string | undefined {
  return vault.labels[DESCRIPTION_LABEL];
}

export function usualMountpoint({ dataRoot }: EngineInfo, volume: string): string {
  return `${dataRoot}/volumes/${volume}/_data`;
}

export async function createVault(
  { engine: { objects, info }, registry }: ResourceStore,
  entryId: string,
  description?: string,
): Promise<Volume> {
  const name = vaultName(entryId);
  const labels = { [VAULT_LABEL]: registry.id, ...description ? { [DESCRIPTION_LABEL]: description } : {} };
  const options = { type: "none", o: "bind", device: usualMountpoint(info, name) };
  return await objects.createVolume(name, labels, info.hasDockersLayout ? { driver: "local", options } : undefined);
}

/** Deletes the vault with its files. Returns false if a container has it. */
export async function removeVault({ engine, remover, volumes }: ResourceStore, entryId: string): Promise<boolean> {
  const vault = await engine.objects.volume(vaultName(entryId));
  if (!vault || !isVault(vault)) return true;
  const remove = async (): Promise<boolean> => await remover.removeAsSeen(vault, { by: "creator" }) === "done";
  return await remove().catch(async (error) => {
    if (!(error instanceof EngineRefusal)) throw error;
    await using files = await volumes.openForMoves();
    await files?.markIfSpent(vault.id);
    return await remove();
  });
}
