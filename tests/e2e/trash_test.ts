import assert from "node:assert/strict";
import { DAY, HOUR } from "../../src/base/clock.ts";
import { namesIn } from "../../src/base/platform/files.ts";
import { importPostgres, POSTGRES_IMAGE } from "../../tools/engine/postgres_image.ts";
import { run } from "../../tools/engine/run.ts";
import { waitFor } from "../../tools/engine/wait_for.ts";
import {
  addRow,
  composeFile,
  loseDatabase,
  PINNED,
  READ,
  rows,
  rowsIn,
  SQUEEZE,
  trashed,
  undo,
} from "../support/database.ts";
import { composeTests } from "../support/declare.ts";
import { allVolumes, door } from "../support/door.ts";
import { engineForThisFile } from "../support/engine.ts";
import {
  DESCRIBE_FILES,
  editEntries,
  installAttributeTools,
  inVolume,
  NO_FLOOR,
  ODD_FILES,
  packTrash,
  trashEntries,
} from "../support/volumes.ts";

const localEngine = engineForThisFile({}, (engine) => Promise.all([importPostgres(engine), installAttributeTools()]));

const test = composeTests(localEngine);

const POSTGRES = `name: shop
services:
  db: { image: "${POSTGRES_IMAGE}", network_mode: none, volumes: [data:/data], healthcheck: { test: pg_isready, interval: 0.2s } }
volumes: { data: }`;
const SHOP = { "compose.yaml": composeFile("shop") };

test("PostgreSQL has its rows after down -v, restore and up", { "compose.yaml": POSTGRES }, async (project) => {
  const sql = (text: string) => door(project, ["compose", "exec", "-T", "db", "psql", "-Atc", text]);
  await door(project, "compose up --wait");
  await sql("create table t as select generate_series(1, 1000) n");
  assert.match((await project.bosn(["docker", "compose", "down", "-v"])).stderr, /To undo: bosn restore shop_data\n$/);
  assert.match(await project.ok(["why", "shop_data"]), /in the trash/);
  assert.match(await project.ok(["status"]), /Trash +1 object/);
  assert.equal(Deno.statSync(`${project.state}/trash`).mode! & 0o777, 0o700);
  await loseDatabase(project);

  await project.ok(["restore", "shop_data"]);
  assert.doesNotMatch((await project.bosn(["docker", "compose", "up", "--wait"])).stderr, /already exists|warn/i);
  assert.equal(await sql("select sum(n) from t"), "500500");
  assert.deepEqual(await trashed(project), []);
});

for (const isPacked of [false, true]) {
  test(
    `a ${isPacked ? "packed" : "moved"} volume comes back exactly, and so does its copy`,
    {},
    async (project, engine) => {
      await project.docker("volume", "create", "--label=team=a", "old");
      await inVolume(engine, "old", ODD_FILES);
      const before = await inVolume(engine, "old", DESCRIBE_FILES);
      await door(project, "volume rm old");
      if (isPacked) await packTrash(project);
      assert.deepEqual((await trashEntries(project)).map(({ packed, exact }) => ({ packed, exact })), [{
        packed: isPacked,
        exact: true,
      }]);

      await project.ok(["restore", "old", "--as=copy"]);
      await project.ok(["restore", "old"]);
      assert.equal(await inVolume(engine, "copy", DESCRIBE_FILES), before);
      assert.equal(await inVolume(engine, "old", DESCRIBE_FILES), before);
      assert.equal(await project.docker("volume", "inspect", "--format={{.Labels}}", "old"), "map[team:a]");
      assert.deepEqual(await allVolumes(engine), ["copy", "old"]);
    },
  );
}

test("a taken name is refused, and --replace swaps the two", {}, async (project, engine) => {
  const options = ["-o", "type=none", "-o", "o=bind", "-o", `device=${project.workspace}`];
  await project.docker("volume", "create", ...options, "bound");
  await inVolume(engine, "old", "echo older >rows");
  await project.ok(["wrap", "--", "docker", "volume", "rm", "old", "bound"]);
  await inVolume(engine, "old", "echo newer >rows");
  await project.fails("restore.taken", ["restore", "bound", "old"]);
  await project.ok(["restore", "bound", "old", "--replace"]);
  assert.equal(await rowsIn(project, "old"), "older");
  assert.equal(await project.docker("volume", "inspect", "--format={{.Options.device}}", "bound"), project.workspace);
  await project.ok(["restore", "old", "--as=newer"]);
  assert.equal(await rowsIn(project, "newer"), "newer");
  await project.ok(["trash", "rm", "old"]);
  await project.fails("trash.unknown", ["restore", "old"]);
  assert.deepEqual(await allVolumes(engine), ["bound", "newer", "old"]);
});

test("restore names the older entry, which comes back under the running service", SHOP, async (project) => {
  await addRow(project, "precious");
  for (const line of ["compose down -v", "compose up -d", "compose down -v"]) await door(project, line);
  const [, command] = /1 older one of that name:\n.*: bosn (.*)/.exec(await project.ok(["restore", "shop_data"]))!;
  await door(project, "compose up -d");
  await project.ok(command.split(" "));
  assert.equal(await door(project, ["compose", "exec", "-T", "db", ...READ]), "precious");
});

const WITH_PINS = {
  "compose.yaml": composeFile(),
  "bosn.toml": `${PINNED["bosn.toml"]}volumes.cache.scope = "stack"\ntask.restore.cmd = "false"`,
};
test("done keeps data and pins in the trash, and no cache", WITH_PINS, async (project) => {
  await project.addWorktrees("tree");
  for (const cwd of [".", "../tree"]) await addRow(project, "row", { cwd });
  await project.sh("echo pinned >/data/rows");
  await project.ok(["done", "--no-trash"], { cwd: "../tree" });
  const [, names] = /To undo: bosn :restore (.*)/.exec(await project.ok(["done", "--pinned"]))!;
  assert.deepEqual(await trashed(project), names.split(" ").sort());
  assert.equal(names.split(" ").length, 3);
  await project.ok([":restore", ...names.split(" ")]);
  await project.ok(SQUEEZE);
  assert.equal(await rows(project), "row");
  assert.equal(await project.sh(READ[2]), "pinned");
});

test("rm -fv keeps a running container's anonymous volume", {}, async (project, engine) => {
  const command = ["sh", "-c", "echo row >/v/rows; sleep 600"];
  await project.docker("run", "-d", "--rm", "--name=db", "--network=none", "-v", "/v", engine.baseImage, ...command);
  assert.equal((await project.bosn(["docker", "rm", "-v", "db"])).code, 1);
  await door(project, "rm -fv db");
  const [name] = await trashed(project);
  await project.ok(["restore", name]);
  assert.equal(await rowsIn(project, name), "row");
});

test("a volume that a container takes during its removal gets its files back", {}, async (project, engine) => {
  await inVolume(engine, "wanted", "echo row >rows");
  const moving = project.pauseAt("moving");
  const removal = project.spawn(["docker", "volume", "rm", "wanted"]);
  await moving.reached();
  await project.docker("create", "-v", "wanted:/v", engine.baseImage, "true");
  moving.release();
  assert.match((await removal.end()).stderr, /volume is in use/);
  assert.equal(await rowsIn(project, "wanted"), "row");
  assert.deepEqual(await trashed(project), []);
});

test("a volume that is larger than the whole trash is packed, and kept", SHOP, async (project, engine) => {
  project.policy(`${NO_FLOOR}trash_ceiling = "100kB"`);
  await addRow(project, "row");
  await inVolume(engine, "shop_data", "head -c 3000000 /dev/urandom >noise");
  const said = await project.ok(["done", "--data"]);
  await waitFor(
    "the packing",
    async () => (await trashEntries(project)).every(({ kind, packed }) => packed || kind !== "volume"),
  );
  await project.ok(SQUEEZE);
  await undo(project, said);
  assert.equal(await rowsIn(project, "shop_data"), "row");
});

test("a loop of down -v and up displaces only its own entries, and status says so", SHOP, async (project, engine) => {
  project.policy(`${NO_FLOOR}trash_ceiling = "2.5MB"`);
  const noise = "head -c 1000000 /dev/urandom >noise";
  await inVolume(engine, "precious", noise);
  await door(project, "volume rm precious");
  await packTrash(project);
  editEntries(project, ({ removedAt }) => ({ removedAt: removedAt - 2 * DAY, bornAt: 0 }));
  for (let round = 0; round < 3; round++) {
    await door(project, "compose up -d");
    await inVolume(engine, "shop_data", noise);
    await door(project, "compose down -v");
  }
  await waitFor("the trash to shrink", async () => (await trashed(project)).length === 2);
  assert.deepEqual(await trashed(project), ["precious", "shop_data"]);
  assert.match(await project.ok(["status"]), /shop_data left the trash early/);
});

test("under the floor, an entry that frees next to nothing stays until it expires", {}, async (project, engine) => {
  await inVolume(engine, "small", "echo row >rows");
  await door(project, "volume rm small");
  await packTrash(project);
  editEntries(project, ({ removedAt }) => ({ removedAt: removedAt - 25 * HOUR }));
  await project.ok(["gc", "--apply", "--free-space-floor=100TiB"]);
  assert.deepEqual(await trashed(project), ["small"]);
  await project.ok(["gc", "--apply", "--trash-ttl=1d"]);
  assert.deepEqual(await trashed(project), []);
});

test("nothing waits for a packing, and a restore interrupts it", {}, async (project, engine) => {
  project.policy(`${NO_FLOOR}trash_ceiling = "1kB"`);
  await inVolume(engine, "slow", "echo row >rows");
  await inVolume(engine, "other", "echo row >rows");
  await project.docker("tag", engine.baseImage, "spare:1");
  const packing = project.pauseAt("packing");
  await door(project, "volume rm slow");
  await packing.reached();
  for (const line of ["gc --apply", "scan", "docker rmi spare:1", "docker volume rm other", "restore other", "done"]) {
    await project.ok(line.split(" "));
  }
  const restore = project.ok(["restore", "slow"]);
  packing.release();
  await restore;
  assert.equal(await rowsIn(project, "slow"), "row");
});

test(
  "entries survive Docker's own prunes, and the door neither shows nor removes them",
  {},
  async (project, engine) => {
    await inVolume(engine, "precious", "echo row >rows");
    await door(project, "volume rm precious");
    const [vault] = await allVolumes(engine);
    assert.equal(await door(project, "volume ls -q"), "");
    assert.match((await project.bosn(["docker", "volume", "rm", vault])).stderr, /bosn trash/);
    await project.docker("volume", "prune", "-af");
    await project.docker("system", "prune", "-f", "--volumes");
    await project.ok(["restore", "precious"]);
    assert.equal(await rowsIn(project, "precious"), "row");
  },
);

test("of two restores at once, one succeeds and the other says why not", {}, async (project, engine) => {
  await inVolume(engine, "twice", "echo row >rows");
  await door(project, "volume rm twice");
  const restoring = project.pauseAt("restoring");
  const first = project.ok(["restore", "twice"]);
  await restoring.reached();
  const second = project.fails("trash.unknown", ["restore", "twice"]);
  await project.ok(["status"]);
  restoring.release();
  await Promise.all([first, second]);
  assert.equal(await rowsIn(project, "twice"), "row");
});

test(
  "a truncated archive is refused at once, and a damaged description is listed and removable",
  {},
  async (project, engine) => {
    await inVolume(engine, "cut", "head -c 3000000 /dev/urandom >noise");
    await door(project, "volume rm cut");
    await packTrash(project);
    const [{ id }] = await trashEntries(project);
    const archive = `${project.state}/trash/${id}/data.tar.zst`;
    assert.match((await run("tar", ["-tf", archive])).stdout, /^\.\/noise$/m);
    Deno.truncateSync(archive, 1_500_000);
    assert.match((await project.fails("restore.failed", ["restore", "cut"])).message, /damaged/);
    assert.deepEqual(await allVolumes(engine), []);

    Deno.writeTextFileSync(`${project.state}/trash/${id}/volume.json`, "{");
    assert.deepEqual((await trashEntries(project)).map(({ kind }) => kind), ["damaged"]);
    await project.ok(["trash", "rm", id]);
    assert.deepEqual(namesIn(`${project.state}/trash`), []);
  },
);

test("a moved entry outlives its description", {}, async (project, engine) => {
  await inVolume(engine, "lost", "echo row >rows");
  await door(project, "volume rm lost");
  await project.ok(["daemon", "stop"]);
  Deno.removeSync(`${project.state}/trash`, { recursive: true });
  await project.ok(["restore", "lost"]);
  assert.equal(await rowsIn(project, "lost"), "row");
});

test("with door_removals = own, a worktree cannot remove the main checkout's", SHOP, async (project) => {
  await project.addWorktrees("agent");
  project.policy(`${NO_FLOOR}door_removals = "own"`);
  await addRow(project, "main");
  await door(project, "volume create agents", { cwd: "../agent" });
  const { stderr } = await project.bosn(["docker", "compose", "down", "-v"], { cwd: "../agent" });
  assert.match(stderr, /belongs to .*door_removals/);
  assert.equal(await rowsIn(project, "shop_data"), "main");
  await door(project, "volume rm agents", { cwd: "../agent" });
  await door(project, "compose down -v");
});
