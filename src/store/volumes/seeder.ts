// Fills a new worktree's volumes from the main checkout's.

import { MINUTE } from "../../base/clock.ts";
import { BosnError, hasCode, messageOf } from "../../base/errors.ts";
import type { Volume } from "../../engine/objects.ts";
import { resourceKey } from "../../model/resource.ts";
import type { Lease } from "../lease.ts";
import type { OpenOperation, OperationOf } from "../operations.ts";
import type { ResourceStore } from "../store.ts";
import type { ScratchVault } from "../trash/trash.ts";
import { isMovable } from "./access.ts";
import { copyVolumes, INEXACT_COPY_NOTE, requireRoom, type VolumeCopy } from "./copy.ts";

/** Copies of volumes that one container has together. They are made as of one instant, and asked for one by one. */
interface Batch {
  /** By the name of the source. */
  readonly waiting: Map<string, ScratchVault>;
  /** The volumes that have been filled. Without the rest of the batch they are of no use. */
  readonly filled: OpenOperation<OperationOf<"fill">>[];
  readonly complete: AbortController;
}

/** A client asks for the volumes of one container within moments. */
const BATCH_KEPT_MS = MINUTE;

function failed(source: string, cause: string): BosnError {
  return new BosnError(
    "seed.failed",
    `Cannot copy the main checkout's volume ${source}: ${cause}.`,
    "Try again, or take it out of `seed` to start empty.",
  );
}

export class Seeder {
  /** By workspace id. */
  readonly #batches = new Map<string, Batch[]>();

  constructor(private readonly store: ResourceStore) {}

  /**
   * Fills `target`, which is new, has a row, and is locked by the caller. `pending` are the sources of the other volumes
   * that the workspace has yet to seed. Returns a note for the user, if there is one.
   */
  async seed(lease: Lease, source: Volume, target: Volume, pending: readonly Volume[]): Promise<string | undefined> {
    const { registry: { resources }, operations, locks, clock } = this.store;
    const key = resourceKey("volume", target.id);
    const { id: workspace, directory } = lease.workspace;
    // Until the copy is whole, the row keeps the volume from being handed out.
    resources.setState(key, "filling");
    using abandonOnFailure = new DisposableStack();
    const fill = abandonOnFailure.use(
      operations.begin<OperationOf<"fill">>({
        kind: "fill",
        volume: target.id,
        startedAt: clock.now(),
        from: directory,
      }),
    );
    using _alone = await locks.acquire(`seeding ${workspace}`);
    try {
      const earlier = this.#batches.get(workspace)?.find(({ waiting }) => waiting.has(source.id));
      const { batch, isExact } = earlier ? { batch: earlier, isExact: true } : await this.#copy(lease, source, pending);
      await this.#deliver(batch, source, target);
      resources.setState(key, "live");
      abandonOnFailure.move();
      fill.update({ isWhole: true, startedAt: clock.now() });
      batch.filled.push(fill);
      if (batch.waiting.size === 0) {
        batch.filled.forEach((one) => one.end());
        batch.complete.abort();
      }
      await this.store.pause("seeded");
      return isExact ? undefined : INEXACT_COPY_NOTE;
    } catch (error) {
      const isExplained = hasCode(error, "engine.timeout", "engine.unreachable", "seed.no_space");
      throw isExplained ? error : failed(source.id, messageOf(error));
    }
  }

  async #copy(lease: Lease, source: Volume, pending: readonly Volume[]): Promise<{ batch: Batch; isExact: boolean }> {
    const { store } = this;
    const containers = await store.engine.objects.containers();
    const sources = new Map([[source.id, source]]);
    for (const { id } of sources.values()) {
      const together = containers.filter(({ volumes }) => volumes.includes(id)).flatMap(({ volumes }) => volumes);
      // Without a container to go by, any of the volumes may belong together.
      for (const other of pending) {
        if (together.length === 0 || together.includes(other.id)) sources.set(other.id, other);
      }
    }
    lease.reserve([...sources.keys()].map((name) => resourceKey("volume", name)));

    await using held = new AsyncDisposableStack();
    const batch: Batch = { waiting: new Map(), filled: [], complete: new AbortController() };
    const copies: VolumeCopy[] = [];
    for (const from of sources.values()) {
      const vault = held.use(await store.trash.scratchVault());
      batch.waiting.set(from.id, vault);
      copies.push({ from, to: vault.volume });
    }
    const subject = `A copy of ${[...sources.keys()].join(" and ")}`;
    const checkRoom = (bytes: number): Promise<void> =>
      requireRoom(store, bytes, { code: "seed.no_space", subject, sparing: store.policy() });
    const { isExact } = await copyVolumes(store, copies, { checkRoom });
    void this.#keepUntilComplete(lease.workspace.id, batch, held.move());
    return { batch, isExact };
  }

  /** If the rest of the batch is never asked for, its filled volumes are withdrawn, unless a container has them. */
  async #keepUntilComplete(workspace: string, batch: Batch, vaults: AsyncDisposable): Promise<void> {
    const { store } = this;
    this.#batches.set(workspace, [...this.#batches.get(workspace) ?? [], batch]);
    await store.clock.sleep(BATCH_KEPT_MS, batch.complete.signal);
    using _alone = await store.locks.acquire(`seeding ${workspace}`);
    const others = this.#batches.get(workspace)?.filter((one) => one !== batch) ?? [];
    if (others.length > 0) this.#batches.set(workspace, others);
    else this.#batches.delete(workspace);
    for (const fill of batch.filled) fill[Symbol.dispose]();
    await vaults[Symbol.asyncDispose]();
  }

  async #deliver({ waiting }: Batch, source: Volume, target: Volume): Promise<void> {
    const { store } = this;
    const vault = waiting.get(source.id)?.volume;
    waiting.delete(source.id);
    if (!vault) return;
    await using files = isMovable(store.engine, target) ? await store.volumes.openForMoves() : undefined;
    if (files) await files.move(vault.id, target.id);
    else await copyVolumes(store, [{ from: vault, to: target }]);
  }
}
