// Keeps data when its object is removed, so that the removal can be undone.

import { dirname, join } from "node:path";
import { attempt, BosnError, hasCode, ignoring, messageOf } from "../../base/errors.ts";
import { KeyedLock } from "../../base/keyed_lock.ts";
import { shellWord } from "../../base/text.ts";
import { EngineRefusal } from "../../engine/api.ts";
import { type Container, type EngineObject, nameOf, type Volume } from "../../engine/objects.ts";
import type { ObjectKind } from "../../model/resource.ts";
import { exists } from "../../base/platform/files.ts";
import type { Policy } from "../../config/policy/policy_keys.ts";
import { NOT_ARCHIVED } from "../registry/history.ts";
import type { OperationOf } from "../operations.ts";
import type { ResourceStore } from "../store.ts";
import { isMovable } from "../volumes/access.ts";
import type { VolumeFiles } from "../volumes/files.ts";
import { createVault, removeVault, vaultName } from "../volumes/vaults.ts";
import type { Archiver, ArchiveRequest } from "./archiver.ts";
import { describeRemoval } from "./describe.ts";
import {
  beginEntry,
  deleteEntry,
  descriptionText,
  type Entry,
  finishEntry,
  listEntries,
  newEntryId,
} from "./entries.ts";
import type { EarlyReason } from "./room.ts";
import { settleRemoval } from "./settle.ts";

/** What became of data that was to be removed. */
export type Disposal =
  & { readonly kind: ObjectKind; readonly name: string }
  & ({ readonly outcome: "archived" } | { readonly outcome: "lost" | "spared"; readonly cause: string });

/** What the caller of a removal wants of the trash. */
export interface TrashWishes {
  /** The caller's policy, where that may differ from the daemon's. */
  readonly policy?: Policy;
  readonly noTrash?: boolean;
  /** Even with the trash turned off, the data must not go without an entry. */
  readonly needsArchive?: boolean;
  readonly tell?: (disposal: Disposal) => void;
  readonly progress?: (text: string) => void;
}

export interface Archiving extends TrashWishes {
  /** What to call an anonymous volume whose container stays. */
  readonly shownAs?: string;
  /** The directory that the removal comes from. */
  readonly from: string;
  /** The reason for bosn's own removal, or `docker` for the user's Docker command. Only that may go ahead unarchived. */
  readonly by: string;
  /** The entry's name, if not the object's. */
  readonly as?: string;
  /** The container that the volumes are removed with. */
  readonly attachedTo?: Container;
  readonly isOneShot?: boolean;
  /** Aborts when nobody wants the removal any more. */
  readonly signal?: AbortSignal;
}

export class TrashOverflow extends BosnError {
  constructor(name: string, readonly reason: string) {
    super(
      "trash.overflow",
      `${name} was not removed, since it cannot be archived: ${reason}.`,
      `To remove it for good, run \`bosn clean ${shellWord(name)} --no-trash --apply\`.`,
    );
  }
}

/** An entry went before its time. The detail is the reason. */
export const LEFT_TRASH_EARLY = "left-trash-early";

export interface ScratchVault extends AsyncDisposable {
  readonly id: string;
  readonly volume: Volume;
}

/** An entry, or the cause for which the object goes without one. */
type Kept = Entry | { readonly cause: string };

export class Trash {
  /** By entry id. Whoever writes, restores, packs or deletes an entry holds its lock. */
  readonly #locks = new KeyedLock();
  /** By entry id: stops the packing that holds the entry's lock. */
  readonly #packings = new Map<string, AbortController>();
  #archiving = 0;
  /** Called when an entry has been added. */
  onAdded: () => void = () => {};

  constructor(
    private readonly store: ResourceStore,
    readonly directory: string,
    readonly snapshotDirectory: string,
    private readonly archiver: Archiver,
  ) {}

  /** Whether it is writing an archive for a removal. */
  get isBusy(): boolean {
    return this.#archiving > 0;
  }

  /** Takes the locks of these entries, and interrupts their packing. The entries may have changed meanwhile. */
  async lock(ids: readonly string[]): Promise<Disposable> {
    using held = new DisposableStack();
    for (const id of new Set(ids.toSorted())) {
      this.#packings.get(id)?.abort();
      held.use(await this.#locks.acquire(id));
    }
    return held.move();
  }

  /** Undefined if someone is using the entry. `packing` is aborted when someone comes to want the entry. */
  async tryLock(id: string, packing?: AbortController): Promise<Disposable | undefined> {
    const pending = this.store.operations.needs(id) ? undefined : this.#locks.tryAcquire(id);
    if (!pending) return undefined;
    if (packing) this.#packings.set(id, packing);
    const held = new DisposableStack();
    held.use(await pending);
    held.defer(() => this.#packings.delete(id));
    return held;
  }

  /** Stops all packing, whose helper containers would keep an image from being removed, and waits until those are gone. */
  async interruptPacking(): Promise<void> {
    (await this.lock([...this.#packings.keys()]))[Symbol.dispose]();
  }

  /** The entries that no unfinished operation needs. */
  idleEntries(): Entry[] {
    return listEntries(this.directory).filter(({ id }) => !this.store.operations.needs(id));
  }

  /** Deletes an entry or a snapshot for good. The caller holds its lock. */
  delete({ id, path, layout }: Pick<Entry, "id" | "path"> & Partial<Entry>): Promise<void> {
    const mayHaveVault = layout !== "none" && layout !== "content";
    return deleteEntry(dirname(path), id, async () => !mayHaveVault || await removeVault(this.store, id));
  }

  /** Deletes an entry whose time or room has run out, unless it is in use. Returns whether it went. */
  async expire(entry: Entry, early?: EarlyReason): Promise<boolean> {
    const { registry, clock } = this.store;
    using lock = await this.tryLock(entry.id);
    if (!lock || !exists(entry.path)) return false;
    await this.delete(entry);
    const event = early ? { kind: LEFT_TRASH_EARLY, detail: early } : { kind: "archive-expired", detail: entry.id };
    registry.ifWritable(() => registry.history.record({ at: clock.now(), subject: entry.name, ...event }));
    return true;
  }

  /** An empty vault in which a copy can be made whole before anyone sees it. Disposing of it removes it. */
  async scratchVault(): Promise<ScratchVault> {
    const id = newEntryId();
    await using held = new AsyncDisposableStack();
    held.use(await this.lock([id]));
    // The upkeep of the trash removes one that cannot be removed now.
    held.defer(async () => void (this.store.operations.needs(id) || await removeVault(this.store, id).catch(() => {})));
    const volume = await createVault(this.store, id);
    const cleanup = held.move();
    return { id, volume, [Symbol.asyncDispose]: () => cleanup.disposeAsync() };
  }

  watchUse(volumes: readonly Volume[]): ReturnType<Archiver["watchUse"]> {
    return this.archiver.watchUse(this.store, volumes);
  }

  /** Writes the entry of a volume whose files are about to be moved, and makes its empty vault. */
  async prepareVault(id: string, volume: Volume, how: Archiving): Promise<Entry> {
    const description = { ...describeRemoval(this.store, volume, how), layout: "vault", isExact: true } as const;
    beginEntry(this.directory, id);
    await createVault(this.store, id, descriptionText(description));
    return finishEntry(this.directory, id, description);
  }

  /**
   * Puts the objects' data in the trash, and then lets `remove` go ahead. An object that turns out to stay gets its
   * data back. Throws `TrashOverflow`, with nothing removed, if an object does not fit and must therefore stay.
   */
  async around<T>(
    objects: readonly EngineObject[],
    how: Archiving,
    remove: () => Promise<T>,
    failed: (result: T) => boolean = () => false,
  ): Promise<T> {
    const { engine, operations, volumes, clock, pause } = this.store;
    const { policy = this.store.policy(), noTrash, needsArchive } = how;
    if (objects.length === 0 || noTrash || (policy.trash_ttl === 0 && !needsArchive)) return await remove();

    await using held = new AsyncDisposableStack();
    const ids = new Map(objects.map((object) => [object, newEntryId()]));
    held.defer(() => this.onAdded());
    held.use(await this.lock([...ids.values()]));
    const movable = [...ids].flatMap(([object, entry]) =>
      object.kind === "volume" && policy.trash_ttl > 0 && isMovable(engine, object) ? [{ object, entry }] : []
    );
    const files = movable.length > 0
      ? held.use(await volumes.openForMoves().catch(ignoring("engine.refused")))
      : undefined;
    // The journal needs a few bytes, which a full disk may not have.
    const parts = movable.map(({ object, entry }) => ({ volume: object.id, entry }));
    const removal = held.use(
      files && attempt(() => operations.begin<OperationOf<"removal">>({ kind: "removal", parts })),
    );

    const kept = new Map<EngineObject, Kept>();
    const moved = new Set<EngineObject>();
    const archive = async (wanted: readonly EngineObject[]): Promise<void> => {
      const sources = wanted.filter((object) => object.kind === "volume");
      // Killing the container first would let one that was run with --rm take its volumes along.
      if (sources.length > 0 && how.attachedTo?.state === "running") {
        held.use(await this.store.pauses.hold([how.attachedTo.id]));
      }
      const watch = held.use(await this.watchUse(sources));
      how = { ...how, signal: how.signal ? AbortSignal.any([how.signal, watch.signal]) : watch.signal };
      for (const [object, id] of ids) {
        if (wanted.includes(object)) kept.set(object, await this.archive(object, { ...how, policy, id }));
      }
    };

    try {
      // A volume cannot be mounted while its files are out, so the slow work comes first.
      await archive(objects.filter((object) => !removal || !movable.some((one) => one.object === object)));
      for (const { object, entry } of files && removal ? movable : []) {
        if (files && await this.#move(files, object, entry, how)) moved.add(object);
      }
      await archive(objects.filter((object) => !moved.has(object) && !kept.has(object)));
      await pause("archived");
      how.signal?.throwIfAborted();
      removal?.update({
        parts: parts.filter(({ volume }) => moved.values().some(({ id }) => id === volume)),
        sentAt: clock.now(),
      });
    } catch (error) {
      for (const entry of kept.values()) if ("id" in entry) await this.archiver.delete(this.store, entry);
      if (files && removal) await settleRemoval(this.store, files, removal);
      throw error;
    }
    // If this fails, the engine may have deleted half, so the entries stay.
    const result = await remove();
    await pause("trashed");
    const returned = files && removal ? await settleRemoval(this.store, files, removal, "answered") : [];
    for (const object of objects) {
      if (!moved.has(object)) await this.#conclude(object, kept.get(object), how, failed(result));
      else if (!returned.includes(object.id)) how.tell?.({ kind: "volume", name: object.id, outcome: "archived" });
    }
    return result;
  }

  /** Writes the archive of an object. Gives the cause in place of an entry, if the object may go without one. */
  async archive(object: EngineObject, request: ArchiveRequest): Promise<Kept> {
    const { policy, by, tell, signal } = request;
    this.#archiving++;
    try {
      if (policy.trash_ttl === 0) throw new Error("the trash is off");
      return await this.archiver.write(this.store, object, request);
    } catch (error) {
      signal?.throwIfAborted();
      if (hasCode(error, "engine.unreachable", "engine.timeout")) throw error;
      const cause = error instanceof EngineRefusal ? `the engine cannot read it (${error.detail})` : messageOf(error);
      if (by === "docker" && policy.trash_overflow === "remove") return { cause };
      tell?.({ kind: object.kind, name: nameOf(object), outcome: "spared", cause });
      throw new TrashOverflow(nameOf(object), cause);
    } finally {
      this.#archiving--;
    }
  }

  /** Returns whether the volume's files are in the entry's vault. If not, there is no such entry. */
  async #move(files: VolumeFiles, volume: Volume, id: string, how: Archiving): Promise<boolean> {
    try {
      await this.prepareVault(id, volume, how);
      await this.store.pause("moving");
      await files.move(volume.id, vaultName(id));
      return true;
    } catch (error) {
      if (hasCode(error, "engine.unreachable", "engine.timeout")) throw error;
      // A helper can be lost just after it has done its work.
      if (await files.contentOf(volume.id) === "missing") return await files.contentOf(vaultName(id)) !== "missing";
      await this.delete({ id, path: join(this.directory, id) });
      return false;
    }
  }

  /** Drops the archive of an object that has stayed, and tells the caller about one that has gone. */
  async #conclude(
    object: EngineObject,
    kept: Kept | undefined,
    { tell }: Archiving,
    hasFailed: boolean,
  ): Promise<void> {
    const { registry, clock, engine: { objects } } = this.store;
    const subject = { kind: object.kind, name: nameOf(object) };
    const now = await objects[object.kind](object.id);
    const stays = now !== undefined &&
      (now.kind !== "volume" || object.kind !== "volume" || now.createdAt === object.createdAt);
    if (kept && "id" in kept) {
      if (stays && !hasFailed) await this.archiver.delete(this.store, kept);
      else tell?.({ ...subject, outcome: "archived" });
    } else if (kept && !stays) {
      registry.ifWritable(() =>
        registry.history.record({ at: clock.now(), kind: NOT_ARCHIVED, subject: subject.name, detail: kept.cause })
      );
      tell?.({ ...subject, outcome: "lost", cause: kept.cause });
    }
  }
}
