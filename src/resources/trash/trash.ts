// Archives data before it is removed, so that the removal can be undone.
import { BosnError, hasCode, messageOf } from "../../base/errors.ts";
import { KeyedLock } from "../../base/keyed_lock.ts";
import { shellWord } from "../../base/text.ts";
import { EngineRefusal } from "../../engine/api.ts";
import { type Container, type EngineObject, type Image, nameOf } from "../../engine/objects.ts";
import { SETTINGS_LABEL } from "../../model/labels.ts";
import type { ObjectKind } from "../../model/resource.ts";
import { spaceAt } from "../../platform/disk_space.ts";
import type { Policy } from "../../policy/policy_keys.ts";
import { NOT_ARCHIVED } from "../../registry/history.ts";
import { ResourceStore } from "../store.ts";
import type { Archiver } from "./archiver.ts";
import { type Archive, listArchives, settingsTag } from "./archives.ts";
import { expired } from "./room.ts";

/** What became of data that was to be removed. */
export type Disposal =
  & { readonly kind: ObjectKind; readonly name: string }
  & ({ readonly outcome: "archived" } | { readonly outcome: "lost" | "spared"; readonly cause: string });

/** What the caller of a removal wants of the trash. */
export interface TrashWishes {
  /** The caller's policy, where that may differ from the daemon's. */
  readonly policy?: Policy;
  readonly noTrash?: boolean;
  /** Even with the trash turned off, the data must not go without an archive. */
  readonly needsArchive?: boolean;
  readonly tell?: (disposal: Disposal) => void;
}

export interface Archiving extends TrashWishes {
  /** The directory that the removal comes from. */
  readonly from: string;
  /** The reason for bosn's own removal, or `docker` for the user's Docker command. Only that may go ahead unarchived. */
  readonly by: string;
  /** The archive's name, if not the object's. */
  readonly as?: string;
  /** The container that the volumes are removed with. */
  readonly attachedTo?: Container;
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

export class Trash {
  readonly #lock = new KeyedLock();
  #underWay = 0;
  readonly #kept = new Set<string>();

  constructor(private readonly store: ResourceStore, readonly directory: string, private readonly archiver: Archiver) {}

  /** Whether it is writing an archive. */
  get isBusy(): boolean {
    return this.#underWay > 0;
  }

  /** Keeps the archive from expiring or being displaced, until disposed of. */
  keep({ id }: Archive): Disposable {
    this.#kept.add(id);
    return { [Symbol.dispose]: () => void this.#kept.delete(id) };
  }

  /**
   * Archives the objects, and then lets `remove` go ahead. The archive of one that turns out to stay is deleted.
   * Throws `TrashOverflow`, with nothing removed, if one cannot be archived and must therefore stay.
   */
  async around<T>(
    objects: readonly EngineObject[],
    how: Archiving,
    remove: () => Promise<T>,
    failed: (result: T) => boolean = () => false,
  ): Promise<T> {
    const { registry, clock, pause } = this.store;
    const { policy = this.store.policy(), noTrash, needsArchive, tell } = how;
    if (objects.length === 0 || noTrash || (policy.trash_ttl === 0 && !needsArchive)) return await remove();

    const archives = new Map<EngineObject, Archive | { readonly cause: string }>();
    this.#underWay++;
    try {
      for (const object of objects) archives.set(object, await this.#archive(object, how, policy));
    } catch (error) {
      for (const archive of archives.values()) if ("id" in archive) this.archiver.delete(archive);
      throw error;
    } finally {
      this.#underWay--;
    }

    await pause("archived");
    // If this fails, the engine may have deleted half, so the archives stay.
    const result = await remove();
    for (const [object, archive] of archives) {
      const subject = { kind: object.kind, name: nameOf(object) };
      const stays = await this.#stillExists(object);
      if ("id" in archive) {
        if (stays && !failed(result)) this.archiver.delete(archive);
        else tell?.({ ...subject, outcome: "archived" });
      } else if (!stays) {
        registry.ifWritable(() =>
          registry.history.record({ at: clock.now(), kind: NOT_ARCHIVED, subject: subject.name, detail: archive.cause })
        );
        tell?.({ ...subject, outcome: "lost", cause: archive.cause });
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
      this.archiver.delete(archive);
      registry.ifWritable(() =>
        registry.history.record({ at: clock.now(), kind: "archive-expired", subject: archive.name, detail: archive.id })
      );
    }
    return going;
  }

  /** Removes the images that hold the settings of containers which have left the trash. */
  async removeSpentSettings(images: readonly Image[]): Promise<void> {
    const { registry, remover } = this.store;
    const own = images.filter(({ labels }) => labels[SETTINGS_LABEL] === registry.id);
    if (own.length === 0 || this.isBusy) return;
    const needed = new Set(listArchives(this.directory).map(({ id }) => settingsTag(id)));
    for (const image of own.filter(({ names }) => !names.some((tag) => needed.has(tag)))) {
      await remover.removeAsSeen(image, { by: "creator" });
    }
  }

  #archives(): Archive[] {
    return listArchives(this.directory).filter(({ id }) => !this.#kept.has(id));
  }

  async #stillExists(object: EngineObject): Promise<boolean> {
    const now = await this.store.engine.objects[object.kind](object.id);
    return now !== undefined &&
      (now.kind !== "volume" || object.kind !== "volume" || now.createdAt === object.createdAt);
  }

  /** Gives the cause in place of an archive, if the object may go without one. */
  async #archive(object: EngineObject, how: Archiving, policy: Policy): Promise<Archive | { cause: string }> {
    try {
      if (policy.trash_ttl === 0) throw new Error("the trash is off");
      // One at a time, so that each knows what room the others have left.
      using _lock = await this.#lock.acquire("write");
      return await this.archiver.write(this.store, object, { ...how, policy, others: () => this.#archives() });
    } catch (error) {
      if (hasCode(error, "engine.unreachable", "engine.timeout")) throw error;
      const cause = error instanceof EngineRefusal ? `the engine cannot read it (${error.detail})` : messageOf(error);
      if (how.by === "docker" && policy.trash_overflow === "remove") return { cause };
      how.tell?.({ kind: object.kind, name: nameOf(object), outcome: "spared", cause });
      throw new TrashOverflow(nameOf(object), cause);
    }
  }
}
