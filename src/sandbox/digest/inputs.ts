// What a stack is made from, and the digest of it.

import type { Clock } from "../../base/clock.ts";
import { sha256 } from "../../base/hash.ts";
import { decode } from "../../base/text.ts";
import type { BuildSource, Stack } from "../../config/manifest/stack.ts";
import { locateContext, pathsInside, readDockerfile, readIgnoreFile } from "./build_files.ts";
import { CacheFiles } from "./cache_files.ts";
import { Context } from "./context.ts";
import { contentDigestOf, declarationOf, hashedSettings } from "./fingerprints.ts";
import { LastBuilt } from "./last_built.ts";
import { Pacer } from "./pacer.ts";
import { reachOf, withholding } from "./reach.ts";
import type { ImageLookup, ImageRef, Remembered, StackInputs } from "./types.ts";

export { generationOf } from "./fingerprints.ts";
export type { BuildInputs, ImageFacts, ImageRef, InputEntry, Remembered, StackInputs } from "./types.ts";

export interface DigesterOptions {
  /** Holds the caches and nothing else. It need not exist. */
  readonly directory: string;
  /** Absolute paths that are never part of a context. */
  readonly exclude: readonly string[];
  /** Read the caches on disk but leave them as they are. */
  readonly readOnly: boolean;
  readonly clock: Clock;
}

export interface InputsOptions {
  /** Such as `linux/amd64`. */
  readonly enginePlatform: string;
  /** Asked once for each external image, before any source is read. Undefined means unknown. */
  readonly imageFacts: ImageLookup;
}

export class Digester {
  readonly #exclude: readonly string[];
  readonly #files: CacheFiles;
  readonly #lastBuilt: LastBuilt;
  readonly #contexts = new Map<string, Context>();

  constructor({ directory, exclude, readOnly, clock }: DigesterOptions) {
    this.#exclude = [...exclude, directory];
    this.#files = new CacheFiles(directory, readOnly, clock);
    this.#lastBuilt = new LastBuilt(this.#files);
  }

  /** Sees every change made before the call. Concurrent calls share their work. */
  async inputs(stack: Stack, options: InputsOptions): Promise<StackInputs> {
    const { source, platform } = stack;
    if (source.from === "dockerfile") return await this.#buildInputs(stack, source, options);
    const { reference } = source;
    const image: ImageRef = platform === undefined ? { reference } : { reference, platform };
    const facts = await options.imageFacts(image);
    const images = [facts ? { ...image, facts: withholding(facts, new Set()) } : image];
    const fingerprints = { manifest: hashedSettings(declarationOf(stack)), buildArgs: {}, images };
    return { contentDigest: contentDigestOf(fingerprints), images: [image], fingerprints };
  }

  /** Stores `inputs` as those of the stack's last build. Writes nothing if it already has. */
  remember(workspace: string, stack: string, inputs: StackInputs): Promise<void> {
    return this.#lastBuilt.remember(workspace, stack, inputs);
  }

  lastBuilt(workspace: string, stack: string): Promise<Remembered | undefined> {
    return this.#lastBuilt.recall(workspace, stack);
  }

  /** Drops what has gone unused for this long, from memory and from disk. */
  async prune(olderThanMs: number): Promise<void> {
    const cutoff = this.#files.clock.now() - olderThanMs;
    for (const [path, { usedAt }] of this.#contexts) if (usedAt <= cutoff) this.#contexts.delete(path);
    const trees = [...this.#contexts.values()].map(({ cacheKey }) => cacheKey);
    await this.#files.prune(cutoff, [...trees, ...this.#lastBuilt.prune(cutoff)]);
  }

  async #buildInputs(stack: Stack, source: BuildSource, options: InputsOptions): Promise<StackInputs> {
    const { enginePlatform, imageFacts } = options;
    const dockerfile = readDockerfile(source);
    const { sources, images, linesToTarget } = await reachOf(decode(dockerfile), {
      ...source,
      platform: stack.platform,
      enginePlatform,
      imageFacts,
      pacer: new Pacer(),
    });
    const context = this.#contextAt(locateContext(source));
    const hidden = pathsInside(context.path, this.#exclude);
    const { entries, hash } = await context.closure({ sources, ignoreFile: readIgnoreFile(source), hidden });
    const named = await Promise.all(
      (source.contexts ?? []).map(async ({ name, path }) =>
        [`files of contexts.${name}`, path && await this.#hashOfWhole(source, path)] as const
      ),
    );
    const fingerprints = {
      manifest: hashedSettings([...declarationOf(stack), ...named]),
      buildArgs: hashedSettings(Object.entries(source.buildArgs)),
      dockerfile: { name: source.dockerfile, hash: sha256(dockerfile) },
      images,
    };
    const baseImageIds = images.flatMap(({ facts }) => facts?.id ?? []);
    return {
      contentDigest: contentDigestOf(fingerprints, hash),
      images: images.map(({ facts: _facts, ...image }) => image),
      build: { contextPath: source.contextPath, dockerfile, entries, linesToTarget, baseImageIds },
      fingerprints,
    };
  }

  async #hashOfWhole(source: BuildSource, contextPath: string): Promise<string> {
    // The Dockerfile's own ignore file is for the main context alone.
    const own = { ...source, contextPath, dockerfilePath: `${contextPath}/.bosn-none` };
    const context = this.#contextAt(locateContext(own));
    const sources = [{ path: ".", matching: "literal", excludes: [], optional: true, where: contextPath } as const];
    const hidden = pathsInside(context.path, this.#exclude);
    return (await context.closure({ sources, ignoreFile: readIgnoreFile(own), hidden })).hash;
  }

  #contextAt(path: string): Context {
    const context = this.#contexts.getOrInsertComputed(path, () => new Context(path, this.#files));
    context.usedAt = this.#files.clock.now();
    return context;
  }
}
