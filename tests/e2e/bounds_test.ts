// What counts towards the bounds, and what is evicted to keep them.
import assert from "node:assert/strict";
import { HOUR, MINUTE } from "../../src/base/clock.ts";
import { loseDatabase } from "../support/database.ts";
import { contents, door } from "../support/door.ts";
import { dockerOnly, engineForThisFile } from "../support/engine.ts";
import { Project, waitFor } from "../support/project.ts";

const fill = (megabytes: number, path: string) => ["sh", "-c", `head -c ${megabytes}000000 /dev/zero >${path}`];
const NO_FLOOR = "free_space_floor = 0\nfree_space_reserve = 0\n";
const CACHE = { "bosn.toml": 'image = "$BASE"\nvolumes.cache.scope = "stack"' };

const classicEngine = engineForThisFile({
  kind: "classic",
  settings: { "default-address-pools": [{ base: "10.77.0.0/22", size: 24 }], "bip": "10.78.0.1/24" },
});

function test(name: string, files: Record<string, string>, play: (project: Project, more) => Promise<void>) {
  Deno.test(dockerOnly("it has no BuildKit", name, async () => {
    const engine = await classicEngine();
    await using project = await Project.create(files, { engine });
    await play(project, { engine, image: engine.baseImage });
  }));
}

test(
  "caches stay warm beside data that fills the ceiling, which the advisory names",
  CACHE,
  async (project, { image }) => {
    Deno.mkdirSync(project.path("../shop"));
    await door(project, ["run", "--rm", "-v", "db:/v", image, ...fill(8, "/v/f")], { cwd: "../shop" });
    await project.sh("echo warm >/bosn/cache/f");
    const { removed, advisories } = await project.json(["gc", "--apply", "--shared-cache-ceiling=5MB"]);
    assert.deepEqual(removed, []);
    assert.match(advisories[0], / db \(7\.6 MiB\) goes with `bosn done --data` in \S+\/shop\./);
  },
);

test("the cache that was quickest to set up goes first, though it is newer", {}, async (project) => {
  for (const [name, seconds] of [["costly", 2], ["cheap", 0]]) {
    const setup = `setup = "sleep ${seconds}; ${fill(3, "/bosn/cache/f")[2]}"`;
    project.write({ "bosn.toml": `${CACHE["bosn.toml"]}\n${setup}` }, name);
    await project.ok(["run", "true"], { cwd: name });
  }
  await project.ok(["gc", "--apply", "--shared-cache-ceiling=5MB"]);
  const volumes = (await project.json(["status"])).decisions.filter(({ kind }) => kind === "volume");
  assert.deepEqual(volumes.map(({ workspace }) => workspace), [project.path("costly")]);
});

test("room is made, and `wrap --done` ends, while a pass is still measuring", CACHE, async (project) => {
  await project.ok(["run", ...fill(3, "/bosn/cache/f")]);
  await project.ok(["gc", "--apply"]);
  const measuring = project.pauseAt("measuring");
  const pass = project.spawn(["gc", "--apply", "--shared-cache-ceiling=1MB"]);
  await measuring.reached();
  await project.ok(["wrap", "--done", "--", "docker", "volume", "create", "brief"]);
  assert.deepEqual(await project.owned("volume"), []);
  measuring.release();
  assert.match((await pass.end()).stdout, /Removed 2 objects/);
});

test(
  "Compose's empty networks make way for a new one, and one that a container refers to stays",
  {},
  async (project, { engine, image }) => {
    for (const name of ["used", "a", "b", "c"]) {
      await door(project, `network create --label com.docker.compose.project=${name} ${name}`);
    }
    await project.docker("create", "--name=member", "--network=used", image);
    await project.age(MINUTE);
    await door(project, "network create d");
    assert.deepEqual((await contents(engine)).networks, ["b", "bridge", "c", "d", "host", "none", "used"]);
    await project.docker("rm", "member");
    await project.ok(["done", "--data"]);
  },
);

test("a prune of build cache takes only the caller's own", {}, async (project) => {
  const build = (name: string, last: string) => {
    project.write({ Dockerfile: `FROM $BASE\nRUN head -c 1000000 /dev/urandom >/${name}\nRUN ${last}` }, name);
    return project.bosn(["docker", "build", "--progress=plain", `--tag=${name}`, "."], { cwd: name });
  };
  await Promise.all([build("theirs", "true"), build("mine", "false")]);
  await project.ok(["gc"]);
  assert.match(await door(project, "builder prune -af --filter type=frontend", { cwd: "mine" }), /Total:\s+0B/);
  assert.match(await door(project, "buildx prune -af", { cwd: "mine" }), /unfinished build.*Total:\s+1/s);
  assert.match((await build("theirs", "true")).stderr, /CACHED/);
  assert.doesNotMatch((await build("mine", "false")).stderr, /RUN head.*\n.*CACHED/);
});

test("a builder's state is a cache", {}, async (project) => {
  const state = "buildx_buildkit_own0_state";
  await door(project, `create --name builder -v ${state}:/var/lib/buildkit $BASE`);
  await project.age(100 * HOUR);
  assert.deepEqual((await project.json(["gc", "--apply"])).removed, []);
  await project.docker("rm", "builder");
  assert.deepEqual((await project.json(["gc", "--apply"])).removed, [state]);
});

test(
  "images and anonymous volumes outlast the database",
  { Dockerfile: "FROM $BASE\nENV A=1" },
  async (project, { engine }) => {
    const before = await contents(engine);
    await door(project, "build -q -t made .");
    await door(project, "create --name db -v /data made");
    await door(project, "rm db");
    await loseDatabase(project);
    await project.ok(["gc", "--apply"]);
    assert.equal((await project.json(["status"])).by_reason["kept-data"], 2);
    await project.ok(["done", "--data"]);
    assert.deepEqual(await contents(engine), before);
  },
);

test("done takes what was being created when the daemon died", {}, async (project, { engine, image }) => {
  const before = await contents(engine);
  const forwarded = project.pauseAt("forwarded");
  const client = project.spawn(["docker", "create", "--name=late", "-v", "/anonymous", image]);
  await forwarded.reached();
  await project.killDaemon();
  await client.end();
  forwarded.release();
  assert.match(await project.ok(["done", "--data", "--no-trash"]), /container +late/);
  assert.deepEqual(await contents(engine), before);
});

test("done reports what a timed pass removed for it", CACHE, async (project) => {
  await project.sh("true");
  project.policy(`${NO_FLOOR}maintenance_interval = "0.1s"`);
  const done = project.spawn(["done"]);
  assert.match((await done.end()).stdout, /Removed 2 objects/);
  await waitFor("nothing to be left", async () => (await project.owned("volume")).length === 0);
});
