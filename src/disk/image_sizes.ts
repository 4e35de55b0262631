import { totalBytes } from "../base/units.ts";
import { readHistory, readImageContent } from "../engine/disk_usage.ts";
import type { Engine } from "../engine/engine.ts";
import type { Image } from "../engine/objects.ts";
import type { Resource } from "../model/resource.ts";
import { eachAnswered } from "./each_answered.ts";
import { chainsOf, chargeLayers, type Layer, type LayeredImage, layersOf } from "./layers.ts";

/** Whether the image with this key has packed layers that no cache record of ours accounts for. */
type KeepsPacked = (key: string) => boolean;

/** Measures images. Their layers never change, so each is asked about once. */
export class ImageSizes {
  readonly #contents = new Map<string, { readonly chains: readonly string[]; readonly bytes: number }>();
  readonly #layers = new Map<string, readonly Layer[]>();

  constructor(private readonly engine: Engine) {}

  /** By row key. */
  async measure(
    rows: readonly (Resource & { readonly engineId: string })[],
    listed: readonly Image[],
    keepsPacked: KeepsPacked,
  ): Promise<Map<string, number>> {
    const { api } = this.engine;
    const ours = new Set(rows.map(({ engineId }) => engineId));
    const all = new Set(ours.size === 0 ? [] : [...ours, ...listed.map(({ id }) => id)]);
    retain(this.#contents, all);
    retain(this.#layers, ours);
    await eachAnswered([...all], async (id) => {
      const read = this.#contents.has(id) ? undefined : await readImageContent(api, id);
      if (read) this.#contents.set(id, { chains: chainsOf(read.digests), bytes: read.bytes });
      const chains = this.#contents.get(id)?.chains;
      const history = ours.has(id) && !this.#layers.has(id) ? await readHistory(api, id) : undefined;
      if (chains && history) this.#layers.set(id, layersOf(chains, history));
    });

    const images: LayeredImage[] = [];
    const packed = new Map<string, number>();
    for (const { key, engineId, lastUsedAt } of rows) {
      const layers = this.#layers.get(engineId);
      if (!layers) continue;
      images.push({ key, lastUsedAt, layers });
      if (!keepsPacked(key)) continue;
      // The engine gives the packed size of whole images only.
      const ratio = (this.#contents.get(engineId)?.bytes ?? 0) / Math.max(1, totalBytes(layers));
      for (const { chain, bytes } of layers) packed.set(chain, Math.round(bytes * ratio));
    }
    const othersChains = [...this.#contents].flatMap(([id, { chains }]) => ours.has(id) ? [] : chains);
    const sizeOf = (layers: readonly Layer[]): number =>
      layers.reduce((total, { chain, bytes }) => total + bytes + (packed.get(chain) ?? 0), 0);
    return new Map([...chargeLayers(images, othersChains)].map(([key, layers]) => [key, sizeOf(layers)]));
  }
}

function retain(cache: Map<string, unknown>, ids: ReadonlySet<string>): void {
  for (const id of cache.keys()) if (!ids.has(id)) cache.delete(id);
}
