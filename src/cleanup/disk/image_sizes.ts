// Works out the sizes of images, which share layers.
import { totalBytes } from "../../base/units.ts";
import { readHistory, readImageContent } from "../../engine/disk_usage.ts";
import type { Engine } from "../../engine/engine.ts";
import type { Image } from "../../engine/objects.ts";
import { eachAnswered } from "./each_answered.ts";
import { chainsOf, chargeLayers, type Layer, type LayeredImage, layersOf } from "./layers.ts";

/** Whether the image with this key has packed layers that no cache record of ours accounts for. */
type KeepsPacked = (key: string) => boolean;

export interface MeasuredImage {
  readonly key: string;
  readonly engineId: string;
  readonly lastUsedAt: number;
}

/** Measures images. Their layers never change, so each is asked about once. */
export class ImageSizes {
  readonly #contents = new Map<string, { readonly chains: readonly string[]; readonly bytes: number }>();
  readonly #layers = new Map<string, readonly Layer[]>();

  /** As of the last measurement: the layers that someone else's image shares with any other. */
  sharedBytes: number = 0;

  constructor(private readonly engine: Engine) {}

  /**
   * Returns, by key, when an image that is built on each of these was last used. No event tells of a build's use of its base.
   * It knows the images of the last measurement.
   */
  lastUsesAsBase(images: readonly MeasuredImage[]): Map<string, number> {
    const chainsOfImage = ({ engineId }: MeasuredImage): readonly string[] =>
      this.#contents.get(engineId)?.chains ?? [];
    const byTopLayer = Map.groupBy(images, (image) => chainsOfImage(image).at(-1));
    const uses = new Map<string, number>();
    for (const image of images) {
      for (const { key } of chainsOfImage(image).slice(0, -1).flatMap((chain) => byTopLayer.get(chain) ?? [])) {
        // A moment later, so that the base is charged with its layers and goes last.
        uses.set(key, Math.max(uses.get(key) ?? 0, image.lastUsedAt + 1));
      }
    }
    return uses;
  }

  /** By row key. */
  async measure(
    rows: readonly MeasuredImage[],
    listed: readonly Image[],
    keepsPacked: KeepsPacked,
  ): Promise<Map<string, number>> {
    const { api } = this.engine;
    const ours = new Set(rows.map(({ engineId }) => engineId));
    const all = new Set(ours.size === 0 ? [] : [...ours, ...listed.map(({ id }) => id)]);
    retain(this.#contents, all);
    retain(this.#layers, all);
    await eachAnswered([...all], async (id) => {
      const read = this.#contents.has(id) ? undefined : await readImageContent(api, id);
      if (read) this.#contents.set(id, { chains: chainsOf(read.digests), bytes: read.bytes });
    });
    const users = Map.groupBy(
      [...this.#contents].flatMap(([id, { chains }]) => chains.map((chain) => ({ id, chain }))),
      ({ chain }) => chain,
    );
    const isShared = (chain: string): boolean => {
      const some = users.get(chain) ?? [];
      return some.length > 1 && some.some(({ id }) => !ours.has(id));
    };
    await eachAnswered([...this.#contents], async ([id, { chains }]) => {
      const history = (ours.has(id) || chains.some(isShared)) && !this.#layers.has(id) && await readHistory(api, id);
      if (history) this.#layers.set(id, layersOf(chains, history));
    });
    const shared = new Map(
      [...this.#layers.values()].flat().filter(({ chain }) => isShared(chain)).map((layer) => [layer.chain, layer]),
    );
    this.sharedBytes = totalBytes([...shared.values()]);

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
