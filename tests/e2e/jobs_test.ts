import assert from "node:assert/strict";
import { testIf } from "../support/declare.ts";
import { ENGINE_KINDS, startPrivateEngine } from "../support/engine.ts";
import { startImageRegistry } from "../support/image_registry.ts";
import { FULL_STACK, Project, waitFor } from "../support/project.ts";

const ENDLESS = {
  ...FULL_STACK,
  Dockerfile: "FROM $BASE\nCOPY version /version\nRUN echo $FAMILY working; grep -q quick /version || sleep 600\n",
};

async function jobsAre(project: Project, ...states: string[]) {
  return await waitFor(`the jobs to be ${states}`, async () => {
    const jobs = await project.json(["jobs"]);
    return jobs.map(({ state }) => state).join() === states.join() && jobs;
  });
}

Deno.test("a stack has one running build and one pending, and a build outlives its caller", async () => {
  await using project = await Project.create(ENDLESS);
  const first = project.spawn(["run", "true"]);
  await first.prints(/\| f\w+ working/);
  first.kill("SIGKILL");
  const again = project.spawn(["--json", "run", "true"]);
  await again.prints(/\| f\w+ working/);
  const [{ id }] = await jobsAre(project, "running");
  const watcher = project.spawn(["attach", id]);
  await watcher.prints(/\| f\w+ working/);

  project.write({ version: "quick 2" });
  const dropped = project.spawn(["--json", "run", "true"]);
  await jobsAre(project, "running", "pending");
  project.write({ version: "quick 3" });
  const [newest, joined] = [project.spawn(["run", "cat", "/version"]), project.spawn(["ensure"])];
  await Promise.all([newest.prints(/waiting for/), joined.prints(/waiting for/)]);
  await jobsAre(project, "running", "superseded", "pending");
  assert.deepEqual([(await dropped.end()).code, JSON.parse(dropped.stdout).code], [4, "build.superseded"]);

  assert.equal(await project.ok(["cancel", id]), `cancelled ${id}\n`);
  assert.deepEqual([(await again.end()).code, JSON.parse(again.stdout).code, (await watcher.end()).code], [
    5,
    "build.cancelled",
    5,
  ]);
  assert.deepEqual([(await newest.end()).stdout, (await joined.end()).code], ["quick 3", 0]);
  const jobs = await jobsAre(project, "cancelled", "superseded", "succeeded");
  assert.deepEqual(jobs.map(({ returncode }) => returncode), [5, 4, 0]);
  assert.equal((await project.owned("image")).length, 1);
  await project.fails("job.finished", ["cancel", id]);
});

Deno.test("max_builds queues other workspaces, and a silent build is reaped", async () => {
  await using project = await Project.create(ENDLESS);
  project.policy("max_builds = 1\nfree_space_reserve = 0");
  project.write({ ...ENDLESS, version: "quick" }, "../second");
  await project.spawn(["ensure"]).prints(/\| f\w+ working/);
  const second = project.spawn(["ensure"], { cwd: "../second" });
  const [{ id }] = await jobsAre(project, "running", "queued");
  await project.ok(["cancel", id]);
  assert.equal((await second.end()).code, 0);
  assert.equal((await project.fails("build.stalled", ["ensure", "--build-ttl-seconds=2"])).exit, 5);
});

Deno.test("a failed build ends with its step and last lines, and registers nothing", async () => {
  await using project = await Project.create({
    ...FULL_STACK,
    Dockerfile: "FROM $BASE\nRUN seq 100; echo the real cause >&2; exit 3\n",
  });
  const { message, exit, stderr } = await project.fails("build.failed", ["run", "true"]);
  assert.equal(exit, 1);
  assert.match(message, /RUN seq 100[^]*the real cause/);
  assert.match(stderr, /\| 50\n/);
  assert.deepEqual(await project.everything(), { containers: [], volumes: [], images: [] });
  assert.equal((await project.json(["status"])).registered, 0);

  project.write({ Dockerfile: "FROM $BASE\n\nADD https://example.invalid/file /file\n" });
  assert.match((await project.fails("dockerfile.unpinned", ["ensure"])).message, /Dockerfile:3|line 3/);
});

for (const kind of ENGINE_KINDS) {
  testIf(
    { isRepeat: kind !== ENGINE_KINDS[0] },
    `an edit rebuilds exactly when it matters, and says why (engine: ${kind})`,
    async () => {
      await using engine = kind === ENGINE_KINDS[0] ? undefined : await startPrivateEngine({ kind });
      const manifest = (mode: string) =>
        `dockerfile = "docker/App"\ncontext = "ctx"\ntarget = "app"\nfamily = "$FAMILY"\nbuild_args.MODE = "${mode}"\nplatform = "linux/${
          Deno.build.arch === "x86_64" ? "amd64" : "arm64"
        }"`;
      await using project = await Project.create({
        "bosn.toml": manifest("a"),
        "docker/App":
          "FROM $FAMILY:base AS app\nARG MODE\nCOPY src /src\nRUN echo $MODE >/mode\nFROM scratch\nCOPY other /\n",
        "ctx/.dockerignore": "**/*.log\n",
        "ctx/src/main": "aaa",
        "ctx/other": "",
      }, { engine });
      const base = `${project.family}:base`;
      await using cleanup = new AsyncDisposableStack();
      cleanup.defer(async () => void await project.engine.docker(["rmi", "-f", base], { check: false }));
      await project.docker("tag", project.engine.baseImage, base);
      const cause = async () =>
        /^building default \(job \S+\): (.*)/m.exec((await project.bosn(["ensure"])).stderr)?.[1];
      const inputs = () => project.json(["inputs"], { env: { DOCKER_HOST: "unix:///nowhere" } });

      assert.deepEqual((await inputs()).files, ["src/main"]);
      assert.equal(await cause(), "first build here");
      const { content_digest } = await inputs();
      project.write({ "ctx/other": "x", "ctx/src/debug.log": "x", "notes": "x", "ctx/src/main": "aaa" });
      assert.equal(await cause(), undefined);
      assert.equal((await inputs()).content_digest, content_digest);

      const { mtime } = Deno.statSync(project.path("ctx/src/main"));
      project.write({ "ctx/src/main": "bbb" });
      Deno.utimeSync(project.path("ctx/src/main"), mtime!, mtime!);
      assert.deepEqual((await inputs()).changes, [{ kind: "modified", subject: "src/main" }]);
      assert.equal(await cause(), "src/main changed");
      project.write({ "bosn.toml": manifest("b") });
      assert.equal(await cause(), "build argument MODE changed");
      await project.engine.docker(["build", "-q", "-t", base, "-"], {
        stdin: `FROM ${project.engine.baseImage}\nENV MOVED=${project.family}\n`,
      });
      assert.equal(await cause(), `image ${base} changed`);
      assert.equal(await project.sh("cat /src/* /mode; echo $MOVED"), `bbbb\n${project.family}`);

      // Saved between hashing and sending: the first digest must not get this content.
      project.write({ "ctx/src/main": "ccc" });
      const pause = project.pauseAt("hashed");
      const racing = project.spawn(["run", "cat", "/src/main"]);
      await pause.reached();
      project.write({ "ctx/src/main": "ddd" });
      pause.release();
      assert.equal((await racing.end()).stdout, "ddd");
      project.write({ "ctx/src/main": "ccc" });
      assert.equal(await project.sh("cat /src/main"), "ccc");
    },
  );
}

for (const kind of ENGINE_KINDS) {
  testIf(
    { isRepeat: kind !== ENGINE_KINDS[0] },
    `images are pulled with Docker's logins, and only ours are ever collected (engine: ${kind})`,
    async () => {
      await using engine = await startPrivateEngine({ kind });
      await using registry = await startImageRegistry(engine);
      for (const name of ["private/base:1", "public/tool:1", "public/theirs:1"]) {
        await engine.docker(["create", "--name=source", engine.baseImage, name]);
        await engine.docker(["commit", "source", "published"]);
        await registry.publish(name, "published");
        await engine.docker(["rm", "source"]);
        await engine.docker(["rmi", "published"]);
      }
      const [base, tool, theirs] = [
        `${registry.token}/private/base:1`,
        `${registry.token}/public/tool:1`,
        `${registry.open}/public/theirs:1`,
      ];
      await using project = await Project.create({ ...FULL_STACK, Dockerfile: `FROM ${base}\nCOPY version /\n` }, {
        engine,
      });
      await project.fails("image.denied", ["ensure"]);
      await project.fails("image.not_found", ["ensure", "--image", `${registry.open}/public/absent`]);
      const { stdout, stderr } = await project.bosn(["run", "cat", "/version"], {
        env: { DOCKER_CONFIG: await registry.dockerConfig() },
      });
      assert.equal(stdout, "one\n", stderr);
      assert.match(stderr, /pull.*private\/base:1/i);
      await project.docker("pull", theirs);
      for (const image of [tool, theirs]) await project.ok(["run", "--image", image, "true"]);
      assert.equal((await project.bosn(["-rl", "s3cret", project.state], { program: "grep" })).stdout, "");

      const collect = async () => {
        await project.ok(["gc", "--apply", "--pulled-image-ttl=1"]);
        return await Promise.all([base, tool, theirs].map((image) => project.exists("image", image)));
      };
      await project.ok(["done"]);
      assert.deepEqual(await collect(), [true, true, true], "nothing goes within ten minutes of its use");
      await project.docker("tag", tool, "mine");
      await project.age(11 * 60_000);
      // The daemon asks the registry whether it still has the image, and needs the login for that.
      await project.ok(["daemon", "start"], { env: { DOCKER_CONFIG: await registry.dockerConfig() } });
      assert.deepEqual(await collect(), [false, true, true]);
    },
  );
}
