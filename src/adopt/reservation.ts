import { SECOND } from "../base/clock.ts";
import { BosnError } from "../base/errors.ts";
import { resourceKey } from "../model/resource.ts";
import type { ResourceStore } from "../resources/store.ts";
import type { RelabelSpec } from "./journal.ts";
import type { Relabel } from "./relabel.ts";

const RETRY_EVERY_MS = SECOND;

/** One daemon's relabels. */
export interface Relabels {
  /** The volumes that are reserved. */
  readonly underWay: Set<string>;
  /** Relabels that were resumed at start-up. They are kept so that the interrupted command succeeds when repeated. */
  readonly unreported: Map<string, RelabelSpec>;
}

const relabels = new WeakMap<ResourceStore, Relabels>();

export function relabelsOf(store: ResourceStore): Relabels {
  return relabels.getOrInsertComputed(store, () => ({ underWay: new Set(), unreported: new Map() }));
}

/** A volume's lock, which is not given back while the volume may be half filled. */
export class Reservation implements Disposable {
  readonly #store: ResourceStore;
  readonly #volume: string;
  readonly #lock: Promise<Disposable>;
  #safe: Promise<void> | undefined;

  /** Queues for the lock at once, so that no later command gets it first. */
  constructor(store: ResourceStore, volume: string) {
    const { underWay } = relabelsOf(store);
    if (underWay.has(volume)) {
      throw new BosnError(
        "adopt.in_use",
        `${volume} is being relabelled already, or is half filled and cannot be removed yet.`,
        `Wait, or remove any container of yours in \`docker ps --all --filter volume=${volume}\`, then try again.`,
      );
    }
    underWay.add(volume);
    this.#store = store;
    this.#volume = volume;
    this.#lock = store.locks.acquire(resourceKey("volume", volume));
  }

  /** Runs steps of the relabel under the lock. A failure names the staging volume if that stays. */
  async run<T>(relabel: Relabel, steps: () => Promise<T>): Promise<T> {
    await this.#lock;
    try {
      return await steps();
    } catch (error) {
      const safe = await succeeds(relabel.makeSafe());
      if (!safe) this.#safe = this.#keepTrying(relabel);
      const stays = !safe || await relabel.tidy().catch(() => true);
      if (!stays || !(error instanceof BosnError)) throw error;
      const kept = `The staging volume ${relabel.journal.staging} is kept until the relabel is finished.`;
      throw new BosnError(error.code, `${error.message} ${kept}`, error.next, error);
    }
  }

  [Symbol.dispose](): void {
    const release = (): void => {
      relabelsOf(this.#store).underWay.delete(this.#volume);
      void this.#lock.then((lock) => lock[Symbol.dispose]());
    };
    if (this.#safe) void this.#safe.then(release);
    else release();
  }

  async #keepTrying(relabel: Relabel): Promise<void> {
    do await this.#store.clock.sleep(RETRY_EVERY_MS); while (!await succeeds(relabel.makeSafe()));
  }
}

function succeeds(work: Promise<void>): Promise<boolean> {
  return work.then(() => true, () => false);
}
