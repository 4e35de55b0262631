import { basename, dirname, join, relative } from "node:path";
import { sha256 } from "../base/hash.ts";
import type { Workspace } from "../registry/workspaces.ts";
import { checkoutAt, pointerIn } from "./git.ts";
import { realPath } from "./workspace.ts";

/** A linked worktree. */
export interface Worktree {
  readonly root: string;
  /** It stays through `git worktree move`, and a new worktree at the same path has another. */
  readonly token: string;
  /** Ends the names that are its own. */
  readonly suffix: string;
  /** Undefined for a bare repository. */
  readonly mainRoot?: string;
}

export function linkedWorktreeOf({ id, checkout }: Workspace): Worktree | undefined {
  if (checkout?.kind !== "linked") return undefined;
  const { root, token = id } = checkout;
  const commonDir = checkoutAt(root)?.commonDir ?? "";
  const mainRoot = basename(commonDir) === ".git" ? realPath(dirname(commonDir)) : undefined;
  return { root, token, suffix: sha256(token).slice(0, 8), mainRoot };
}

/** The same place in the main checkout. */
export function inMainCheckout({ root, mainRoot }: Worktree, path: string): string | undefined {
  return mainRoot && join(mainRoot, relative(root, path));
}

/** Or the start of its commit, if none is checked out. */
export function branchOf(adminDir: string): string | undefined {
  const head = pointerIn(join(adminDir, "HEAD"));
  return head?.startsWith("ref: ") ? head.replace(/^ref: (refs\/heads\/)?/, "") : head?.slice(0, 8);
}
