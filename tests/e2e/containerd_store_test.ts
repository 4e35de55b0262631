// What differs with the containerd image store, which new installs have.
import assert from "node:assert/strict";
import { packTar } from "modern-tar";
import { DAY } from "../../src/base/clock.ts";
import { sha256 } from "../../src/base/hash.ts";
import { encode } from "../../src/base/text.ts";
import { testsSharing } from "../support/declare.ts";
import { type PrivateEngine, startPrivateEngine } from "../support/engine.ts";
import { startImageRegistry } from "../support/image_registry.ts";
import { Project } from "../support/project.ts";

const MB = 1_000_000;

/** One tag for two platforms that this machine can both run. Each has a file and a variable that say which it is. */
async function loadTwoPlatforms(engine: PrivateEngine, tag: string) {
  const blobs = new Map<string, Uint8Array>();
  const blob = (mediaType: string, content: Uint8Array | object) => {
    const bytes = content instanceof Uint8Array ? content : encode(JSON.stringify(content));
    blobs.set(`blobs/sha256/${sha256(bytes)}`, bytes);
    return {
      mediaType: `application/vnd.oci.image.${mediaType}`,
      digest: `sha256:${sha256(bytes)}`,
      size: bytes.length,
    };
  };
  const tar = (files: Iterable<[string, Uint8Array]>) =>
    packTar([...files].map(([name, body]) => ({ header: { name, size: body.length, mode: 0o644 }, body })));
  const exported = `${Deno.makeTempDirSync()}/base.tar`;
  await engine.docker([
    "export",
    "--output",
    exported,
    (await engine.docker(["create", engine.baseImage])).stdout.trim(),
  ]);
  const base = blob("layer.v1.tar", Deno.readFileSync(exported));
  const manifests = [];
  for (const architecture of ["amd64", "386"]) {
    const layers = [
      base,
      blob(
        "layer.v1.tar",
        await tar(["platform", `${architecture}/file`].map((name) => [name, encode(`${architecture}\n`)])),
      ),
    ];
    const platform = { os: "linux", architecture };
    const rootfs = { type: "layers", diff_ids: layers.map(({ digest }) => digest) };
    const config = blob("config.v1+json", {
      ...platform,
      config: { WorkingDir: `/${architecture}`, Env: ["PATH=/bin"] },
      rootfs,
    });
    manifests.push({ ...blob("manifest.v1+json", { schemaVersion: 2, config, layers }), platform });
  }
  const index = {
    ...blob("index.v1+json", { schemaVersion: 2, manifests }),
    annotations: { "io.containerd.image.name": `docker.io/library/${tag}` },
  };
  blobs.set("index.json", encode(JSON.stringify({ schemaVersion: 2, manifests: [index] })));
  blobs.set("oci-layout", encode('{"imageLayoutVersion":"1.0.0"}'));
  await engine.docker(["load"], { stdin: await tar(blobs) });
}

const FILES = {
  "bosn.toml": 'dockerfile = "Dockerfile"',
  "Dockerfile": "FROM $BASE\nRUN head -c 20000000 /dev/urandom >/ours",
};

const test = testsSharing(async (held) => {
  const engine = held.use(await startPrivateEngine({ kind: "containerd", diskBytes: 400 * MB }));
  const before = await engine.usedBytes();
  return { engine, before };
}, { notOnPodman: "it has no such store" });

test("with no other cache to lose, done gives the bytes back at once", async ({ engine, before }) => {
  await using project = await Project.create(FILES, { engine });
  await project.sh("true");
  assert.equal((await project.json(["done"])).collection.waiting_cache_bytes, 0);
  await project.ok(["gc", "--apply"]);
  assert.ok(await engine.usedBytes() - before < 3 * MB);
});

test("done, gc, wrap --done and time leave others' builds warm, and pressure takes the bytes", async ({ engine, before }) => {
  await using project = await Project.create(FILES, { engine });
  const theirs = async () => {
    const stdin = `FROM ${engine.baseImage}\nRUN head -c 8 /dev/urandom >/theirs`;
    return /CACHED/.test((await engine.docker(["build", "--progress=plain", "--tag=theirs", "-"], { stdin })).stderr);
  };
  assert.equal(await theirs(), false);
  await project.sh("true");
  const used = await engine.usedBytes();
  const { freed_bytes, waiting_cache_bytes } = (await project.json(["done"])).collection;
  assert.ok(waiting_cache_bytes > 20 * MB);
  assert.ok(Math.abs(used - await engine.usedBytes() - freed_bytes) < 2 * MB, `it claims ${freed_bytes}`);
  await project.ok(["wrap", "--done", "--", "sh", "-c", "docker build -q . && docker system prune -af"]);
  await project.age(30 * DAY);
  await project.ok(["gc", "--apply"]);
  assert.match(await project.ok(["status"]), /awaiting\s+pressure/);
  assert.equal(await theirs(), true);

  await project.ok(["gc", "--apply", "--shared-cache-ceiling=1MB"]);
  assert.ok(await engine.usedBytes() - before < 4 * MB);
});

test("a warm command sees what became of its images just before", async ({ engine }) => {
  await using project = await Project.create({ ...FILES, "Dockerfile": "FROM own-base" }, { engine });
  const build = (tag: string, mark: string) =>
    engine.docker(["build", `--tag=${tag}`, "-"], { stdin: `FROM ${engine.baseImage}\nENV MARK=${mark}` });
  const warmThen = async (change: () => Promise<unknown>) => {
    for (const _ of "12") await project.sh("true");
    await change();
    return await project.sh("echo $MARK");
  };
  await build("own-base", "first");
  await build("other-base", "tagged");
  assert.equal(await warmThen(() => build("own-base", "rebuilt")), "rebuilt");
  assert.equal(await warmThen(() => engine.docker(["tag", "other-base", "own-base"])), "tagged");
  const removeAll = async () => {
    await engine.docker(["rm", "--force", ...await project.owned("container")]);
    await engine.docker(["rmi", ...await project.owned("image")]);
  };
  assert.equal(await warmThen(removeAll), "tagged");
});

test("each stack gets its own platform of an image that has several", async ({ engine }) => {
  await using registry = await startImageRegistry(engine);
  await loadTwoPlatforms(engine, "both:1");
  await registry.publish("public/both:1", "both:1");
  await engine.docker(["rmi", "both:1"]);
  const stack = (name: string, more: string) => `[stack.${name}]\nimage = "${registry.open}/public/both:1"\n${more}\n`;
  const [other, pack] = ['platform = "linux/386"', 'image_setup = "cp /platform /packed"'];
  const manifest = stack("other", other) + stack("own", "") + stack("other-pack", `${other}\n${pack}`) +
    stack("own-pack", pack);
  await using project = await Project.create({ "bosn.toml": manifest }, { engine });
  const run = (name: string, line: string) => project.bosn(["run", "--stack", name, "--", "sh", "-c", line]);
  for (const pulls of [true, false]) {
    for (const [name, want] of [["other", "386"], ["own", "amd64"]]) {
      const { stdout, stderr } = await run(name, "cat /platform; pwd");
      assert.deepEqual([stdout, /pull/.test(stderr)], [`${want}\n/${want}\n`, pulls], stderr);
    }
  }
  assert.deepEqual(
    [(await run("other-pack", "cat /packed")).stdout, (await run("own-pack", "cat /packed")).stdout],
    ["386\n", "amd64\n"],
  );
}, { ignore: Deno.build.arch !== "x86_64" });
