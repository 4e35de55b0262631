// Reads git's own files rather than running git, which may be missing and costs a process on every command.
import { basename, dirname, join, relative, resolve, sep } from "node:path";
import { attempt } from "../../base/errors.ts";
import { upFrom } from "../../config/manifest/manifest_file.ts";

export interface Checkout {
  readonly root: string;
  /** Git's directory for this checkout alone. */
  readonly adminDir: string;
  /** Whether it is a linked worktree, even one whose repository has moved away. */
  readonly linked: boolean;
  /** Shared by all the worktrees of the repository. */
  readonly commonDir: string;
  /** For a linked worktree, the three pointers that tie it to its repository, as git wrote them. */
  readonly link?: {
    /** From the worktree to its entry in the common directory. */
    readonly toEntry: string;
    /** From the entry to the common directory. */
    readonly toCommon: string;
    /** From the entry back to the worktree's `.git` file. */
    readonly toWorktree: string;
  };
}

export function pointerIn(path: string): string | undefined {
  return attempt(() => Deno.readTextFileSync(path).replace(/\r?\n$/, ""));
}

/** The checkout whose root is exactly `root`. */
export function checkoutAt(root: string): Checkout | undefined {
  const dotGit = join(root, ".git");
  const info = attempt(() => Deno.statSync(dotGit));
  if (!info?.isFile) return info && { root, adminDir: dotGit, linked: false, commonDir: dotGit };
  const toEntry = /^gitdir: (.+)/s.exec(pointerIn(dotGit) ?? "")?.[1];
  if (toEntry === undefined) return undefined;
  const entry = resolve(root, toEntry);
  const toCommon = pointerIn(join(entry, "commondir"));
  const toWorktree = pointerIn(join(entry, "gitdir"));
  // A submodule has a `.git` file too, but its directory is a whole repository.
  if (toCommon === undefined || toWorktree === undefined) {
    const linked = basename(dirname(entry)) === "worktrees" && pointerIn(join(entry, "HEAD")) === undefined;
    return { root, adminDir: entry, linked, commonDir: entry };
  }
  const link = { toEntry, toCommon, toWorktree };
  return { root, adminDir: entry, linked: true, commonDir: resolve(entry, toCommon), link };
}

/** The nearest, which may be a submodule. A home directory that is a repository covers none of the directories below it. */
export function checkoutAround(directory: string): Checkout | undefined {
  const checkout = upFrom(directory).map(checkoutAt).find((found) => found !== undefined);
  return checkout && checkout.root !== directory && isHome(checkout.root) ? undefined : checkout;
}

function isHome(directory: string): boolean {
  const home = Deno.env.get("HOME") || Deno.env.get("USERPROFILE");
  return home !== undefined && attempt(() => Deno.realPathSync(home) === Deno.realPathSync(directory)) === true;
}

/** The branch that is checked out, or the start of the commit if none is. */
export function branchOf(adminDir: string): string | undefined {
  const head = pointerIn(join(adminDir, "HEAD"));
  return head?.startsWith("ref: ") ? head.replace(/^ref: (refs\/heads\/)?/, "") : head?.slice(0, 8);
}

/** The branch of the checkout that holds the directory. Null outside git. */
export function branchAt(directory: string): string | null {
  const adminDir = owningCheckout(directory)?.adminDir;
  return (adminDir && branchOf(adminDir)) ?? null;
}

export function isBare(commonDir: string): boolean {
  return /^\s*bare\s*=\s*(true|yes|on|1)\s*$/im.test(pointerIn(join(commonDir, "config")) ?? "");
}

/** Whether it is a bare repository's worktree that has the default branch, or is named after that branch. */
export function standsForMain({ link, adminDir, commonDir }: Checkout): boolean {
  if (!link || !isBare(commonDir)) return false;
  const defaultBranch = branchOf(commonDir);
  return branchOf(adminDir) === defaultBranch || basename(adminDir) === defaultBranch;
}

/** The checkout that a directory is part of. A submodule is part of its superproject. */
export function owningCheckout(directory: string): Checkout | undefined {
  const inner = checkoutAround(directory);
  if (!inner || inner.linked || dirname(inner.root) === inner.root) return inner;
  const outer = checkoutAround(dirname(inner.root));
  return outer && isSubmodule(inner, outer) ? owningCheckout(outer.root) : inner;
}

/** A submodule that was cloned before it was added keeps its own `.git`, so only `.gitmodules` tells. */
function isSubmodule(inner: Checkout, outer: Checkout): boolean {
  if (inner.adminDir.startsWith(join(outer.adminDir, "modules") + sep)) return true;
  const listed = pointerIn(join(outer.root, ".gitmodules"))?.matchAll(/^\s*path\s*=\s*"?(.*?)"?\s*$/gm);
  return listed?.some(([, path]) => path === relative(outer.root, inner.root).replaceAll(sep, "/")) ?? false;
}

/** Where git says that the worktree with this directory of its own is now. */
export function worktreeOf(adminDir: string): string | undefined {
  const pointer = pointerIn(join(adminDir, "gitdir"));
  return pointer === undefined ? undefined : dirname(resolve(adminDir, pointer));
}

/** The roots of a repository's linked worktrees, whether or not they still exist. */
export function linkedWorktrees(commonDir: string): string[] {
  const entries = attempt(() => [...Deno.readDirSync(join(commonDir, "worktrees"))]) ?? [];
  return entries.flatMap(({ name }) => worktreeOf(join(commonDir, "worktrees", name)) ?? []).sort();
}
