// Recognises what Python bosn made.
import * as v from "valibot";
import { BosnError, messageOf } from "../../base/errors.ts";
import type { EngineObject, Volume } from "../../engine/objects.ts";
import { bosnLabelsOf, ownLabels } from "../../model/labels.ts";
import { exists, ifExists } from "../../base/platform/files.ts";
import { below, type Host } from "../../base/platform/host.ts";
import { defaultStateDirectory, type StatePaths } from "../../base/platform/state_paths.ts";
import { Database } from "../registry/database.ts";
import { LEGACY_GENERATION } from "./legacy.ts";

const DATABASE = "registry.sqlite3";

/**
 * Reads Python bosn's registry id. Undefined if Python bosn has no database in the state directory or the default one.
 */
export function pythonRegistryId(host: Host, { root }: StatePaths): string | undefined {
  const path = [root, defaultStateDirectory(host)].map((directory) => below(host, directory, DATABASE))
    .find(exists);
  if (path === undefined) return undefined;
  try {
    return readId(host, path);
  } catch (error) {
    throw new BosnError(
      "adopt.failed",
      `Cannot read Python bosn's registry id from ${path}: ${
        messageOf(error instanceof BosnError ? error.cause ?? error : error)
      }`,
      "Move that file aside, so that its volumes are told by their labels, or name each with --transfer volume:NAME.",
    );
  }
}

/** Reads a copy, since even a reader creates and changes files beside a database in WAL mode. */
function readId(host: Host, path: string): string {
  const scratch = Deno.makeTempDirSync();
  try {
    const copy = below(host, scratch, DATABASE);
    ifExists(() => Deno.copyFileSync(`${path}-wal`, `${copy}-wal`));
    Deno.copyFileSync(path, copy);
    using database = new Database(copy, true);
    const [row] = database.all(v.object({ value: v.string() }), "SELECT value FROM meta WHERE key = 'registry_id'");
    if (!row) throw new Error("it has none");
    return row.value;
  } finally {
    Deno.removeSync(scratch, { recursive: true });
  }
}

export interface Identities {
  readonly ours: string | undefined;
  readonly python: string | undefined;
}

/** If Python bosn's registry id is unknown, its objects are those without the `name` label, which it never wrote. */
export function isPythons(object: EngineObject, { ours, python }: Identities): boolean {
  const registry = ownLabels(object)?.registry;
  if (registry === undefined || registry === ours) return false;
  return python === undefined ? bosnLabelsOf(object.labels)?.name === undefined : registry === python;
}

/** Python bosn's volumes that a command here would mount. `spec` volumes never match, since generations differ. */
export function warmPythonVolumes(volumes: readonly Volume[], identities: Identities): Volume[] {
  return volumes.filter((volume) => {
    const metadata = bosnLabelsOf(volume.labels);
    return isPythons(volume, identities) && (metadata?.scope === "machine" || metadata?.scope === "stack") &&
      metadata.generation !== LEGACY_GENERATION && !("com.docker.compose.project" in volume.labels);
  });
}
