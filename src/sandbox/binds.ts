// Which host paths a sandbox sees, and where.
import { join, posix, resolve } from "node:path";
import { BosnError, messageOf } from "../base/errors.ts";
import type { Mount } from "../config/manifest/stack.ts";
import { ifExists } from "../base/platform/files.ts";
import { type Checkout, checkoutAt } from "../store/scope/git.ts";

export interface Bind {
  /** With links resolved. */
  readonly source: string;
  readonly target: string;
  readonly readonly: boolean;
  /** A bind shows the inode it started with, so a path that was deleted and made again needs a new container. */
  readonly inode: string;
}

/** Where a host directory goes when it keeps its own path. A Linux path has no drive: `C:\a` becomes `/c/a`. */
export function ownPathInside(path: string): string {
  if (path.startsWith("/")) return path;
  return posix.join("/", path.replaceAll("\\", "/").replace(/^([a-z]):/i, (_, drive: string) => drive.toLowerCase()));
}

export function bindOf(path: string, target: string, readonly: boolean): Bind | undefined {
  return ifExists(() => {
    const source = Deno.realPathSync(path);
    const { ino, birthtime } = Deno.statSync(source);
    return { source, target, readonly, inode: `${ino}@${birthtime?.getTime()}` };
  });
}

export function declaredBinds(mounts: readonly Omit<Mount, "source">[]): Bind[] {
  return mounts.map(({ name, hostPath, destination, readonly }) => {
    let problem = "does not exist";
    try {
      const bind = bindOf(hostPath, destination, readonly);
      if (bind) return bind;
    } catch (error) {
      problem = `cannot be read: ${messageOf(error)}`;
    }
    throw new BosnError(
      "mount.missing",
      `The source of the mount "${name}", ${hostPath}, ${problem}.`,
      `Create it, or correct mounts.${name}.source.`,
    );
  });
}

/** What git needs beside the declared binds. A target that is declared already is left as the user has it. */
export function gitBinds(declared: readonly Bind[]): Bind[] {
  const wanted = declared.flatMap((bind) => {
    const checkout = checkoutAt(bind.source);
    return checkout ? bindsForCheckout(checkout, bind) : [];
  });
  const taken = new Set(declared.map(({ target }) => target));
  return wanted.filter((bind): bind is Bind =>
    bind !== undefined && !taken.has(bind.target) && !!taken.add(bind.target)
  );
}

/**
 * Inside, the other worktrees' directories are missing, so `git worktree prune` and `git gc` would delete their
 * entries. Those are therefore read-only, whichever worktree is mounted.
 */
function bindsForCheckout({ root, commonDir, link }: Checkout, { target, readonly }: Bind): (Bind | undefined)[] {
  const entries = join(commonDir, "worktrees");
  if (!link) {
    const inTree = commonDir === join(root, ".git") && !readonly;
    return inTree ? [bindOf(entries, posix.join(target, ".git/worktrees"), true)] : [];
  }
  // No mount can make Linux's git follow a pointer such as C:/repo/.git.
  if (Object.values(link).some((pointer) => /^[a-z]:[\\/]/i.test(pointer))) return [];
  const entry = posix.resolve(target, link.toEntry);
  const common = posix.resolve(entry, link.toCommon);
  const pointer = posix.resolve(entry, link.toWorktree);
  return [
    bindOf(commonDir, common, readonly),
    bindOf(entries, posix.join(common, "worktrees"), true),
    bindOf(resolve(root, link.toEntry), entry, readonly),
    // The worktree's entry in git's directory stays writable, so git must find the worktree where that entry says.
    bindOf(join(root, ".git"), pointer, true),
  ];
}
