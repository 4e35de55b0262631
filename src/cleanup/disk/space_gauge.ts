// Reads the free space of the engine's disk, from this host or through a helper container.
import * as v from "valibot";
import { SECOND } from "../../base/clock.ts";
import { ignoring } from "../../base/errors.ts";
import { GIB } from "../../base/units.ts";
import { waitAtMost } from "../../base/wait_at_most.ts";
import { EngineRefusal } from "../../engine/api.ts";
import { listedContainer } from "../../engine/object_replies.ts";
import type { Container } from "../../engine/objects.ts";
import { spaceAt } from "../../base/platform/disk_space.ts";
import type { Host } from "../../base/platform/host.ts";
import { type DiskSpace, MEASUREMENT, type Space } from "../../store/registry/measurement.ts";
import type { ResourceStore } from "../../store/store.ts";
import { findLocation, type Location } from "./location.ts";
import type { Probe } from "./probe.ts";
import { parseStat, SpaceShell, STAT } from "./space_shell.ts";

/**
 * How an engine in a virtual machine is asked for its free space. `passive` asks only a container that runs, and takes
 * a reading of the last moment. `now` starts a container if need be, for a decision to refuse or evict. `watching` also
 * keeps the means of asking open for the next reading, until `rest`.
 */
export type Freshness = "passive" | "watching" | "now";

const READING_KEPT_MS = 1.5 * SECOND;
const LONGEST_WAIT_MS = 3 * SECOND;
const CONTAINERS_TRIED = 5;
/** With more free than this, no writer fills the disk between two probes, so none is kept running. */
const ROOMY_BYTES = 32 * GIB;
const TIGHT_BYTES = 2 * GIB;
const PROBE_EVERY_MS = 5 * SECOND;

/** The free space of the engine's data. An old reading is never given, since the user may have made room since. */
export class SpaceGauge {
  readonly #withoutTools = new Set<string>();
  #location: Location | undefined;
  #reading: DiskSpace | undefined;
  #readAt = -Infinity;
  #shell: SpaceShell | undefined;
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
    const { dataPaths, hostPath, product } = await this.#locate();
    const engine = dataPaths.length > 0 ? await leastRoom(dataPaths) : await this.#fromInside(freshness);
    const host = hostPath === undefined ? undefined : await spaceAt(hostPath);
    return engine && (host ? { engine, host, product } : { engine });
  }

  /** Call before a writer starts. Opening the means of asking takes as long as a fast one needs to fill a tight disk. */
  async prepareToWatch(): Promise<void> {
    if (!this.#shell && this.#lastFreeBytes() < TIGHT_BYTES) await this.space("watching");
  }

  /** Call before that container is paused, or a reading would wait for it. */
  leave(containerId: string): void {
    if (this.#shell?.containerId === containerId) this.#closeShell();
  }

  /** Ends what `watching` kept open. */
  async rest(): Promise<void> {
    await this.#asking;
    this.#closeShell();
    await this.probe?.release();
  }

  #closeShell(): void {
    this.#shell?.[Symbol.dispose]();
    this.#shell = undefined;
  }

  async #locate(): Promise<Location> {
    return this.#location ??= await findLocation(this.source.engine, this.host);
  }

  async #fromInside(freshness: Freshness): Promise<DiskSpace | undefined> {
    const ageMs = Math.abs(this.source.clock.now() - this.#readAt);
    if (freshness === "now") {
      // A reading that is under way may have begun before the last removal, so a new one follows it.
      await this.#asking;
      await this.#ask(freshness);
    } else if (freshness === "watching" && !this.#shell && this.#isRoomy() && ageMs < PROBE_EVERY_MS) {
      return this.#reading;
    } else if (freshness === "watching" || this.#asking || ageMs >= READING_KEPT_MS) {
      await waitAtMost(this.#ask(freshness), LONGEST_WAIT_MS);
    }
    return this.#reading;
  }

  #isRoomy(): boolean {
    return this.#lastFreeBytes() > ROOMY_BYTES;
  }

  #lastFreeBytes(): number {
    return (this.#reading ?? this.source.registry.get(MEASUREMENT)?.space?.engine)?.freeBytes ?? 0;
  }

  #ask(freshness: Freshness): Promise<void> {
    return this.#asking ??= this.#read(freshness)
      .catch(ignoring("engine.refused", "engine.unreachable", "engine.timeout"))
      .then((reading) => void ([this.#reading, this.#readAt] = [reading, this.source.clock.now()]))
      .finally(() => this.#asking = undefined);
  }

  async #read(freshness: Freshness): Promise<DiskSpace | undefined> {
    const reading = await this.#shell?.read();
    if (reading) return reading;
    this.#closeShell();
    const keep = freshness === "watching" && !this.#isRoomy();
    for (const { id, imageId } of await this.#runningContainers()) {
      const answer = await this.#readIn(id, keep, () => this.#withoutTools.add(imageId));
      if (answer) return answer;
    }
    if (freshness === "passive" || !this.probe) return undefined;
    try {
      if (!keep) return parseStat(await this.probe.run(STAT) ?? "");
      const id = await this.probe.hold();
      return id === undefined ? undefined : await this.#readIn(id, true);
    } catch (error) {
      // A disk with no room for an empty container is full.
      const totalBytes = this.source.registry.get(MEASUREMENT)?.space?.engine.totalBytes;
      const isFull = error instanceof EngineRefusal && /no space left/i.test(error.detail);
      if (isFull && totalBytes) return { freeBytes: 0, totalBytes };
      throw error;
    }
  }

  async #readIn(containerId: string, keep: boolean, onNoTools?: () => void): Promise<DiskSpace | undefined> {
    const shell = await SpaceShell.open(this.source.engine.api, containerId).catch(ignoring("engine.refused"));
    const reading = await shell?.read();
    if (!reading && await shell?.lacksTools()) onNoTools?.();
    if (reading && keep) this.#shell = shell;
    else shell?.[Symbol.dispose]();
    return reading;
  }

  /** Ours that may have the tools, sandboxes first. */
  async #runningContainers(): Promise<Container[]> {
    const { registry: { resources, leases }, engine: { api } } = this.source;
    const requestId = leases.all().length === 0 ? leases.latestRequestId() : undefined;
    if (requestId !== undefined && requestId === this.#idleAtRequestId) return [];
    const purposes = new Map(resources.all().map(({ engineId, purpose }) => [engineId, purpose]));
    const listed = await api.json({ method: "GET", path: "/containers/json" }, v.array(listedContainer));
    const ours = listed.filter(({ id, imageId }) => purposes.has(id) && !this.#withoutTools.has(imageId));
    this.#idleAtRequestId = ours.length === 0 ? requestId : undefined;
    return ours.filter(({ state }) => state === "running")
      .sort((a, b) => Number(purposes.get(b.id) === "sandbox") - Number(purposes.get(a.id) === "sandbox"))
      .slice(0, CONTAINERS_TRIED);
  }
}

async function leastRoom(paths: readonly string[]): Promise<DiskSpace | undefined> {
  const spaces = await Promise.all(paths.map(spaceAt));
  return spaces.filter((space) => space !== undefined).sort((a, b) => a.freeBytes - b.freeBytes)[0];
}
