import assert from "node:assert/strict";
import { importPostgres } from "../../tools/engine/postgres_image.ts";
import { run } from "../../tools/engine/run.ts";
import {
  addRow,
  composeFile,
  composeProject,
  loseDatabase,
  PINNED,
  READ,
  rows,
  rowsIn,
  SQUEEZE,
} from "../support/database.ts";
import { contents, door } from "../support/door.ts";
import { dockerOnly, startQuickEngine } from "../support/engine.ts";
import type { Project } from "../support/project.ts";

const NO_FLOOR = "free_space_floor = 0\nfree_space_reserve = 0\n";
const ODD_FILES =
  "cd /v; echo a >f; ln f hard; ln -s f soft; mkfifo pipe; mkdir d; chown 7:8 . f; chmod 4751 f; chmod 710 .";
const DESCRIBE = "cd /v; find . | sort | xargs stat -c '%n %F %u:%g %a %h %Y'; cat soft";

Deno.test(dockerOnly("Compose is not tested there", "the trash", async (t) => {
  await using engine = await startQuickEngine();
  const image = engine.baseImage;
  const step = (name: string, files: Record<string, string>, play: (project: Project) => Promise<void>) =>
    t.step(name, async () => {
      await using project = await composeProject(engine, files);
      await play(project);
    });
  const inVolume = async (volume: string, line: string) =>
    (await engine.docker(["run", "--rm", "--network=none", "-v", `${volume}:/v`, image, "sh", "-c", line])).stdout;
  const archived = async (project: Project) => (await project.json(["trash"])).archives.map(({ name }) => name);

  const postgres = `name: shop
services:
  db: { image: "${await importPostgres(
    engine,
  )}", network_mode: none, volumes: [data:/data], healthcheck: { test: pg_isready, interval: 0.2s } }
volumes: { data: }`;
  await step("PostgreSQL has its rows after down -v, restore and up", { "compose.yaml": postgres }, async (project) => {
    const sql = (text: string) => door(project, ["compose", "exec", "-T", "db", "psql", "-Atc", text]);
    await door(project, "compose up --wait");
    await sql("create table t as select generate_series(1, 1000) n");
    assert.match(
      (await project.bosn(["docker", "compose", "down", "-v"])).stderr,
      /To undo: bosn restore shop_data\n$/,
    );
    assert.match(await project.ok(["why", "shop_data"]), /in the trash/);
    assert.match(await project.ok(["status"]), /Trash +1 object/);
    assert.equal(Deno.statSync(`${project.state}/trash`).mode! & 0o777, 0o700);
    await loseDatabase(project);
    await project.ok(["restore", "shop_data"]);
    assert.doesNotMatch((await project.bosn(["docker", "compose", "up", "--wait"])).stderr, /already exists|warn/i);
    assert.equal(await sql("select sum(n) from t"), "500500");
    assert.deepEqual(await archived(project), []);
  });

  await step("a volume older than bosn comes back exactly, and a taken name is refused", {}, async (project) => {
    await project.docker("volume", "create", "--label=team=a", "old");
    await project.docker(
      "volume",
      "create",
      "-o",
      "type=none",
      "-o",
      "o=bind",
      "-o",
      `device=${project.workspace}`,
      "bound",
    );
    const state = async () => [
      await inVolume("old", DESCRIBE),
      await project.docker("volume", "inspect", "--format={{.Labels}}{{.Options}}", "old", "bound"),
    ];
    await inVolume("old", ODD_FILES);
    const before = await state();
    await project.ok(["wrap", "--", "docker", "volume", "rm", "old", "bound"]);
    await inVolume("old", "echo newer >/v/soft");
    await project.fails("restore.taken", ["restore", "bound", "old"]);
    await project.ok(["restore", "old", "--as=copy"]);
    assert.equal(await inVolume("copy", DESCRIBE), before[0]);
    await project.ok(["restore", "bound", "old", "--replace"]);
    assert.deepEqual(await state(), before);
    await project.ok(["restore", "old", "--as=newer"]);
    assert.equal(await inVolume("newer", "cat /v/soft"), "newer\n");
    await project.ok(["trash", "rm", "old"]);
    await project.fails("trash.unknown", ["restore", "old"]);
  });

  const files = {
    "compose.yaml": composeFile(),
    "bosn.toml": `${PINNED["bosn.toml"]}volumes.cache.scope = "stack"\ntask.restore.cmd = "false"`,
  };
  await step("done archives data and pins, and no cache", files, async (project) => {
    await project.addWorktrees("tree");
    for (const cwd of [".", "../tree"]) await addRow(project, "row", { cwd });
    await project.sh("echo pinned >/data/rows");
    await project.ok(["done", "--no-trash"], { cwd: "../tree" });
    const [, names] = /To undo: bosn :restore (.*)/.exec(await project.ok(["done", "--pinned"]))!;
    assert.deepEqual((await archived(project)).sort(), names.split(" ").sort());
    assert.equal(names.split(" ").length, 3);
    await project.ok([":restore", ...names.split(" ")]);
    await project.ok(SQUEEZE);
    assert.deepEqual([await rows(project), await project.sh(READ[2])], ["row", "pinned"]);
  });

  await step("rm -v archives a running container's anonymous volume", {}, async (project) => {
    await project.docker(
      "run",
      "-d",
      "--rm",
      "--name=db",
      "--network=none",
      "-v",
      "/v",
      image,
      "sh",
      "-c",
      "echo row >/v/rows; sleep 600",
    );
    assert.equal((await project.bosn(["docker", "rm", "-v", "db"])).code, 1);
    await door(project, "rm -fv db");
    const [name] = await archived(project);
    await project.ok(["restore", name]);
    assert.equal(await rowsIn(project, name), "row");
  });

  await step("what does not fit is left alone, refused, or removed with a word", {}, async (project) => {
    const fill = () =>
      door(project, ["run", "--rm", "--network=none", "-v", "big:/v", image, "cp", "/bin/busybox", "/v"]);
    await fill();
    project.policy(`${NO_FLOOR}trash_ceiling = "100kB"\ntrash_overflow = "refuse"`);
    assert.match(
      (await project.bosn(["docker", "volume", "rm", "big"])).stderr,
      /Error response from daemon: bosn: \[trash\.overflow\]/,
    );
    project.policy(`${NO_FLOOR}trash_ceiling = "100kB"`);
    assert.match(await project.ok(["done", "--data"]), /big stays, since it cannot be archived/);
    assert.match(await project.ok(["status"]), /big .*does not fit in the trash/s);
    await project.ok(SQUEEZE);
    assert.match(await project.ok(["clean", "big", "--apply"]), /big --no-trash --apply/);
    assert.match((await project.bosn(["docker", "volume", "rm", "big"])).stderr, /big is gone for good/);
    assert.match(await project.ok(["why", "big"]), /could not be archived: .*trash_ceiling/);
  });

  await step("a kill leaves the volume or a whole archive, and archives expire", {}, async (project) => {
    await inVolume("precious", "echo row >/v/rows");
    const before = await contents(engine);
    const killAt = async (point, args: string[]) => {
      const [pause, command] = [project.pauseAt(point), project.spawn(args)];
      await pause.reached();
      await project.killDaemon();
      await command.end();
      pause.release();
      await project.ok(["gc"]);
    };
    await killAt("archiving", ["docker", "volume", "rm", "precious"]);
    assert.deepEqual([await contents(engine), [...Deno.readDirSync(`${project.state}/trash`)]], [before, []]);
    await door(project, "volume rm precious");
    await killAt("restoring", ["restore", "precious"]);
    await project.ok(["restore", "precious"]);
    assert.equal(await rowsIn(project, "precious"), "row");

    await door(project, "volume rm precious");
    const [{ id }] = (await project.json(["trash"])).archives;
    assert.match((await run("tar", ["tzf", `${project.state}/trash/${id}/data.tar.gz`])).stdout, /data\/rows/);
    await project.ok(["gc", "--apply", "--trash-ttl=1ms"]);
    assert.deepEqual(await archived(project), []);
  });

  await step("with door_removals = own, a worktree cannot remove the main checkout's", {
    "compose.yaml": composeFile("own"),
  }, async (project) => {
    await project.addWorktrees("agent");
    project.policy(`${NO_FLOOR}door_removals = "own"`);
    await addRow(project, "main");
    await door(project, "volume create agents", { cwd: "../agent" });
    assert.match(
      (await project.bosn(["docker", "compose", "down", "-v"], { cwd: "../agent" })).stderr,
      /belongs to .*door_removals/,
    );
    assert.equal(await rowsIn(project, "own_data"), "main");
    await door(project, "volume rm agents", { cwd: "../agent" });
    await door(project, "compose down -v");
  });
}));
