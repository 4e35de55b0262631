// The trash's background work: it measures and packs entries, lets them expire, and clears up after crashes.
// It holds only the lock of the entry in hand, and gives that up as soon as someone wants the entry.

import { dirname, join } from "node:path";
import { HOUR } from "../../base/clock.ts";
import { hasCode, messageOf } from "../../base/errors.ts";
import { MIB } from "../../base/units.ts";
import { shortName } from "../../model/names.ts";
import { spaceAt } from "../../base/platform/disk_space.ts";
import { ifExists } from "../../base/platform/files.ts";
import { spaceLimits, trashCeiling } from "../../config/policy/policy.ts";
import type { Policy } from "../../config/policy/policy_keys.ts";
import type { ResourceStore } from "../store.ts";
import { removeVault, vaultName } from "../volumes/vaults.ts";
import { ARCHIVE_FILE, writeArchive } from "./archive_file.ts";
import { readVolume, withProgress } from "./archiver.ts";
import { describeEntry, type Entry, listEntries, readEntry } from "./entries.ts";
import { planTrash, RESERVE_TARGET, type TrashPlan } from "./room.ts";
import type { Archiving } from "./trash.ts";

export interface UpkeepParts {
  readonly store: ResourceStore;
  readonly log: (text: string) => void;
  readonly isDisabled: () => boolean;
  /** Asks for a pass, which decides whether packing was enough for the disk. */
  readonly collectSoon: () => void;
  /** Stands in for the real disk of the state directory. */
  readonly spaceAt?: typeof spaceAt;
}

/** An entry that could not be packed is tried again after this long. */
const PACK_AGAIN_MS = HOUR;
const ROOM_CHECKED_EVERY_BYTES = 4 * MIB;

export class TrashUpkeep {
  /** By entry id: when its packing last failed. */
  readonly #failures = new Map<string, number>();
  #running: Promise<void> | undefined;
  #isRequested = false;

  constructor(private readonly parts: UpkeepParts) {}

  get isBusy(): boolean {
    return this.#running !== undefined;
  }

  /** Starts a round in the background, or another after the present one. */
  request(): void {
    this.#isRequested = true;
    this.#running ??= this.#work().finally(() => this.#running = undefined);
  }

  /**
   * For a pass that has removed the caches: the entries that go for their age or for room. With `apply` they are
   * deleted, and the packing that is due starts in the background.
   */
  async expire(policy: Policy, apply: boolean, writer?: "running" | "held"): Promise<Entry[]> {
    const { store: { trash } } = this.parts;
    const { expired, early, pack } = await this.#plan(policy, "disks too", writer);
    if (!apply) return [...expired, ...early.map(({ entry }) => entry)];
    const gone: Entry[] = [];
    for (const entry of expired) if (await trash.expire(entry)) gone.push(entry);
    for (const { entry, reason } of early) if (await trash.expire(entry, reason)) gone.push(entry);
    if (pack.length > 0 || this.#limited().some(isUnmeasured)) this.request();
    return gone;
  }

  /** Packs every entry that is still in a vault. Returns a line for each that stays there. */
  async packAll(policy: Policy, progress: (text: string) => void): Promise<string[]> {
    const { trash } = this.parts.store;
    const failures: string[] = [];
    await trash.interruptPacking();
    for (const { id, name } of trash.idleEntries().filter(({ layout }) => layout === "vault")) {
      using _lock = await trash.lock([id]);
      const entry = readEntry(trash.directory, id);
      if (entry?.layout !== "vault") continue;
      progress(`packing ${shortName(name)}`);
      await packEntry(this.parts.store, entry, policy, { progress })
        .catch((error) => failures.push(`${name} stays in the trash unpacked: ${messageOf(error)}`));
    }
    return failures;
  }

  /** Automatic snapshots are within the trash's limits too. */
  #limited(): Entry[] {
    const { trash } = this.parts.store;
    return [...trash.idleEntries(), ...listEntries(trash.snapshotDirectory).filter((one) => one.snapshot?.isAutomatic)];
  }

  async #plan(policy: Policy, limits: "ceiling" | "disks too", writer?: "running" | "held"): Promise<TrashPlan<Entry>> {
    const { store, store: { trash, clock } } = this.parts;
    const entries = this.#limited();
    const stateDisk = entries.length > 0 ? await (this.parts.spaceAt ?? spaceAt)(dirname(trash.directory)) : undefined;
    if (!stateDisk) return { expired: [], pack: [], early: [] };
    const disks = limits === "ceiling" ? {} : { stateDisk, engineDisk: await store.space() };
    const canPack = ({ id }: Entry): boolean => clock.now() - (this.#failures.get(id) ?? -Infinity) >= PACK_AGAIN_MS;
    const ceiling = trashCeiling(policy, stateDisk.totalBytes);
    return planTrash(entries, { ...disks, ceiling, writer, canPack }, policy, clock.now());
  }

  async #work(): Promise<void> {
    const { store, log, isDisabled, collectSoon } = this.parts;
    try {
      while (this.#isRequested) {
        this.#isRequested = false;
        await this.#measure();
        if (isDisabled()) return;
        let hasPacked = false;
        while (await this.#packNext()) hasPacked = true;
        // Only a pass removes entries for the sake of the disk, since the caches go first.
        for (const { entry, reason } of (await this.#plan(store.policy(), "ceiling")).early) {
          await store.trash.expire(entry, reason);
        }
        if (hasPacked && (await this.#plan(store.policy(), "disks too")).early.length > 0) collectSoon();
      }
    } catch (error) {
      log(`keeping the trash: ${messageOf(error)}`);
    }
  }

  async #measure(): Promise<void> {
    const { engine, trash, volumes } = this.parts.store;
    for (const { id, path } of this.#limited().filter(isUnmeasured)) {
      const vault = await engine.objects.volume(vaultName(id));
      // The entry is not locked during the walk, so that a restore need not wait for it.
      await using files = vault && await volumes.openForCopies([vault]);
      const vaultBytes = await files?.sizeOf({ volume: vaultName(id) }).catch(() => undefined);
      using lock = await trash.tryLock(id);
      const entry = lock && readEntry(dirname(path), id);
      if (entry && vaultBytes !== undefined) describeEntry(path, { ...entry, vaultBytes, isMeasured: true });
    }
  }

  /** Returns whether it tried an entry. */
  async #packNext(): Promise<boolean> {
    const { store, store: { trash, clock }, log } = this.parts;
    for (const { id, path, name } of (await this.#plan(store.policy(), "disks too")).pack) {
      const interruption = new AbortController();
      using lock = await trash.tryLock(id, interruption);
      const entry = lock && readEntry(dirname(path), id);
      if (entry?.layout !== "vault") continue;
      try {
        await packEntry(store, entry, store.policy(), { signal: interruption.signal });
      } catch (error) {
        // The next pass asks for the packing again.
        if (interruption.signal.aborted) return false;
        if (hasCode(error, "engine.unreachable", "engine.timeout")) throw error;
        log(`could not pack ${name}: ${messageOf(error)}`);
        this.#failures.set(id, clock.now());
      }
      return true;
    }
    return false;
  }
}

function isUnmeasured({ layout, isMeasured }: Entry): boolean {
  return layout === "vault" && !isMeasured;
}

/** Turns an entry's vault into an archive. The caller holds the entry's lock. */
export async function packEntry(
  store: ResourceStore,
  entry: Entry,
  policy: Policy,
  options: Pick<Archiving, "progress" | "signal"> = {},
): Promise<Entry> {
  const vault = await store.engine.objects.volume(vaultName(entry.id));
  if (!vault) throw new Error("its vault is gone");
  const file = join(entry.path, ARCHIVE_FILE);
  let allowed = 0;
  const allow = async (bytes: number): Promise<void> => {
    if (bytes <= allowed) return;
    const disk = await spaceAt(entry.path) ?? { freeBytes: 0, totalBytes: 0 };
    const spared = RESERVE_TARGET * spaceLimits(policy, disk.totalBytes).reserve + 2 * ROOM_CHECKED_EVERY_BYTES;
    if (disk.freeBytes < spared) throw new Error("the disk of the state directory has no room for its archive");
    allowed = bytes + ROOM_CHECKED_EVERY_BYTES;
  };
  let packed: Entry;
  try {
    let tarBytes = 0;
    const { layout, isExact } = await readVolume(store, vault, async (tar) => {
      await store.pause("packing");
      tarBytes = await writeArchive(file, withProgress(store, tar, entry.name, options), allow);
    }, options.signal);
    packed = describeEntry(entry.path, { ...entry, format: 2, layout, tarBytes, isExact: isExact && entry.isExact });
  } catch (error) {
    // Once the description names the archive, the archive is the entry.
    if (readEntry(dirname(entry.path), entry.id)?.layout === "vault") ifExists(() => Deno.removeSync(file));
    throw error;
  }
  await store.pause("packed");
  await removeVault(store, entry.id);
  return packed;
}
