// Decides which manifest and which workspace a directory belongs to.
import { dirname, isAbsolute, relative, resolve, sep } from "node:path";
import { BosnError } from "../../base/errors.ts";
import {
  devContainerIn,
  findManifest,
  folderOfDevContainer,
  isDevContainerFile,
  MANIFEST_NAME,
  type ManifestLocation,
  upFrom,
} from "../../config/manifest/manifest_file.ts";
import { exists, ifExists } from "../../base/platform/files.ts";
import { checkoutAround, owningCheckout } from "./git.ts";

/** A linked worktree is a workspace of its own, so it takes only the text of another checkout's manifest. */
export function locateManifest(cwd: string, named: string | undefined): ManifestLocation | undefined {
  const path = findManifest(cwd, named);
  if (path === undefined || named !== undefined || dirname(path) === cwd) return path === undefined ? path : { path };
  const here = owningCheckout(cwd);
  if (!here?.linked || pathBelow(here.root, path) !== undefined) return { path };
  // After the main checkout is renamed, and until git repairs its links, the repository cannot be compared.
  const there = checkoutAround(dirname(path));
  const borrowed = there && (!here.link || realPath(there.commonDir) === realPath(here.commonDir));
  return borrowed ? { path, borrowedBy: realPath(here.root) } : { path };
}

export function requireManifest(cwd: string, named: string | undefined): ManifestLocation {
  const found = locateManifest(cwd, named);
  if (found && (named === undefined || exists(found.path))) return found;
  const start = named === undefined ? cwd : resolve(cwd, named);
  const root = named === undefined ? owningCheckout(cwd)?.root ?? cwd : start;
  const path = upFrom(start).filter((folder) => pathBelow(root, folder) !== undefined).map(devContainerIn).find(
    Boolean,
  );
  if (path !== undefined) return { path };
  if (found) return found;
  throw new BosnError(
    "manifest.missing",
    `There is no ${MANIFEST_NAME} in ${cwd} or above it.`,
    "Let `bosn init` write one, or use `bosn run --image IMAGE -- CMD`.",
  );
}

/** Where commands run: the manifest's directory; with no manifest, the git worktree's root, else `cwd`. */
export function workspaceOf(cwd: string, manifest: string | undefined): string {
  // A workspace that is already deleted can still be named, to declare it done.
  if (manifest !== undefined && !exists(resolve(cwd, manifest))) {
    const path = resolve(cwd, manifest);
    return realPath(path.endsWith(".toml") ? dirname(path) : path);
  }
  const found = locateManifest(cwd, manifest);
  if (found && isDevContainerFile(found.path)) return realPath(folderOfDevContainer(found.path));
  return realPath(found ? found.borrowedBy ?? dirname(found.path) : checkoutAround(cwd)?.root ?? cwd);
}

/** For the door and for `done`. Unless a manifest is named, it is never outside the checkout that holds `cwd`. */
export function workspaceInCheckout(cwd: string, manifest?: string): string {
  const directory = realPath(cwd);
  const checkout = manifest === undefined ? owningCheckout(directory) : undefined;
  if (!checkout) return workspaceOf(directory, manifest);
  const path = findManifest(directory, undefined);
  return path !== undefined && pathBelow(checkout.root, path) !== undefined ? dirname(path) : checkout.root;
}

/** With links resolved as far as the path exists. */
export function realPath(path: string): string {
  for (const ancestor of upFrom(path)) {
    const real = ifExists(() => Deno.realPathSync(ancestor));
    if (real !== undefined) return resolve(real, relative(ancestor, path));
  }
  return path;
}

/** The slash-separated path from `root` to `path`: empty for `root` itself, undefined if `path` is outside it. */
export function pathBelow(root: string, path: string): string | undefined {
  const subpath = relative(root, path);
  return subpath === ".." || subpath.startsWith(`..${sep}`) || isAbsolute(subpath)
    ? undefined
    : subpath.replaceAll(sep, "/");
}

/** The device that a directory, or its nearest ancestor that exists, is on. Null if that cannot be told. */
export function locate(directory: string): { exists: boolean; device: string } | null {
  try {
    for (const ancestor of upFrom(directory)) {
      const info = ifExists(() => Deno.statSync(ancestor));
      if (info) return { exists: ancestor === directory, device: String(info.dev) };
    }
  } catch {
    // An unreadable directory must not be taken for a deleted one.
  }
  return null;
}

/** A directory on an unplugged disk is missing too, but then what is left of its path is on another device. */
export function isGone(workspace: string, recordedDevice: string | null): boolean {
  const found = locate(workspace);
  return found !== null && !found.exists && found.device === recordedDevice;
}
