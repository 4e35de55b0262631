import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { existsSync } from "node:fs";
import { DatabaseSync } from "node:sqlite";
import { createBaseImage } from "../../tools/engine/base_image.ts";
import { installPackages } from "../../tools/engine/debian.ts";
import { run } from "../../tools/engine/run.ts";
import { testsSharing } from "../support/declare.ts";
import { door } from "../support/door.ts";
import { startQuickEngine } from "../support/engine.ts";
import { bystander, FULL_STACK, isAlive, LABEL, PLAIN_STACK, Project, waitFor } from "../support/project.ts";
import type { Running } from "../support/running.ts";

const NO_FLOOR = "free_space_floor = 0\nfree_space_reserve = 0\n";
const WITH_PIN = { ...FULL_STACK, "bosn.toml": `${FULL_STACK["bosn.toml"]}volumes.kept = { pinned = true }\n` };
const CACHE = { "bosn.toml": 'image = "$BASE"\nvolumes.cache = { scope = "stack", destination = "/cache" }\n' };
const ENDLESS_BUILD = { Dockerfile: "FROM $BASE\nRUN echo $FAMILY is $((6 * 7)) && sleep 600\n" };
const FAKETIME = `/usr/lib/${Deno.build.arch}-linux-gnu/faketime/libfaketimeMT.so.1`;

const databaseOf = (project: Project) => `${project.state}/bosn.sqlite3`;
const logOf = (project: Project) => Deno.readTextFileSync(`${project.state}/bosn.log`);

async function started(project: Project, args: string[], sign: RegExp, cwd = ".") {
  const running = project.spawn(["--json", ...args], { cwd });
  await running.prints(sign);
  return running;
}

/** It ignores its input, and has a child that only its parent gives away. */
const stubbornCommand = (project: Project) =>
  started(project, ["run", "--", "sh", "-c", "setsid env -i /bin/sleep 601 & echo up; sleep 602"], /up\n/);
const endlessBuild = (project: Project, cwd = ".") => started(project, ["ensure"], /is 42/, cwd);

/** If dockerd is killed while it starts an exec, containerd holds that container for 30 s. */
const execsStarted = (project: Project, controlShells = 1) =>
  waitFor("the control shells", async () => (await project.processes()).split("leader=").length > controlShells);

const processesEnd = (project: Project) =>
  waitFor("the command's processes to end", async () => !/sleep 60/.test(await project.processes()), 20_000);

async function assertEndsWith(running: Running, code: RegExp) {
  await waitFor(`it to end with ${code}`, () => running.ended, 20_000);
  const { stdout, stderr, code: exit } = await running.finished;
  assert.match(/"code": ?"(.*?)"/.exec(stdout)?.[1] ?? "", code, `exit ${exit}: ${stdout}${stderr}`);
  assert.notEqual(exit, 0);
}

async function assertDoneLeavesNothing(project: Project, ...flags: string[]) {
  await project.ok(["done", ...flags]);
  const { containers, volumes, images } = await project.everything();
  assert.deepEqual([...containers, ...volumes, ...images].filter((name) => !name.startsWith("bosn-m-")), []);
}

/** Moves the wall clock of whatever is started with `env`. */
async function fakeClock(project: Project) {
  await installPackages(() => existsSync(FAKETIME) ? [] : ["libfaketime"]);
  const file = `${project.root}/clock`;
  const set = (offset: string) => {
    Deno.writeTextFileSync(`${file}.new`, offset);
    Deno.renameSync(`${file}.new`, file);
  };
  set("+0");
  const only = { FAKETIME_DONT_FAKE_MONOTONIC: "1", NO_FAKE_STAT: "1", FAKE_UTIME: "0" };
  return { set, env: { LD_PRELOAD: FAKETIME, FAKETIME_TIMESTAMP_FILE: file, FAKETIME_NO_CACHE: "1", ...only } };
}

/** Runs with other content, so that what the dead daemon left is not simply reused. */
async function assertRecovers(project: Project, version: string) {
  project.write({ ...FULL_STACK, version });
  assert.equal(await project.sh("cat /version"), version);
  await assertDoneLeavesNothing(project);
}

Deno.test("after a daemon is killed in a build, the next command works and done leaves nothing", async () => {
  await using project = await Project.create(FULL_STACK);
  project.write(ENDLESS_BUILD);
  const build = await endlessBuild(project);
  await project.killDaemon();
  await assertEndsWith(build, /daemon\.lost/);
  await assertRecovers(project, "build");
});

for (const point of ["built", "claimed", "created", "converged", "condemned", "removed"] as const) {
  Deno.test(`after a daemon is killed at "${point}", the next command works and done leaves nothing`, async () => {
    await using project = await Project.create(FULL_STACK);
    const removing = point === "condemned" || point === "removed";
    if (removing) await project.sh("true");
    const pause = project.pauseAt(point);
    const client = project.spawn(["--json", ...(removing ? ["done"] : ["run", "true"])]);
    await pause.reached();
    await project.killDaemon();
    pause.release();
    await assertEndsWith(client, /daemon\.lost/);
    await assertRecovers(project, point);
  });
}

Deno.test("an image's anonymous volume goes, though the daemon died before it could record it", async () => {
  await using project = await Project.create({
    "bosn.toml": 'dockerfile = "Dockerfile"',
    "Dockerfile": "FROM $BASE\nVOLUME /$FAMILY\n",
  });
  await project.ok(["ensure"]);
  const pause = project.pauseAt("created");
  project.spawn(["run", "true"]);
  await pause.reached();
  await project.killDaemon();
  const [sandbox] = await project.owned("container");
  const [volume] = /[0-9a-f]{64}/.exec(await project.docker("inspect", "--format={{.Mounts}}", sandbox))!;
  // An engine that dies half-way through making or removing a container leaves the same.
  await project.docker("rm", sandbox);
  await project.ok(["done"]);
  const removal = await project.engine.docker(["volume", "rm", volume], { check: false });
  assert.match(removal.stderr, /no such volume/i, "the volume was left behind");
});

Deno.test("a door volume whose removal died with the daemon is made afresh, and is then kept", async () => {
  await using project = await Project.create(PLAIN_STACK);
  await project.addWorktrees("tree");
  const [name, inTree] = [`${project.family}-db`, { cwd: "../tree" }];
  const mounting = `run --rm --network=none --volume=${name}:/db $BASE`;
  await door(project, `${mounting} touch /db/old`, inTree);
  const pause = project.pauseAt("condemned");
  const done = project.spawn(["--json", "done"], inTree);
  await pause.reached();
  await project.killDaemon();
  pause.release();
  await assertEndsWith(done, /daemon\.lost/);

  // The next daemon's own pass may get there first, and must have the same outcome.
  assert.equal(await door(project, [...mounting.split(" "), "sh", "-c", "ls /db; touch /db/new"]), "");
  await project.killDaemon();
  await project.ok(["done"], inTree);
  assert.equal(await door(project, `${mounting} ls /db`), "new");
  await assertDoneLeavesNothing(project, "--data");
});

Deno.test("a command ends with its daemon, and the sandbox drains on a stale heartbeat", async () => {
  await using project = await Project.create(PLAIN_STACK);
  const command = await stubbornCommand(project);
  // A command younger than its control shell is left to the next daemon, or to the heartbeat.
  await waitFor("its control shell", async () => /leader=/.test(await project.processes()));
  await project.killDaemon();
  await assertEndsWith(command, /daemon\.lost/);
  await processesEnd(project);

  const [sandbox] = await project.owned("container");
  const anHourAgo = new Date(Date.now() - 3600_000);
  Deno.utimeSync(`${project.state}/pulse/heartbeat`, anHourAgo, anHourAgo);
  await project.docker("wait", sandbox);
  assert.equal(await project.sh("echo again"), "again");
  await assertDoneLeavesNothing(project);
});

const troubleTest = testsSharing(async (held) => {
  const engine = held.use(await startQuickEngine());
  const project = held.use(await Project.create(CACHE, { engine }));
  project.write({ ...ENDLESS_BUILD, "bosn.toml": 'dockerfile = "Dockerfile"' }, "slow");
  await project.sh("touch /cache/mark");

  const assertAway = async (code: string, fault: () => unknown) => {
    const [command, build] = await Promise.all([stubbornCommand(project), endlessBuild(project, "slow")]);
    await execsStarted(project);
    await fault();
    const [status] = await Promise.all([
      project.json(["status", "--container-remove=0.001", "--warm-volume-ttl=0.001"]),
      project.fails(code, ["gc", "--apply", "--warm-volume-ttl=0.001"]),
      project.fails(code, ["run", "true"]),
      project.fails(code, ["doctor"]),
      assertEndsWith(command, new RegExp(`${code}|sandbox\\.lost`)),
      assertEndsWith(build, new RegExp(code)),
    ]);
    assert.ok(status.engine.error);
    assert.equal(status.collectable, 0);
  };
  const assertRecovered = async () => {
    assert.equal(await project.sh("ls /cache"), "mark");
    await processesEnd(project);
  };
  return { engine, project, assertAway, assertRecovered };
});

troubleTest(
  "an engine that is hung gives coded errors in time, and nothing is taken for unused",
  async ({ engine, project, assertAway, assertRecovered }) => {
    project.policy(`${NO_FLOOR}engine_timeout = 3`);
    await project.ok(["__daemon", "--stop"]);
    try {
      await assertAway("engine.timeout", () => Deno.kill(engine.pid, "SIGSTOP"));
    } finally {
      Deno.kill(engine.pid, "SIGCONT");
      project.policy(NO_FLOOR);
    }
    await assertRecovered();
  },
);

troubleTest(
  "an engine that is killed and restarted gives coded errors in time, and nothing is taken for unused",
  async ({ engine, assertAway, assertRecovered }) => {
    await assertAway("engine.unreachable", () => engine.stop("SIGKILL")).finally(() => engine.start());
    await assertRecovered();
  },
);

troubleTest(
  "an engine that is shut down and reset gives coded errors in time, and nothing is taken for unused",
  async ({ engine, project }) => {
    const [command, build] = await Promise.all([stubbornCommand(project), endlessBuild(project, "slow")]);
    await engine.stop();
    for (const { name } of [...Deno.readDirSync(engine.dataRoot)]) {
      if (name !== "containerd") Deno.removeSync(`${engine.dataRoot}/${name}`, { recursive: true });
    }
    await engine.start();
    await assertEndsWith(command, /engine\.unreachable|sandbox\.lost/);
    await assertEndsWith(build, /engine\.unreachable/);
    await project.ok(["status"]);
    await project.ok(["gc", "--apply"]);
    assert.equal((await project.json(["status"])).registered, 0);
    project.write({ "bosn.toml": CACHE["bosn.toml"].replace("$BASE", await createBaseImage(engine.docker)) });
    assert.equal(await project.sh("ls /cache"), "");
    await assertDoneLeavesNothing(project);
  },
  { notOnPodman: "containers outlive its service" },
);

Deno.test("a sandbox whose files the engine has unmounted is restarted, once nobody is using it", async () => {
  await using engine = await startQuickEngine({ kind: "classic" });
  await using project = await Project.create({
    "bosn.toml": `${CACHE["bosn.toml"]}start = ["sleep 700"]\n`,
  }, { engine });
  // With a PATH of its own, a command gets no shell that was started before the fault.
  const read = ["run", "-e", "PATH=/bin", "--", "cat", "/mark", "/cache/mark"];
  const unmount = async () => {
    const [sandbox] = await project.owned("container");
    const root = await project.docker("inspect", "--format={{.GraphDriver.Data.MergedDir}}", sandbox);
    await run("nsenter", [
      `--target=${engine.pid}`,
      "--mount",
      "--pid",
      "sh",
      "-c",
      'umount -l "$0" && rmdir "$0"',
      root,
    ]);
  };
  await project.sh("echo layer >/mark; echo volume >/cache/mark");

  const other = await project.holdSandbox();
  await unmount();
  assert.match((await project.fails("sandbox.start_failed", read)).message, /unmounted its files/);
  assert.equal((await other.end()).code, 0);

  assert.equal(await project.ok(read), "layer\nvolume\n");
  assert.match(await project.processes(), /sleep 700/);

  // A command that died with the engine no longer counts as a user.
  const killEngine = async () => {
    const command = await stubbornCommand(project);
    await execsStarted(project, 2);
    await engine.stop("SIGKILL");
    await assertEndsWith(command, /engine\.unreachable|sandbox\.lost/);
    await engine.start();
  };
  await killEngine();
  await project.docker("start", ...await project.owned("container"));
  await unmount();
  assert.equal(await project.ok(read), "layer\nvolume\n");
  for (const verb of [["down"], ["reset", "cache"]]) {
    await killEngine();
    await project.ok(verb);
  }
  await assertDoneLeavesNothing(project);
});

Deno.test("a clock jump expires nothing and ends nothing, and doctor sees the skew", async () => {
  await using project = await Project.create(CACHE);
  const clock = await fakeClock(project);
  project.write(CACHE, "idle");
  project.write({ ...ENDLESS_BUILD, "bosn.toml": 'dockerfile = "Dockerfile"' }, "slow");
  await project.ok(["jobs"], { env: clock.env });
  await project.sh("true", { cwd: "idle" });
  const [command, build] = await Promise.all([project.holdSandbox(), endlessBuild(project, "slow")]);

  for (const [offset, noticed] of [["+30d", /jumped ahead/], ["-30d", /jumped back/]] as const) {
    clock.set(offset);
    await waitFor("the daemon to notice", () => noticed.test(logOf(project)));
    const { removed, stopped } = await project.json(["gc", "--apply"]);
    assert.deepEqual([removed, stopped, command.ended, build.ended], [[], [], false, false]);
  }
  assert.equal((await command.end()).code, 0);
  const { checks } = await project.fails("doctor.unhealthy", ["doctor"], { env: clock.env });
  assert.match(checks.find(({ check }) => check === "clock").detail, /ahead/);
  await project.ok(["__daemon", "--stop"]);
});

const rebuildTest = testsSharing(async (held) => {
  const project = held.use(await Project.create(WITH_PIN));
  const deleteDatabase = () => project.ok(["-c", 'rm -f "$0"*', databaseOf(project)], { program: "sh" });
  await project.sh("true");
  const [before, id, { registered }] = [await project.everything(), project.registryId, await project.json(["status"])];
  return { project, deleteDatabase, before, id, registered };
});

rebuildTest(
  "a deleted database is rebuilt from the labels, under a running daemon and command",
  async ({ project, deleteDatabase, registered }) => {
    const command = await project.holdSandbox();
    const { pid } = project.endpoint;
    await deleteDatabase();
    await project.ok(["gc", "--apply", "--resource-ceiling=1"]);
    assert.equal((await command.end()).code, 0);
    await waitFor("the daemon to notice", () => !isAlive(pid) || existsSync(databaseOf(project)), 15_000);
    await project.sh("true");
    assert.equal((await project.json(["status"])).registered, registered);
  },
);

rebuildTest(
  "a deleted database is rebuilt from the labels, with caches warm",
  async ({ project, deleteDatabase, before, id }) => {
    await project.ok(["__daemon", "--stop"]);
    await deleteDatabase();
    assert.equal((await project.bosn(["run", "true"])).stderr, "");
    assert.deepEqual([await project.everything(), project.registryId], [before, id]);
  },
);

rebuildTest(
  "a deleted database is rebuilt from the labels, with done effective and pins kept",
  async ({ project, deleteDatabase, before }) => {
    await project.killDaemon();
    await deleteDatabase();
    await project.ok(["done"]);
    const volumes = before.volumes.filter((name) => /-(shared|kept|kept\.pin)$/.test(name));
    assert.deepEqual(await project.everything(), { containers: [], volumes, images: [] });
    await assertDoneLeavesNothing(project, "--pinned");
  },
);

const unusableTest = testsSharing(async (held) => {
  const project = held.use(await Project.create(CACHE));
  const path = databaseOf(project);
  await project.sh("touch /cache/mark");
  const assertRefused = async (code: string) => {
    const bytes = Deno.readFileSync(path);
    await Promise.all([["run", "true"], ["gc", "--apply"], ["status"]].map((args) => project.fails(code, args)));
    const { checks } = await project.fails(code, ["doctor"]);
    assert.ok(Buffer.from(bytes).equals(Deno.readFileSync(path)));
    return { bytes, commands: checks.find(({ check }) => check === "registry").commands };
  };
  return { project, path, assertRefused };
});

const damages = { "its header": [0, 100], "its later pages": [3 * 4096, undefined] };
for (const [where, [from, to]] of Object.entries(damages)) {
  unusableTest(
    `a database is left as it is if it is damaged in ${where}, until doctor's steps are run`,
    async ({ project, path, assertRefused }) => {
      await project.ok(["__daemon", "--stop"]);
      Deno.writeFileSync(path, Deno.readFileSync(path).fill(0xa5, from, to));
      const { bytes, commands } = await assertRefused("registry.unreadable");
      const env = { PATH: project.pathWithBosn(), BOSN_STATE_DIR: "" };
      await project.ok(["-ec", commands.join("\n")], { program: "sh", env });
      const backups = [...Deno.readDirSync(project.state)].filter(({ name }) => name.startsWith("damaged-"));
      const holdsIt = ({ name }) =>
        Buffer.from(bytes).equals(Deno.readFileSync(`${project.state}/${name}/bosn.sqlite3`));
      assert.ok(backups.some(holdsIt));
      assert.equal(await project.sh("ls /cache"), "mark");
    },
  );
}

unusableTest("a database is left as it is if it is from a newer version", async ({ project, path, assertRefused }) => {
  await project.ok(["__daemon", "--stop"]);
  const database = new DatabaseSync(path);
  database.exec("PRAGMA user_version = 999");
  database.close();
  await assertRefused("registry.too_new");
});

Deno.test("doctor checks everything, and gives a command for what it finds", async () => {
  await using project = await Project.create(PLAIN_STACK);
  await project.sh("true");
  const [name, registry] = [`${project.family}-foreign`, crypto.randomUUID()];
  const marks = { registry, kind: "volume", stack: "a", generation: "sha256:0", scope: "stack", workspace: "/gone" };
  const labels = Object.entries({ ...marks, name, created: "2020-01-01T00:00:00Z" })
    .map(([key, value]) => `--label=${LABEL}.${key}=${value}`);
  await using _foreign = await bystander(project, "volume", name, ["volume", "create", ...labels, name]);

  const { checks } = await project.json(["doctor"], { env: { XDG_CONFIG_HOME: project.root } });
  const expected = ["engine", "clock", "registry", "daemon", "autostart", "maintenance", "disk"];
  assert.deepEqual(expected.filter((wanted) => !checks.some(({ check }) => check === wanted)), []);
  assert.match(checks.find(({ detail }) => detail.includes(registry))?.commands[0] ?? "no finding", /adopt/);
  assert.deepEqual(checks.filter(({ level, commands }) => level !== "ok" && commands.length === 0), []);
});
