// Runs `stat` or `du` where the engine's files are, for an engine whose disk this process cannot read.
import * as v from "valibot";
import { MINUTE } from "../../base/clock.ts";
import { ignoring } from "../../base/errors.ts";
import { KeyedLock } from "../../base/keyed_lock.ts";
import { EngineRefusal } from "../../engine/api.ts";
import { hostAccess } from "../../engine/host_access.ts";
import { COMPOSE_PROJECT, PROBE_LABEL } from "../../model/labels.ts";
import type { MetaKey, Registry } from "../../store/registry/registry.ts";
import type { ResourceStore } from "../../store/store.ts";

const IMAGES_TRIED = 3;
const TIME_LIMIT_MS = 10 * MINUTE;
/** A probe that outlives its daemon ends by itself. */
const HOLD = ["sleep", "600"] as const;

/** The last image that had the tools. Once all our containers are gone, nothing else may be left to say which do. */
const PROBE_IMAGE: MetaKey<string> = { name: "probe_image", schema: v.string() };

/** Remembers an image that a client ran, for when no container of it is left. */
export function offerForProbes(registry: Registry, imageId: string): void {
  if (registry.get(PROBE_IMAGE) === undefined) registry.set(PROBE_IMAGE, imageId);
}

type Argv = readonly [string, ...string[]];

export class Probe {
  readonly #store: ResourceStore;
  readonly #lock = new KeyedLock();
  readonly #unfit = new Set<string>();
  /** The images of those that may exist now, by name. */
  readonly #started = new Map<string, string>();

  constructor(store: ResourceStore) {
    this.#store = store;
  }

  /** Runs a program in a helper container and returns its output. `shown` are paths of the engine's host, mounted read-only. */
  async run(argv: Argv, shown: readonly string[] = []): Promise<string | undefined> {
    const { api } = this.#store.engine;
    const name = this.#nameOf(argv);
    using _lock = await this.#lock.acquire(name);
    try {
      if (!await this.#start(name, argv, shown)) return undefined;
      const path = `/containers/${name}`;
      await api.call({ method: "POST", path: `${path}/wait`, timeoutMs: TIME_LIMIT_MS });
      return (await api.call({ method: "GET", path: `${path}/logs`, query: { stdout: "1" } })).text;
    } finally {
      await this.#remove(name).catch(ignoring("engine.refused"));
    }
  }

  /** The name of a container that only waits, until `release`. */
  async hold(): Promise<string | undefined> {
    const name = this.#nameOf(HOLD);
    using _lock = await this.#lock.acquire(name);
    return await this.#start(name, HOLD, []) ? name : undefined;
  }

  async release(): Promise<void> {
    const name = this.#nameOf(HOLD);
    using _lock = await this.#lock.acquire(name);
    if (this.#started.has(name)) await this.#remove(name);
  }

  /** Removes those that would keep the image, or any image, from being removed. What they were reading is lost. */
  async removeAll(imageId?: string): Promise<void> {
    for (const [name, image] of this.#started) if (image === (imageId ?? image)) await this.#remove(name);
  }

  #nameOf([program]: Argv): string {
    return `bosn.probe-${this.#store.registry.id.slice(0, 8)}-${program}`;
  }

  /** False if no image has the program. */
  async #start(name: string, argv: Argv, shown: readonly string[]): Promise<boolean> {
    const { registry, engine: { api, info } } = this.#store;
    const { used, others } = await this.#images();
    // An image that the user has not run under bosn is never shown the engine's files.
    for (const image of [...used, ...shown.length > 0 ? [] : others].slice(0, IMAGES_TRIED)) {
      // A daemon that died may have left one.
      await this.#remove(name);
      this.#started.set(name, image);
      const json = {
        Image: image,
        Entrypoint: argv,
        Cmd: [],
        User: "0",
        WorkingDir: "/",
        Tty: true,
        StopSignal: "SIGKILL",
        Healthcheck: { Test: ["NONE"] },
        Labels: { [PROBE_LABEL]: registry.id, [COMPOSE_PROJECT]: "" },
        HostConfig: {
          ...hostAccess(info, shown.length > 0),
          AutoRemove: argv === HOLD,
          NetworkMode: "none",
          LogConfig: { Type: "json-file" },
          Mounts: shown.map((path) => ({ Type: "bind", Source: path, Target: path, ReadOnly: true })),
        },
      };
      try {
        await api.call({ method: "POST", path: "/containers/create", query: { name }, json });
        await api.call({ method: "POST", path: `/containers/${name}/start` });
        if (used.includes(image)) registry.ifWritable(() => registry.set(PROBE_IMAGE, image));
        return true;
      } catch (error) {
        if (!(error instanceof EngineRefusal) || /no space left/i.test(error.detail)) throw error;
        if (/executable file|exec format/i.test(error.detail)) this.#unfit.add(image);
      }
    }
    return false;
  }

  async #images(): Promise<{ used: string[]; others: string[] }> {
    const { registry, engine } = this.#store;
    const rows = registry.resources.all().filter(({ state }) => state === "live")
      .sort((a, b) => b.lastUsedAt - a.lastUsedAt);
    const known = [
      registry.get(PROBE_IMAGE),
      ...rows.flatMap(({ kind, engineId }) => kind === "image" ? [engineId] : []),
    ];
    const ids = new Set(rows.map(({ engineId }) => engineId));
    const { containers, images } = await engine.objects.list();
    const inUse = containers.filter(({ id }) => ids.has(id)).map(({ imageId }) => imageId);
    const fit = images.filter(({ id }) => !this.#unfit.has(id));
    const used = [...new Set([...known, ...inUse])].flatMap((id) => fit.find((image) => image.id === id)?.id ?? []);
    return { used, others: fit.filter(({ id, names }) => names.length > 0 && !used.includes(id)).map(({ id }) => id) };
  }

  async #remove(name: string): Promise<void> {
    const { engine, registry, remover } = this.#store;
    const container = await engine.objects.container(name);
    if (container?.labels[PROBE_LABEL] === registry.id) await remover.removeAsSeen(container, { by: "creator" });
    this.#started.delete(name);
  }
}
