// Reads git's own files rather than running git, which may be missing and costs a process on every command.
import { dirname, join, resolve } from "node:path";
import { upFrom } from "../config/manifest_file.ts";

export interface Checkout {
  readonly root: string;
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

/** What cannot be read is, for our purposes, not a repository. */
function attempt<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

function pointerIn(path: string): string | undefined {
  return attempt(() => Deno.readTextFileSync(path).replace(/\r?\n$/, ""));
}

/** The checkout whose root is exactly `root`. */
export function checkoutAt(root: string): Checkout | undefined {
  const dotGit = join(root, ".git");
  const info = attempt(() => Deno.statSync(dotGit));
  if (!info?.isFile) return info && { root, commonDir: dotGit };
  const toEntry = /^gitdir: (.+)/s.exec(pointerIn(dotGit) ?? "")?.[1];
  if (toEntry === undefined) return undefined;
  const entry = resolve(root, toEntry);
  const [toCommon, toWorktree] = [pointerIn(join(entry, "commondir")), pointerIn(join(entry, "gitdir"))];
  // A submodule has a `.git` file too, but its directory is a whole repository.
  if (toCommon === undefined || toWorktree === undefined) return { root, commonDir: entry };
  return { root, commonDir: resolve(entry, toCommon), link: { toEntry, toCommon, toWorktree } };
}

export function checkoutAround(directory: string): Checkout | undefined {
  return upFrom(directory).map(checkoutAt).find((checkout) => checkout !== undefined);
}

/** The roots of a repository's linked worktrees, whether or not they still exist. */
export function linkedWorktrees(commonDir: string): string[] {
  const entries = attempt(() => [...Deno.readDirSync(join(commonDir, "worktrees"))]) ?? [];
  return entries.flatMap(({ name }) => {
    const pointer = pointerIn(join(commonDir, "worktrees", name, "gitdir"));
    return pointer === undefined ? [] : [dirname(resolve(commonDir, "worktrees", name, pointer))];
  }).sort();
}
