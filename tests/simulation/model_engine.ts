// Docker's objects and rules, with no time in them. The contract test holds this to the real engine.
import { sha256 } from "../../src/base/hash.ts";
import { EngineRefusal } from "../../src/engine/api.ts";
import type { Container, ContainerSpec, Removal, Volume } from "../../src/engine/objects.ts";
import type { Labels } from "../../src/model/labels.ts";

/** A `client` works through the door, and a `user` behind bosn's back. */
export type Maker = "bosn" | "client" | "user";

export const HALF_WRITTEN = "half of a tree";

export interface Thing {
  /** How many of the trash's archives are of this volume. */
  archives?: number;
  readonly kind: "container" | "volume" | "image" | "network";
  readonly id: string;
  readonly labels: Labels;
  /** The truth, whatever the labels say. */
  maker: Maker;
  names: string[];
  bytes: number;
  /** A removal failed with part of it deleted. */
  damaged?: boolean;
  anonymous?: boolean;
  /** Stands for a volume's files. */
  content?: string;
  /** What an engine that allows moves says of a volume. */
  layout?: Pick<Volume, "createdAt" | "driver" | "mountpoint">;
  /** By name. */
  networks?: string[];
  state?: Container["state"];
  /** What a container runs, or what an image was committed on. */
  image?: Thing;
  mounts?: Thing[];
  /** Every container that has ever had this volume. */
  hasRun?: boolean;
  mountedBy?: Thing[];
  /** Those of its mounts that were made for its image's `VOLUME` lines. */
  ownVolumes?: Thing[];
  /** How many `VOLUME` lines an image has. */
  declaredVolumes?: number;
  othersExec?: boolean;
}

export function refusal(status: number, detail: string) {
  return new EngineRefusal(status, detail, { method: "POST", path: "/model" });
}

export class ModelEngine {
  readonly things = new Set<Thing>();
  #serial = 0;

  all(kind: Thing["kind"]) {
    return [...this.things].filter((thing) => thing.kind === kind);
  }

  find(kind: Thing["kind"], handle: string) {
    return this.things.values().find((thing) =>
      thing.kind === kind && (thing.id === handle || thing.names.includes(handle))
    );
  }

  usersOf(used: Thing) {
    return [...this.things].filter(({ image, mounts, networks }) =>
      image === used || mounts?.includes(used) || (used.kind === "network" && networks?.includes(used.names[0]!))
    );
  }

  createNetwork(maker: Maker, name: string, labels: Labels) {
    return this.#add({ kind: "network", id: this.#newId(), names: [name], labels, maker, bytes: 0 });
  }

  createVolume(maker: Maker, name: string, labels: Labels) {
    return this.find("volume", name) ?? this.#add({ kind: "volume", id: name, names: [name], labels, maker, bytes: 0 });
  }

  createContainer(maker: Maker, spec: Pick<ContainerSpec, "name" | "imageId" | "labels" | "mounts">) {
    const image = this.find("image", spec.imageId);
    if (!image) throw refusal(404, `No such image: ${spec.imageId}`);
    if (this.find("container", spec.name)) return undefined;
    const named = spec.mounts.flatMap((mount) =>
      mount.type === "volume" ? [this.createVolume(maker, mount.source, mount.labels)] : []
    );
    const anonymous = Array.from(
      { length: image.declaredVolumes ?? 0 },
      () => Object.assign(this.createVolume(maker, this.#newId(64), {}), { anonymous: true }),
    );
    const id = this.#newId();
    const container = this.#add({
      kind: "container",
      id,
      names: [spec.name || id],
      labels: { ...image.labels, ...spec.labels },
      maker,
      bytes: 0,
      state: "stopped",
      image,
      mounts: [...named, ...anonymous],
      ownVolumes: anonymous,
    });
    for (const volume of container.mounts ?? []) (volume.mountedBy ??= []).push(container);
    return container;
  }

  build(maker: Maker, tag: string, labels: Labels, declaredVolumes = 0, base?: Thing) {
    const image = this.#add({
      kind: "image",
      id: `sha256:${this.#newId()}`,
      names: [],
      labels: { ...base?.labels, ...labels },
      maker,
      bytes: 0,
      declaredVolumes: declaredVolumes + (base?.declaredVolumes ?? 0),
    });
    return this.tag(image, tag);
  }

  commit(id: string, tag: string, labels: Labels) {
    const container = this.find("container", id);
    if (!container) throw refusal(404, `No such container: ${id}`);
    const { image } = container;
    return Object.assign(this.build("bosn", tag, { ...container.labels, ...labels }, 0, image), { image });
  }

  /** A pulled image has the same id each time. */
  pull(maker: Maker, tag: string) {
    const id = `sha256:${sha256(tag)}`;
    const image = this.find("image", id) ?? this.#add({ kind: "image", id, names: [], labels: {}, maker, bytes: 0 });
    return this.tag(image, tag);
  }

  /** The image that had the tag stays, without it. */
  tag(image: Thing, tag: string) {
    const previous = this.find("image", tag);
    if (previous) previous.names = previous.names.filter((name) => name !== tag);
    image.names = [...image.names, tag];
    return image;
  }

  start(id: string) {
    const container = this.find("container", id);
    if (!container) throw refusal(404, `No such container: ${id}`);
    if (container.state === "broken") throw refusal(409, "container is marked for removal and cannot be started");
    container.hasRun = true;
    container.state = "running";
  }

  pause(id: string) {
    const container = this.find("container", id);
    if (!container) throw refusal(404, `No such container: ${id}`);
    if (container.state !== "running") throw refusal(409, "container is not running");
    container.state = "paused";
  }

  stop(id: string) {
    const container = this.find("container", id);
    if (container && container.state !== "broken") Object.assign(container, { state: "stopped", othersExec: false });
  }

  isRemovable(thing: Thing) {
    return thing.state !== "running" && thing.state !== "paused" && this.usersOf(thing).length === 0;
  }

  remove(kind: Thing["kind"], handle: string, withAnonymous = true): Removal {
    const thing = this.find(kind, handle);
    if (!thing) return "removed";
    if (kind === "image" && thing.names.length > 1) {
      if (handle === thing.id) return "in-use";
      thing.names = thing.names.filter((name) => name !== handle);
      return "removed";
    }
    if (!this.isRemovable(thing)) return "in-use";
    this.things.delete(thing);
    for (const volume of withAnonymous ? thing.ownVolumes ?? [] : []) {
      if (this.isRemovable(volume)) this.things.delete(volume);
    }
    return "removed";
  }

  #add(thing: Thing) {
    this.things.add(thing);
    return thing;
  }

  #newId(length = 12) {
    return sha256(String(++this.#serial)).slice(0, length);
  }
}
