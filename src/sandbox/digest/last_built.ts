// The inputs of each stack's last build, kept to explain the next one.

import type { CacheFiles } from "./cache_files.ts";
import { generationOf } from "./fingerprints.ts";
import { imageKey, type InputEntry, type Remembered, type StackInputs } from "./types.ts";

type Header = Pick<Remembered, "contentDigest" | "generation" | "fingerprints">;

interface Stored {
  readonly generation: string;
  readonly written: Promise<boolean>;
  usedAt: number;
}

function keyOf(workspace: string, stack: string): string {
  return JSON.stringify(["built", workspace, stack]);
}

function* recordsOf(header: Header, entries: readonly InputEntry[]): Generator<Header | InputEntry> {
  yield header;
  yield* entries;
}

export class LastBuilt {
  readonly #stored = new Map<string, Stored>();

  constructor(readonly files: CacheFiles) {}

  async remember(workspace: string, stack: string, inputs: StackInputs): Promise<void> {
    const key = keyOf(workspace, stack);
    const generation = generationOf(inputs);
    const usedAt = this.files.clock.now();
    const earlier = this.#stored.get(key);
    if (earlier?.generation === generation) {
      earlier.usedAt = usedAt;
      await earlier.written;
      return await this.files.touch(key);
    }
    const { contentDigest, fingerprints, build } = inputs;
    const records = recordsOf({ contentDigest, generation, fingerprints }, build?.entries ?? []);
    const written = Promise.resolve(earlier?.written).then(() => this.files.write(key, records));
    const stored = { generation, written, usedAt };
    this.#stored.set(key, stored);
    if (!await written && this.#stored.get(key) === stored) this.#stored.delete(key);
  }

  async recall(workspace: string, stack: string): Promise<Remembered | undefined> {
    const key = keyOf(workspace, stack);
    await this.#stored.get(key)?.written;
    const headers: Header[] = [];
    const entries: InputEntry[] = [];
    const whole = await this.files.read<Header | InputEntry>(key, (record) => {
      if ("generation" in record) headers.push(record);
      else entries.push(record);
    });
    const [header] = headers;
    if (!whole || !header) return undefined;
    const facts = new Map(header.fingerprints.images.map((image) => [imageKey(image), image.facts]));
    return { ...header, entries, imageFacts: (image) => Promise.resolve(facts.get(imageKey(image))) };
  }

  /** Forgets the stacks last remembered before `cutoff`, and returns the cache keys of the rest. */
  prune(cutoff: number): string[] {
    for (const [key, { usedAt }] of this.#stored) if (usedAt <= cutoff) this.#stored.delete(key);
    return [...this.#stored.keys()];
  }
}
