import * as v from "valibot";
import { type Clock, SECOND } from "../base/clock.ts";
import { hasCode } from "../base/errors.ts";
import { KIB } from "../base/units.ts";
import { waitAtMost } from "../base/wait_at_most.ts";
import { type EngineApi, EngineRefusal } from "../engine/api.ts";
import { runToEnd } from "../engine/exec.ts";
import { listedContainer } from "../engine/object_replies.ts";
import type { Registry } from "../registry/registry.ts";
import { type Location, spaceAt } from "./location.ts";
import { MEASUREMENT } from "./measurement.ts";
import type { Probe } from "./probe.ts";
import type { DiskSpace, Freshness, Space } from "./types.ts";

const READING_KEPT_MS = 1.5 * SECOND;
/** While a build or pull goes on with no container to ask, a probe is started this often. */
const PROBE_EVERY_MS = 3 * SECOND;
const LONGEST_WAIT_MS = 3 * SECOND;
const CONTAINERS_TRIED = 5;
const DF = ["df", "-Pk", "/"] as const;

/** Reads the output of `df -Pk` for one path. */
export function parseDf(output: string): DiskSpace | undefined {
  const [, total, free] = /\s(\d+)\s+\d+\s+(\d+)\s+\d+%\s/.exec(output) ?? [];
  return Number(total) > 0 ? { freeBytes: Number(free) * KIB, totalBytes: Number(total) * KIB } : undefined;
}

/** The free space of the engine's data. An old reading is never given, since the user may have made room since. */
export class SpaceGauge {
  readonly #api: EngineApi;
  readonly #registry: Registry;
  readonly #clock: Clock;
  readonly #probe: Probe;
  readonly #withoutDf = new Set<string>();
  #reading: DiskSpace | undefined;
  #readAt = -Infinity;
  #probedAt = -Infinity;
  #asking: Promise<void> | undefined;
  /** The latest request when nothing of ours was found running. Until there is another, the engine is left alone. */
  #idleAtRequestId: number | undefined;

  constructor(api: EngineApi, registry: Registry, clock: Clock, probe: Probe) {
    this.#api = api;
    this.#registry = registry;
    this.#clock = clock;
    this.#probe = probe;
  }

  async read({ dataPaths, hostPath }: Location, freshness: Freshness): Promise<Space | undefined> {
    const engine = dataPaths.length > 0 ? await leastRoom(dataPaths) : await this.#fromInside(freshness);
    const host = hostPath === undefined ? undefined : await spaceAt(hostPath);
    return engine && (host ? { engine, host } : { engine });
  }

  async #fromInside(freshness: Freshness): Promise<DiskSpace | undefined> {
    if (freshness === "now") {
      // One that is under way may have begun before the last removal.
      await this.#asking;
      await this.#ask(true);
    } else if (this.#asking || Math.abs(this.#clock.now() - this.#readAt) >= READING_KEPT_MS) {
      const leases = freshness === "watching" ? this.#registry.leases.all() : [];
      const since = Math.max(this.#probedAt, Math.min(...leases.map(({ renewedAt }) => renewedAt)));
      await waitAtMost(this.#ask(this.#clock.now() - since >= PROBE_EVERY_MS), LONGEST_WAIT_MS);
    }
    return this.#reading;
  }

  #ask(mayProbe: boolean): Promise<void> {
    return this.#asking ??= this.#askRunning().then((reading) => reading ?? (mayProbe ? this.#askProbe() : undefined))
      .catch((error) =>
        hasCode(error, "engine.refused", "engine.unreachable", "engine.timeout") ? undefined : Promise.reject(error)
      )
      .then((reading) => void ([this.#reading, this.#readAt] = [reading, this.#clock.now()]))
      .finally(() => this.#asking = undefined);
  }

  async #askRunning(): Promise<DiskSpace | undefined> {
    const { resources, leases } = this.#registry;
    const requestId = leases.all().length === 0 ? leases.latestRequestId() : undefined;
    if (requestId !== undefined && requestId === this.#idleAtRequestId) return undefined;
    const roles = new Map(resources.all().map(({ engineId, role }) => [engineId, role]));
    const listed = await this.#api.json({ method: "GET", path: "/containers/json" }, v.array(listedContainer));
    const ours = listed.filter(({ id, imageId, state }) =>
      roles.has(id) && state === "running" && !this.#withoutDf.has(imageId)
    )
      .sort((a, b) => Number(roles.get(b.id) === "sandbox") - Number(roles.get(a.id) === "sandbox"));
    this.#idleAtRequestId = ours.length === 0 ? requestId : undefined;
    for (const { id, imageId } of ours.slice(0, CONTAINERS_TRIED)) {
      const result = await runToEnd(this.#api, id, { argv: DF, user: "0" }).catch(() => undefined);
      const reading = parseDf(result?.output ?? "");
      if (result?.exitCode === 126 || result?.exitCode === 127) this.#withoutDf.add(imageId);
      if (reading) return reading;
    }
  }

  async #askProbe(): Promise<DiskSpace | undefined> {
    try {
      return parseDf(await this.#probe.run(DF) ?? "");
    } catch (error) {
      // A disk with no room for an empty container is full.
      const totalBytes = this.#registry.get(MEASUREMENT)?.space?.engine.totalBytes;
      if (error instanceof EngineRefusal && totalBytes) return { freeBytes: 0, totalBytes };
      throw error;
    } finally {
      this.#probedAt = this.#clock.now();
    }
  }
}

async function leastRoom(paths: readonly string[]): Promise<DiskSpace | undefined> {
  const spaces = await Promise.all(paths.map(spaceAt));
  return spaces.filter((space) => space !== undefined).sort((a, b) => a.freeBytes - b.freeBytes)[0];
}
