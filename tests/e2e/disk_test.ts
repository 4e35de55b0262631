// On small disks of their own, judged by the filesystem.
import assert from "node:assert/strict";
import { run } from "../../tools/engine/run.ts";
import { testsSharing } from "../support/declare.ts";
import { ENGINE_KINDS, type PrivateEngine, startPrivateEngine, startQuickEngine, systemDf } from "../support/engine.ts";
import { Project, waitFor } from "../support/project.ts";

const MB = 1e6;
const CACHE_STACK = { "bosn.toml": 'image = "$BASE"\nvolumes.cache.scope = "stack"' };
const fill = (megabytes: number, path = "/bosn/cache/file") =>
  `dd if=/dev/zero of=${path} bs=1000000 count=${megabytes} 2>/dev/null`;
const slowly = (megabytes: number) =>
  `for i in $(seq ${megabytes / 4}); do ${fill(4, "/bosn/cache/part$i")} || exit; sleep 0.2; done`;

async function freeBytes({ dataRoot }: PrivateEngine) {
  return Number((await run("df", ["--block-size=1", "--output=avail", dataRoot])).stdout.trim().split("\n").at(-1));
}

/** An image with its build cache, and a volume. Returns a check that all three are still there. */
async function addBystanders(engine: PrivateEngine) {
  const build = () =>
    engine.docker(["build", "--progress=plain", "-t", "theirs", "-"], {
      stdin:
        `FROM ${engine.baseImage} AS first\nRUN head -c 2000000 /dev/urandom >/theirs\nFROM ${engine.baseImage}\nCOPY --from=first /theirs /\n`,
    });
  await build();
  await engine.docker(["run", "--rm", "-v", "theirs:/v", "theirs", "cp", "/theirs", "/v"]);
  const records = async () =>
    (await systemDf(engine, "-v", "--format={{range .BuildCache}}{{.ID}} {{end}}")).trim().split(" ");
  const before = await records();
  return async () => {
    await engine.docker(["run", "--rm", "-v", "theirs:/v", "theirs", "cmp", "/theirs", "/v/theirs"]);
    const after = await records();
    assert.deepEqual(before.filter((id) => !after.includes(id)), []);
  };
}

async function withDefaultPolicy(engine: PrivateEngine, files: Record<string, string>) {
  const project = await Project.create(files, { engine });
  project.policy("");
  return project;
}

for (const kind of ENGINE_KINDS) {
  Deno.test(`an edit loop is counted as the disk grows, stays warm, and is given back (engine: ${kind})`, async () => {
    await using engine = await startPrivateEngine({ kind, diskBytes: 700 * MB });
    const assertBystanders = await addBystanders(engine);
    await using project = await withDefaultPolicy(engine, {
      "bosn.toml": 'dockerfile = "Dockerfile"\nvolumes.cache.scope = "stack"',
      Dockerfile: `FROM $BASE AS tools
RUN echo ran-tools; head -c 20000000 /dev/urandom >/tool
FROM $BASE
COPY --from=tools /tool /tool
RUN echo ran-deps; head -c 10000000 /dev/urandom >/deps
COPY src /src
RUN echo ran-app; head -c 15000000 /dev/urandom >/app
VOLUME /anonymous
`,
      "src/asset": "x".repeat(3 * MB),
    });
    const before = await engine.usedBytes();
    for (let edit = 0; edit < 4; edit++) {
      project.write({ "src/main": `edit ${edit}` });
      const { code, stderr } = await project.bosn([
        "run",
        "sh",
        "-c",
        `${fill(12)}; ${fill(8, "/layer")}; ${fill(6, "/anonymous/file")}`,
      ]);
      assert.equal(code, 0, stderr);
      assert.deepEqual(stderr.match(/(?<=\| ran-)\w+/g), edit === 0 ? ["tools", "deps", "app"] : ["app"]);
      await project.ok(["gc", "--apply"]);
    }
    const grown = await engine.usedBytes() - before;
    const { managed_bytes } = await project.json(["status"]);
    // On the containerd store spent cache waits for pressure, for the bystander's sake.
    const [most, giveBack] = kind === "containerd" ? [320 * MB, ["--shared-cache-ceiling=1"]] : [115 * MB, []];
    assert.ok(
      Math.abs(managed_bytes - grown) < 0.15 * grown && grown < most,
      `counted ${managed_bytes} of ${grown}`,
    );

    await project.ok(["done"]);
    await project.ok(["gc", "--apply", ...giveBack]);
    const left = await engine.usedBytes() - before;
    assert.ok(left < 0.05 * grown, `${left} of ${grown} is left`);
    await assertBystanders();
  });

  const test = testsSharing(async (held) => {
    const engine = held.use(await startPrivateEngine({ kind, diskBytes: 700 * MB }));
    const assertBystanders = await addBystanders(engine);
    const project = held.use(await withDefaultPolicy(engine, CACHE_STACK));
    for (const name of ["old", "recent"]) project.write(CACHE_STACK, `../${name}`);
    // Not through bosn, whose guard would take so fast a writer for a runaway.
    const fillOldCache = async (megabytes: number) => {
      const sandbox = await project.sh("hostname", { cwd: "../old" });
      await engine.docker(["exec", sandbox, "sh", "-c", fill(megabytes)]);
    };
    const recentIsWarm = async () =>
      assert.equal(await project.sh("wc -c </bosn/cache/file", { cwd: "../recent" }), `${5 * MB}`);
    return { engine, assertBystanders, project, fillOldCache, recentIsWarm };
  }, { isRepeat: kind !== ENGINE_KINDS.at(-1) });

  test(`room is made from the oldest cache, and the recent one stays (engine: ${kind})`, async ({ assertBystanders, project, fillOldCache, recentIsWarm }) => {
    await fillOldCache(330);
    await project.sh(fill(5), { cwd: "../recent" });
    await project.sh(slowly(360));
    await recentIsWarm();
    assert.equal((await project.owned("volume")).length, 2);
    await project.ok(["done"]);
    await assertBystanders();
  });

  if (kind === "classic") {
    test(`room is made for a container at the door too (engine: ${kind})`, async ({ engine, assertBystanders, project, fillOldCache, recentIsWarm }) => {
      await fillOldCache(550);
      await project.sh(fill(5), { cwd: "../recent" });
      await project.ok(["docker", "run", "--rm", "-v", "/bosn/cache", engine.baseImage, "sh", "-c", slowly(160)]);
      await recentIsWarm();
      assert.equal((await project.owned("volume")).length, 1);
      await assertBystanders();
    });
  }

  test(`when others fill the disk, warm caches stay and an advisory says so (engine: ${kind})`, async ({ engine, assertBystanders, project, recentIsWarm }) => {
    await project.sh(fill(5), { cwd: "../recent" });
    const filler = Math.floor((await freeBytes(engine) - 35 * MB) / MB);
    await engine.docker(["run", "--rm", "-v", "filler:/v", engine.baseImage, "sh", "-c", fill(filler, "/v/file")]);
    assert.match((await project.json(["gc", "--apply"])).advisories.join(), /other data fills \d+ MiB/);
    await recentIsWarm();

    // At the reserve the caches go too, and builds are refused.
    project.policy('free_space_reserve = "60MB"');
    project.write({ "bosn.toml": 'dockerfile = "Dockerfile"', Dockerfile: "FROM $BASE\nRUN true" }, "../builder");
    await project.fails("disk.exhausted", ["ensure"], { cwd: "../builder" });
    assert.deepEqual(await project.owned("volume"), []);
    project.policy("");
    await engine.docker(["volume", "rm", "filler"]);
    await assertBystanders();
  });

  for (const path of ["/bosn/cache/file", "/layer"]) {
    test(`a runaway writing ${path} is stopped in time, and an older command is not (engine: ${kind})`, async ({ engine, assertBystanders, project }) => {
      const older = await project.holdSandbox();
      const { stderr } = await project.fails("disk.exhausted", [
        "run",
        "sh",
        "-c",
        // With larger blocks it would fill this small disk while other tests keep the daemon from a core.
        `dd if=/dev/zero of=${path} bs=512`,
      ]);
      assert.doesNotMatch(stderr, /No space left/);
      assert.ok(await freeBytes(engine) > MB);
      assert.equal((await older.end()).code, 0);
      assert.equal(await project.sh(`rm -f ${path}; echo works`), "works");
      await assertBystanders();
    });
  }
}

Deno.test("a workspace whose builds all failed gives their cache back when it is done", async () => {
  // On the containerd store it would wait for pressure, to keep the other workspace warm.
  await using engine = await startPrivateEngine({ kind: ENGINE_KINDS.at(-1), diskBytes: 256 * MB });
  await using project = await withDefaultPolicy(engine, {});
  for (const cwd of ["../finished", "../active"]) {
    const Dockerfile = `FROM $BASE\nRUN head -c ${20 * MB} /dev/urandom >/${cwd.slice(3)}\nRUN false\n`;
    project.write({ "bosn.toml": 'dockerfile = "Dockerfile"', Dockerfile }, cwd);
    await project.fails("build.failed", ["ensure"], { cwd });
  }
  await project.ok(["gc", "--apply"]);
  const before = await engine.usedBytes();
  await project.ok(["done"], { cwd: "../finished" });
  assert.equal(Math.round((before - await engine.usedBytes()) / (20 * MB)), 1);
});

Deno.test("a full disk under the state directory loses no registry and does not stop collection", async () => {
  // Mounted first, since a private engine sees only the mounts that were there when it started.
  const disk = Deno.makeTempDirSync();
  await run("mount", ["-t", "tmpfs", "-o", "size=16m", "tmpfs", disk]);
  await using _mount = { [Symbol.asyncDispose]: async () => void await run("umount", ["--lazy", disk]) };
  await using engine = await startQuickEngine();
  await using project = await Project.create(CACHE_STACK, { engine });
  project.write(CACHE_STACK, "../second");
  const state = `${disk}/state`;
  Deno.symlinkSync(state, project.state);
  Deno.mkdirSync(state);
  const fillUp = (name: string) => run("dd", ["if=/dev/zero", `of=${disk}/${name}`, "bs=4k"], { check: false });
  for (const cwd of [".", "../second"]) await project.sh(fill(1), { cwd });
  await waitFor("the ballast", () => Deno.stat(`${state}/bosn.ballast`).catch(() => undefined));
  const id = project.registryId;
  await project.ok(["__daemon", "--stop"]);
  await fillUp("first");
  await project.ok(["done"]);
  assert.equal((await project.owned("volume")).length, 1);
  await fillUp("second");
  await project.ok(["gc", "--apply", "--shared-cache-ceiling=1"]);
  assert.deepEqual(await project.owned("volume"), []);
  for (const name of ["first", "second"]) Deno.removeSync(`${disk}/${name}`);
  assert.equal(await project.sh("echo works"), "works");
  assert.match((await project.json(["doctor"])).checks[0].detail, new RegExp(`${id}.*intact`));
});
