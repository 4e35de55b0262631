// Takes a snapshot: one copy of a checkout's data volumes, in one vault.

import { join } from "node:path";
import { BosnError, messageOf } from "../../base/errors.ts";
import { sha256 } from "../../base/hash.ts";
import { EngineRefusal } from "../../engine/api.ts";
import type { Volume } from "../../engine/objects.ts";
import type { Policy } from "../../config/policy/policy_keys.ts";
import { isWorktree, type Workspace } from "../../store/registry/workspaces.ts";
import { saveRow } from "../../store/saved_row.ts";
import type { ResourceStore } from "../../store/store.ts";
import { outlineOf, provenRow } from "../../store/trash/describe.ts";
import {
  beginEntry,
  descriptionText,
  type Entry,
  finishEntry,
  type NewDescription,
  newEntryId,
  type SnapshotPart,
} from "../../store/trash/entries.ts";
import { packEntry } from "../../store/trash/upkeep.ts";
import { copyVolumes, requireRoom, writersOf } from "../../store/volumes/copy.ts";
import { createVault } from "../../store/volumes/vaults.ts";
import { workspaceLabels } from "../../store/workspace_labels.ts";
import { branchOf, owningCheckout } from "../../store/scope/git.ts";
import type { CheckoutVolume } from "./checkout_volumes.ts";
import { repositoryOf } from "./choose.ts";

export interface SaveRequest {
  readonly name: string;
  readonly isAutomatic: boolean;
  readonly workspace: Workspace;
  readonly volumes: readonly CheckoutVolume[];
  readonly policy: Policy;
  readonly commit?: string;
  readonly fingerprint?: string;
  readonly signal?: AbortSignal;
}

export async function saveSnapshot(
  store: ResourceStore,
  { name, isAutomatic, workspace, volumes, policy, commit, fingerprint, signal }: SaveRequest,
): Promise<{ saved: Entry; pausedMs: number }> {
  const { registry, trash, clock, engine } = store;
  const checkout = owningCheckout(workspace.directory);
  const parts = volumes.map(({ volume, role, projectPath, container }): SnapshotPart => {
    const row = provenRow(store, volume);
    const saved = { row: row && saveRow(registry, row), container: container && outlineOf(container) };
    return { role, projectPath, volume: volume.id, labels: volume.labels, ...saved };
  });
  const description: NewDescription = {
    name: `snapshot:${name}`,
    labels: {},
    from: workspace.directory,
    by: "snapshot",
    removedAt: clock.now(),
    isOfWorktree: isWorktree(workspace),
    layout: "vault",
    snapshot: {
      ...{ name, isAutomatic, commit, fingerprint, parts },
      takenAt: clock.now(),
      workspace: workspaceLabels(workspace),
      repository: repositoryOf(workspace.directory),
      branch: checkout && branchOf(checkout.adminDir),
    },
  };

  const id = newEntryId();
  using _lock = await trash.lock([id]);
  try {
    beginEntry(trash.snapshotDirectory, id);
    const vault = await createVault(store, id, descriptionText(description));
    const copies = volumes.map(({ volume }, index) => ({ from: volume, to: vault, toDirectory: String(index) }));
    const checkRoom = (bytes: number): Promise<void> =>
      requireRoom(store, bytes, { code: "snapshot.no_space", subject: "The snapshot", sparing: policy });
    const { isExact, pausedMs } = await copyVolumes(store, copies, { signal, checkRoom });
    await using files = await store.volumes.openForCopies([vault]);
    const vaultBytes = await files?.sizeOf({ volume: vault.id });
    await store.pause("copied");
    const saved = finishEntry(trash.snapshotDirectory, id, { ...description, isExact, vaultBytes, isMeasured: true });
    // Podman's prunes take any volume that no container has.
    return { saved: engine.info.hasDockersLayout ? saved : await packEntry(store, saved, policy), pausedMs };
  } catch (error) {
    await trash.delete({ id, path: join(trash.snapshotDirectory, id) }).catch(() => {});
    if (error instanceof BosnError && !(error instanceof EngineRefusal)) throw error;
    const isFull = /no space left|no room/i.test(messageOf(error));
    throw new BosnError(
      isFull ? "snapshot.no_space" : "snapshot.failed",
      `No snapshot was taken: ${messageOf(error)}.`,
      isFull ? "Make room with `bosn gc --apply` or `bosn clean`, then try again." : "Fix that, then try again.",
    );
  }
}

/** A hash that changes when the volumes' files do. Undefined if they may change unseen, as through a mapping. */
export async function fingerprintOf(store: ResourceStore, volumes: readonly Volume[]): Promise<string | undefined> {
  await using files = await store.volumes.openForCopies(volumes);
  const busy = await files?.busyFiles((await writersOf(store, volumes)).map(({ id }) => id));
  if (!files || !busy) return undefined;
  const lines = (await Promise.all(volumes.map(({ id }) => files.describe({ volume: id })))).flat();
  return lines.some((line) => busy.mapped.has(line.split(" ", 1).join())) ? undefined : sha256(lines.sort().join("\n"));
}
