import assert from "node:assert/strict";
import { GIB } from "../../src/base/units.ts";
import { namesIn } from "../../src/base/platform/files.ts";
import { importPostgres, POSTGRES_IMAGE } from "../../tools/engine/postgres_image.ts";
import { waitFor } from "../../tools/engine/wait_for.ts";
import {
  addRow,
  composeFile,
  composeProject,
  manifestWith,
  neglect,
  READ,
  rows,
  rowsIn,
  trashed,
  undo,
} from "../support/database.ts";
import { composeTests, THOROUGH } from "../support/declare.ts";
import { contents, door } from "../support/door.ts";
import { dockerOnly, engineForThisFile, startQuickEngine } from "../support/engine.ts";
import type { Project } from "../support/project.ts";
import {
  DESCRIBE_FILES,
  installAttributeTools,
  inVolume,
  NO_FLOOR,
  ODD_FILES,
  packTrash,
  trashEntries,
} from "../support/volumes.ts";

const localEngine = engineForThisFile({}, (engine) => Promise.all([importPostgres(engine), installAttributeTools()]));

const test = composeTests(localEngine);

const APP = { "compose.yaml": composeFile() };
const TREE = { cwd: "../tree" };
const listed = async (project: Project) => (await project.json(["snapshot", "ls"])).snapshots;
const names = async (project: Project) => (await listed(project)).map(({ name }) => name);

test("a snapshot goes back into its own project, and not into another of the same directory", APP, async (project) => {
  await addRow(project, "dev");
  await project.ok(["snapshot", "save", "s"]);
  await door(project, "compose down -v");
  await addRow(project, "side", {}, ["-p", "side"]);
  await project.ok(["snapshot", "restore", "s"]);
  assert.equal(await rowsIn(project, "side_data"), "side");
  assert.equal(await rows(project), "dev");
  await door(project, "compose -p side down");
});

/** The write-ahead log is on a second volume, so a copy starts only if both are of one instant. */
const BUSY_POSTGRES = `services:
  db:
    image: ${POSTGRES_IMAGE}
    network_mode: none
    volumes: [data:/data, wal:/tmp]
    healthcheck: { test: pg_isready, interval: 0.1s, retries: 600 }
    command:
      - sh
      - -c
      - |
        [ -L /data/pg_wal ] || { mv /data/pg_wal /tmp/wal; ln -s /tmp/wal /data/pg_wal; }
        while :; do psql -qc 'insert into load select generate_series(1, 2000); checkpoint'; sleep 0.02; done 2>/dev/null &
        exec postgres -D /data
volumes: { data: , wal: }`;
const sql = (project: Project, text: string, options?) =>
  door(project, ["compose", "exec", "-T", "db", "psql", "-qAtc", text], options);

async function startPostgres(project: Project) {
  await door(project, "compose up --wait");
  await sql(project, "create table load (n int); create table t as select generate_series(1, 1000) n");
}

for (const filesystem of [undefined, "xfs"]) {
  Deno.test(
    dockerOnly(
      "Compose is not tested there",
      `a busy PostgreSQL gets its dropped table back, on ${filesystem ?? "ext4"}`,
      async () => {
        await using engine = await startQuickEngine({ diskBytes: 4 * GIB, filesystem });
        await importPostgres(engine);
        await using project = await composeProject(engine, { "compose.yaml": BUSY_POSTGRES });
        await startPostgres(project);
        for (let round = 1; round <= Number(Deno.env.get("TEST_SNAPSHOT_ROUNDS") ?? (THOROUGH ? 3 : 1)); round++) {
          await project.ok(["snapshot", "save", "before"]);
          await sql(project, "drop table t");
          await project.ok(["snapshot", "restore"]);
          assert.equal(
            await sql(project, "select sum(n), (select count(*) % 2000 from load) from t"),
            "500500|0",
            `round ${round}`,
          );
          await project.ok(["trash", "empty"]);
        }
      },
    ),
  );
}

test("a worktree is seeded from a busy PostgreSQL whose log is on a second volume", {
  "compose.yaml": BUSY_POSTGRES,
  "bosn.toml": '[compose]\nisolation = "always"\nseed = ["data", "wal"]',
}, async (project) => {
  await project.addWorktrees("tree");
  await startPostgres(project);
  await door(project, "compose up --wait", TREE);
  assert.equal(await sql(project, "select sum(n) from t", TREE), "500500");
});

const SEEDED = { ...APP, "bosn.toml": '[compose]\nisolation = "always"\nseed = ["data"]' };
test(
  "a seed is exact, and a daemon that dies over one leaves nothing paused or refused",
  SEEDED,
  async (project, engine) => {
    await project.addWorktrees("tree");
    await addRow(project, "row");
    const [source] = (await door(project, "volume ls -q")).split("\n");
    await inVolume(engine, source, ODD_FILES);
    const copying = project.pauseAt("copying");
    const up = project.spawn(["docker", "compose", "up", "-d"], TREE);
    await copying.reached();
    await project.killDaemon();
    await up.end();
    await waitFor(
      "the database to go on",
      async () => await project.docker("ps", "-q", "--filter=status=paused") === "",
    );
    await door(project, "compose up -d", TREE);
    const copy = (await door(project, "volume ls -q")).split("\n").find((name) => name !== source);
    assert.equal(await inVolume(engine, copy, DESCRIBE_FILES), await inVolume(engine, source, DESCRIBE_FILES));
  },
);

/** It closes the file and changes one page for ever, so the file's times stand still. */
const MAPPED_COUNTER = `
const libc = Deno.dlopen("libc.so.6", {
  open: { parameters: ["buffer", "i32"], result: "i32" }, close: { parameters: ["i32"], result: "i32" },
  mmap: { parameters: ["pointer", "usize", "i32", "i32", "i32", "i64"], result: "pointer" },
}).symbols;
Deno.writeFileSync("/data/count", new Uint8Array(4));
const file = libc.open(new TextEncoder().encode("/data/count\\0"), 2);
const count = new Uint32Array(Deno.UnsafePointerView.getArrayBuffer(libc.mmap(null, 4n, 3, 1, file, 0n), 4));
libc.close(file);
setInterval(() => count[0]++, 10);`;

test("a snapshot has what was written through mmap up to its pause", {
  "count.js": MAPPED_COUNTER,
  "compose.yaml": `name: mapped
services:
  db:
    image: $BASE
    network_mode: none
    stop_signal: KILL
    command: /deno run -A /count.js
    volumes: [data:/data, ./count.js:/count.js, "${Deno.execPath()}:/deno", /lib:/lib:ro, /lib64:/lib64:ro]
volumes: { data: }`,
}, async (project, engine) => {
  const count = async () => Number(await inVolume(engine, "mapped_data", "od -An -tu4 count || echo 0"));
  await door(project, "compose up -d");
  await waitFor("the file's time to be old", async () => await count() > 250);
  const drafted = project.pauseAt("drafted");
  const saving = project.ok(["snapshot", "save"]);
  await drafted.reached();
  const later = await count() + 1;
  await waitFor("more writes", async () => await count() > later);
  drafted.release();
  await saving;
  await door(project, "compose down -v");
  await project.ok(["snapshot", "restore"]);
  assert.ok(await count() > later);
});

const ANONYMOUS = { "compose.yaml": composeFile().replace("[data:/data]", "[/data, /app/node_modules]") };
test(
  "an anonymous volume is saved and a cache is not, and the data comes back after down -v",
  ANONYMOUS,
  async (project) => {
    await addRow(project, "row");
    assert.deepEqual((await project.json(["snapshot", "save"])).volumes.map(({ role }) => role), ["db:/data"]);
    await door(project, "compose down -v");
    await project.ok(["snapshot", "restore"]);
    await door(project, "compose up -d");
    assert.equal(await door(project, ["compose", "exec", "-T", "db", ...READ]), "row");
  },
);

test("a restore keeps the snapshot, restarts what ran, and can be undone", APP, async (project) => {
  await project.addWorktrees();
  await addRow(project, "first");
  await project.ok(["snapshot", "save", "base"]);
  await addRow(project, "second");
  await project.docker("volume", "prune", "-af");
  await project.docker("system", "prune", "-f", "--volumes");
  await neglect(project);
  const said = await project.ok(["snapshot", "restore", "base"]);
  const read = () => door(project, ["compose", "exec", "-T", "db", ...READ]);
  assert.equal(await read(), "first");
  await undo(project, said);
  assert.equal(await read(), "first\nsecond");

  const [{ name, checkout, branch, commit, bytes }] = await listed(project);
  const [head, headName] = (await project.git("rev-parse", "HEAD", "--abbrev-ref", "HEAD")).split("\n");
  assert.deepEqual({ name, checkout, branch, commit }, {
    name: "base",
    checkout: project.workspace,
    branch: headName,
    commit: head,
  });
  assert.ok(bytes > 0);
  assert.match(await project.ok(["status"]), /1 snapshot/);
  const removed = await project.ok(["snapshot", "rm", "base"]);
  await project.fails("snapshot.unknown", ["snapshot", "restore"]);
  await packTrash(project);
  await undo(project, removed);
  await project.ok(["snapshot", "restore"]);
  assert.equal(await read(), "first");
});

test("a worktree takes the main checkout's snapshot, and its own follow it into the trash", APP, async (project) => {
  await project.addWorktrees("tree", "other", "third");
  await addRow(project, "main");
  await addRow(project, "tree", TREE);
  await addRow(project, "other", { cwd: "../other" });
  for (const cwd of [".", "../other"]) await project.ok(["snapshot", "save", "same"], { cwd });
  await project.ok(["snapshot", "save", "base"]);
  await project.fails("snapshot.unknown", ["snapshot", "restore"], TREE);
  await project.fails("snapshot.ambiguous", ["snapshot", "restore", "same"], TREE);
  await project.fails("volume.unknown", ["snapshot", "restore", "base"], { cwd: "../third" });
  await project.ok(["snapshot", "restore", "base"], TREE);
  assert.equal(await rows(project, TREE), "main");
  assert.equal(await rows(project, { cwd: "../other" }), "other");

  await project.ok(["snapshot", "save", "own"], TREE);
  await project.ok(["done"], TREE);
  await project.git("worktree", "remove", "../other");
  await project.ok(["gc", "--apply"]);
  assert.deepEqual(await names(project), ["base", "same"]);
  assert.deepEqual((await trashed(project)).filter((name) => name.startsWith("snapshot:")), [
    "snapshot:own",
    "snapshot:same",
  ]);
});

const SHARED = { "compose.yaml": composeFile("shop"), "bosn.toml": 'image = "$BASE"\nvolumes.own.scope = "stack"' };
test("a volume that another checkout uses is refused", SHARED, async (project) => {
  await project.addWorktrees("tree");
  await addRow(project, "main");
  await project.ok(["snapshot", "save", "base"]);
  await addRow(project, "later");
  await project.fails("volume.shared", ["snapshot", "restore", "base"], TREE);
  await addRow(project, "tree", TREE);
  await project.fails("volume.shared", ["snapshot", "restore", "base"]);
  assert.equal(await rowsIn(project, "shop_data"), "main\nlater\ntree");
});

test("an external volume is refused by restore and by reset", {
  "compose.yaml": composeFile("shop"),
  "bosn.toml": 'image = "$BASE"\ncompose_file = "compose.yaml"',
}, async (project) => {
  await addRow(project, "first");
  await project.ok(["snapshot", "save"]);
  await addRow(project, "second");
  project.write({
    "compose.yaml": composeFile("shop").replace("{ data: }", "{ data: { external: true, name: shop_data } }"),
  });
  await project.fails("volume.shared", ["snapshot", "restore"]);
  await project.fails("volume.shared", ["reset", "data"]);
  await project.fails("snapshot.empty", ["snapshot", "save"]);
  assert.equal(await rowsIn(project, "shop_data"), "first\nsecond");
});

test(
  "a stack's pinned volume is saved, and its services start again",
  manifestWith(
    'start = ["echo started >>/tmp/starts; sleep 600"]\nvolumes.db = { scope = "stack", destination = "/data", pinned = true }',
  ),
  async (project) => {
    await project.sh("echo first >/data/rows");
    await project.ok(["snapshot", "save"]);
    await project.sh("echo second >/data/rows");
    await project.ok(["snapshot", "restore"]);
    await waitFor("the service", async () => (await project.processes()).includes("sleep 600"));
    assert.equal(await project.sh("cat /data/rows"), "first");
  },
);

test("with no room, save changes nothing", APP, async (project, engine) => {
  await addRow(project, "row");
  await project.ok(["gc", "--apply"]);
  const before = await contents(engine);
  await project.fails("snapshot.no_space", ["snapshot", "save", "--free-space-reserve=100TiB"]);
  assert.deepEqual(await contents(engine), before);
  assert.deepEqual(namesIn(`${project.state}/snapshots`), []);
});

test("auto_snapshots takes one for each session that finds new data, and keeps five", APP, async (project) => {
  const stdin = JSON.stringify({ hook_event_name: "SessionStart", session_id: "s", cwd: project.workspace });
  const startSession = () => project.ok(["hook"], { stdin, env: { CLAUDE_ENV_FILE: `${project.root}/env` } });
  await addRow(project, "0");
  await startSession();
  assert.deepEqual(await names(project), []);
  project.policy(`${NO_FLOOR}auto_snapshots = true`);
  await startSession();
  await startSession();
  assert.equal((await names(project)).length, 1);
  for (const row of "12345") await addRow(project, row).then(startSession);
  assert.equal((await names(project)).length, 5);
  await project.ok(["snapshot", "restore", (await names(project)).at(-1)]);
  assert.equal(await rows(project), "0\n1");
});

Deno.test(
  dockerOnly(
    "Podman allows no move",
    "in a virtual machine, a helper moves volumes and leaves nothing behind",
    async () => {
      await using engine = await startQuickEngine({ hostname: "virtual" });
      await using project = await composeProject(engine, { "compose.yaml": composeFile("shop") });
      await addRow(project, "row");
      await project.ok(["snapshot", "save"]);
      await addRow(project, "later");
      await project.ok(["snapshot", "restore"]);
      await door(project, "compose down -v");
      assert.deepEqual((await trashEntries(project)).map(({ packed }) => packed), [false, false]);
      await packTrash(project);
      await project.ok(["restore", "shop_data"]);
      assert.equal(await rowsIn(project, "shop_data"), "row");
      await project.ok(["daemon", "stop"]);
      assert.deepEqual((await contents(engine)).containers, []);
    },
  ),
);
