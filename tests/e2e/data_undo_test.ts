// What `done`, `clean` and `down -v` take goes to the trash, and comes back whole.
import assert from "node:assert/strict";
import {
  addRow,
  composeFile,
  fileIn,
  neglect,
  READ,
  rows,
  rowsIn,
  runningContainers,
  trashed,
  undo,
} from "../support/database.ts";
import { composeTests } from "../support/declare.ts";
import { contents, door } from "../support/door.ts";
import { engineForThisFile } from "../support/engine.ts";
import { ANONYMOUS, NAMED } from "../support/story.ts";

const test = composeTests(engineForThisFile());

const SLEEP = "--stop-signal KILL --network none $BASE sleep 600";
const tree = { cwd: "../tree" };

test("a one-shot goes to the trash with its files and anonymous volumes", {}, async (project) => {
  await door(project, [
    "run",
    "--network=none",
    "-v",
    "/data",
    "$BASE",
    "sh",
    "-c",
    "echo out >/result; echo row >/data/rows",
  ]);
  const [name] = await project.owned("container");
  await project.ok(["gc", "--apply"]);
  assert.deepEqual(await project.owned("container"), [name]);
  await neglect(project);
  assert.deepEqual((await contents(project.engine)).containers, []);
  assert.deepEqual((await contents(project.engine)).volumes, []);

  await project.ok(["restore", name]);
  await neglect(project);
  assert.equal(await fileIn(project, name, "/result"), "out");
  assert.equal(await fileIn(project, name, "/data/rows"), "row");
});

test("done in a main checkout takes only caches, and --data takes the rest to the trash", {
  ...NAMED,
  "Dockerfile": "FROM $BASE\nRUN echo 1.0 >/version",
}, async (project) => {
  await addRow(project, "row");
  await door(project, "build -q -t release:1.0 .");
  assert.match(await project.ok(["done"]), /Data stays: .*`bosn done --data`/s);
  assert.equal((await runningContainers(project)).length, 1);
  assert.ok(await project.exists("image", "release:1.0"));

  const said = await project.ok(["done", "--data"]);
  assert.equal(await project.exists("image", "release:1.0"), false);
  assert.deepEqual(await project.owned("volume"), []);
  await undo(project, said);
  await neglect(project);
  assert.equal(await rows(project), "row");
  assert.equal(await door(project, "run --rm --network none release:1.0 cat /version"), "1.0");
});

test("the undo of done gives a service its anonymous volume back", ANONYMOUS, async (project) => {
  await project.addWorktrees("tree");
  await addRow(project, "row", tree);
  await undo(project, await project.ok(["done"], tree), tree);
  await door(project, "compose up -d", tree);
  assert.equal(await door(project, ["compose", "exec", "-T", "db", ...READ], tree), "row");
});

test("the undo of down -v gives a service its anonymous volume back", ANONYMOUS, async (project) => {
  await addRow(project, "row");
  await undo(project, (await project.bosn(["docker", "compose", "down", "-v"])).stderr);
  await project.ok(["compose", "up", "-d"], { program: "docker" });
  assert.equal(await door(project, ["compose", "exec", "-T", "db", ...READ]), "row");
});

test(
  "done keeps the files and variables of a container that was run with --rm, and stores no secret",
  NAMED,
  async (project) => {
    await project.addWorktrees("tree");
    await door(project, `run -d --rm --name db -e PASSWORD=s3cret -v /data ${SLEEP}`, tree);
    await door(project, ["exec", "db", "sh", "-c", "echo row >/data/rows; echo own >/own"], tree);
    const said = await project.ok(["done"], tree);
    assert.deepEqual(await project.owned("container"), []);
    assert.equal((await project.bosn(["-rl", "s3cret", project.state], { program: "grep" })).stdout, "");
    await undo(project, said, tree);
    await project.docker("start", "db");
    assert.equal(
      await project.docker("exec", "db", "sh", "-c", "echo $(cat /data/rows /own) $PASSWORD"),
      "row own s3cret",
    );
  },
);

test("clean --orphans keeps all but caches in the trash, and the next up says so", {
  "../old/Dockerfile": "FROM $BASE\nRUN echo built >/built",
  "../old/compose.yaml": composeFile().replace(/image: "\$BASE"/, "build: ., image: shop-web:1"),
}, async (project) => {
  const direct = (...args: string[]) => project.ok(args, { cwd: "../old", program: "docker" });
  await direct("compose", "up", "-d");
  await direct("compose", "exec", "-T", "db", "sh", "-c", "echo row >/data/rows; echo own >/own");
  const commit = (await direct("commit", "old-db-1")).trim();
  await direct("compose", "stop");
  Deno.renameSync(project.path("../old"), project.path("../new"));

  const said = await project.ok(["clean", "--orphans", "--apply"]);
  assert.deepEqual(await trashed(project), [commit.slice(7, 19), "old-db-1", "old_data", "shop-web:1"].sort());
  const { stderr } = await project.bosn(["docker", "compose", "create"], { cwd: "../new" });
  assert.match(stderr, /the trash has the volume old_data/);
  await door(project, "compose down -v", { cwd: "../new" });
  await project.docker("rmi", "shop-web:1");

  await undo(project, said);
  assert.equal(await fileIn(project, "old-db-1", "/own"), "own");
  assert.equal(await rowsIn(project, "old_data"), "row");
  assert.equal(await project.docker("run", "--rm", "--network=none", commit, "cat", "/own"), "own");
  assert.equal(await project.docker("run", "--rm", "--network=none", "shop-web:1", "cat", "/built"), "built");
});

test("adopt --compose takes only that project's volumes, and restore keeps an adoption", {
  "shop/compose.yaml": composeFile(),
  "admin/compose.yaml": composeFile("shop-admin"),
}, async (project) => {
  for (const cwd of ["shop", "admin"]) {
    for (const verb of ["create", "down"]) await project.ok(["compose", verb], { cwd, program: "docker" });
  }
  assert.deepEqual((await project.json(["adopt", "--compose", "admin"])).adopted, ["shop-admin_data"]);
  await door(project, "volume rm shop-admin_data");
  await project.ok(["restore", "shop-admin_data"]);
  assert.equal((await project.json(["why", "shop-admin_data"])).origin, "adopted");
});
