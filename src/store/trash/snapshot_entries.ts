// A snapshot is kept as an entry of the trash is, but in a directory of its own, where it never expires.

import { SECOND } from "../../base/clock.ts";
import type { Policy } from "../../config/policy/policy_keys.ts";
import type { Registry } from "../registry/registry.ts";
import type { Workspace } from "../registry/workspaces.ts";
import type { ResourceStore } from "../store.ts";
import { workspaceInLabels } from "../workspace_labels.ts";
import { describeEntry, type Entry, listEntries, readEntry, renameEntry, type SnapshotFacts } from "./entries.ts";

export type Snapshot = Entry & { readonly snapshot: SnapshotFacts };

/** Newest first. */
export function listSnapshots(directory: string): Snapshot[] {
  return listEntries(directory).filter((entry): entry is Snapshot => entry.snapshot !== undefined)
    .sort((a, b) => b.snapshot.takenAt - a.snapshot.takenAt);
}

/** The workspace that took the snapshot, as the registry knows it now. */
export function workspaceOfSnapshot(registry: Registry | undefined, { snapshot }: Snapshot): Workspace {
  const saved = workspaceInLabels(snapshot.workspace);
  return registry?.workspaces.get(saved.id) ?? saved;
}

/** Moves a snapshot to the trash. `by` is the reason. */
export async function trashSnapshot({ trash, clock }: ResourceStore, { id }: Snapshot, by: string): Promise<void> {
  using _lock = await trash.lock([id]);
  const entry = readEntry(trash.snapshotDirectory, id);
  if (entry) renameEntry(describeEntry(entry.path, { ...entry, by, removedAt: clock.now() }), trash.directory);
  trash.onAdded();
}

/** Brings a snapshot back from the trash. The caller holds its lock. */
export function untrashSnapshot({ trash }: ResourceStore, entry: Entry): Entry {
  return renameEntry(entry, trash.snapshotDirectory);
}

/** Lets the snapshots of deleted worktrees follow their data into the trash. */
export async function trashAbandonedSnapshots(store: ResourceStore, policy: Policy): Promise<void> {
  const { registry, trash, clock } = store;
  const files = store.lookAtWorkspaces();
  for (const snapshot of listSnapshots(trash.snapshotDirectory)) {
    const workspace = workspaceOfSnapshot(registry, snapshot);
    registry.ifWritable(() => registry.workspaces.ensure(workspace));
    const { listing } = files.whereIs(workspace);
    const missingMs = clock.now() - (registry.workspaces.get(workspace.id)?.missingSince ?? Infinity);
    // A worktree that git still lists may only have been moved.
    const isDeleted = listing === "unlisted" ||
      (listing === "listed" && missingMs >= policy.container_idle_stop * SECOND);
    if (snapshot.isOfWorktree && isDeleted) await trashSnapshot(store, snapshot, "workspace-gone");
  }
}
