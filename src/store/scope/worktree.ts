// A linked git worktree, and the same places in its main checkout.
import { basename, dirname, join, relative } from "node:path";
import { sha256 } from "../../base/hash.ts";
import type { Workspace } from "../registry/workspaces.ts";
import { checkoutAt, isBare, linkedWorktrees, standsForMain } from "./git.ts";
import { realPath } from "./workspace.ts";

/** A linked worktree. */
export interface Worktree {
  readonly root: string;
  /** Identifies the worktree through `git worktree move`. A new worktree at the same path has another token. */
  readonly token: string;
  /** Ends the names that are its own. */
  readonly suffix: string;
  /** Git's directory for the whole repository. Undefined if neither the worktree nor the registry says where that is. */
  readonly commonDir?: string;
  /** Undefined for a bare repository. */
  readonly mainRoot?: string;
}

export function linkedWorktreeOf({ id, checkout }: Workspace): Worktree | undefined {
  if (checkout?.kind !== "linked") return undefined;
  const { root, adminDir, token = id } = checkout;
  const commonDir = checkoutAt(root)?.commonDir ?? (adminDir && dirname(dirname(adminDir)));
  const mainRoot = commonDir && basename(commonDir) === ".git" ? realPath(dirname(commonDir)) : undefined;
  return { root, token, suffix: sha256(token).slice(0, 8), commonDir, mainRoot };
}

/** The same place in the main checkout. */
export function inMainCheckout({ root, mainRoot }: Worktree, path: string): string | undefined {
  return mainRoot && join(mainRoot, relative(root, path));
}

/** The root of the checkout that owns what all of a repository's checkouts share. A bare repository may have to stand for itself. */
export function mainCheckoutOf({ commonDir, mainRoot }: Worktree): string | undefined {
  if (commonDir === undefined || !isBare(commonDir)) return mainRoot ?? commonDir;
  const main = linkedWorktrees(commonDir).flatMap((one) => checkoutAt(one) ?? []).find(standsForMain);
  return realPath(main?.root ?? commonDir);
}
