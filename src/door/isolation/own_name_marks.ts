// Marks the directories whose Compose project bosn has renamed or isolated. There the real Docker would act on another
// checkout's objects. The marks are plain files, so that a shim can find them when bosn itself cannot run.

import { resolve } from "node:path";
import { attempt } from "../../base/errors.ts";
import { exists, namesIn, replaceFile } from "../../base/platform/files.ts";
import type { StatePaths } from "../../base/platform/state_paths.ts";

export const OWN_NAME_MARK = ".project";

/** `project` is the name that Compose must be given there. It is empty for the rest of an isolated worktree. */
export function markOwnNames({ ownNames }: StatePaths, directory: string, project: string): void {
  const path = `${ownNames}${directory}/${OWN_NAME_MARK}`;
  if (attempt(() => Deno.readTextFileSync(path)) === `${project}\n`) return;
  attempt(() => {
    Deno.mkdirSync(ownNames + directory, { recursive: true });
    replaceFile(path, `${project}\n`);
  });
}

export function unmarkOwnNames({ ownNames }: StatePaths, directory: string): void {
  attempt(() => Deno.removeSync(`${ownNames}${directory}/${OWN_NAME_MARK}`));
}

/** The nearest mark at or above the directory, within its checkout. */
export function findOwnNames({ ownNames }: StatePaths, start: string): { readonly project: string } | undefined {
  for (let directory = start; directory !== ""; directory = directory.slice(0, directory.lastIndexOf("/"))) {
    const project = attempt(() => Deno.readTextFileSync(`${ownNames}${directory}/${OWN_NAME_MARK}`).trim());
    if (project !== undefined) return { project };
    if (!exists(`${directory}/.git`)) continue;
    // A worktree that was moved is still known by git's directory for it.
    const adminDir = attempt(() => /^gitdir: (.*)/.exec(Deno.readTextFileSync(`${directory}/.git`))?.[1]);
    const isMarked = adminDir && exists(`${ownNames}${resolve(directory, adminDir)}/${OWN_NAME_MARK}`);
    return isMarked ? { project: "" } : undefined;
  }
}

/** Deletes the marks of directories that no longer exist. */
export function forgetOwnNames(paths: StatePaths, directory: string = ""): void {
  for (const name of namesIn(paths.ownNames + directory).filter((one) => one !== OWN_NAME_MARK)) {
    const below = `${directory}/${name}`;
    if (exists(below)) forgetOwnNames(paths, below);
    else attempt(() => Deno.removeSync(paths.ownNames + below, { recursive: true }));
  }
}
