// With default settings, the user with bosn never has less than the user without.
import assert from "node:assert/strict";
import { DAY } from "../../src/base/clock.ts";
import { importPostgres, POSTGRES_IMAGE } from "../../tools/engine/postgres_image.ts";
import { waitFor } from "../../tools/engine/wait_for.ts";
import { fileIn, neglect, rowsIn, runningContainers, WRITE } from "../support/database.ts";
import { composeTests } from "../support/declare.ts";
import { contents, door } from "../support/door.ts";
import { engineForThisFile } from "../support/engine.ts";
import type { CallOptions, Project } from "../support/project.ts";
import { NAMED } from "../support/story.ts";

const test = composeTests(engineForThisFile({}, importPostgres));

const SLEEP = "--stop-signal KILL --network none $BASE sleep 600";
const tree = { cwd: "../tree" };

const POSTGRES = {
  "compose.yaml": `services:
  db:
    image: ${POSTGRES_IMAGE}
    volumes: [data:/data]
    healthcheck: { test: pg_isready, interval: 0.2s }
volumes: { data: }
`,
};

async function sql(project: Project, statement: string, options?: CallOptions) {
  await door(project, "compose up -d --wait", options);
  return await door(project, ["compose", "exec", "-T", "db", "psql", "-Atqc", statement], options);
}

for (
  const [kind, file] of [["a named", POSTGRES["compose.yaml"]], [
    "an anonymous",
    POSTGRES["compose.yaml"].replace("data:/data", "/data"),
  ]]
) {
  test(`a stopped PostgreSQL in ${kind} volume of a live worktree outlasts clocks and pressure`, {
    "compose.yaml": file,
  }, async (project) => {
    await project.addWorktrees("tree");
    await sql(project, "create table t as select 'row' as r", tree);
    await door(project, "compose stop", tree);
    await neglect(project);
    assert.equal(await sql(project, "select r from t", tree), "row");
  });
}

test(
  "a container that was started in a download folder runs on when the folder is deleted",
  { "../downloads/x": "" },
  async (project) => {
    await door(project, `run -d --restart always --name db ${SLEEP}`, { cwd: "../downloads" });
    Deno.removeSync(project.path("../downloads"), { recursive: true });
    await neglect(project);
    assert.deepEqual(await runningContainers(project), ["db"]);
  },
);

test(
  "a container that runs outlives its worktree with its volume, even after a later stop, and status lists it",
  NAMED,
  async (project) => {
    await project.addWorktrees("tree");
    await door(project, `run -d --name devdb -v devdb:/data ${SLEEP}`, tree);
    await door(project, ["exec", "devdb", ...WRITE, "row"], tree);
    await project.git("worktree", "remove", tree.cwd);
    await neglect(project);
    assert.deepEqual(await runningContainers(project), ["devdb"]);
    assert.match(await project.ok(["status"]), /Kept +devdb .*has outlived its directory/);
    await project.docker("rm", "--force", "devdb");
    await neglect(project);
    assert.equal(await rowsIn(project, "devdb"), "row");
  },
);

test("a terminal's container, a stopped service and a network stay", {}, async (project) => {
  await door(project, ["run", "-t", "--network=none", "$BASE", "sh", "-c", "echo saved >/notes"]);
  const [shell] = await project.owned("container");
  const service = await door(project, `run -d -v /data ${SLEEP}`);
  await door(project, ["stop", service]);
  await door(project, "network create proxy");
  const before = await contents(project.engine);
  await neglect(project);
  assert.deepEqual(await contents(project.engine), before);
  assert.equal(await fileIn(project, shell, "/notes"), "saved");
});

for (
  const [deed, args] of Object.entries({ "a rename": ["rename", "$", "mine"], "a second start": ["start", "-a", "$"] })
) {
  for (const through of ["at", "past"]) {
    test(`${deed} ${through} the door makes a one-shot plain data`, {}, async (project) => {
      await door(project, "run --network none $BASE true");
      const [name] = await project.owned("container");
      const call = args.map((word) => word === "$" ? name : word);
      await (through === "at" ? door(project, call) : project.docker(...call));
      await neglect(project);
      assert.equal((await project.owned("container")).length, 1);
    });
  }
}

test("after disable, nothing goes by itself until enable", {}, async (project) => {
  await door(project, "volume create spare", { env: { BOSN_DOOR_DATA: "cache" } });
  await project.ok(["disable"]);
  await project.age(30 * DAY);
  project.policy("maintenance_interval = 0.1");
  await project.ok(["daemon", "start"]);
  await waitFor("the daemon to skip a pass", async () => {
    project.policy("maintenance_interval = 0.1\nidle_retire_seconds = 2");
    return !(await project.json(["daemon", "status"])).running;
  });
  assert.ok(await project.exists("volume", "spare"));
  assert.match(await project.ok(["status"]), /Off +`bosn disable` has stopped collection/);

  project.write({ "../bin/systemctl": "#!/bin/sh\n" });
  Deno.chmodSync(project.path("../bin/systemctl"), 0o755);
  const PATH = `${project.path("../bin")}:${project.env.PATH}`;
  await project.ok(["enable"], { env: { HOME: project.path("../home"), XDG_CONFIG_HOME: "", SHELL: "/bin/sh", PATH } });
  project.policy("maintenance_interval = 0.1");
  await project.ok(["daemon", "start"]);
  await waitFor("the cache to go", async () => !await project.exists("volume", "spare"));
});

test("a policy variable holds for its command, and not for the daemon that the command starts", {}, async (project) => {
  await door(project, "volume create brief", { env: { BOSN_DOOR_DATA: "cache" } });
  await door(project, "volume create lasting");
  await neglect(project);
  assert.deepEqual(await project.owned("volume"), ["lasting"]);
});
