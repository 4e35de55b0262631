// A worktree that was moved with `mv` looks deleted until it turns up. It then gets its data back with no command.
import { ignoring } from "../../base/errors.ts";
import { exists } from "../../base/platform/files.ts";
import type { ResourceStore } from "../store.ts";
import { workspaceInLabels } from "../workspace_labels.ts";
import { type Entry, listEntries, readEntry } from "./entries.ts";
import { checkArchive, restoreEntry } from "./restore.ts";
import { withCompanions } from "./restore_plan.ts";
import { untrashSnapshot } from "./snapshot_entries.ts";

function ownersOf({ by, row, snapshot }: Entry): string[] {
  return by === "workspace-gone"
    ? (snapshot ? [snapshot.workspace] : row?.uses ?? []).map((use) => workspaceInLabels(use).id)
    : [];
}

/** The workspaces that would get something back. */
export function awaitedWorkspaces(trashDirectory: string): string[] {
  return [...new Set(listEntries(trashDirectory).flatMap(ownersOf))];
}

/** Restores what went to the trash when this workspace seemed deleted. Returns the names. */
export async function restoreReturned(store: ResourceStore, workspace: string): Promise<string[]> {
  const { trash, engine: { objects }, locks } = store;
  using _lock = await locks.acquire(`returning ${workspace}`);
  const own = listEntries(trash.directory).filter((entry) => ownersOf(entry).includes(workspace));
  const restored: string[] = [];
  for (const { id } of withCompanions(own, own, () => false)) {
    using _entryLock = await trash.lock([id]);
    const entry = readEntry(trash.directory, id);
    if (!entry || await objects[entry.kind](entry.name)) continue;
    // What cannot come back stays in the trash, and must not stop the command that found the worktree.
    const differences = entry.snapshot ? untrashSnapshot(store, entry) && [] : await checkArchive(entry)
      .then(() => restoreEntry(store, entry, entry.name)).catch(ignoring("restore.failed", "restore.taken"));
    if (differences) restored.push(entry.name);
  }
  return restored;
}

/** For the worktrees that git has found again, as after `git worktree repair`. */
export async function restoreAllReturned(store: ResourceStore): Promise<void> {
  const files = store.lookAtWorkspaces();
  for (const id of awaitedWorkspaces(store.trash.directory)) {
    const workspace = store.registry.workspaces.get(id);
    const { state, directory } = workspace ? files.whereIs(workspace) : { state: "gone", directory: id };
    if (state === "present" && workspace?.checkout && exists(directory)) await restoreReturned(store, id);
  }
}
