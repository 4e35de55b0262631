import type { ContainerDetails } from "../../src/engine/objects.ts";
import type { EngineDeleter } from "../../src/engine/deleter.ts";
import type { Container, ImageDetails, Network, Objects, Volume } from "../../src/engine/objects.ts";
import { isVault } from "../../src/model/labels.ts";
import { currentActor } from "./actor.ts";
import type { ModelEngine, Thing } from "./model_engine.ts";

export interface ModelCall<T> {
  readonly verb:
    | "list"
    | "inspect"
    | "execs"
    | "create"
    | "start"
    | "stop"
    | "remove"
    | "kill"
    | "pause"
    | "read"
    | "write"
    | "script";
  readonly kind: Thing["kind"];
  readonly handle: string;
  /** A Docker client's own call, which the door passes on. */
  readonly byClient?: boolean;
  effect(): T;
}

/** Carries a call to the engine and its answer back. */
export type Send = <T>(call: ModelCall<T>) => Promise<T>;

/** Clients mount this volume where a package manager keeps its downloads, and every other where a database is. */
export const PACKAGES_VOLUME = "packages";

function mountPathOf(volume: string) {
  return volume === PACKAGES_VOLUME ? "/app/node_modules" : `/data/${volume}`;
}

function container({ id, names, labels, image, state, mounts = [], networks }: Thing) {
  const volumes = mounts.map((volume) => volume.id);
  return {
    kind: "container",
    id,
    names,
    labels,
    imageId: image?.id,
    state,
    volumes,
    mounts: volumes.map((volume) => ({ volume, path: mountPathOf(volume) })),
    networks,
    ports: [],
  } as unknown as Container;
}

const serials = new WeakMap<Thing, string>();
let lastSerial = 0;

function volume(thing: Thing) {
  const { id, names, labels } = thing;
  return {
    kind: "volume",
    id,
    names,
    labels,
    createdAt: serials.getOrInsertComputed(thing, () => `${++lastSerial}`),
    ...thing.layout,
  } as unknown as Volume;
}

function network({ id, names, labels }: Thing): Network {
  return { kind: "network", id, names, labels };
}

function image({ id, names, labels, image: parent }: Thing) {
  const config = {
    parentId: parent?.id ?? "",
    platform: "linux/amd64",
    env: [],
    onBuild: [],
    workdir: "",
    user: "",
    volumes: [],
  };
  return { kind: "image", id, names, labels, ...config } as unknown as ImageDetails;
}

/** The methods that converging and collecting call. The rest of `Objects` may grow without this. */
export function modelObjects(engine: ModelEngine, send: Send) {
  const list = <T>(kind: Thing["kind"], view: (thing: Thing) => T) =>
    send({ verb: "list", kind, handle: "", effect: () => engine.all(kind).map(view) });
  const inspect = <T>(kind: Thing["kind"], view: (thing: Thing) => T) => (handle: string) =>
    send({ verb: "inspect", kind, handle, effect: () => ((found) => found && view(found))(engine.find(kind, handle)) });
  const remove = (kind: Thing["kind"]) => (handle: string, volumes?: "stay") =>
    send({ verb: "remove", kind, handle, effect: () => engine.remove(kind, handle, volumes !== "stay") });
  const onContainer = <T>(verb: ModelCall<T>["verb"], handle: string, effect: () => T) =>
    send({ verb, kind: "container", handle, effect });

  const objects: Partial<Objects & EngineDeleter> = {
    // Several calls, as on Docker, so a listing is not of one instant.
    list: async () => {
      const [containers, volumes, images, networks] = await Promise.all([
        list("container", container),
        list("volume", volume),
        list("image", image),
        engine.all("network").length > 0 ? list("network", network) : [],
      ]);
      return {
        containers,
        volumes: volumes.filter((one) => !isVault(one)),
        vaults: volumes.filter(isVault),
        images,
        networks,
      };
    },
    containers: () => list("container", container),
    images: () => list("image", image),
    container: inspect(
      "container",
      (thing) => ({ ...container(thing), details: { hasRestartPolicy: false } as ContainerDetails }),
    ),
    createContainer: (spec) =>
      onContainer("create", spec.name, () => {
        const made = engine.createContainer("bosn", spec);
        return made && container(made);
      }),
    recall: (_key, read) => read(),
    start: ({ id }) => onContainer("start", id, () => engine.start(id)),
    stop: (id) => onContainer("stop", id, () => engine.stop(id)),
    pause: (id) => onContainer("pause", id, () => engine.pause(id)),
    commit(id, { tag, labels }) {
      const container = engine.find("container", id);
      if (container) currentActor().commits?.(container);
      return send({ verb: "create", kind: "image", handle: tag, effect: () => image(engine.commit(id, tag, labels)) });
    },
    network: inspect("network", network),
    removeNetwork: ({ id }) => remove("network")(id),
    hasOthersExec: (id) => onContainer("execs", id, () => engine.find("container", id)?.othersExec === true),
    removeContainer: remove("container"),
    volume: inspect("volume", volume),
    createVolume: (handle, labels) =>
      send({
        verb: "create",
        kind: "volume",
        handle,
        effect: () => volume(engine.createVolume("bosn", handle, labels)),
      }),
    removeVolume: remove("volume"),
    image: inspect("image", image),
    imageFor: (reference) => objects.image!(reference),
    removeImage: remove("image"),
  };
  return objects as Objects & EngineDeleter;
}
