// Whether the directory of a Compose project that bosn did not see being made has been deleted. No device was recorded
// for it, so it could as well be on a disk that is unplugged.
import { dirname, isAbsolute, join } from "node:path";
import { SECOND } from "../../base/clock.ts";
import { attempt } from "../../base/errors.ts";
import { upFrom } from "../../config/manifest/manifest_file.ts";
import { checkoutAround, pointerIn, worktreeOf } from "../../store/scope/git.ts";
import { locate, pathBelow } from "../../store/scope/workspace.ts";

import { spawnSync } from "node:child_process";

export type DirectoryState = "present" | "gone" | "unknown";

/** The directories whose entries are disks. */
const MOUNT_PLACE = /^\/(mnt|Volumes|(run\/)?media(\/[^/]+)?)?$/;

export interface Surroundings {
  readonly exists: boolean;
  readonly parent: "missing" | "empty" | "filled";
  /** The directory is in an unlocked worktree that git knows and cannot find. */
  readonly inMissingWorktree: boolean;
}

/** Whether any branch of the checkout around a missing directory has that directory. If git cannot say, one may. */
function isOnAnotherBranch(directory: string): boolean {
  const nearest = upFrom(directory).find((ancestor) => locate(ancestor)?.exists);
  const root = nearest === undefined ? undefined : checkoutAround(nearest)?.root;
  if (root === undefined) return false;
  const git = (args: string[], input?: string): string | undefined => {
    const { status, stdout } = spawnSync("git", ["-C", root, ...args], {
      input,
      encoding: "utf8",
      timeout: 10 * SECOND,
    });
    return status === 0 ? stdout : undefined;
  };
  const commits = git(["for-each-ref", "--format=%(objectname)", "refs/heads", "refs/remotes", "refs/stash"])?.match(
    /\w+/g,
  );
  const questions = commits?.map((commit) => `${commit}:${pathBelow(root, directory)}\n`).join("");
  const answers = questions === undefined ? undefined : git(["cat-file", "--batch-check=%(objecttype)"], questions);
  return commits !== null && (answers === undefined || /^tree$/m.test(answers));
}

export function directoryState(directory: string, { exists, parent, inMissingWorktree }: Surroundings): DirectoryState {
  if (exists) return "present";
  if (MOUNT_PLACE.test(dirname(directory))) return "unknown";
  if (parent === "filled") return "gone";
  // Git cannot find a worktree on an unplugged disk either.
  const onRemovable = /^\/(mnt|Volumes|(run\/)?media)\//.test(directory);
  return inMissingWorktree && !onRemovable ? "gone" : "unknown";
}

/** The repositories around some directories, and what their worktrees tell of others. */
export class Repositories {
  /** The roots of their checkouts that exist. */
  readonly checkouts: readonly string[];
  readonly #missing: readonly string[];

  constructor(directories: readonly string[]) {
    const around = directories.filter(isAbsolute).flatMap((directory) => {
      const nearest = upFrom(directory).find((ancestor) => locate(ancestor)?.exists);
      return (nearest && checkoutAround(nearest)) || [];
    });
    const commonDirs = [...new Set(around.map(({ commonDir }) => commonDir))];
    const entries = commonDirs.flatMap((commonDir) =>
      (attempt(() => [...Deno.readDirSync(join(commonDir, "worktrees"))]) ?? []).map(({ name }) =>
        join(commonDir, "worktrees", name)
      )
    );
    const linked = entries.flatMap((entry) => {
      const root = worktreeOf(entry);
      return root === undefined
        ? []
        : [{ root, exists: locate(root)?.exists, locked: pointerIn(join(entry, "locked")) !== undefined }];
    });
    this.checkouts = [...commonDirs.map(dirname), ...linked.filter(({ exists }) => exists).map(({ root }) => root)];
    this.#missing = linked.filter(({ exists, locked }) => exists === false && !locked).map(({ root }) => root);
  }

  stateOf(directory: string): DirectoryState {
    const found = isAbsolute(directory) ? locate(directory) : null;
    if (!found) return "unknown";
    if (!found.exists && isOnAnotherBranch(directory)) return "unknown";
    const siblings = attempt(() => [...Deno.readDirSync(dirname(directory))].length);
    return directoryState(directory, {
      exists: found.exists,
      parent: siblings === undefined ? "missing" : siblings === 0 ? "empty" : "filled",
      inMissingWorktree: this.#missing.some((root) => pathBelow(root, directory) !== undefined),
    });
  }
}
