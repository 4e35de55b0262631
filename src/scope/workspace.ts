import { dirname, isAbsolute, relative, resolve, sep } from "node:path";
import { findManifest, upFrom } from "../config/manifest_file.ts";
import { ifExists } from "../platform/files.ts";
import { checkoutAround } from "./git.ts";

/** The manifest's directory; with no manifest, the git worktree's root, else the current directory. */
export function workspaceOf(cwd: string, manifest: string | undefined): string {
  // A workspace that is already deleted can still be named, to declare it done.
  if (manifest !== undefined && !ifExists(() => Deno.statSync(resolve(cwd, manifest)))) {
    const path = resolve(cwd, manifest);
    return realPath(path.endsWith(".toml") ? dirname(path) : path);
  }
  const path = findManifest(cwd, manifest);
  return realPath(path === undefined ? checkoutAround(cwd)?.root ?? cwd : dirname(path));
}

/** With links resolved as far as the path exists. */
export function realPath(path: string): string {
  for (const ancestor of upFrom(path)) {
    const real = ifExists(() => Deno.realPathSync(ancestor));
    if (real !== undefined) return resolve(real, relative(ancestor, path));
  }
  return path;
}

/** The slash-separated way from `root` down to `path`: empty for `root` itself, undefined if `path` is outside it. */
export function pathBelow(root: string, path: string): string | undefined {
  const way = relative(root, path);
  return way === ".." || way.startsWith(`..${sep}`) || isAbsolute(way) ? undefined : way.replaceAll(sep, "/");
}

/** The device that a directory, or its nearest ancestor that exists, is on. Null if that cannot be told. */
export function locate(directory: string): { exists: boolean; device: string } | null {
  try {
    for (const ancestor of upFrom(directory)) {
      const info = ifExists(() => Deno.statSync(ancestor));
      if (info) return { exists: ancestor === directory, device: String(info.dev) };
    }
  } catch {
    // Refused or failing: not knowing is not the same as gone.
  }
  return null;
}

/** A directory on an unplugged disk is missing too, but then what is left of its path is on another device. */
export function isGone(workspace: string, recordedDevice: string | null): boolean {
  const found = locate(workspace);
  return found !== null && !found.exists && found.device === recordedDevice;
}
