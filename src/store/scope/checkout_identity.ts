// Tells a checkout from another at the same path, and finds one that has moved.
//
// A linked worktree is known by a random token in git's directory for it. `git worktree move` keeps that directory, and
// a new worktree gets an empty one. A main checkout is known by its path, so a fresh clone keeps what the last one had.
// Any checkout is also found again by the inode of its root after a rename, and that outranks the path.
import { dirname, join, relative } from "node:path";
import { attempt } from "../../base/errors.ts";
import { randomHex } from "../../base/text.ts";
import { upFrom } from "../../config/manifest/manifest_file.ts";
import { exists, ifExists, replaceFile } from "../../base/platform/files.ts";
import type { CheckoutIdentity, Workspace } from "../registry/workspaces.ts";
import { type Checkout, checkoutAt, owningCheckout, pointerIn, standsForMain, worktreeOf } from "./git.ts";
import { isGone, locate, pathBelow, realPath } from "./workspace.ts";

/** A checkout as it is now. `tokenMissing` is set when it surely has no token, and not when that cannot be read. */
export interface SeenCheckout extends CheckoutIdentity {
  readonly tokenMissing?: boolean;
}

const TOKEN_FILE = "bosn-id";
/** A rename is looked for among a directory's siblings, unless it has more than this. */
const MOST_SIBLINGS = 2000;

/** Inodes are reused, so one says nothing without its birth time. */
export function inodeOf(path: string): string | undefined {
  const info = attempt(() => Deno.lstatSync(path));
  return info?.isDirectory && info.ino && info.birthtime?.getTime()
    ? `${info.ino}@${info.birthtime.getTime()}`
    : undefined;
}

function identityOf(root: string, checkout: Checkout | undefined): SeenCheckout {
  const inode = inodeOf(root);
  if (!checkout?.linked) return { root, kind: checkout ? "main" : "directory", inode };
  const { adminDir } = checkout;
  const listedAt = worktreeOf(adminDir);
  // A copy of a worktree points at the original's directory, whose token is not its own while the original exists.
  const isCopy = listedAt === undefined || (realPath(listedAt) !== root && locate(listedAt)?.exists !== false);
  if (isCopy) return { root, kind: "linked", inode };
  const text = attempt(() => ifExists(() => Deno.readTextFileSync(join(adminDir, TOKEN_FILE))) ?? "");
  const token = /^[0-9a-f]{16}$/.exec(text?.trim() ?? "")?.[0];
  const role = standsForMain(checkout) ? { standsForMain: true } : {};
  return { root, kind: "linked", inode, adminDir, token, ...role, ...text === "" ? { tokenMissing: true } : {} };
}

/** The checkout that holds an existing directory, whose links are resolved. */
export function seeCheckout(directory: string): SeenCheckout {
  const checkout = owningCheckout(directory);
  return identityOf(checkout?.root ?? directory, checkout);
}

/** Gives a linked worktree its token. One that cannot take it is known by its path alone. */
export function withToken(seen: SeenCheckout): SeenCheckout {
  const { tokenMissing, ...checkout } = seen;
  const { adminDir } = checkout;
  if (!tokenMissing || adminDir === undefined) return seen;
  const token = randomHex(8);
  return attempt(() => (replaceFile(join(adminDir, TOKEN_FILE), `${token}\n`), { ...checkout, token })) ?? seen;
}

/** Whether what is at a checkout's path is that checkout. `unsure`: it is, unless it is found to have moved on. */
export function compareCheckouts(known: CheckoutIdentity, seen: SeenCheckout): "same" | "other" | "unsure" {
  if (known.displaced) return sharesIdentity(known, seen) ? "same" : "other";
  const underKnownRoot = pathBelow(known.root, seen.root) !== undefined;
  if (known.kind !== "directory" && (seen.kind === "directory" || !underKnownRoot)) return "unsure";
  // `git init` can make a repository of a worktree's very directory.
  const isSameDirectory = known.inode !== undefined && known.inode === seen.inode;
  if (known.kind === "linked" && seen.kind === "main" && isSameDirectory) return "same";
  if ((known.kind === "linked") !== (seen.kind === "linked")) return "other";
  if (known.kind !== "linked") return known.inode === seen.inode ? "same" : "unsure";
  const hasOtherToken = seen.tokenMissing || (seen.token !== undefined && seen.token !== known.token);
  return known.token !== undefined && hasOtherToken ? "other" : "same";
}

function sharesIdentity(known: CheckoutIdentity, seen: CheckoutIdentity): boolean {
  if (known.token !== undefined && seen.token !== undefined) return known.token === seen.token;
  return known.inode !== undefined && known.inode === seen.inode;
}

function compareAtPath(known: CheckoutIdentity): ReturnType<typeof compareCheckouts> {
  return attempt(() => Deno.statSync(known.root)) ? compareCheckouts(known, seeCheckout(known.root)) : "unsure";
}

/** Whether git still lists a linked worktree. `unknown` if its repository cannot be found either. */
export function listingOf({ adminDir, token }: CheckoutIdentity): "listed" | "locked" | "unlisted" | "unknown" {
  if (adminDir === undefined || !exists(join(adminDir, "../../HEAD"))) return "unknown";
  const hasOtherToken = token !== undefined && pointerIn(join(adminDir, TOKEN_FILE)) !== token;
  if (!exists(adminDir) || hasOtherToken) return "unlisted";
  return exists(join(adminDir, "locked")) ? "locked" : "listed";
}

/** A copy has the token too, so the original must have left. */
export function hasMovedTo(known: CheckoutIdentity, seen: CheckoutIdentity): boolean {
  return known.root !== seen.root && sharesIdentity(known, seen) && compareAtPath(known) !== "same";
}

/** Finds where checkouts are now. It caches directory listings, so make a new one for each search. */
export class CheckoutFinder {
  readonly #siblings = new Map<string, readonly string[]>();
  readonly #inodes = new Map<string, string | undefined>();

  /** The root of the workspace's checkout. Undefined only if it is surely deleted, and not on an unplugged disk. */
  rootOf({ directory, device, checkout }: Workspace): string | undefined {
    if (!checkout) return isGone(directory, device) ? undefined : directory;
    const { root } = checkout;
    const atPath = compareAtPath(checkout);
    if (atPath === "same") return root;
    const moved = this.#movedRoot(checkout);
    if (moved !== undefined) return moved;
    if (atPath === "other" || checkout.displaced) return undefined;
    const listing = listingOf(checkout);
    // Git cannot delete the files that a container wrote as root, so a removed worktree may leave its directory behind.
    const isRemnant = listing === "unlisted" && locate(root)?.exists === true && !exists(join(root, ".git"));
    return isRemnant || (listing !== "locked" && isGone(root, device)) ? undefined : root;
  }

  #movedRoot(known: CheckoutIdentity): string | undefined {
    const listedAt = known.adminDir && worktreeOf(known.adminDir);
    const listed = listedAt ? realPath(listedAt) : undefined;
    if (listed && hasMovedTo(known, identityOf(listed, checkoutAt(listed)))) return listed;
    if (known.inode === undefined) return undefined;
    // The root itself was renamed, or the highest directory above it that is missing.
    const renamed = [...upFrom(known.root)].findLast((path) => !attempt(() => Deno.statSync(path))) ?? known.root;
    return this.#siblingsOf(renamed).map((sibling) => join(sibling, relative(renamed, known.root)))
      .find((root) => root !== known.root && this.#inodeOf(root) === known.inode);
  }

  #siblingsOf(path: string): readonly string[] {
    const parent = dirname(path);
    return this.#siblings.getOrInsertComputed(parent, () => {
      const entries = attempt(() => Iterator.from(Deno.readDirSync(parent)).take(MOST_SIBLINGS).toArray()) ?? [];
      return entries.filter(({ isDirectory }) => isDirectory).map(({ name }) => join(parent, name));
    });
  }

  #inodeOf(path: string): string | undefined {
    return this.#inodes.getOrInsertComputed(path, inodeOf);
  }
}
