import { type Clock, SECOND } from "../base/clock.ts";
import { KIB } from "../base/units.ts";
import type { EngineApi } from "../engine/api.ts";
import { runToEnd } from "../engine/exec.ts";
import type { Registry } from "../registry/registry.ts";
import { type Location, spaceAt } from "./location.ts";
import { MEASUREMENT } from "./measurement.ts";
import type { DiskSpace, Space } from "./storage.ts";
import { waitAtMost } from "./wait_at_most.ts";

const READING_KEPT_MS = 1.5 * SECOND;
const LONGEST_WAIT_MS = 3 * SECOND;
/** The running ones are among the most recently used, and there may be hundreds of others. */
const SANDBOXES_TRIED = 5;

/** Reads the output of `df -Pk` for one path. */
export function parseDf(output: string): DiskSpace | undefined {
  const [, total, free] = /\s(\d+)\s+\d+\s+(\d+)\s+\d+%\s/.exec(output) ?? [];
  return Number(total) > 0 ? { freeBytes: Number(free) * KIB, totalBytes: Number(total) * KIB } : undefined;
}

/** The free space of the engine's data. It never creates anything to find out. */
export class SpaceGauge {
  readonly #api: EngineApi;
  readonly #registry: Registry;
  readonly #clock: Clock;
  #last: DiskSpace | undefined;
  #askedAt = -Infinity;
  #asking: Promise<void> | undefined;

  constructor(api: EngineApi, registry: Registry, clock: Clock) {
    this.#api = api;
    this.#registry = registry;
    this.#clock = clock;
  }

  async read({ dataPaths, hostPath }: Location): Promise<Space | undefined> {
    const engine = dataPaths.length > 0 ? await leastRoom(dataPaths) : await this.#fromInside();
    const host = hostPath === undefined ? undefined : await spaceAt(hostPath);
    return engine && (host ? { engine, host } : { engine });
  }

  async #fromInside(): Promise<DiskSpace | undefined> {
    if (!this.#asking && Math.abs(this.#clock.now() - this.#askedAt) >= READING_KEPT_MS) {
      this.#asking = this.#askSandboxes().finally(() => {
        this.#askedAt = this.#clock.now();
        this.#asking = undefined;
      });
    }
    if (this.#asking) await waitAtMost(this.#asking, LONGEST_WAIT_MS);
    return this.#last ??= this.#registry.get(MEASUREMENT)?.space?.engine;
  }

  async #askSandboxes(): Promise<void> {
    const held = new Set(this.#registry.leases.holds().map(({ resource }) => resource));
    const sandboxes = this.#registry.resources.all()
      .filter(({ role, state }) => role === "sandbox" && state === "live")
      .sort((a, b) => Number(held.has(b.key)) - Number(held.has(a.key)) || b.lastUsedAt - a.lastUsedAt)
      .flatMap(({ engineId }) => engineId ?? []);
    for (const id of sandboxes.slice(0, SANDBOXES_TRIED)) {
      // A stopped one refuses, and an image may have no df.
      const reading = await runToEnd(this.#api, id, { argv: ["df", "-Pk", "/"], user: "0" })
        .then(({ output }) => parseDf(output), () => undefined);
      if (!reading) continue;
      this.#last = reading;
      return;
    }
  }
}

async function leastRoom(paths: readonly string[]): Promise<DiskSpace | undefined> {
  const spaces = await Promise.all(paths.map(spaceAt));
  return spaces.filter((space) => space !== undefined).sort((a, b) => a.freeBytes - b.freeBytes)[0];
}
