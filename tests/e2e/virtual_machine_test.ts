// An engine whose disk bosn cannot read, as under Docker Desktop.
import assert from "node:assert/strict";
import { statfsSync } from "node:fs";
import { statePaths } from "../../src/base/platform/state_paths.ts";
import { NEXT_MAINTENANCE, Registry } from "../../src/store/registry/registry.ts";
import { testsSharing } from "../support/declare.ts";
import { door } from "../support/door.ts";
import { startQuickEngine } from "../support/engine.ts";
import { startEngineFront } from "../support/engine_front.ts";
import { Project, waitFor } from "../support/project.ts";

const MB = 1_000_000;
const fill = (megabytes: number, path: string) => `head -c ${megabytes * MB} /dev/zero >${path}`;
const LIMITS = 'free_space_floor = "100MB"\nfree_space_reserve = "20MB"\nmin_free_gb = 0\ndoor_data = "cache"';

const test = testsSharing(async (held) => {
  const engine = held.use(await startQuickEngine({ kind: "classic", hostname: "guest", diskBytes: 300 * MB }));
  const filler = `${engine.dataRoot}/filler`;
  const leaveFree = async (bytes: number) => {
    const { bavail, bsize } = statfsSync(engine.dataRoot);
    await Deno.writeFile(filler, new Uint8Array(bavail * bsize - bytes));
  };
  return { engine, filler, leaveFree };
}, { notOnPodman: "its machine is not imitated" });

test("in a virtual machine, an old low reading neither evicts nor refuses once there is room again", async ({ engine, filler, leaveFree }) => {
  await using project = await Project.create({
    "bosn.toml": 'dockerfile = "Dockerfile"\nvolumes.cache.scope = "stack"',
    "Dockerfile": "FROM $BASE\n",
  }, { engine });
  await project.sh(fill(5, "/bosn/cache/file"));
  await leaveFree(10 * MB);
  await project.ok(["gc"]);
  await project.ok(["down"]);
  await project.ok(["__daemon", "--stop"]);
  Deno.removeSync(filler);
  project.policy(LIMITS);
  assert.deepEqual((await project.json(["gc", "--apply"])).removed, []);
  project.append("Dockerfile", "ENV EDITED=1\n");
  assert.equal(await project.sh("wc -c </bosn/cache/file"), String(5 * MB));
  await project.ok(["done"]);
});

test("in a virtual machine, room is made for someone who uses only the door", async ({ engine }) => {
  await using project = await Project.create({}, { engine });
  project.policy(LIMITS);
  await door(project, ["run", "--rm", "-v", "old:/v", "$BASE", "sh", "-c", fill(120, "/v/file")]);
  await project.ok(["gc", "--apply"]);
  assert.ok((await project.json(["status"])).storage.free_bytes < 180 * MB);
  await project.age(3_600_000);
  const writer = project.spawn([
    "docker",
    "run",
    "--rm",
    "-i",
    "-v",
    "/v",
    engine.baseImage,
    "sh",
    "-c",
    `sleep 2; ${fill(70, "/v/file")}; cat`,
  ]);
  await waitFor("the guard to evict the old volume", async () => !await project.exists("volume", "old"));
  assert.equal((await writer.end()).code, 0);
  await waitFor("no probe to be left", async () => await project.docker("ps", "--all", "--quiet") === "");
});

test("in a virtual machine, a cache mount is counted as it grows", async ({ engine }) => {
  await using project = await Project.create({ "bosn.toml": 'dockerfile = "Dockerfile"' }, { engine });
  for (const name of ["a", "b", "c"]) {
    project.write({ Dockerfile: `FROM $BASE\nRUN --mount=type=cache,target=/cache ${fill(5, `/cache/${name}`)}` });
    await project.ok(["ensure"]);
  }
  await project.ok(["gc", "--apply"]);
  assert.equal(Math.round((await project.json(["why", "cache mount /cache"])).bytes / MB), 15);
});

test("in a virtual machine, a container that mounts the door gets the socket's path in the machine", async ({ engine }) => {
  await using project = await Project.create({}, { engine });
  const script = `docker create --name inner -v "\${DOCKER_HOST#unix://}:/socket" ${engine.baseImage}`;
  await project.ok(["wrap", "--", "sh", "-c", script]);
  assert.equal(
    await project.docker("inspect", "--format={{.HostConfig.Binds}}", "inner"),
    "[/var/run/docker.sock:/socket]",
  );
});

test("in a virtual machine, an idle daemon leaves the engine alone, until a clock runs out or a workspace goes", async ({ engine }) => {
  await using front = await startEngineFront(engine, () => false);
  await using project = await Project.create({ "bosn.toml": 'image = "$BASE"\nvolumes.cache.scope = "stack"' }, {
    engine,
  });
  project.env.DOCKER_HOST = front.host;
  project.policy('maintenance_interval = "0.1s"\nfree_space_floor = 0');
  project.write({ "bosn.toml": 'image = "$BASE"' }, "../second");
  for (const cwd of [".", "../second"]) {
    for (const args of [["run", "true"], ["down"]]) await project.ok(args, { cwd });
  }
  const passes = async (count: number) => {
    const dueAt = () => {
      using registry = Registry.openForReading(statePaths({ os: "linux" }, project.state))!;
      return registry.get(NEXT_MAINTENANCE);
    };
    for (let pass = 0, last = dueAt(); pass < count; pass++, last = dueAt()) {
      await waitFor("a timed pass", () => dueAt() !== last);
    }
  };
  await passes(2);
  const quiet = front.calls.length;
  await passes(2);
  assert.deepEqual(front.calls.slice(quiet), []);

  Deno.removeSync(project.path("../second"), { recursive: true });
  await waitFor("the deleted workspace's sandbox to go", async () => (await project.owned("container")).length === 1);
  project.policy('maintenance_interval = "0.1s"\nfree_space_floor = 0\ncontainer_remove = "8s"');
  await waitFor("the other's clock to run out", async () => (await project.owned("container")).length === 0);
});
