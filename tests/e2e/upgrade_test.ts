// What an earlier release stored opens whole, and is protected as if this one had made it.
import assert from "node:assert/strict";
import { basename } from "node:path";
import { VERSION } from "../../src/base/version.ts";
import { FORMAT_1, FORMAT_2, unpackRelease } from "../../tools/released.ts";
import {
  addRow,
  composeFile,
  composeProject,
  fileIn,
  loseDatabase,
  neglect,
  PINNED,
  READ,
  rows,
  rowsIn,
  runningContainers,
  SQUEEZE,
  WRITE,
} from "../support/database.ts";
import { contents, door } from "../support/door.ts";
import { dockerOnly, startQuickEngine } from "../support/engine.ts";

const FILES = {
  "compose.yaml": composeFile(),
  "shop/compose.yaml": composeFile("shop"),
  "store/compose.yaml": composeFile("store"),
  "Dockerfile": "FROM $BASE\nRUN head -c 8 /dev/urandom | od -An -tx1 >/built\n",
  "bosn.toml": `dockerfile = "Dockerfile"
volumes.db = { scope = "stack", destination = "/data", pinned = true }
volumes.cache.scope = "stack"
image_setup = "head -c 8 /dev/urandom | od -An -tx1 >/packed"
setup = "echo ran >>/bosn/cache/setups"
`,
};
const STATE = "cat /built /packed /bosn/cache/setups /data/rows; hostname";

Deno.test(dockerOnly("Compose is not tested there", "what format 2 called a cache is judged again", async () => {
  await using engine = await startQuickEngine();
  const modules = composeFile().replace("data:/data", "data:/data, modules:/app/node_modules").replace(
    "{ data: }",
    "{ data: , modules: }",
  );
  await using project = await composeProject(engine, {
    ...FILES,
    "compose.yaml": modules,
    "failing/Dockerfile": "FROM $BASE\nARG A\nRUN false $A",
  });
  const program = await unpackRelease(FORMAT_2);
  const old = (cwd: string) => ({ cwd, program });
  await project.addWorktrees("live", "deleted");
  const state = await project.sh(`echo main >>/data/rows; ${STATE}`, old("."));
  for (const name of ["live", "deleted"]) {
    await addRow(project, name, old(`../${name}`));
    await door(project, "compose stop", old(`../${name}`));
  }
  await addRow(project, "fixed", old("../deleted/shop"));
  await door(project, "compose down", old("../deleted/shop"));
  await door(project, "network create proxy", old("."));
  await door(project, "build -q -t tool:1.0 .", old("."));
  const shell = await door(
    project,
    ["run", "-dt", "--network=none", "$BASE", "sh", "-c", "echo saved >/notes"],
    old("."),
  );
  await door(project, ["run", "--rm", "--network=none", "-v", "gone:/data", "$BASE", ...WRITE, "archived"], old("."));
  await door(project, "volume create -o type=cifs -o device=//nas/share -o o=password=s3cret share", old("."));
  await door(project, "volume rm gone share", old("."));
  await project.bosn(["docker", "build", "--build-arg=A=s3cret", "failing"], old("."));
  await project.git("worktree", "remove", "../deleted");

  assert.equal(await project.sh(STATE), state);
  assert.equal(project.endpoint.version, VERSION);
  await neglect(project);
  assert.equal(await rowsIn(project, "live_data"), "live");
  assert.equal(await rowsIn(project, "live_modules"), undefined);
  assert.equal(await fileIn(project, shell, "/notes"), "saved");
  assert.ok(await project.exists("image", "tool:1.0"));
  assert.ok((await contents(engine)).networks.includes("proxy"));
  assert.equal(await rows(project, { cwd: "shop" }), "fixed");
  await project.ok(["restore", "deleted_data", "gone"]);
  assert.equal(await rowsIn(project, "deleted_data"), "deleted");
  assert.equal(await rowsIn(project, "gone"), "archived");
  assert.equal((await project.bosn(["-rl", "s3cret", project.state], { program: "grep" })).stdout, "");
}));

Deno.test(
  dockerOnly(
    "Compose is not tested there",
    "the state of format 1 is taken over whole, and stays protected",
    async () => {
      await using engine = await startQuickEngine();
      await using project = await composeProject(engine, FILES);
      const program = await unpackRelease(FORMAT_1);
      const old = (cwd: string) => ({ cwd, program });
      await project.addWorktrees("caller", "sharer", "deleted", "moved");
      const volume = `${basename(project.workspace)}_data`;

      const state = await project.sh(`echo main >>/data/rows; ${STATE}`, old("."));
      await project.ok(["pack", "save", "saved"], old("."));
      await door(
        project,
        ["compose", "-f", project.path("compose.yaml"), "run", "-T", "db", ...WRITE, "main"],
        old("../caller"),
      );
      await door(project, "compose up -d", old("../sharer/shop"));
      await addRow(project, "shop", old("shop"));
      await door(project, "compose up -d", old("../deleted/store"));
      await addRow(project, "store", old("store"));
      await addRow(project, "moved", old("../moved"));
      await project.sh("echo moved >>/data/rows", old("../moved"));
      const { registered } = await project.json(["status"], old("."));
      await project.git("worktree", "remove", "../deleted");

      // The state can be read before it is migrated.
      assert.equal((await project.json(["status"])).registered, registered);
      assert.equal(project.endpoint.version, "0.1.0");

      // The state is taken over from the running daemon, with nothing built or set up again.
      assert.equal(await project.sh(STATE), state);
      assert.equal(project.endpoint.version, VERSION);
      assert.deepEqual(await project.json(["jobs"]), []);
      assert.match(await project.ok(["pack", "ls"]), /saved/);

      // Data follows a worktree that is moved, and is not given to the worktree's successor.
      await project.git("worktree", "move", "../moved", "../arrived");
      await project.git("worktree", "add", "-q", "--detach", "../moved");
      for (const [cwd, want] of [["../moved", "empty"], ["../arrived", "moved"]]) {
        assert.deepEqual([await rows(project, { cwd }), await project.sh(READ[2], { cwd })], [want, want]);
      }

      // The main checkout's databases outlast worktrees, pressure and the loss of the database.
      await project.ok(["done"], { cwd: "../caller" });
      await project.ok(["done"], { cwd: "../sharer" });
      project.write({ "bosn.toml": 'image = "$BASE"' });
      await project.sh("true");
      await project.ok(SQUEEZE);
      await loseDatabase(project);
      await project.ok(SQUEEZE);
      const found = await Promise.all([volume, "shop_data", "store_data"].map((name) => rowsIn(project, name)));
      assert.deepEqual(found, ["main", "shop", "store"]);
      assert.deepEqual(await runningContainers(project), ["moved-db-1", "shop-db-1", "store-db-1"]);
      project.write({ "bosn.toml": PINNED["bosn.toml"] });
      assert.deepEqual([await rows(project), await project.sh(READ[2])], ["main", "main"]);
    },
  ),
);
