import assert from "node:assert/strict";
import { DAY, systemClock } from "../../src/base/clock.ts";
import { sha256 } from "../../src/base/hash.ts";
import { changesSince, describeChanges } from "../../src/sandbox/digest/changes.ts";
import { SETTLE_MS } from "../../src/sandbox/digest/file_tree.ts";
import { generationOf } from "../../src/sandbox/digest/inputs.ts";
import { Fixture, type Settings } from "../../tools/digest_fixture.ts";
import { testsSharing } from "../support/declare.ts";

const FILES = { Dockerfile: "FROM base\nCOPY site /site", "site/css/a.css": "a", "site/l": "-> x", other: "" };
const volume = { name: "v", scope: "spec", destination: "/v", pinned: false } as const;
const mount = { name: "m", source: ".", hostPath: "/here", destination: "/m", readonly: false };
const BEFORE = { images: { base: {} }, buildArgs: { MODE: "a" }, stack: { volumes: [volume], mounts: [mount] } };
const declaring = (stack: Settings["stack"]): Settings => ({ stack: { ...BEFORE.stack, ...stack } });
const css = ({ context }: Fixture) => `${context}/site/css/a.css`;
const cacheFiles = ({ caches }: Fixture) => [...Deno.readDirSync(caches)].map(({ name }) => `${caches}/${name}`);

const edits: [name: string, edit: Settings | ((fixture: Fixture) => void), want: string][] = [
  ["contents", (f) => f.write({ "site/css/a.css": "b" }), "site/css/a.css changed"],
  ["a mode", (f) => Deno.chmodSync(css(f), 0o4755), "the mode of site/css/a.css changed"],
  ["a rename", (f) => Deno.renameSync(css(f), `${css(f)}2`), "site/css/a.css was removed, and 1 more"],
  ["a new file", (f) => f.write({ "site/js/a.js": "" }), "site/js/a.js was added"],
  ["an empty directory", (f) => f.write({ "site/empty/": "" }), "site/empty was added"],
  ["a link's target", (f) => {
    Deno.removeSync(`${f.context}/site/l`);
    f.write({ "site/l": "-> y" });
  }, "site/l changed"],
  ["an ignore rule that bites", (f) => f.write({ ".dockerignore": "site/l" }), "site/l was removed"],
  ["the Dockerfile", (f) => f.write({ Dockerfile: `${FILES.Dockerfile}\n# note` }), "Dockerfile changed"],
  ["a build argument", { buildArgs: { MODE: "b" } }, "build argument MODE changed"],
  ["a moved tag", { images: { base: { id: "sha256:2" } } }, "image base changed"],
  ["env", declaring({ env: { A: "1" } }), "env.A changed in the manifest"],
  ["a scope", declaring({ volumes: [{ ...volume, scope: "stack" }] }), "volumes.v changed in the manifest"],
  ["a mount", declaring({ mounts: [{ ...mount, readonly: true }] }), "mounts.m changed in the manifest"],
  ["a touch", (f) => Deno.utimeSync(css(f), 1, 1), "nothing changed"],
  ["a file not copied", (f) => f.write({ other: "x" }), "nothing changed"],
  ["an idle ignore rule", (f) => f.write({ ".dockerignore": "other" }), "nothing changed"],
  [
    "per-command keys",
    declaring({ default: true, workdir: "/w", user: "1", envPassthrough: ["A"] }),
    "nothing changed",
  ],
  ["pinning", declaring({ volumes: [{ ...volume, pinned: true }] }), "nothing changed"],
  ["a host path", declaring({ mounts: [{ ...mount, hostPath: "/there" }] }), "nothing changed"],
];
for (const [name, edit, want] of edits) {
  Deno.test(`${name}: ${want}`, async () => {
    using fixture = new Fixture(FILES);
    const before = await fixture.inputs(BEFORE);
    await fixture.digester.remember("w", "dev", before);
    const after = await fixture.inputs({ ...BEFORE, ...typeof edit === "function" ? edit(fixture) ?? {} : edit });
    assert.equal(generationOf(after) === generationOf(before), want === "nothing changed");
    const last = await fixture.restart(true).lastBuilt("w", "dev");
    assert.equal(last && describeChanges(changesSince(last, after)), want);
  });
}

Deno.test("two checkouts agree, with or without an engine", async () => {
  using one = new Fixture(FILES);
  using two = new Fixture(FILES);
  assert.equal(await one.digest({ images: { base: {} } }), await two.digest());
});

Deno.test("the generation is the content digest unless there are images", async () => {
  using fixture = new Fixture({ Dockerfile: "FROM scratch" });
  assert.equal(generationOf(await fixture.inputs()), await fixture.digest());
  const image = await fixture.inputs({ stack: { source: { from: "image", reference: "base" } }, images: { base: {} } });
  assert.deepEqual([image.images, image.build], [[{ reference: "base" }], undefined]);
  assert.notEqual(generationOf(image), image.contentDigest);
});

Deno.test("remembered facts stand in for the engine, and hold no secrets", async () => {
  using fixture = new Fixture({ Dockerfile: "FROM base\nENV G=$F H=$KEY\nCOPY $G /", a: "", b: "" });
  const settings = { buildArgs: { TOKEN: "hush-1" }, stack: { env: { TOKEN: "hush-2" } } };
  const built = await fixture.inputs({ ...settings, images: { base: { env: ["F=a", "KEY=hush-3"] } } });
  await fixture.digester.remember("w", "dev", built);
  for (const path of cacheFiles(fixture)) assert.doesNotMatch(Deno.readTextFileSync(path), /hush/);
  const last = await fixture.restart(true).lastBuilt("w", "dev");
  const offline = { ...settings, options: { imageFacts: last!.imageFacts } };
  assert.equal(generationOf(await fixture.inputs(offline)), generationOf(built));
  fixture.write({ Dockerfile: "FROM base\nCOPY ${KEY:-a} /" });
  assert.deepEqual(await fixture.paths(offline), ["Dockerfile", "a", "b"]);
});

function rewriteInDisguise(path: string, contents: string): void {
  Deno.writeTextFileSync(path, contents);
  Deno.utimeSync(path, 1000, 1000);
}

Deno.test("edits in quick succession that keep size and mtime are all seen", async () => {
  using fixture = new Fixture(FILES);
  const digests = new Set<string>();
  for (let digit = 0; digit < 10; digit++) {
    rewriteInDisguise(css(fixture), String(digit));
    digests.add(await fixture.digest());
  }
  assert.equal(digests.size, 10);
});

const cacheTest = testsSharing(async (held) => {
  const large = "0123456789".repeat(60_000);
  const fixture = held.use(new Fixture({ ...FILES, "site/large": large, "site/empty/": "" }));
  rewriteInDisguise(css(fixture), "a");
  await systemClock.sleep(SETTLE_MS + 50);
  const first = await fixture.inputs();
  const inodes = () => cacheFiles(fixture).map((path) => Deno.statSync(path).ino);
  return { large, fixture, first, inodes };
});

cacheTest("the stat cache streams a large file", ({ large, first }) => {
  const entry = first.build?.entries.find(({ path }) => path === "site/large");
  assert.deepEqual([entry?.size, entry?.content], [large.length, sha256(large)]);
});

cacheTest(
  "the stat cache reuses the entries and writes nothing while nothing changes",
  async ({ fixture, first, inodes }) => {
    await fixture.digester.remember("w", "dev", first);
    const before = inodes();
    const second = await fixture.inputs();
    await fixture.digester.remember("w", "dev", second);
    assert.equal(second.build?.entries, first.build?.entries);
    assert.deepEqual(inodes(), before);
  },
);

cacheTest("the stat cache leaves a fresh process nothing to learn", async ({ fixture, first, inodes }) => {
  const before = inodes();
  fixture.restart();
  assert.deepEqual(await fixture.inputs(), first);
  assert.deepEqual(inodes(), before);
});

cacheTest("the stat cache is ignored when damaged", async ({ fixture, first }) => {
  await fixture.digester.remember("w", "dev", first);
  for (const path of cacheFiles(fixture)) {
    Deno.writeTextFileSync(path, Deno.readTextFileSync(path).replace(sha256("a"), sha256("b")));
  }
  assert.equal(await fixture.restart().lastBuilt("w", "dev"), undefined);
  assert.deepEqual(await fixture.inputs(), first);
});

cacheTest("the stat cache sees a disguised edit and a new file, from memory and from disk", async ({ fixture }) => {
  rewriteInDisguise(css(fixture), "b");
  fixture.write({ "site/empty/new": "" });
  const { build } = await fixture.inputs();
  const contents = build?.entries.map(({ content }) => content);
  assert.ok(contents?.includes(sha256("b")) && contents.includes(sha256("")));
  fixture.restart(true);
  assert.deepEqual((await fixture.inputs()).build, build);
});

Deno.test("a read-only digester writes nothing, and an unwritable cache is no error", async () => {
  using fixture = new Fixture(FILES);
  await fixture.restart(true).remember("w", "dev", await fixture.inputs());
  assert.throws(() => Deno.statSync(fixture.caches), Deno.errors.NotFound);
  Deno.writeTextFileSync(fixture.caches, "a file in the way");
  await fixture.restart().remember("w", "dev", await fixture.inputs());
  await fixture.digester.prune(0);
  assert.equal(await fixture.digester.lastBuilt("w", "dev"), undefined);
});

Deno.test("pruning keeps what is in use, across restarts", async () => {
  using fixture = new Fixture(FILES);
  let now = Date.now();
  const clock = { ...systemClock, now: () => now };
  fixture.restart(false, clock);
  const inputs = await fixture.inputs();
  for (const stack of ["idle", "busy"]) await fixture.digester.remember("w", stack, inputs);
  now += 10 * DAY;
  await fixture.digester.remember("w", "busy", inputs);
  await fixture.restart(false, clock).prune(5 * DAY);
  assert.equal(await fixture.digester.lastBuilt("w", "idle"), undefined);
  assert.ok(await fixture.digester.lastBuilt("w", "busy"));
  now += 10 * DAY;
  await fixture.digester.prune(5 * DAY);
  assert.deepEqual(cacheFiles(fixture), []);
});

Deno.test("concurrent callers get the same digest as a later one", async () => {
  using fixture = new Fixture({ ...FILES, "site/large": "x".repeat(20_000_000) });
  const others = Promise.all([fixture.digest(), fixture.digest(), fixture.digest({ buildArgs: {} })]);
  assert.equal(new Set([...await others, await fixture.digest()]).size, 1);
});
