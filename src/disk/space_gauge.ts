import * as v from "valibot";
import { SECOND } from "../base/clock.ts";
import { hasCode } from "../base/errors.ts";
import { KIB } from "../base/units.ts";
import { waitAtMost } from "../base/wait_at_most.ts";
import { EngineRefusal } from "../engine/api.ts";
import { runToEnd } from "../engine/exec.ts";
import { listedContainer } from "../engine/object_replies.ts";
import type { Host } from "../platform/host.ts";
import { type DiskSpace, MEASUREMENT, type Space } from "../registry/measurement.ts";
import type { ResourceStore } from "../resources/store.ts";
import { findLocation, type Location, spaceAt } from "./location.ts";
import type { Probe } from "./probe.ts";

/**
 * How an engine in a virtual machine is asked for its free space. `passive` asks only a container that runs. `watching`
 * also starts one now and then during a request, and `now` does whatever it takes, for a decision to refuse or evict.
 */
export type Freshness = "passive" | "watching" | "now";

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
  readonly #withoutDf = new Set<string>();
  #location: Location | undefined;
  #reading: DiskSpace | undefined;
  #readAt = -Infinity;
  #probedAt = -Infinity;
  #asking: Promise<void> | undefined;
  /** The latest request when nothing of ours was found running. Until there is another, the engine is left alone. */
  #idleAtRequestId: number | undefined;

  /** Without a `probe` it starts no container. */
  constructor(
    private readonly source: Pick<ResourceStore, "engine" | "registry" | "clock">,
    private readonly host: Host,
    private readonly probe?: Probe,
  ) {}

  /** Whether the engine's files and sockets are this machine's, and not those of a virtual one. */
  async isLocal(): Promise<boolean> {
    return (await this.#locate()).reason === "local";
  }

  /** Cheap enough to ask ten times a second on a local engine. Undefined if it cannot be told. */
  async space(freshness: Freshness = "passive"): Promise<Space | undefined> {
    const { dataPaths, hostPath } = await this.#locate();
    const engine = dataPaths.length > 0 ? await leastRoom(dataPaths) : await this.#fromInside(freshness);
    const host = hostPath === undefined ? undefined : await spaceAt(hostPath);
    return engine && (host ? { engine, host } : { engine });
  }

  async #locate(): Promise<Location> {
    return this.#location ??= await findLocation(this.source.engine, this.host);
  }

  async #fromInside(freshness: Freshness): Promise<DiskSpace | undefined> {
    if (freshness === "now") {
      // One that is under way may have begun before the last removal.
      await this.#asking;
      await this.#ask(true);
    } else if (this.#asking || Math.abs(this.source.clock.now() - this.#readAt) >= READING_KEPT_MS) {
      const leases = freshness === "watching" ? this.source.registry.leases.all() : [];
      const since = Math.max(this.#probedAt, Math.min(...leases.map(({ renewedAt }) => renewedAt)));
      await waitAtMost(this.#ask(this.source.clock.now() - since >= PROBE_EVERY_MS), LONGEST_WAIT_MS);
    }
    return this.#reading;
  }

  #ask(mayProbe: boolean): Promise<void> {
    return this.#asking ??= this.#askRunning().then((reading) => reading ?? (mayProbe ? this.#askProbe() : undefined))
      .catch((error) =>
        hasCode(error, "engine.refused", "engine.unreachable", "engine.timeout") ? undefined : Promise.reject(error)
      )
      .then((reading) => void ([this.#reading, this.#readAt] = [reading, this.source.clock.now()]))
      .finally(() => this.#asking = undefined);
  }

  async #askRunning(): Promise<DiskSpace | undefined> {
    const { resources, leases } = this.source.registry;
    const requestId = leases.all().length === 0 ? leases.latestRequestId() : undefined;
    if (requestId !== undefined && requestId === this.#idleAtRequestId) return undefined;
    const purposes = new Map(resources.all().map(({ engineId, purpose }) => [engineId, purpose]));
    const listed = await this.source.engine.api.json(
      { method: "GET", path: "/containers/json" },
      v.array(listedContainer),
    );
    const ours = listed.filter(({ id, imageId, state }) =>
      purposes.has(id) && state === "running" && !this.#withoutDf.has(imageId)
    )
      .sort((a, b) => Number(purposes.get(b.id) === "sandbox") - Number(purposes.get(a.id) === "sandbox"));
    this.#idleAtRequestId = ours.length === 0 ? requestId : undefined;
    for (const { id, imageId } of ours.slice(0, CONTAINERS_TRIED)) {
      const result = await runToEnd(this.source.engine.api, id, { argv: DF, user: "0" }).catch(() => undefined);
      const reading = parseDf(result?.output ?? "");
      if (result?.exitCode === 126 || result?.exitCode === 127) this.#withoutDf.add(imageId);
      if (reading) return reading;
    }
  }

  async #askProbe(): Promise<DiskSpace | undefined> {
    try {
      return parseDf(await this.probe?.run(DF) ?? "");
    } catch (error) {
      // A disk with no room for an empty container is full.
      const totalBytes = this.source.registry.get(MEASUREMENT)?.space?.engine.totalBytes;
      if (error instanceof EngineRefusal && totalBytes) return { freeBytes: 0, totalBytes };
      throw error;
    } finally {
      this.#probedAt = this.source.clock.now();
    }
  }
}

async function leastRoom(paths: readonly string[]): Promise<DiskSpace | undefined> {
  const spaces = await Promise.all(paths.map(spaceAt));
  return spaces.filter((space) => space !== undefined).sort((a, b) => a.freeBytes - b.freeBytes)[0];
}
