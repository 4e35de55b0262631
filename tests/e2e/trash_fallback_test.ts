import assert from "node:assert/strict";
import type { PrivateEngine } from "../../tools/engine/private_engine.ts";
import { waitFor } from "../../tools/engine/wait_for.ts";
import { addRow, composeFile, READ, rows, rowsIn, SQUEEZE, trashed, undo, WRITE } from "../support/database.ts";
import { composeTests } from "../support/declare.ts";
import { door } from "../support/door.ts";
import { engineForThisFile } from "../support/engine.ts";
import type { Project } from "../support/project.ts";
import { inVolume, keepOnlyBuiltImage, NO_FLOOR, trashEntries } from "../support/volumes.ts";

// The trash on an engine in a virtual machine, whose only image was made by a workspace. No volume can be moved there.
const engineWithoutMoves = engineForThisFile({ hostname: "virtual" }, keepOnlyBuiltImage);

function test(name: string, play: (project: Project, engine: PrivateEngine) => Promise<void>) {
  composeTests(engineWithoutMoves)(
    `with no move, ${name}`,
    { "compose.yaml": composeFile("shop") },
    async (project, engine) => {
      await addRow(project, "first");
      await play(project, engine);
    },
  );
}

test("a volume is archived first, and is marked as not exact", async (project) => {
  await door(project, "compose down -v");
  assert.deepEqual((await trashEntries(project)).map(({ packed, exact }) => ({ packed, exact })), [{
    packed: true,
    exact: false,
  }]);
  assert.match(await project.ok(["trash"]), /\* +volume[^]*\* Not exact/);
  await project.ok(["restore", "shop_data"]);
  assert.equal(await rows(project), "first");
});

test("Ctrl-C ends a slow down -v, and later rows are safe", async (project) => {
  const archiving = project.pauseAt("archiving");
  const down = project.spawn(["docker", "compose", "down", "-v"]);
  await archiving.reached();
  down.kill("SIGINT");
  await down.end();
  for (const line of ["gc --apply", "scan", "docker images"]) await project.ok(line.split(" "));
  archiving.release();
  await addRow(project, "second");
  await door(project, "compose down");
  await project.ok(["gc", "--apply"]);
  assert.equal(await rowsIn(project, "shop_data"), "first\nsecond");
  assert.deepEqual(await trashed(project), []);
});

test("a write past the door during the archiving stops the removal", async (project, engine) => {
  const archived = project.pauseAt("archived");
  const down = project.spawn(["docker", "compose", "down", "-v"]);
  await archived.reached();
  await project.docker("run", "--rm", "--network=none", "-v", "shop_data:/data", engine.baseImage, ...WRITE, "second");
  archived.release();
  await down.end();
  assert.equal(await rowsIn(project, "shop_data"), "first\nsecond");
});

test("what does not fit is left alone, refused, or removed with a word", async (project, engine) => {
  await door(project, "compose down");
  await inVolume(engine, "shop_data", "head -c 1000000 /dev/urandom >noise");
  const remove = async () => (await project.bosn(["docker", "volume", "rm", "shop_data"])).stderr;
  project.policy(`${NO_FLOOR}trash_ceiling = "100kB"\ntrash_overflow = "refuse"`);
  assert.match(await remove(), /Error response from daemon: bosn: \[trash\.overflow\]/);
  project.policy(`${NO_FLOOR}trash_ceiling = "100kB"`);
  assert.match(await project.ok(["done", "--data"]), /shop_data stays, since it cannot be archived/);
  assert.match(await project.ok(["status"]), /shop_data .*does not fit in the trash/s);
  await project.ok(SQUEEZE);
  assert.match(await project.ok(["clean", "shop_data", "--apply"]), /shop_data --no-trash --apply/);
  assert.match(await remove(), /shop_data is gone for good/);
  assert.match(await project.ok(["why", "shop_data"]), /could not be archived: .*trash_ceiling/);
});

test("a container that is paused for rm -fv goes on when the daemon is killed", async (project, engine) => {
  await project.docker("run", "-d", "--name=db", "--network=none", "-v", "/v", engine.baseImage, "sleep", "600");
  const status = () => project.docker("inspect", "--format={{.State.Status}}", "db");
  const archiving = project.pauseAt("archiving");
  const removal = project.spawn(["docker", "rm", "-fv", "db"]);
  await archiving.reached();
  assert.equal(await status(), "paused");
  removal.kill("SIGKILL");
  await project.killDaemon();
  await waitFor("the container to go on", async () => await status() !== "paused");
  assert.equal(await status(), "running");
});

test("a half-filled volume is given to nobody after the engine is killed", async (project, engine) => {
  await door(project, "compose down -v");
  const restoring = project.pauseAt("restoring");
  const restore = project.spawn(["restore", "shop_data"]);
  await restoring.reached();
  await inVolume(engine, "shop_data", "echo half >rows");
  await engine.stop("SIGKILL");
  restoring.release();
  assert.notEqual((await restore.end()).code, 0);
  await engine.start();
  assert.equal(
    await door(project, ["run", "--rm", "--network=none", "-v", "shop_data:/data", "$BASE", ...READ]),
    "empty",
  );
  await project.ok(["restore", "shop_data", "--replace"]);
  assert.equal(await rowsIn(project, "shop_data"), "first");
});

test("a snapshot is saved and restored by copying", async (project) => {
  await project.ok(["snapshot", "save"]);
  await addRow(project, "second");
  const said = await project.ok(["snapshot", "restore"]);
  assert.equal(await rows(project), "first");
  await undo(project, said);
  assert.equal(await rows(project), "first\nsecond");
});
