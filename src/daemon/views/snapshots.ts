import { lookUpWorkspace } from "../../store/scope/known_workspaces.ts";
import { workspaceInCheckout } from "../../store/scope/workspace.ts";
import { placeSnapshots } from "../../compose/snapshots/choose.ts";
import type { Reader } from "./reader.ts";

export interface SnapshotView {
  readonly id: string;
  readonly name: string;
  readonly checkout: string;
  readonly branch: string | null;
  readonly commit: string | null;
  readonly takenAt: number;
  readonly bytes: number;
  readonly isAutomatic: boolean;
  /** The roles of its volumes. */
  readonly volumes: readonly string[];
}

/** Newest first. Without `all`, only those of the viewer's repository. */
export function snapshotViews({ registry, viewer: { paths, caller } }: Reader, all: boolean): SnapshotView[] {
  const here = lookUpWorkspace(registry, workspaceInCheckout(caller.cwd, caller.manifest));
  return placeSnapshots(paths.snapshots, registry, here).filter(({ isOfRepository }) => all || isOfRepository)
    .map((
      {
        checkout,
        snapshot: { id, bytes, snapshot: { name, branch = null, commit = null, takenAt, isAutomatic, parts } },
      },
    ) => (
      { id, name, checkout, branch, commit, takenAt, bytes, isAutomatic, volumes: parts.map(({ role }) => role) }
    ));
}
