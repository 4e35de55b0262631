// What people and other programs do on the same engine, behind bosn's back.
import type { Thing } from "./model_engine.ts";
import { isBusy, USERS_TAG } from "./oracle.ts";
import { PULLED_TAG, type World } from "./world.ts";

/** Returns what it acted on, or nothing if it had no occasion. */
type Deed = (world: World) => Thing | undefined;

function ours({ engine, random }: World, kind: Thing["kind"], fits = (_: Thing) => true) {
  return random.pick(engine.all(kind).filter((thing) => thing.maker === "bosn" && !thing.damaged && fits(thing)));
}

function remove(world: World, thing: Thing | undefined, withAnonymous = true) {
  if (!thing) return undefined;
  world.engine.stop(thing.id);
  if (world.engine.remove(thing.kind, thing.id, withAnonymous) === "in-use") return undefined;
  world.removedByUser.add(thing.id);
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
    const volume = random.pick(engine.all("volume").filter(({ maker }) => maker === "bosn"));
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
    const gone = remove(world, ours(world, "volume", (one) => !one.anonymous && world.engine.isRemovable(one)));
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

export function usersLeave(world: World) {
  for (const container of world.engine.all("container")) {
    container.othersExec = false;
    if (container.maker === "user") remove(world, container);
  }
}
