import { BosnError } from "../base/errors.ts";
import type { Engine } from "../engine/engine.ts";
import { type ContainerPath, createHolder, importEmptyImage, readNote, writeNote } from "../engine/volume_copy.ts";
import type { Labels } from "../model/labels.ts";
import type { ObjectKind } from "../model/resource.ts";
import type { Remover } from "../resources/remover.ts";
import type { ResourceStore } from "../resources/store.ts";
import { helperLabels, type Journal, stagingLabels } from "./journal.ts";

const VOLUME_PATH = "/data";
const STAGING_PATH = "/staging";
const SEAL = "seal";

type Holder = "volume" | "staging";

/**
 * The staging volume of one relabel, and the helpers that hold it and the named volume. The staging volume has the copy
 * in `data`, and beside it the seal: the copy's digest, there for as long as no other copy can be trusted.
 */
export class StagingArea {
  readonly #engine: Engine;
  readonly #remover: Remover;

  constructor({ engine, remover }: ResourceStore, readonly journal: Journal) {
    this.#engine = engine;
    this.#remover = remover;
  }

  get volume(): ContainerPath {
    return { container: this.#nameOf("volume"), path: VOLUME_PATH };
  }

  get aboveVolume(): ContainerPath {
    return { ...this.volume, path: "/" };
  }

  get copy(): ContainerPath {
    return { ...this.aboveCopy, path: STAGING_PATH + VOLUME_PATH };
  }

  get aboveCopy(): ContainerPath {
    return { container: this.#nameOf("staging"), path: STAGING_PATH };
  }

  async createStaging(): Promise<void> {
    await this.#engine.objects.createVolume(this.journal.staging, stagingLabels(this.journal));
  }

  holdStaging(): Promise<void> {
    return this.#hold("staging", this.journal.staging, stagingLabels(this.journal), STAGING_PATH);
  }

  holdVolume(labels: Labels): Promise<void> {
    return this.#hold("volume", this.journal.volume, labels, VOLUME_PATH);
  }

  async releaseVolume(): Promise<void> {
    await this.#removeOwn("container", this.#nameOf("volume"));
  }

  /** Returns whether it was removed. It is inspected while still held, so no other volume can have taken its name. */
  async removeVolume(authority: { by: "consent" | "incomplete" }): Promise<boolean> {
    const volume = await this.#engine.objects.volume(this.journal.volume);
    await this.releaseVolume();
    return !volume || await this.#remover.removeAsSeen(volume, authority) === "done";
  }

  /** Undefined if it is not sealed. */
  async readSeal(): Promise<string | undefined> {
    await this.holdStaging();
    return /^[0-9a-f]{64}$/.exec(await readNote(this.#engine.api, this.aboveCopy, SEAL))?.[0];
  }

  seal(digest: string): Promise<void> {
    return writeNote(this.#engine.api, this.aboveCopy, SEAL, digest);
  }

  unseal(): Promise<void> {
    return this.seal("");
  }

  /** The staging volume goes last, since it is the record that the rest exist. */
  async clear(): Promise<void> {
    const { staging } = this.journal;
    await this.releaseVolume();
    await this.#removeOwn("container", this.#nameOf("staging"));
    await this.#removeOwn("image", staging);
    if (await this.#removeOwn("volume", staging)) return;
    throw new BosnError(
      "adopt.in_use",
      `A container references the staging volume ${staging}, which is no longer needed.`,
      `Find it with \`docker ps --all --filter volume=${staging}\`, remove it, then try again.`,
    );
  }

  /** Removes a helper object, whose random name proves that it is ours. Returns whether it has gone. */
  async #removeOwn(kind: ObjectKind, name: string): Promise<boolean> {
    const object = await this.#engine.objects[kind](name);
    return !object || await this.#remover.removeAsSeen(object, { by: "creator" }) === "done";
  }

  #nameOf(holder: Holder): string {
    return `${this.journal.staging}-${holder}`;
  }

  async #hold(holder: Holder, volume: string, labels: Labels, path: string): Promise<void> {
    const { api, objects } = this.#engine;
    const { staging } = this.journal;
    const name = this.#nameOf(holder);
    if (await objects.container(name)) return;
    if (!await objects.image(staging)) await importEmptyImage(api, staging, helperLabels(this.journal));
    await createHolder(api, { name, imageId: staging, volume, labels, path });
  }
}
