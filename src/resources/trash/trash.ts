// Archives a data volume before it is removed, so that the removal can be undone.
import { BosnError, hasCode, messageOf } from "../../base/errors.ts";
import { KeyedLock } from "../../base/keyed_lock.ts";
import { shellWord } from "../../base/text.ts";
import { EngineRefusal } from "../../engine/api.ts";
import type { Volume } from "../../engine/objects.ts";
import { spaceAt } from "../../platform/disk_space.ts";
import type { Policy } from "../../policy/policy_keys.ts";
import { NOT_ARCHIVED } from "../../registry/history.ts";
import type { ResourceStore } from "../store.ts";
import type { Archiver } from "./archiver.ts";
import { type Archive, listArchives } from "./archives.ts";
import { expired } from "./room.ts";

/** What became of a data volume that was to be removed. */
export type Disposal =
  & { readonly volume: string }
  & ({ readonly outcome: "archived" } | { readonly outcome: "lost" | "spared"; readonly cause: string });

/** Someone who is waiting for removals. */
export interface Witness {
  /** The caller's policy, where that may differ from the daemon's. */
  readonly policy?: Policy;
  /** They asked for no archives. */
  readonly noTrash?: boolean;
  /** They want what cannot be archived left alone. */
  readonly spares?: boolean;
  /** Present if they have a terminal. */
  readonly confirm?: (question: string) => Promise<boolean>;
  tell(disposal: Disposal): void;
}

export interface Archiving {
  /** The directory that the removal comes from. */
  readonly from: string;
  /** The archive's name, if not the volume's. */
  readonly as?: string;
  readonly witness?: Witness;
}

export interface TrashSettings {
  readonly directory: string;
  readonly policy: () => Policy;
  readonly archiver: Archiver;
}

export function overflowError(volume: string, cause: string): BosnError {
  return new BosnError(
    "trash.overflow",
    `${volume} was not removed, since it cannot be archived: ${cause}.`,
    `To remove it for good, run \`bosn clean ${shellWord(volume)} --no-trash --apply\`.`,
  );
}

export class Trash {
  readonly #lock = new KeyedLock();
  #underWay = 0;
  readonly #kept = new Set<string>();
  readonly #witnesses = new Map<Witness, (subject: string) => boolean>();

  constructor(private readonly store: ResourceStore, private readonly settings: TrashSettings) {}

  get directory(): string {
    return this.settings.directory;
  }

  /** Whether it is writing an archive, or waiting for an answer. */
  get isBusy(): boolean {
    return this.#underWay > 0;
  }

  /** Keeps it from expiring or being displaced, until disposed of. */
  keep({ id }: Archive): Disposable {
    this.#kept.add(id);
    return { [Symbol.dispose]: () => void this.#kept.delete(id) };
  }

  /** `concerns` picks their removals, by the subject that `witnessOf` is given. */
  addWitness(witness: Witness, concerns: (subject: string) => boolean): Disposable {
    this.#witnesses.set(witness, concerns);
    return { [Symbol.dispose]: () => void this.#witnesses.delete(witness) };
  }

  /** `subject` is a resource's key, or a door's socket. */
  witnessOf(subject: string): Witness | undefined {
    return [...this.#witnesses].findLast(([, concerns]) => concerns(subject))?.[0];
  }

  /**
   * Archives the volumes, and then lets `remove` go ahead. The archive of one that turns out to stay is deleted.
   * Throws `trash.overflow`, with nothing removed, if one cannot be archived and must therefore stay.
   */
  async around<T>(
    volumes: readonly Volume[],
    { from, as, witness }: Archiving,
    remove: () => Promise<T>,
    failed: (result: T) => boolean = () => false,
  ): Promise<T> {
    const { registry, clock, engine: { objects }, pause } = this.store;
    const policy = witness?.policy ?? this.settings.policy();
    if (volumes.length === 0 || witness?.noTrash || (policy.trash_ttl === 0 && !witness?.spares)) return await remove();
    const kept = new Map<Volume, Archive | string>();
    this.#underWay++;
    try {
      for (const volume of volumes) kept.set(volume, await this.#archiveOrAsk(volume, { from, as }, policy, witness));
    } catch (error) {
      for (const archive of kept.values()) if (typeof archive !== "string") this.settings.archiver.delete(archive);
      throw error;
    } finally {
      this.#underWay--;
    }
    await pause("archived");
    // If this fails, the engine may have deleted half, so the archives stay.
    const result = await remove();
    for (const [{ id: volume, createdAt }, archive] of kept) {
      const stays = (await objects.volume(volume))?.createdAt === createdAt;
      if (typeof archive !== "string") {
        if (stays && !failed(result)) this.settings.archiver.delete(archive);
        else witness?.tell({ volume, outcome: "archived" });
      } else if (!stays) {
        registry.ifWritable(() =>
          registry.history.record({ at: clock.now(), kind: NOT_ARCHIVED, subject: volume, detail: archive })
        );
        witness?.tell({ volume, outcome: "lost", cause: archive });
      }
    }
    await this.expire(policy, true);
    return result;
  }

  /** The archives that go for their age or for room. With `apply` they are deleted. */
  async expire(policy: Policy, apply: boolean): Promise<Archive[]> {
    const { registry, clock } = this.store;
    const archives = this.#archives();
    const disk = archives.length > 0 ? await spaceAt(this.directory) : undefined;
    const going = disk ? expired(archives, disk, policy, clock.now()) : [];
    for (const archive of apply ? going : []) {
      this.settings.archiver.delete(archive);
      registry.ifWritable(() =>
        registry.history.record({ at: clock.now(), kind: "archive-expired", subject: archive.name, detail: archive.id })
      );
    }
    return going;
  }

  #archives(): Archive[] {
    return listArchives(this.directory).filter(({ id }) => !this.#kept.has(id));
  }

  /** Gives the cause in place of an archive, if the volume may go without one. */
  async #archiveOrAsk(volume: Volume, how: Archiving, policy: Policy, witness?: Witness): Promise<Archive | string> {
    try {
      if (policy.trash_ttl === 0) throw new Error("the trash is off");
      // One at a time, so that each knows what room the others have left.
      using _lock = await this.#lock.acquire("write");
      return await this.settings.archiver.write(this.store, volume, { ...how, policy, others: () => this.#archives() });
    } catch (error) {
      if (hasCode(error, "engine.unreachable", "engine.timeout")) throw error;
      const cause = error instanceof EngineRefusal ? `the engine cannot read it (${error.detail})` : messageOf(error);
      const question = `${volume.id} cannot be archived: ${cause}. Remove it for good?`;
      const mayGo = !witness?.spares && (await witness?.confirm?.(question) ?? policy.trash_overflow === "remove");
      if (mayGo) return cause;
      witness?.tell({ volume: volume.id, outcome: "spared", cause });
      throw overflowError(volume.id, cause);
    }
  }
}
