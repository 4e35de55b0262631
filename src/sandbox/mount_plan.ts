// What a sandbox shows of the host. Under `repo` isolation that is every worktree of the repository.
import { join } from "node:path";
import { DOOR_DESTINATION } from "../model/names.ts";
import { exists } from "../base/platform/files.ts";
import type { SandboxRecord } from "../store/registry/sandbox_records.ts";
import { checkoutAround, linkedWorktrees } from "../store/scope/git.ts";
import { pathBelow } from "../store/scope/workspace.ts";
import { type Bind, bindOf, declaredBinds, gitBinds, ownPathInside } from "./binds.ts";
import type { Target } from "./target.ts";

export interface MountPlan {
  /** The binds in which a host directory is looked up, to find its path in the sandbox. */
  readonly shown: readonly Bind[];
  /** `shown`, plus the binds that git needs. */
  readonly binds: readonly Bind[];
  /** The mounts that a container must already have to be reused. Deleting a worktree does not change this. */
  readonly shape: unknown;
  readonly worktrees: SandboxRecord["shown"];
  /** Whether one of those worktrees has been deleted. A stopped container then cannot start again. */
  readonly stale: boolean;
  /** Whether the caller's files appear at their host path, and not at a declared destination. */
  readonly atHostPath: boolean;
}

export function planMounts({ record, worktree, doorDirectory, effectiveStack: { mounts } }: Target): MountPlan {
  const { workspace } = record;
  // A main worktree may lack what a branch has added, and a bare repository has no files at all.
  const inMain = mounts.map((mount) => {
    const subpath = pathBelow(checkoutAround(worktree)?.root ?? worktree, mount.hostPath);
    const there = worktree === workspace || subpath === undefined ? mount.hostPath : join(workspace, mount.source);
    return exists(there) ? { ...mount, hostPath: there } : mount;
  });
  const declared = declaredBinds(inMain);
  const door = doorDirectory && bindOf(doorDirectory, DOOR_DESTINATION, true);
  const extra = door ? [door] : [];
  const own = [...declared, ...gitBinds(declared), ...extra];
  const checkout = record.isolation === "repo" ? checkoutAround(worktree) : undefined;
  if (!checkout) return { shown: declared, binds: own, shape: own, worktrees: [], stale: false, atHostPath: false };

  const ofWorkspace = declared.filter(({ source }) =>
    pathBelow(source, workspace) !== undefined || pathBelow(workspace, source) !== undefined
  );
  const readonly = ofWorkspace.length > 0 && ofWorkspace.every((bind) => bind.readonly);
  const atOwnPath = (roots: readonly string[]): Bind[] =>
    roots.flatMap((root) => bindOf(root, ownPathInside(root), readonly) ?? []);
  const [caller] = checkout.link ? atOwnPath([checkout.root]) : [];
  const isShown = !caller || record.shown.some(({ root, inode }) => root === caller.source && inode === caller.inode);
  const worktrees = isShown
    ? record.shown
    : atOwnPath(linkedWorktrees(checkout.commonDir)).map(({ source, inode }) => ({ root: source, inode }));
  const shown = [...declared, ...atOwnPath(worktrees.map(({ root }) => root))];
  return {
    shown,
    binds: [...shown, ...gitBinds(shown), ...extra],
    shape: [own, worktrees],
    worktrees,
    stale: shown.length < declared.length + worktrees.length,
    atHostPath: caller !== undefined,
  };
}
