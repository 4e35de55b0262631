import assert from "node:assert/strict";
import { packTar } from "modern-tar";
import { systemClock } from "../../src/base/clock.ts";
import { encode, randomHex } from "../../src/base/text.ts";
import { BuildCache } from "../../src/cleanup/buildcache/build_cache.ts";
import { Disk } from "../../src/cleanup/disk/disk.ts";
import { buildImage } from "../../src/engine/build.ts";
import { listCacheRecords } from "../../src/engine/buildkit/cache_records.ts";
import { DELETER } from "../../src/engine/deleter.ts";
import { connectEngine } from "../../src/engine/engine.ts";
import { newResource } from "../../src/model/resource.ts";
import { currentHost } from "../../src/base/platform/host.ts";
import { statePaths } from "../../src/base/platform/state_paths.ts";
import { MEASUREMENT } from "../../src/store/registry/measurement.ts";
import { Registry } from "../../src/store/registry/registry.ts";
import { ResourceStore } from "../../src/store/store.ts";
import { waitFor } from "../../tools/engine/wait_for.ts";
import { testsSharing } from "../support/declare.ts";
import { ON_OLDEST, startPrivateEngine } from "../support/engine.ts";

const MB = 1e6;
const fill = (path, megabytes) => `head -c ${megabytes * MB} /dev/urandom > ${path}`;

async function setUp(options) {
  await using stack = new AsyncDisposableStack();
  const real = stack.use(await startPrivateEngine({ ...options, diskBytes: 600 * MB }));
  const directory = await Deno.makeTempDir();
  stack.defer(() => Deno.remove(directory, { recursive: true }));
  const host = currentHost();
  const engine = await connectEngine(
    [{ address: { transport: "unix", path: real.socketPath }, origin: "test" }],
    30_000,
  );
  const registry = stack.use(Registry.openForWriting(statePaths(host, directory)));
  const store = new ResourceStore(registry, engine, systemClock, () => Promise.resolve(), {
    paths: statePaths(host, directory),
    volumes: () => ({}),
    lookups: () => ({}),
  });
  const newStorage = (changes = {}) => {
    const cache = new BuildCache(store);
    return { cache, disk: new Disk(store, cache, changes.host ?? host) };
  };
  const owned = stack.move();
  let requestId = 0;

  const world = {
    real,
    engine,
    registry,
    newStorage,
    storage: newStorage(),
    [Symbol.asyncDispose]: () => owned.disposeAsync(),

    register(purpose, name, engineId?) {
      const resource = newResource(purpose, name, "");
      const { key } = resource;
      registry.resources.intend(resource, Date.now());
      if (engineId) registry.resources.markLive(key, engineId);
      return key;
    },

    /** Gives the instructions that ran, and the tag if there is an image. `dies` drops the build at its first output. */
    async build(lines, files, { workspace = "/a", dies = false } = {}) {
      const [tag, buildId, stop] = [`ours:${++requestId}`, randomHex(8), new AbortController()];
      const imageKey = world.register("built", tag);
      const watch = await world.storage.cache.watch({
        imageKey,
        builder: { workspace, stack: "s", requestId },
        buildId,
      });
      const tar = await packTar(
        Object.entries(files).map(([name, body]) => ({ header: { name, size: body.length }, body })),
      );
      const ran: string[] = [];
      const built = await buildImage(engine.api, {
        context: { dockerfile: encode(lines.join("\n")), chunks: ReadableStream.from([tar]) },
        tag,
        labels: { tag },
        buildArgs: {},
        buildId,
        host,
        signal: AbortSignal.any([stop.signal, AbortSignal.timeout(60_000)]),
        onEvent(event) {
          watch.observe(event);
          if (dies && event.type === "log") stop.abort();
          if (event.type !== "step" || event.internal || event.name.includes("FROM")) return;
          if (event.state === "done") ran.push(event.name.replace(/^\[.*?\] /, ""));
        },
      }).catch((error) => assert.ok(stop.signal.aborted || error.code === "build.failed", error));
      if (built) registry.resources.markLive(imageKey, built.imageId);
      if (!dies) await watch.finish(built ? "built" : "failed");
      if (!built) registry.resources.forget(imageKey);
      return { tag: built && tag, ran };
    },

    /** Gives the number of steps that were cached. */
    async bystander(tag, lines) {
      const { stderr } = await real.docker(["build", "--progress=plain", "-t", tag, "-"], {
        stdin: encode(lines.join("\n")),
      });
      return stderr.split("\n\n").filter((step) => /\] (RUN|COPY)/.test(step) && step.includes("CACHED")).length;
    },

    async drop({ tag }) {
      assert.equal(await engine[DELETER].removeImage(tag), "removed");
      registry.resources.forget(`image:${tag}`);
      await world.storage.cache.removeSpent("owned");
    },

    async walk(mode = "owned") {
      const [listing, { disk }] = [await engine.objects.list(), world.storage];
      await disk.measureFiles(listing, { space: undefined, toleranceBytes: { running: 0, idle: 0 } });
      await disk.measureImages(listing, { build_cache: mode });
    },

    async measure(mode = "owned") {
      await world.walk(mode);
      const measurement = registry.get(MEASUREMENT);
      const parts = [...registry.resources.all(), ...measurement.cacheGroups];
      assert.ok(parts.every(({ bytes }) => bytes !== null));
      return { ...measurement, total: parts.reduce((sum, { bytes }) => sum + bytes, 0) };
    },

    async removeGroups(mode = "owned") {
      const { cacheGroups } = await world.measure(mode);
      for (const group of cacheGroups.toSorted((a, b) => a.lastUsedAt - b.lastUsedAt)) {
        assert.equal(await world.storage.cache.remove(group, mode), "removed", group.name);
      }
    },

    descriptions: async () => (await listCacheRecords(engine.api)).map(({ description }) => description),
  };
  return world;
}

function show(figure) {
  if (Deno.env.get("SHOW_FIGURES")) Deno.stdout.writeSync(encode(`${figure}\n`));
}

function assertClose(counted, grown) {
  show(`counted ${counted} of ${grown}`);
  assert.ok(Math.abs(counted - grown) < 0.15 * grown, `counted ${counted} of ${grown}`);
}

function assertGivenBack(left, grown) {
  show(`left ${left} of ${grown}`);
  assert.ok(left < 0.05 * grown, `left ${left} of ${grown}`);
}

function twoStages(base, lastToolStep: string[] = []) {
  return [
    `FROM ${base} AS tools`,
    `RUN ${fill("/sdk", 8)}`,
    "COPY tool /tool",
    `RUN --mount=type=cache,target=/downloads ${fill("/downloads/x", 4)}; ${fill("/out", 3)}`,
    ...lastToolStep,
    `FROM ${base}`,
    "COPY --from=tools /out /out",
    "COPY source /source",
    `RUN ${fill("/app", 6)}`,
  ];
}

const kind = ON_OLDEST ? "oldest" : "classic";

const test = testsSharing(async (held) => {
  const world = held.use(await setUp({ kind }));
  const { real } = world;
  const from = `FROM ${real.baseImage}`;
  const theirs = [from, `RUN ${fill("/theirs", 1)}`];
  await world.bystander("before", theirs);
  await real.docker(["rmi", "before"]);
  const before = await real.usedBytes();
  return { world, real, from, theirs, before };
});

test(`build cache: an edit loop stays warm, is counted, and is given back (engine: ${kind})`, async ({ world, real, before }) => {
  const lines = twoStages(real.baseImage);
  const context = { tool: "1", padding: "x".repeat(2 * MB) };
  let current = await world.build(lines, { ...context, source: "0" });
  for (const source of ["1", "2"]) {
    const next = await world.build(lines, { ...context, source });
    assert.deepEqual(next.ran, lines.slice(-2));
    if (source === "1") assertClose((await world.measure()).total, await real.usedBytes() - before);
    await world.drop(current);
    current = next;
  }
  const elsewhere = await world.build(lines, { ...context, source: "2" }, { workspace: "/b" });
  assert.deepEqual(elsewhere.ran, []);
  await world.drop(current);

  // Building on a stage's last record gives that record another id.
  const longer = twoStages(real.baseImage, ["COPY tool /again"]);
  current = await world.build(longer, { ...context, source: "2" }, { workspace: "/b" });
  assert.deepEqual(current.ran, ["COPY tool /again"]);
  await world.drop(elsewhere);
  const retooled = await world.build(lines, { ...context, tool: "2", source: "2" });
  assert.deepEqual(retooled.ran.slice(0, 2), lines.slice(2, 4));

  const grown = await real.usedBytes() - before;
  const { total, cacheGroups } = await world.measure();
  assertClose(total, grown);
  assert.deepEqual(cacheGroups.map(({ purpose }) => purpose), ["mount", "spent"]);
  await world.drop(current);
  await world.drop(retooled);
  await world.removeGroups();
  assertGivenBack(await real.usedBytes() - before, grown);
  assert.equal((await world.descriptions()).filter((text) => /exec|COPY|fileop|session/.test(text)).length, 1);
});

test(`build cache: overlapping builds, a cancelled one and a dead daemon's leave nothing (engine: ${kind})`, async ({ world, from }) => {
  const known = await world.descriptions();
  const lines = [from, "COPY shared /", "COPY source /", `RUN ${fill("/app", 1)}`];
  const images = await Promise.all(
    ["/a", "/b", "/c"].map((workspace) => world.build(lines, { shared: "s", source: workspace }, { workspace })),
  );
  for (const image of images) await world.drop(image);

  await world.build([...lines.slice(0, 3), "RUN echo now; sleep 60"], { shared: "s", source: "d" }, { dies: true });
  await waitFor("the build to stop", async () => !(await listCacheRecords(world.engine.api)).some((r) => r.inUse));
  world.storage = world.newStorage();
  await world.storage.cache.removeSpent("owned");
  assert.ok((await world.measure()).cacheGroups.some(({ purpose }) => purpose === "attempt"));
  const retry = await world.build([...lines.slice(0, 3), "RUN false"], { shared: "s", source: "d" });
  assert.deepEqual(retry.ran, []);
  await world.removeGroups();
  assert.deepEqual((await world.descriptions()).sort(), known.sort());
});

test(`build cache: a bystander keeps what it built before, meanwhile and on our layers (engine: ${kind})`, async ({ world, real, from, theirs }) => {
  const sameText = [from, "ENV WHO=them", "RUN sleep 1; echo $WHO > /who"];
  const reused = [from, "RUN echo reused > /reused"];
  const [ours] = await Promise.all([
    world.build([`${from} AS a`, "ENV WHO=us", sameText[2], ...reused, "COPY --from=a /who /ours"], {}),
    world.bystander("during", sameText),
  ]);
  assert.equal(await world.bystander("after", reused), 1);
  await real.docker(["rmi", "during", "after"]);
  await world.drop(ours);
  await world.removeGroups();
  assert.ok(!(await world.descriptions()).some((text) => /COPY|fileop/.test(text)));
  assert.ok((await world.measure()).unattributedCacheBytes >= MB);
  const all = [`${from} AS a`, theirs[1], `${from} AS b`, ...sameText.slice(1), ...reused];
  assert.equal(await world.bystander("again", [...all, "COPY --from=a /theirs /", "COPY --from=b /who /"]), 3);

  // `off` offers nothing, and `all` everything.
  await real.docker(["rmi", "again"]);
  assert.deepEqual((await world.measure("off")).cacheGroups, []);
  const [group] = (await world.measure("all")).cacheGroups;
  assert.equal(await world.storage.cache.remove(group, "owned"), "in-use");
  await world.removeGroups("all");
  assert.equal((await world.measure()).unattributedCacheBytes, 0);
});

const containerdTest = testsSharing(async (held) => {
  const world = held.use(await setUp({ kind: "containerd" }));
  const { real } = world;
  const before = await real.usedBytes();
  return { world, real, before };
}, { ignore: ON_OLDEST });

containerdTest(
  "with the containerd store, cache is counted, is not cooled for a few uploads, and is given back",
  async ({ world, real, before }) => {
    const lines = twoStages(real.baseImage);
    const first = await world.build(lines, { tool: "1", source: "1" });
    await world.storage.cache.removeSpent("owned");
    const second = await world.build(lines, { tool: "1", source: "2" });
    assert.deepEqual(second.ran, lines.slice(-2));
    const grown = await real.usedBytes() - before;
    const { total, cacheGroups } = await world.measure();
    assertClose(total, grown);
    assert.ok(cacheGroups.every(({ invalidatedBytes }) => invalidatedBytes > 0));
    await world.drop(first);
    await world.drop(second);
    await world.removeGroups();
    assertGivenBack(await real.usedBytes() - before, grown);
  },
);

containerdTest(
  "with the containerd store, a writable layer, a log, and a volume of sparse and tiny files are measured",
  async ({ world, real }) => {
    const start = await real.usedBytes();
    const script = `${fill("/layer", 8)}; truncate -s 1G /v/sparse; cd /v; for n in $(seq 2000); do echo >$n; done;
      yes ${"x".repeat(200)} | head -n 20000; touch /ready; exec sleep 300`;
    const run = await real.docker(["run", "-d", "--network=none", "-v", "data:/v", real.baseImage, "sh", "-c", script]);
    const id = run.stdout.trim();
    await real.docker(["exec", id, "sh", "-c", "until [ -e /ready ]; do sleep 0.1; done"]);
    await real.docker(["volume", "create", "foreign"]);
    const container = world.register("sandbox", "box", id);
    world.register("volume", "data", "data");
    const { total, otherBytes, space } = await world.measure();
    assertClose(total, await real.usedBytes() - start);
    assert.equal(otherBytes["volume:foreign"], 2 * 4096, "the blocks of its two directories");

    const seenDirectly = world.registry.resources.get(container).bytes;
    world.storage = world.newStorage({ host: { ...currentHost(), os: "darwin" } });
    const vanished = world.register("volume", "vanished", "vanished");
    world.registry.database.run("DELETE FROM meta WHERE key = 'measurement'");
    const fromInside = await world.storage.disk.space();
    assert.ok(fromInside.host && !space.host);
    assert.ok(Math.abs(fromInside.engine.freeBytes - space.engine.freeBytes) < 2 * MB);
    await world.walk();
    assertClose(world.registry.resources.get(container).bytes, seenDirectly);
    assert.equal(world.registry.resources.get(vanished).bytes, null);

    await real.docker(["kill", id]);
    const remote = world.newStorage({ host: { ...currentHost(), os: "darwin" } });
    assert.equal(await remote.disk.space(), undefined);
    assert.ok((await remote.disk.space("now")).engine.freeBytes > 0);
  },
);
