// Which image each layer is counted with.
import { sha256 } from "../../base/hash.ts";
import type { HistoryEntry } from "../../engine/disk_usage.ts";

export interface Layer {
  /** Stands for the layer and all below it, which is what the engine stores once. */
  readonly chain: string;
  readonly bytes: number;
  readonly instruction: string;
}

export interface LayeredImage {
  readonly key: string;
  readonly lastUsedAt: number;
  readonly layers: readonly Layer[];
}

/** Docker's chain ids. */
export function chainsOf(digests: readonly string[]): string[] {
  let chain = "";
  return digests.map((digest) => chain = chain ? `sha256:${sha256(`${chain} ${digest}`)}` : digest);
}

/** The history does not say which entries made a layer. All that have a size did, then the likeliest of the rest. */
export function layersOf(chains: readonly string[], history: readonly HistoryEntry[]): Layer[] {
  const makers = new Set(history.toSorted((a, b) => likelihood(b) - likelihood(a)).slice(0, chains.length));
  const entries = history.filter((entry) => makers.has(entry));
  return chains.map((chain, index) => ({ chain, bytes: 0, instruction: "", ...entries[index] }));
}

function likelihood({ instruction, bytes }: HistoryEntry): number {
  if (bytes > 0) return 3;
  const words = instruction.replace(/^.*#\(nop\)\s*/, "");
  if (
    /^(ARG|CMD|ENTRYPOINT|ENV|EXPOSE|HEALTHCHECK|LABEL|MAINTAINER|ONBUILD|SHELL|STOPSIGNAL|USER|VOLUME)\b/.test(words)
  ) {
    return 0;
  }
  return words.startsWith("WORKDIR") ? 1 : 2;
}

/**
 * The layers that are counted with each image. A layer goes to the most recently used image that has it, which is the last
 * to be removed, and to none if it is among `othersChains`.
 */
export function chargeLayers(images: readonly LayeredImage[], othersChains: Iterable<string>): Map<string, Layer[]> {
  const charged = new Set(othersChains);
  const newestFirst = images.toSorted((a, b) => b.lastUsedAt - a.lastUsedAt || (a.key < b.key ? -1 : 1));
  return new Map(newestFirst.map(({ key, layers }) => {
    const own = layers.filter(({ chain }) => !charged.has(chain));
    for (const { chain } of own) charged.add(chain);
    return [key, own];
  }));
}
