// Labels cannot change, so a volume is copied out, made anew and filled. There is always one whole copy:
//
// 1. The source is removed only while a verified copy is sealed in the staging volume.
// 2. The seal is broken only when the new volume has been verified against it, and is in the registry.
// 3. A helper container holds whichever volume is the whole copy, so the engine refuses to prune it.
//
// The caller holds the volume's lock throughout, which keeps commands and the collector away (reservation.ts).
import { BosnError, type Failure } from "../base/errors.ts";
import { randomHex } from "../base/text.ts";
import { formatBytes } from "../base/units.ts";
import type { Disk } from "../disk/disk.ts";
import { type ContainerPath, copyTree, readTree } from "../engine/volume_copy.ts";
import { purposeByName } from "../model/decode.ts";
import { bosnLabelsOf } from "../model/labels.ts";
import { newResource, resourceKey } from "../model/resource.ts";
import { recordAdoption } from "../registry/adoption.ts";
import type { ResourceStore } from "../resources/store.ts";
import { recordUseInLabels } from "../resources/workspace_labels.ts";
import { refreshWorkspaces } from "../scope/known_workspaces.ts";
import { type Occupant, occupantOf, resumption, spaceObstacle } from "./decisions.ts";
import type { Journal, RelabelSpec } from "./journal.ts";
import { removeStandIn, removeSuffixedStandIn } from "./make_way.ts";
import { StagingArea } from "./staging_area.ts";

/** One run of adoption work. */
export interface Adopter {
  readonly store: ResourceStore;
  readonly disk: Pick<Disk, "space">;
  /** Progress, for people. */
  readonly note: (text: string) => void;
  readonly signal?: AbortSignal;
}

export class Relabel {
  readonly #adopter: Adopter;
  readonly #area: StagingArea;

  constructor(adopter: Adopter, readonly journal: Journal) {
    this.#adopter = adopter;
    this.#area = new StagingArea(adopter.store, journal);
  }

  static of(adopter: Adopter, spec: RelabelSpec): Relabel {
    const staging = `bosn-transfer-${randomHex(16)}`;
    return new Relabel(adopter, { ...spec, staging, registry: adopter.store.registry.id });
  }

  async start(): Promise<void> {
    const { store: { pause, engine: { api } }, disk, note, signal } = this.#adopter;
    const { volume, from } = this.journal;
    const area = this.#area;
    await area.createStaging();
    await pause("relabel-recorded");
    await area.holdStaging();
    if (await this.#occupant() !== "source") throw changed(volume);
    await area.holdVolume(from);
    await pause("relabel-held");

    const { digest, bytes } = await readTree(api, area.volume, signal);
    throwIfBlocked(spaceObstacle(volume, bytes, await disk.space()));
    await removeSuffixedStandIn(this.#adopter, volume);
    note(`relabelling ${volume} (${formatBytes(bytes)})`);
    await copyTree(api, area.volume, area.aboveCopy, signal);
    await pause("relabel-copied");
    await this.#verify(area.copy, digest);
    await area.seal(digest);
    await pause("relabel-sealed");

    // It has been held all along, so even if someone has written to it, it is the whole copy.
    if (!await this.#matches(area.volume, digest)) {
      await area.unseal();
      throw changed(volume);
    }
    await this.#removeSource();
    await this.#fill(digest);
  }

  /** False if someone else removed the volume before it was copied, which leaves nothing to adopt. */
  async resume(): Promise<boolean> {
    const area = this.#area;
    const digest = await area.readSeal();
    const step = resumption(digest !== undefined, await this.#occupant());
    if (step === "finish") this.#register();
    if (digest === undefined) {
      await area.clear();
      if (step === "start-again") await this.start();
      return step !== "abandon";
    }

    if (step === "keep-both") throw this.#nameTaken();
    if (step === "refill") {
      await area.holdVolume(this.journal.to);
      if (await this.#matches(area.volume, digest)) return await this.#deliver().then(() => true);
    }
    await this.#verify(area.copy, digest);
    if (step === "replace-source") {
      // The same labels do not make it the same volume: its tool may have made a new one meanwhile.
      await area.holdVolume(this.journal.from);
      if (!await this.#matches(area.volume, digest)) {
        await area.releaseVolume();
        throw this.#nameTaken();
      }
      await this.#removeSource();
    }
    if (step === "refill") await this.#withdrawTarget();
    await removeSuffixedStandIn(this.#adopter, this.journal.volume);
    if (step === "fill") await removeStandIn(this.#adopter, this.journal.volume);
    await this.#fill(digest);
    return true;
  }

  /** After a failure, removes the new volume if it may be half filled. */
  async makeSafe(): Promise<void> {
    if (await this.#occupant() !== "target" || !await this.#hasStaging()) return;
    if (await this.#area.readSeal() !== undefined) await this.#withdrawTarget();
  }

  /** After `makeSafe`. Returns whether the staging volume stays, as it does when it is the whole copy. */
  async tidy(): Promise<boolean> {
    if (await this.#hasStaging() && await this.#area.readSeal() !== undefined) return true;
    await this.#area.clear();
    return false;
  }

  async #removeSource(): Promise<void> {
    if (!await this.#area.removeVolume({ by: "consent" })) {
      await this.#area.unseal();
      throw referenced(this.journal.volume);
    }
    await this.#adopter.store.pause("relabel-source-removed");
  }

  async #fill(digest: string): Promise<void> {
    const { store: { pause, engine: { api, objects } }, signal } = this.#adopter;
    const { volume, to } = this.journal;
    const area = this.#area;
    if (occupantOf(await objects.createVolume(volume, to), this.journal) !== "target") throw this.#nameTaken();
    await pause("relabel-recreated");
    await area.holdVolume(to);
    if (await this.#occupant() !== "target") {
      await area.releaseVolume();
      throw this.#nameTaken();
    }
    await copyTree(api, area.copy, area.aboveVolume, signal);
    await pause("relabel-filled");
    await this.#verify(area.volume, digest);
    await this.#deliver();
  }

  async #deliver(): Promise<void> {
    this.#register();
    await this.#area.unseal();
    await this.#adopter.store.pause("relabel-unsealed");
    await this.#area.clear();
  }

  async #withdrawTarget(): Promise<void> {
    const { volume } = this.journal;
    if (!await this.#area.removeVolume({ by: "incomplete" })) throw referenced(volume);
    const { registry } = this.#adopter.store;
    registry.ifWritable(() => registry.resources.forget(resourceKey("volume", volume)));
  }

  #register(): void {
    const { registry, clock } = this.#adopter.store;
    const { volume: name, from, to } = this.journal;
    const metadata = bosnLabelsOf(to);
    if (!metadata) throw new Error(`the new labels of ${name} are incomplete`);
    const scope = metadata.scope === "machine" || metadata.scope === "spec" ? metadata.scope : "stack";
    const resource = newResource(purposeByName("volume", name, ""), name, metadata.generation, { scope });
    const { key } = resource;
    registry.transaction(() => {
      registry.resources.intend(resource, clock.now());
      registry.resources.markLive(key, name);
      recordUseInLabels(registry, key, metadata, 0);
      refreshWorkspaces(registry);
      recordAdoption(registry, [key], bosnLabelsOf(from)?.registry ?? metadata.stack, clock.now());
    });
  }

  async #occupant(): Promise<Occupant> {
    return occupantOf(await this.#adopter.store.engine.objects.volume(this.journal.volume), this.journal);
  }

  async #hasStaging(): Promise<boolean> {
    return await this.#adopter.store.engine.objects.volume(this.journal.staging) !== undefined;
  }

  async #matches(place: ContainerPath, digest: string): Promise<boolean> {
    return (await readTree(this.#adopter.store.engine.api, place, this.#adopter.signal)).digest === digest;
  }

  async #verify(place: ContainerPath, digest: string): Promise<void> {
    if (await this.#matches(place, digest)) return;
    throw new BosnError(
      "adopt.failed",
      `The copy of ${this.journal.volume} differs from what was read from it.`,
      "Stop whatever writes to it, then try again.",
    );
  }

  #nameTaken(): BosnError {
    const { volume, staging } = this.journal;
    return new BosnError(
      "adopt.failed",
      `${volume} was changed or made anew while it was being relabelled.`,
      `To keep the copy, run \`docker volume rm ${volume}\` and try again. ` +
        `To keep ${volume} as it is now, run \`docker rm ${staging}-staging && docker volume rm ${staging}\`.`,
    );
  }
}

export function throwIfBlocked(obstacle: Failure | undefined): void {
  if (obstacle) throw BosnError.from(obstacle);
}

function changed(volume: string): BosnError {
  return new BosnError(
    "adopt.failed",
    `${volume} changed while it was being copied.`,
    "Stop what uses it, then try again.",
  );
}

function referenced(volume: string): BosnError {
  return new BosnError(
    "adopt.in_use",
    `A container has come to reference ${volume}.`,
    `Find it with \`docker ps --all --filter volume=${volume}\`, remove it, then try again.`,
  );
}
