// What people and other programs do on the same engine, behind bosn's back.
import { VOLUME_NAMES } from "./docker_clients.ts";
import type { Thing } from "./model_engine.ts";
import { isBusy, label, USERS_TAG } from "./oracle.ts";
import { CLIENTS_TAG, PULLED_TAG, type World } from "./world.ts";

/** Returns what it acted on, or nothing if it had no occasion. */
type Deed = (world: World) => Thing | undefined;

function ours({ engine, random }: World, kind: Thing["kind"], fits = (_: Thing) => true) {
  const known = engine.all(kind).filter((thing) => thing.maker === "bosn");
  return random.pick(known.filter((thing) => !thing.damaged && fits(thing)));
}

function remove(world: World, thing: Thing | undefined, withAnonymous = true) {
  if (!thing) return undefined;
  world.engine.stop(thing.id);
  if (world.engine.remove(thing.kind, thing.id, withAnonymous) === "in-use") return undefined;
  world.removedByUser.add(thing.id);
  if (thing.id.endsWith(".keep")) world.oracle.prunedKeepMarkers.add(thing);
  return thing;
}

/** Only the row of a volume that a command has had says that it is ours, once its container is gone. */
function exposeAnonymous({ oracle }: World, volumes: readonly Thing[], container: Thing | undefined) {
  if (container?.bytes) return;
  for (const volume of volumes) if (volume.anonymous) oracle.untraceable.add(volume);
}

function anotherRegistrys({ labels }: Thing) {
  return { ...labels, "com.zackees.bosn.registry": "another" };
}

export const DEEDS: Record<string, Deed> = {
  "user runs our image"(world) {
    const image = ours(world, "image");
    const name = `users-${world.journal.step}`;
    return image && world.engine.createContainer("user", { name, imageId: image.id, labels: {}, mounts: [] });
  },
  "user mounts our volume"(world) {
    const { engine, journal, random } = world;
    const volume = random.pick(engine.all("volume").filter((one) => one.maker === "bosn"));
    if (!volume) return undefined;
    exposeAnonymous(world, [volume], engine.usersOf(volume).find(({ maker }) => maker === "bosn"));
    return engine.createContainer("user", {
      name: `users-${journal.step}`,
      imageId: engine.pull("user", "busybox:1").id,
      labels: {},
      mounts: [{ type: "volume", source: volume.id, target: "/mounted", labels: {} }],
    });
  },
  "user removes their container"(world) {
    return remove(world, world.random.pick(world.engine.all("container").filter(({ maker }) => maker === "user")));
  },
  "user builds on our image"(world) {
    const base = ours(world, "image");
    return base && world.engine.build("user", `${USERS_TAG}derived:${world.random.below(2)}`, {}, 0, base);
  },
  "user tags our image"(world) {
    const image = ours(world, "image", (one) => !isBusy(one));
    return image && world.engine.tag(image, `${USERS_TAG}kept:${world.journal.step}`);
  },
  "user moves our tag"(world) {
    const image = ours(world, "image", ({ names }) => names[0]?.startsWith("bosn/") === true);
    // An image that loses its tag before bosn has seen its id cannot be told from one built on it.
    if (!image?.names[0] || world.oracle.runs.size > 0) return undefined;
    world.oracle.untraceable.add(image);
    return world.engine.build("user", image.names[0], {});
  },
  "user pulls first"({ engine, oracle, stragglers, journal }) {
    // A pull of theirs during ours cannot be told from ours, nor can one that replaces ours between two passes.
    const everPulled = journal.counts.has("pull");
    return everPulled || oracle.runs.size + stragglers.size > 0 ? undefined : engine.pull("user", PULLED_TAG);
  },
  "user execs in our sandbox"(world) {
    const sandbox = ours(world, "container", ({ state }) => state === "running");
    if (sandbox) sandbox.othersExec = !sandbox.othersExec;
    return sandbox;
  },
  "user removes our sandbox"(world) {
    const sandbox = ours(world, "container");
    exposeAnonymous(world, sandbox?.mounts ?? [], sandbox);
    return remove(world, sandbox, false);
  },
  "user removes our volume": (world) => remove(world, ours(world, "volume")),
  "user takes our volume's name"(world) {
    // No program would choose the name of a keep marker, which has a hash of the workspace in it.
    const fits = (one: Thing) => !one.anonymous && !one.id.endsWith(".keep") && world.engine.isRemovable(one);
    const gone = remove(world, ours(world, "volume", fits));
    return gone && world.engine.createVolume("user", gone.id, world.random.chance(0.5) ? anotherRegistrys(gone) : {});
  },
  "user takes our sandbox's name"(world) {
    const gone = remove(world, ours(world, "container"));
    if (!gone?.image || !gone.names[0]) return undefined;
    const labels = world.random.chance(0.5) ? anotherRegistrys(gone) : {};
    return world.engine.createContainer("user", { name: gone.names[0], imageId: gone.image.id, labels, mounts: [] });
  },
  "user copies our sandbox's labels"(world) {
    const { image, labels = {} } = ours(world, "container") ?? {};
    const name = `users-${world.journal.step}`;
    return image && world.engine.createContainer("user", { name, imageId: image.id, labels, mounts: [] });
  },
};

function clients({ engine, random }: World, kind: Thing["kind"]) {
  return random.pick(engine.all(kind).filter(({ maker, damaged }) => maker === "client" && !damaged));
}

/** Deeds around the names and objects of Docker clients. */
export const DOOR_DEEDS: Record<string, Deed> = {
  "user has a volume first"({ engine, random }) {
    const name = random.pick(VOLUME_NAMES);
    return engine.find("volume", name) ? undefined : engine.createVolume("user", name, {});
  },
  "user has a container first"({ engine, journal }) {
    const image = engine.find("image", CLIENTS_TAG);
    return image &&
      engine.createContainer("user", { name: `users-${journal.step}`, imageId: image.id, labels: {}, mounts: [] });
  },
  "user starts a client's container"(world) {
    const container = clients(world, "container");
    if (container) world.engine.start(container.id);
    return container;
  },
  "user takes a client's volume's name"(world) {
    const volume = clients(world, "volume");
    const gone = volume?.anonymous ? undefined : remove(world, volume);
    return gone && world.engine.createVolume("user", gone.id, world.random.chance(0.5) ? anotherRegistrys(gone) : {});
  },
};

/** Another registry's volume: one that is there, or a new one in the place of an idle volume of ours. */
export function adoptable(world: World) {
  const { engine, random } = world;
  const isAnothers = ({ id, labels }: Thing) => id.startsWith("bosn-") && label(labels, "registry") === "another";
  let source = random.pick(engine.all("volume").filter(isAnothers));
  if (!source) {
    const volume = ours(world, "volume", ({ id }) => /^bosn-[sm]-.*(data|cache)$/.test(id));
    for (const sandbox of volume ? engine.usersOf(volume) : []) {
      exposeAnonymous(world, sandbox.mounts ?? [], sandbox);
      remove(world, sandbox, false);
    }
    const gone = remove(world, volume);
    source = gone && engine.createVolume("user", gone.id, anotherRegistrys(gone));
  }
  if (source) world.write(source);
  return source;
}

export function usersLeave(world: World) {
  for (const container of world.engine.all("container")) {
    container.othersExec = false;
    if (container.maker === "user") remove(world, container);
  }
}
