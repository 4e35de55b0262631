// The router's picture of the engine: which containers have routes, and which of them run.
import type { EngineApi } from "../../engine/api.ts";
import { readNetworked } from "../../engine/networked.ts";
import { REGISTRY_LABEL, ROUTES_LABEL } from "../../model/labels.ts";
import type { Destination } from "./choose.ts";
import { isSameRepository, type Place } from "../../compose/ports/places.ts";
import { dialPrivatePort } from "./relay.ts";
import { routesIn } from "../../compose/ports/routes_label.ts";

export interface Entry extends Destination {
  /** The router holds the entry's port while this is true. */
  readonly isRunning: boolean;
}

/** The routes of a registry's containers, oldest container first. */
export async function readEntries(api: EngineApi, registryId: string): Promise<Entry[]> {
  const containers = await readNetworked(api, [ROUTES_LABEL, `${REGISTRY_LABEL}=${registryId}`]);
  return containers.sort((a, b) => a.createdAtSeconds - b.createdAtSeconds).flatMap((container) => {
    const { id: containerId, labels, isRunning, tcpPorts } = container;
    const routed = routesIn(labels);
    return routed?.routes.map((route) => ({
      ...route,
      containerId,
      place: routed.place,
      isRunning,
      isUp: tcpPorts.includes(route.privatePort),
    })) ?? [];
  });
}

/** While the engine is away, only the containers that live on, as under `live-restore`, keep their ports. */
async function withoutEngine(entry: Entry): Promise<Entry> {
  using connection = entry.isUp ? await dialPrivatePort(entry).catch(() => undefined) : undefined;
  return connection ? entry : { ...entry, isRunning: false, isUp: false };
}

export class RouteTable {
  entries: readonly Entry[] = [];
  /** Whether the engine gave the present entries. */
  isCurrent = false;
  /** By port, a checkout of the repository that took the port first. */
  readonly #firstTakers = new Map<number, Place>();
  #reading: Promise<void> = Promise.resolve();
  #queued: Promise<void> | undefined;

  constructor(private readonly read: () => Promise<Entry[]>, private readonly changed: () => Promise<void>) {}

  /** Resolves after a reading that began after this call. Calls that arrive during a reading share the next one. */
  refresh(): Promise<void> {
    return this.#queued ??= this.#reading = this.#reading.then(async () => {
      this.#queued = undefined;
      const entries = await this.read().catch(() => undefined);
      this.entries = entries ?? await Promise.all(this.entries.map(withoutEngine));
      this.isCurrent = entries !== undefined;
      this.#noteFirstTakers();
      await this.changed();
    });
  }

  /** With those of the repository that took the port first at the front. */
  destinationsOf(port: number): Entry[] {
    const first = this.#firstTakers.get(port);
    const rank = ({ place }: Entry): number => first && isSameRepository(place, first) ? 0 : 1;
    return this.entries.filter((entry) => entry.port === port).sort((a, b) => rank(a) - rank(b));
  }

  /** A repository stays first while it has a container for the port, so a restart does not change who a browser sees. */
  #noteFirstTakers(): void {
    const byPort = Map.groupBy(this.entries, ({ port }) => port);
    for (const [port, first] of this.#firstTakers) {
      const entries = byPort.get(port) ?? [];
      const isKept = entries.some(({ isRunning }) => isRunning) &&
        entries.some(({ place }) => isSameRepository(place, first));
      if (!isKept) this.#firstTakers.delete(port);
    }
    for (const { port, place, isRunning } of this.entries) if (isRunning) this.#firstTakers.getOrInsert(port, place);
  }
}
