// Reads devcontainer-lock.json, which pins each downloaded feature to a digest. bosn never writes that file.
import { basename, dirname, join } from "node:path";
import * as v from "valibot";
import { BosnError } from "../../base/errors.ts";
import { readTomlText } from "../../base/platform/toml_file.ts";
import { parseJsonc } from "../../config/manifest/devcontainer/jsonc.ts";
import { MANIFEST_FORMAT } from "../../config/manifest/manifest_file.ts";
import { currentId, shownId } from "./feature_source.ts";

export const DIGEST = v.pipe(v.string(), v.regex(/^sha256:[0-9a-f]{64}$/));
const LOCKFILE = v.object({ features: v.record(v.string(), v.object({ integrity: DIGEST })) });

export interface Lockfile {
  readonly name: string;
  /** The digest of a feature's manifest in a registry, or of its archive at a URL. Undefined if it is not listed. */
  readonly digestOf: (id: string) => string | undefined;
}

/** The lockfile beside a devcontainer.json. Undefined if there is none. A blank lockfile lists nothing. */
export function readLockfile(configPath: string): Lockfile | undefined {
  const name = `${basename(configPath).startsWith(".") ? "." : ""}devcontainer-lock.json`;
  const path = join(dirname(configPath), name);
  const text = readTomlText(path, MANIFEST_FORMAT);
  if (text === undefined) return undefined;
  if (text.trim() === "") return { name, digestOf: () => undefined };
  const parsed = v.safeParse(LOCKFILE, parseJsonc(path, text), { abortEarly: true });
  if (!parsed.success) {
    const id = parsed.issues[0].path?.[1]?.key;
    const problem = typeof id === "string"
      ? `the feature ${shownId(id)} needs an "integrity" of sha256: and 64 hexadecimal digits`
      : 'it needs a "features" object';
    throw new BosnError(
      "manifest.invalid",
      `${path}: ${problem}.`,
      "Restore the file, or write it again with `devcontainer upgrade`.",
    );
  }
  const keyOf = (id: string): string => id.includes("://") ? id : currentId(id).toLowerCase();
  const digests = new Map(Object.entries(parsed.output.features).map(([id, { integrity }]) => [keyOf(id), integrity]));
  return { name, digestOf: (id) => digests.get(keyOf(id)) };
}
