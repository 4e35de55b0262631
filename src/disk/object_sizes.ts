import type { Clock } from "../base/clock.ts";
import { hasCode } from "../base/errors.ts";
import { totalBytes } from "../base/units.ts";
import {
  type DiskUsage,
  estimateLogBytes,
  keepsLog,
  readDiskUsage,
  readHistory,
  readImageContent,
} from "../engine/disk_usage.ts";
import type { Engine } from "../engine/engine.ts";
import type { Listing } from "../engine/objects.ts";
import { type Resource, resourceKey } from "../model/resource.ts";
import { allocatedBytes } from "./allocated.ts";
import { chainsOf, chargeLayers, type Layer, type LayeredImage, layersOf } from "./layers.ts";

export interface Sizes {
  /** By row key. Null is unknown. */
  readonly rows: ReadonlyMap<string, number | null>;
  readonly otherBytes: Readonly<Record<string, number>>;
}

type Created = Resource & { readonly engineId: string };

/** Whether the image with this key has packed layers that no cache record of ours accounts for. */
type KeepsPacked = (key: string) => boolean;

const CALLS_AT_ONCE = 4;

/** Measures containers, volumes and images. What never changes about an object is asked once. */
export class ObjectSizes {
  readonly #engine: Engine;
  readonly #clock: Clock;
  readonly #contents = new Map<string, { readonly chains: readonly string[]; readonly bytes: number }>();
  readonly #layers = new Map<string, readonly Layer[]>();
  readonly #keepsLog = new Map<string, boolean>();

  constructor(engine: Engine, clock: Clock) {
    this.#engine = engine;
    this.#clock = clock;
  }

  async measure(
    rows: readonly Resource[],
    listing: Listing,
    isLocal: boolean,
    keepsPacked: KeepsPacked,
  ): Promise<Sizes> {
    const created = rows.filter((row): row is Created => row.engineId !== null);
    const ofKind = (wanted: Resource["kind"]): Created[] => created.filter(({ kind }) => kind === wanted);
    const [usage, volumes, logs, images] = await Promise.all([
      readDiskUsage(this.#engine.api, this.#clock),
      this.#allocated(isLocal ? ofKind("volume") : [], (name) => `volumes/${name}`),
      this.#logBytes(ofKind("container"), isLocal),
      this.#imageBytes(ofKind("image"), listing, keepsPacked),
    ]);
    const bytesOf = ({ key, kind, engineId }: Resource): number | null => {
      if (engineId === null) return null;
      if (kind === "network") return 0;
      if (kind === "image") return images.get(key) ?? null;
      if (kind === "volume") return volumes.get(key) ?? usage.volumes.get(engineId) ?? null;
      const [layer, log] = [usage.containers.get(engineId) ?? null, logs.get(key) ?? null];
      return layer === null || log === null ? null : layer + log;
    };
    return { rows: new Map(rows.map((row) => [row.key, bytesOf(row)])), otherBytes: othersIn(usage, created) };
  }

  async #allocated(rows: readonly Created[], directoryOf: (id: string) => string): Promise<Map<string, number>> {
    const pathOf = ({ engineId }: Created): string => `${this.#engine.info.dataRoot}/${directoryOf(engineId)}`;
    const sizes = await allocatedBytes(rows.map(pathOf));
    return new Map(rows.flatMap((row) => {
      const bytes = sizes.get(pathOf(row));
      return bytes === undefined ? [] : [[row.key, bytes]];
    }));
  }

  async #logBytes(rows: readonly Created[], isLocal: boolean): Promise<Map<string, number>> {
    const { api } = this.#engine;
    const sizes = await this.#allocated(isLocal ? rows : [], (id) => `containers/${id}`);
    retain(this.#keepsLog, new Set(rows.map(({ engineId }) => engineId)));
    await eachAnswered(rows.filter(({ key }) => !sizes.has(key)), async ({ key, engineId }) => {
      if (!this.#keepsLog.has(engineId)) this.#keepsLog.set(engineId, await keepsLog(api, engineId));
      sizes.set(key, this.#keepsLog.get(engineId) ? await estimateLogBytes(api, engineId) : 0);
    });
    return sizes;
  }

  async #imageBytes(
    rows: readonly Created[],
    listing: Listing,
    keepsPacked: KeepsPacked,
  ): Promise<Map<string, number>> {
    const { api } = this.#engine;
    const ours = new Set(rows.map(({ engineId }) => engineId));
    const all = new Set(ours.size === 0 ? [] : [...ours, ...listing.images.map(({ id }) => id)]);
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

function othersIn({ containers, volumes, images }: DiskUsage, rows: readonly Created[]): Record<string, number> {
  const ours = new Set(rows.map(({ kind, engineId }) => resourceKey(kind, engineId)));
  const others: Record<string, number> = {};
  for (const [kind, sizes] of [["container", containers], ["volume", volumes], ["image", images]] as const) {
    for (const [id, bytes] of sizes) {
      if (bytes !== null && !ours.has(resourceKey(kind, id))) others[resourceKey(kind, id)] = bytes;
    }
  }
  return others;
}

function retain(cache: Map<string, unknown>, ids: ReadonlySet<string>): void {
  for (const id of cache.keys()) if (!ids.has(id)) cache.delete(id);
}

/** An object that the engine refuses to describe stays unknown, and the rest are still measured. */
async function eachAnswered<T>(items: readonly T[], ask: (item: T) => Promise<void>): Promise<void> {
  const queue = items.values();
  await Promise.all(Array.from({ length: CALLS_AT_ONCE }, async () => {
    for (const item of queue) {
      await ask(item).catch((error: unknown) => {
        if (!hasCode(error, "engine.refused") && !(error instanceof DOMException)) throw error;
      });
    }
  }));
}
