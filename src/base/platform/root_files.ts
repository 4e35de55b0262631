// A program that runs as root must not come from files that another user can change.
import { dirname, join } from "node:path";
import { BosnError } from "../errors.ts";
import { ifExists } from "./files.ts";

const STICKY = 0o1000;

/** Whether a user other than root can change the file or, in a directory, replace what root has there. */
export function isOpenToOthers(
  { uid, gid, mode, isDirectory, isSymlink }: Deno.FileInfo,
  isAncestor: boolean,
): boolean {
  const bits = mode ?? 0;
  if (uid !== 0) return true;
  if (isSymlink || (isAncestor && isDirectory && (bits & STICKY) !== 0)) return false;
  return (bits & 0o002) !== 0 || ((bits & 0o020) !== 0 && gid !== 0);
}

function* above(path: string): Generator<string> {
  for (let directory = path; directory !== dirname(directory);) yield directory = dirname(directory);
}

function firstOpen(path: string, isWhole: boolean): string | undefined {
  const info = ifExists(() => Deno.lstatSync(path));
  if (!info) return undefined;
  if (isOpenToOthers(info, false)) return path;
  if (!isWhole || !info.isDirectory) return undefined;
  for (const { name } of Deno.readDirSync(path)) {
    const open = firstOpen(join(path, name), true);
    if (open !== undefined) return open;
  }
}

/** Checks each path and the directories above it, by its name and by its links' targets. Of `trees`, all that is in them too. */
export function requireRootsOwn({ paths, trees }: { paths: readonly string[]; trees: readonly string[] }): void {
  const spellings = (path: string): string[] => [path, ifExists(() => Deno.realPathSync(path)) ?? path];
  for (const path of new Set([...paths, ...trees].flatMap(spellings))) {
    const openAbove = above(path).find((directory) => {
      const info = ifExists(() => Deno.lstatSync(directory));
      return info !== undefined && isOpenToOthers(info, true);
    });
    const open = openAbove ?? firstOpen(path, trees.flatMap(spellings).includes(path));
    if (open === undefined) continue;
    throw new BosnError(
      "enable.unsafe",
      `bosn would run as root from ${path}, and another user can change ${open}.`,
      "Install bosn as root, as in /usr/local/bin, and run it with `sudo -H`.",
    );
  }
}
