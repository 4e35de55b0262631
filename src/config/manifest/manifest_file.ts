// Finds and reads a manifest's file, without validating it.
import { basename, dirname, join, resolve } from "node:path";
import { attempt, BosnError, messageOf } from "../../base/errors.ts";
import { KIB } from "../../base/units.ts";
import { exists, ifExists } from "../../base/platform/files.ts";
import { isTable, parseToml, readTomlText, type TomlFormat } from "../../base/platform/toml_file.ts";

export const MANIFEST_NAME = "bosn.toml";
export const MANIFEST_FORMAT: TomlFormat = { code: "manifest.invalid", limitBytes: 256 * KIB };

export interface ManifestLocation {
  readonly path: string;
  /** The root of a linked worktree that has no manifest, and uses this one from another checkout. */
  readonly borrowedBy?: string;
}

/** `directory`, then each of its ancestors. */
export function* upFrom(directory: string): Generator<string> {
  for (let current = directory, last = ""; current !== last; last = current, current = dirname(current)) yield current;
}

/** The file that `--manifest` names, or else the first bosn.toml from `cwd` upwards. */
export function findManifest(cwd: string, named: string | undefined): string | undefined {
  try {
    if (named === undefined) {
      return upFrom(cwd).map((directory) => join(directory, MANIFEST_NAME))
        .find(exists);
    }
    const path = resolve(cwd, named);
    return ifExists(() => Deno.statSync(path))?.isDirectory ? join(path, MANIFEST_NAME) : path;
  } catch (error) {
    throw new BosnError(
      "manifest.invalid",
      `Cannot look for a manifest: ${messageOf(error)}`,
      "Check the permissions.",
    );
  }
}

export function readManifestText(path: string): string {
  const text = readTomlText(path, MANIFEST_FORMAT);
  if (text !== undefined) return text;
  throw new BosnError(
    "manifest.missing",
    `${path} does not exist.`,
    "Point --manifest at a manifest or its directory.",
  );
}

/** Without validating the rest: a mistake elsewhere in the file must not turn a task's name into a verb. */
export function declaredTaskNames(cwd: string, named: string | undefined): string[] {
  const path = findManifest(cwd, named);
  if (path === undefined || isDevContainerFile(path)) return [];
  const { task } = parseToml(path, readManifestText(path), MANIFEST_FORMAT);
  return isTable(task) ? Object.keys(task) : [];
}

export function isDevContainerFile(path: string): boolean {
  return path.endsWith("devcontainer.json");
}

/** Where a folder has several, each in a directory of its own, `--manifest` must choose. */
export function devContainerIn(folder: string): string | undefined {
  const usual = [".devcontainer/devcontainer.json", ".devcontainer.json"].map((name) => join(folder, name)).find(
    exists,
  );
  if (usual) return usual;
  const all = (attempt(() => [...Deno.readDirSync(join(folder, ".devcontainer"))]) ?? [])
    .map(({ name }) => join(folder, ".devcontainer", name, "devcontainer.json")).filter(exists);
  return all.length === 1 ? all[0] : undefined;
}

export function folderOfDevContainer(path: string): string {
  const holder = [dirname(path), dirname(dirname(path))].find((directory) => basename(directory) === ".devcontainer");
  return dirname(holder ?? path);
}
