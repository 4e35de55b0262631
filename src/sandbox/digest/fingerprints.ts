// The formulas of the content digest and the generation. Changing one costs every user a rebuild.

import { sha256 } from "../../base/hash.ts";
import type { BuildSource, Stack } from "../../config/manifest/stack.ts";
import type { Fingerprints, StackInputs } from "./types.ts";

type Setting = readonly [key: string, value: unknown];

/** The hash of each value that is set, by key. */
export function hashedSettings(settings: readonly Setting[]): Record<string, string> {
  return Object.fromEntries(
    settings.filter(([, value]) => value !== undefined).map((setting) => [setting[0], sha256(JSON.stringify(setting))]),
  );
}

/** The parts of a declaration that shape the image, the container or the volumes, and are alike in every checkout. */
export function declarationOf(stack: Stack): Setting[] {
  const { name, family, platform, source } = stack;
  // The settings of a devcontainer.json contain the checkout's own name, so they are left out.
  const { env, volumes, mounts, tmpfs } = stack.devContainer ? { env: {}, volumes: [], mounts: [], tmpfs: [] } : stack;
  const { contexts = [], refetchedAt }: Partial<BuildSource> = source.from === "dockerfile" ? source : {};
  return [
    ["name", name],
    ["family", family],
    ["platform", platform],
    source.from === "image" ? ["image", source.reference] : ["target", source.target],
    ["the time of the last fetch", refetchedAt],
    ...contexts.map((context): Setting => [`contexts.${context.name}`, context.source]),
    ["tmpfs", tmpfs.length > 0 ? tmpfs.toSorted() : undefined],
    ...Object.entries(env).map(([key, value]): Setting => [`env.${key}`, value]),
    ...volumes.map((volume): Setting => [`volumes.${volume.name}`, [volume.scope, volume.destination]]),
    ...mounts.map((mount): Setting => [`mounts.${mount.name}`, [mount.source, mount.destination, mount.readonly]]),
  ];
}

export function contentDigestOf({ manifest, buildArgs, dockerfile }: Fingerprints, closureHash?: string): string {
  // Each hash covers its key, so the sorted hashes stand for the whole table.
  const tables = [manifest, buildArgs].map((table) => Object.values(table).sort());
  return `sha256:${sha256(JSON.stringify([...tables, dockerfile?.hash, closureHash]))}`;
}

/** The content digest folded with the ids of all external images. */
export function generationOf({ contentDigest, fingerprints: { images } }: StackInputs): string {
  if (images.length === 0) return contentDigest;
  const identities = images.map(({ reference, platform, facts }) => [reference, platform, facts?.id]);
  return `sha256:${sha256(JSON.stringify([contentDigest, identities]))}`;
}
