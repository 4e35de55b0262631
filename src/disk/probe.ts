// Runs `df` or `du` where the engine's files are, for an engine whose disk this process cannot read.
import * as v from "valibot";
import { MINUTE } from "../base/clock.ts";
import { hasCode } from "../base/errors.ts";
import { KeyedLock } from "../base/keyed_lock.ts";
import { EngineRefusal } from "../engine/api.ts";
import { hostAccess } from "../engine/host_access.ts";
import type { MetaKey, Registry } from "../registry/registry.ts";
import type { ResourceStore } from "../resources/store.ts";

const PROBE_LABEL = "com.zackees.bosn.probe";
const IMAGES_TRIED = 3;
const TIME_LIMIT_MS = 10 * MINUTE;

/** The last image that had the tools. Once all our containers are gone, nothing else may be left to say which do. */
const PROBE_IMAGE: MetaKey<string> = { name: "probe_image", schema: v.string() };

/** Remembers an image that a client ran, for when no container of it is left. */
export function offerForProbes(registry: Registry, imageId: string): void {
  if (registry.get(PROBE_IMAGE) === undefined) registry.set(PROBE_IMAGE, imageId);
}

export class Probe {
  readonly #store: ResourceStore;
  readonly #lock = new KeyedLock();
  readonly #unfit = new Set<string>();

  constructor(store: ResourceStore) {
    this.#store = store;
  }

  /** Its output, from a container of one of the images that we use. `shown` are the engine's own paths, read-only. */
  async run(argv: readonly [string, ...string[]], shown: readonly string[] = []): Promise<string | undefined> {
    const name = `bosn.probe-${this.#store.registry.id.slice(0, 8)}-${argv[0]}`;
    using _lock = await this.#lock.acquire(name);
    for (const image of (await this.#images()).slice(0, IMAGES_TRIED)) {
      try {
        const output = await this.#runIn(image, name, argv, shown);
        this.#store.registry.ifWritable(() => this.#store.registry.set(PROBE_IMAGE, image));
        return output;
      } catch (error) {
        if (!(error instanceof EngineRefusal) || /no space left/i.test(error.detail)) throw error;
        if (/executable file|exec format/i.test(error.detail)) this.#unfit.add(image);
      }
    }
  }

  async #images(): Promise<string[]> {
    const rows = this.#store.registry.resources.all().filter(({ state }) => state === "live").sort((a, b) =>
      b.lastUsedAt - a.lastUsedAt
    );
    const known = [
      this.#store.registry.get(PROBE_IMAGE),
      ...rows.flatMap(({ kind, engineId }) => kind === "image" ? [engineId] : []),
    ];
    const ids = new Set(rows.map(({ engineId }) => engineId));
    const { containers, images } = await this.#store.engine.objects.list();
    const inUse = containers.filter(({ id }) => ids.has(id)).map(({ imageId }) => imageId);
    const present = new Set(images.map(({ id }) => id));
    return [...new Set([...known, ...inUse])].flatMap((id) =>
      id && present.has(id) && !this.#unfit.has(id) ? [id] : []
    );
  }

  async #runIn(image: string, name: string, argv: readonly string[], shown: readonly string[]): Promise<string> {
    const { api, info } = this.#store.engine;
    // A daemon that died may have left one.
    await this.#remove(name);
    const json = {
      Image: image,
      Entrypoint: argv,
      Cmd: [],
      User: "0",
      WorkingDir: "/",
      Tty: true,
      Healthcheck: { Test: ["NONE"] },
      Labels: { [PROBE_LABEL]: this.#store.registry.id },
      HostConfig: {
        ...hostAccess(info, shown.length > 0),
        NetworkMode: "none",
        LogConfig: { Type: "json-file" },
        Mounts: shown.map((path) => ({ Type: "bind", Source: path, Target: path, ReadOnly: true })),
      },
    };
    const path = `/containers/${name}`;
    await api.call({ method: "POST", path: "/containers/create", query: { name }, json });
    try {
      await api.call({ method: "POST", path: `${path}/start` });
      await api.call({ method: "POST", path: `${path}/wait`, timeoutMs: TIME_LIMIT_MS });
      return (await api.call({ method: "GET", path: `${path}/logs`, query: { stdout: "1" } })).text;
    } finally {
      await this.#remove(name).catch((error) => hasCode(error, "engine.refused") || Promise.reject(error));
    }
  }

  async #remove(name: string): Promise<void> {
    const { engine, registry, remover } = this.#store;
    const container = await engine.objects.container(name);
    if (container?.labels[PROBE_LABEL] === registry.id) await remover.removeAsSeen(container, { by: "creator" });
  }
}
