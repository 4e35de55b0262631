// The same cases on the simulation's model and on a real engine, so that the model cannot drift.
import assert from "node:assert/strict";
import { randomHex } from "../../src/base/text.ts";
import { EngineApi } from "../../src/engine/api.ts";
import type { EngineDeleter } from "../../src/engine/deleter.ts";
import { DockerObjects } from "../../src/engine/docker_objects.ts";
import { readEngineInfo } from "../../src/engine/engine.ts";
import type { MountSpec, Objects } from "../../src/engine/objects.ts";
import { PodmanObjects } from "../../src/engine/podman/objects.ts";
import type { Labels } from "../../src/model/labels.ts";
import { ModelEngine } from "../simulation/model_engine.ts";
import { modelObjects } from "../simulation/model_objects.ts";
import { sharedEngine } from "../support/engine.ts";

const LIMIT_MS = 60_000;

/** `Objects`, and what the simulation does to an engine without it. */
interface Subject {
  readonly objects: Objects & EngineDeleter;
  /** Returns the new image's id. */
  build(tag: string, labels: Labels, options?: { from?: string; volume?: boolean }): Promise<string>;
  tag(id: string, tag: string): Promise<unknown>;
  exec(id: string): Promise<unknown>;
  removeKeepingVolumes(id: string): Promise<unknown>;
}

function model(): Promise<Subject> {
  const engine = new ModelEngine();
  return Promise.resolve({
    objects: modelObjects(engine, ({ effect }) => Promise.try(effect)),
    build: (tag, labels, { from = "", volume = false } = {}) =>
      Promise.resolve(engine.build("user", tag, labels, Number(volume), engine.find("image", from)).id),
    tag: (id, tag) => Promise.resolve(engine.tag(engine.find("image", id)!, tag)),
    exec: (id) => Promise.resolve(engine.find("container", id)!.othersExec = true),
    removeKeepingVolumes: (id) => Promise.resolve(engine.remove("container", id, false)),
  });
}

async function docker(): Promise<Subject> {
  const { socketPath, baseImage, docker } = await sharedEngine();
  const api = await EngineApi.negotiate({ transport: "unix", path: socketPath }, LIMIT_MS, LIMIT_MS);
  const objects = new (api.podman ? PodmanObjects : DockerObjects)(api, await readEngineInfo(api));
  return {
    objects,
    async build(tag, labels, { from = baseImage, volume = false } = {}) {
      const context = Deno.makeTempDirSync();
      const lines = Object.entries(labels).map(([key, value]) => `LABEL ${key}=${value}`);
      Deno.writeTextFileSync(
        `${context}/Dockerfile`,
        [`FROM ${from}`, `ENV UNIQUE=${randomHex(8)}`, ...lines, volume ? "VOLUME /declared" : ""].join("\n"),
      );
      await docker(["build", "-t", tag, context]).finally(() => Deno.removeSync(context, { recursive: true }));
      return (await objects.image(tag))!.id;
    },
    tag: (id, tag) => docker(["tag", id, tag]),
    exec: (id) => docker(["exec", "-d", id, "sleep", "60"]),
    removeKeepingVolumes: (id) => docker(["rm", id]),
  };
}

/** Names things after the case, and removes whatever has such a name afterwards. */
function fixture(subject: Subject) {
  const { objects } = subject;
  const prefix = `contract-${randomHex(8)}`;
  const name = (suffix: string) => `${prefix}-${suffix}`;
  const images: string[] = [];
  const create = (suffix: string, imageId: string, mounts: MountSpec[] = [], labels: Labels = {}) =>
    objects.createContainer({
      name: name(suffix),
      imageId,
      labels,
      argv: ["sleep", "120"],
      stopSignal: "SIGKILL",
      env: {},
      mounts,
      ports: [],
    });
  const named = ({ names }: { names: readonly string[] }) => names.some((one) => one.startsWith(prefix));
  return {
    ...subject,
    name,
    create,
    container: async (...args: Parameters<typeof create>) => (await create(...args))!,
    async image(suffix: string, labels: Labels = {}, options?: Parameters<Subject["build"]>[2]) {
      images.unshift(await subject.build(name(suffix), labels, options));
      return images[0]!;
    },
    mount: (suffix: string, labels: Labels = {}): MountSpec => ({
      type: "volume",
      source: name(suffix),
      target: `/${suffix}`,
      labels,
    }),
    async [Symbol.asyncDispose]() {
      const listing = await objects.list();
      for (const { id } of listing.containers.filter(named)) {
        await objects.stop(id);
        await objects.removeContainer(id);
      }
      for (const { id } of listing.volumes.filter(named)) await objects.removeVolume(id);
      for (const tag of listing.images.filter(named).flatMap(({ names }) => names)) await objects.removeImage(tag);
      for (const id of images) await objects.removeImage(id);
    },
  };
}

const CASES: Record<string, (it: ReturnType<typeof fixture>) => Promise<void>> = {
  async "what is missing is not found, and counts as removed"({ objects, name, create }) {
    for (const kind of ["container", "volume", "image"] as const) {
      assert.equal(await objects[kind](name("x")), undefined);
    }
    for (const remove of ["removeContainer", "removeVolume", "removeImage"] as const) {
      assert.equal(await objects[remove](name("x")), "removed");
    }
    await objects.stop(name("x"));
    await assert.rejects(create("c", name("x:1")), { status: 404 });
  },

  async "creating a volume that exists returns it with its own labels"({ objects, name }) {
    const first = await objects.createVolume(name("v"), { maker: "first" });
    assert.partialDeepStrictEqual(first, { kind: "volume", id: name("v"), names: [name("v")] });
    assert.deepEqual([first.labels, typeof first.createdAt], [{ maker: "first" }, "string"]);
    assert.deepEqual(await objects.createVolume(name("v"), { maker: "second" }), first);
    assert.deepEqual((await objects.list()).volumes.find(({ id }) => id === first.id), first);
  },

  async "containers and images inherit labels"({ image, container, objects, name }) {
    await image("base:1", { kept: "base", changed: "base" });
    const derived = await image("derived:1", { changed: "derived" }, { from: name("base:1") });
    const { labels } = (await objects.image(derived))!;
    assert.deepEqual([labels.kept, labels.changed], ["base", "derived"]);
    const made = await container("c", derived, [], { changed: "" });
    assert.deepEqual([made.labels.kept, made.labels.changed, made.imageId], ["base", "", derived]);
  },

  async "a container's name is its own, and it goes only once stopped"({ image, container, create, objects, exec }) {
    const id = await image("i:1");
    const made = await container("c", id);
    assert.equal(made.state, "stopped");
    assert.equal(await create("c", id), undefined);
    await objects.start(made);
    await objects.start(made);
    assert.equal((await objects.container(made.names[0]!))?.state, "running");
    assert.equal(await objects.hasOthersExec(made.id), false);
    await exec(made.id);
    assert.equal(await objects.hasOthersExec(made.id), true);
    assert.equal(await objects.removeContainer(made.id), "in-use");
    await objects.stop(made.id);
    assert.equal(await objects.removeContainer(made.id), "removed");
    await assert.rejects(objects.start(made), { status: 404 });
    assert.notEqual((await container("c", id)).id, made.id);
  },

  async "a stopped container holds its image and the volume that it made"({ image, container, mount, objects, name }) {
    const id = await image("i:1");
    const made = await container("c", id, [mount("v", { from: "mount" })]);
    assert.deepEqual((await objects.volume(name("v")))?.labels, { from: "mount" });
    assert.equal(await objects.removeVolume(name("v")), "in-use");
    assert.equal(await objects.removeImage(id), "in-use");
    assert.equal(await objects.removeImage(name("i:1")), "in-use");
    await objects.removeContainer(made.id);
    assert.ok(await objects.volume(name("v")));
    assert.equal(await objects.removeVolume(name("v")), "removed");
    assert.equal(await objects.removeImage(id), "removed");
    assert.equal(await objects.image(id), undefined);
  },

  async "an anonymous volume goes with its container, unless it is kept or shared"(it) {
    const { objects } = it;
    const id = await it.image("i:1", { mark: "image" }, { volume: true });
    const [plain, kept, shared] = [
      await it.container("a", id),
      await it.container("b", id),
      await it.container("c", id),
    ];
    const volumeOf = ({ volumes }: typeof plain) => objects.volume(volumes[0]!);
    assert.equal((await volumeOf(plain))!.labels.mark, undefined);
    const sharer = await it.container("d", id, [{
      type: "volume",
      source: shared.volumes[0]!,
      target: "/s",
      labels: {},
    }]);
    await objects.removeContainer(plain.id);
    await it.removeKeepingVolumes(kept.id);
    await objects.removeContainer(shared.id);
    assert.deepEqual([!!await volumeOf(plain), !!await volumeOf(kept), !!await volumeOf(shared)], [false, true, true]);
    await objects.removeContainer(sharer.id);
    assert.ok(await volumeOf(shared), "a volume mounted by name outlasts that container");
    for (const { volumes } of [kept, shared]) await objects.removeVolume(volumes[0]!);
  },

  async "an image with two tags is only untagged, even while in use"({ image, container, tag, objects, name }) {
    const id = await image("ours:1");
    await tag(id, name("theirs:1"));
    assert.equal(await objects.removeImage(id), "in-use");
    await container("c", id);
    assert.equal(await objects.removeImage(name("ours:1")), "removed");
    assert.deepEqual((await objects.image(id))?.names, [name("theirs:1")]);
  },

  async "an image whose tag moves is listed without it for as long as it stays"({ image, objects, name }) {
    const [first, second] = [await image("i:1"), await image("i:1")];
    assert.equal((await objects.image(name("i:1")))?.id, second);
    // The containerd store drops it at once, as the simulation's users may.
    const listed = (await objects.list()).images.find(({ id }) => id === first);
    assert.deepEqual(listed?.names, await objects.image(first) && []);
    assert.equal(await objects.removeImage(first), "removed");
  },
};

for (const subject of [model, docker]) {
  for (const [name, check] of Object.entries(CASES)) {
    Deno.test(`${subject.name}: ${name}`, async () => {
      await using it = fixture(await subject());
      await check(it);
    });
  }
}
