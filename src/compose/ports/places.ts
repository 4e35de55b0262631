// Checkouts as the router knows them: by marks that it can read without the registry, and that survive a move.
import * as v from "valibot";
import { inodeOf, seeCheckout } from "../../store/scope/checkout_identity.ts";
import { owningCheckout } from "../../store/scope/git.ts";
import { realPath } from "../../store/scope/workspace.ts";

const DIRECTORY = v.object({ path: v.string(), inode: v.optional(v.string()) });
type Directory = v.InferOutput<typeof DIRECTORY>;

export const PLACE = v.object({
  root: DIRECTORY,
  /** Git's directory for the whole repository. */
  repository: DIRECTORY,
  /** Whether it is the main checkout, or stands for it in a bare repository. */
  isMain: v.boolean(),
  /** A linked worktree's token. */
  token: v.optional(v.string()),
});
/** One checkout of a repository. */
export type Place = Readonly<v.InferOutput<typeof PLACE>>;

/** The checkout that holds a directory. `orphan` is a linked worktree whose repository cannot be found. */
export function placeAround(directory: string): Place | "orphan" | undefined {
  const checkout = owningCheckout(directory);
  if (!checkout) return undefined;
  if (checkout.linked && !checkout.link) return "orphan";
  const { root, inode, token, standsForMain = false } = seeCheckout(directory);
  const commonDir = realPath(checkout.commonDir);
  return {
    root: { path: root, inode },
    repository: { path: commonDir, inode: inodeOf(commonDir) },
    isMain: !checkout.linked || standsForMain,
    token,
  };
}

function isSameDirectory(a: Directory, b: Directory): boolean {
  return a.path === b.path || (a.inode !== undefined && a.inode === b.inode);
}

export function isSameRepository(a: Place, b: Place): boolean {
  return isSameDirectory(a.repository, b.repository);
}

/** A worktree that is added at the path of a deleted one has another token, or none yet. */
export function isSamePlace(a: Place, b: Place): boolean {
  return a.token === b.token && (a.token !== undefined || isSameDirectory(a.root, b.root));
}
