// Finds the features of a dev container, and puts them in the order of their installation.
import { createHash } from "node:crypto";
import { readdirSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { gunzipSync } from "node:zlib";
import { packTar, unpackTar } from "modern-tar/fs";
import { attempt, BosnError, hasCode, messageOf } from "../../base/errors.ts";
import { sha256 } from "../../base/hash.ts";
import { randomHex } from "../../base/text.ts";
import { parseJsonc, validated } from "../../config/manifest/devcontainer/jsonc.ts";
import { FEATURE, type FeatureFile } from "../../config/manifest/devcontainer/schema.ts";
import type { DevContainer } from "../../config/manifest/devcontainer/translate.ts";
import { readManifestText } from "../../config/manifest/manifest_file.ts";
import { exists } from "../../base/platform/files.ts";
import type { Host } from "../../base/platform/host.ts";
import { downloadFeature } from "./download.ts";
import { currentId, isLocalFeature, remoteSourceOf, shownId, unversioned, wantedFeatures } from "./feature_source.ts";
import { readLockfile } from "./lockfile.ts";

export interface Feature {
  /** Fit to be shown. */
  readonly id: string;
  readonly directory: string;
  readonly isLocal: boolean;
  /** The name of the lockfile, if there is one and it does not list this downloaded feature. */
  readonly missingFrom?: string;
  /** Of its files. */
  readonly hash: string;
  readonly file: FeatureFile;
  /** With its defaults. */
  readonly options: Readonly<Record<string, string>>;
}

export interface FeatureCache {
  readonly directory: string;
  /** Download again what a tag names now. */
  readonly refresh: boolean;
}

const MOST_FEATURES = 100;
const HASH_FILE = ".bosn-hash";

function hashOfFiles(directory: string): string {
  const hash = createHash("sha256");
  for (const name of readdirSync(directory, { recursive: true, encoding: "utf8" }).sort()) {
    const { isFile, mode } = Deno.statSync(join(directory, name));
    if (isFile) hash.update(`${name}\0${(mode ?? 0) & 0o100}\0`).update(Deno.readFileSync(join(directory, name)));
  }
  return hash.digest("hex");
}

async function downloaded(id: string, locked: string | undefined, host: Host, cache: FeatureCache): Promise<string> {
  const directory = join(cache.directory, sha256(locked ? `${id} ${locked}` : id).slice(0, 24));
  // What a digest names never changes.
  const refresh = cache.refresh && !locked;
  if (exists(directory) && !refresh) return directory;
  const archive = await downloadFeature(remoteSourceOf(id), locked, host);
  const partial = `${directory}.${randomHex(4)}`;
  try {
    await pipeline(Readable.from([archive[0] === 0x1f ? gunzipSync(archive) : archive]), unpackTar(partial));
    Deno.writeTextFileSync(join(partial, HASH_FILE), hashOfFiles(partial));
    if (refresh) attempt(() => Deno.removeSync(directory, { recursive: true }));
    // Another command may have been quicker.
    if (!exists(directory)) Deno.renameSync(partial, directory);
  } finally {
    attempt(() => Deno.removeSync(partial, { recursive: true }));
  }
  return directory;
}

export async function findFeatures(
  { config, source, variables }: DevContainer,
  host: Host,
  cache: FeatureCache,
): Promise<Feature[]> {
  const wanted = wantedFeatures(config.features);
  const lockfile = wanted.size === 0 ? undefined : readLockfile(source.path);
  const features: Feature[] = [];
  for (const [id, given] of wanted) {
    const locked = lockfile?.digestOf(id);
    try {
      if (features.length >= MOST_FEATURES) throw new Error(`there are over ${MOST_FEATURES} features`);
      const isLocal = isLocalFeature(id);
      const directory = isLocal ? resolve(dirname(source.path), id) : await downloaded(id, locked, host, cache);
      const path = join(directory, "devcontainer-feature.json");
      const file = validated(path, parseJsonc(path, readManifestText(path)), FEATURE, variables);
      const defaults = Object.fromEntries(Object.entries(file.options).map(([name, option]) => [name, option.default]));
      const hash = isLocal ? hashOfFiles(directory) : Deno.readTextFileSync(join(directory, HASH_FILE));
      const missingFrom = isLocal || locked ? undefined : lockfile?.name;
      features.push({
        id: shownId(currentId(id)),
        directory,
        isLocal,
        missingFrom,
        hash,
        file,
        options: { ...defaults, ...given },
      });
      for (const [needed, options] of wantedFeatures(file.dependsOn)) {
        if (!wanted.has(needed)) wanted.set(needed, options);
      }
    } catch (error) {
      if (hasCode(error, "manifest.invalid")) throw error;
      throw new BosnError(
        "feature.failed",
        `Cannot get the feature ${shownId(id)}${locked ? ` as ${lockfile?.name} pins it` : ""}: ${messageOf(error)}`,
        `Check its name${locked ? ", its entry in that file" : ""}, the network and \`docker login\`.`,
      );
    }
  }
  return installOrder(features, config.overrideFeatureInstallOrder);
}

/** In rounds, as the specification has it: of those that wait for nothing, the ones that the user ranks highest. */
export function installOrder<
  F extends Pick<Feature, "id"> & { file: Pick<FeatureFile, "dependsOn" | "installsAfter"> },
>(
  features: readonly F[],
  preferred: readonly string[],
): F[] {
  const rankOf = ({ id }: F): number => {
    const index = preferred.map(shownId).map(unversioned).indexOf(unversioned(id));
    return index < 0 ? preferred.length : index;
  };
  const ordered: F[] = [];
  for (
    let left = features.toSorted((a, b) => a.id.localeCompare(b.id));
    left.length > 0;
    left = left.filter((one) => !ordered.includes(one))
  ) {
    const free = left.filter((one) => {
      const after = [...Object.keys(one.file.dependsOn), ...one.file.installsAfter].map(shownId).map(unversioned);
      return !left.some((other) => other !== one && after.includes(unversioned(other.id)));
    });
    if (free.length === 0) {
      throw new BosnError(
        "feature.failed",
        `These features wait for each other: ${left.map(({ id }) => id).join(", ")}.`,
        "Remove one.",
      );
    }
    ordered.push(...free.filter((one) => rankOf(one) === Math.min(...free.map(rankOf))));
  }
  return ordered;
}

export function archiveOf({ directory }: Feature): AsyncIterable<Uint8Array> {
  return packTar(directory);
}
