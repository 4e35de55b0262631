import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { dirname } from "node:path";
import { installPackages } from "../../tools/engine/debian.ts";
import { findPrograms, run } from "../../tools/engine/run.ts";
import { Project, waitFor } from "../support/project.ts";

const ignore = Deno.build.os !== "linux";
const ODD = `a "b" it's 100%h $HOME & <é>`;

/** A home of the project's own. Its `systemctl` passes on only what the real one can do without a manager. */
async function homeFor(project: Project) {
  await installPackages(() => findPrograms("systemd-analyze").length > 0 ? [] : ["systemd"]);
  const home = `${project.root}/home é`;
  const units = `${home}/.config/systemd/user`;
  Deno.mkdirSync(units, { recursive: true });
  const standIn = `#!/bin/sh
[ -z "$NO_BUS" ] || { echo "Failed to connect to bus" >&2; exit 1; }
echo "$2" >>"$HOME/calls"
case $2 in enable | disable) SYSTEMD_OFFLINE=1 exec ${findPrograms("systemctl")[0]} "$@" ;; esac`;
  Deno.writeTextFileSync(`${home}/systemctl`, standIn, { mode: 0o755 });
  const { denoDir } = JSON.parse((await run(Deno.execPath(), ["info", "--json"])).stdout);
  Object.assign(project.env, { HOME: home, XDG_CONFIG_HOME: `${home}/.config`, DENO_DIR: denoDir });
  project.env.PATH = `${home}:${project.env.PATH}`;
  return { home, units, service: `${units}/bosn-daemon.service`, timer: `${units}/bosn-daemon.timer` };
}

/** Undoes what systemd would, and refuses any specifier or variable that it would expand. */
function settingsOf(unit: string, key: "ExecStart" | "Environment") {
  const undouble = (text: string, sign: string) =>
    text.split(sign + sign).map((part) => (assert.ok(!part.includes(sign), text), part)).join(sign);
  return unit.split("\n").filter((line) => line.startsWith(`${key}=`))
    .flatMap((line) => line.slice(key.length + 1).match(/"(\\.|[^"\\])*"|\S+/g)!)
    .map((word) => undouble(word.startsWith('"') ? JSON.parse(word) : word, "%"))
    .map((word) => key === "ExecStart" ? undouble(word, "$") : word);
}

Deno.test("with autostart on and nobody calling bosn, expired objects go", { ignore }, async () => {
  await using project = await Project.create({ "bosn.toml": 'image = "$BASE"\nvolumes.cache = { scope = "stack" }' });
  const { home, units, service, timer } = await homeFor(project);
  await project.sh("true");
  await project.age(2 * 86400_000);
  const [state, policy] = [`${project.root}/${ODD}`, `${project.root}/${ODD}.toml`];
  Deno.symlinkSync(project.state, state);
  Deno.writeTextFileSync(policy, "maintenance_interval = 0.1");
  const env = { BOSN_CONFIG: policy, BOSN_WARM_VOLUME_TTL: "1h", BOSN_TOKEN: "hunter2", DOCKER_PASSWORD: "hunter2" };
  await project.ok(["__daemon", "--autostart", "--state-dir", state], { env });
  assert.equal(Deno.readTextFileSync(`${home}/calls`), "daemon-reload\nenable\nrestart\n");

  const verify = { program: "systemd-analyze", env: { XDG_RUNTIME_DIR: project.root } };
  const { code, stderr } = await project.bosn(["--user", "verify", service, timer], verify);
  assert.deepEqual({ code, stderr }, { code: 0, stderr: "" });
  const unit = Deno.readTextFileSync(service);
  assert.doesNotMatch(unit, /hunter2/);

  const asSystemd = ["-i", `HOME=${home}`, ...settingsOf(unit, "Environment"), ...settingsOf(unit, "ExecStart")];
  assert.equal((await project.owned("volume")).length, 1);
  project.spawn(asSystemd, { program: "env" });
  // By the default policy it has another day.
  await waitFor("the volume to go", async () => (await project.owned("volume")).length === 0);

  // A unit whose program fails is marked as failed, and finding a daemon at work is no failure.
  await project.ok(asSystemd, { program: "env" });

  assert.deepEqual((await project.json(["__daemon", "--no-autostart"])).files, [service, timer]);
  assert.deepEqual([service, timer, `${units}/timers.target.wants`].filter(existsSync), []);
  assert.deepEqual((await project.json(["__daemon", "--no-autostart"])).files, []);
});

Deno.test("a failure to enable is reported and changes nothing", { ignore }, async () => {
  await using project = await Project.create();
  const { service, timer } = await homeFor(project);
  Deno.writeTextFileSync(service, "Python's");
  const enable = (env) => project.fails("autostart.failed", ["__daemon", "--autostart"], { env });
  assert.match((await enable({ NO_BUS: "1" })).message, /Failed to connect to bus/);

  const onlyDeno = `${project.root}/bin/deno`;
  Deno.mkdirSync(dirname(onlyDeno));
  Deno.symlinkSync(Deno.execPath(), onlyDeno);
  const { message, next } = await enable({ PATH: dirname(onlyDeno), DOCKER_HOST: "tcp://me:hunter2@engine.invalid:1" });
  assert.match(message, /no systemctl/);
  assert.match(next, /crontab[^]*DOCKER_HOST=tcp:\/\/engine\.invalid:1 /);
  assert.deepEqual([Deno.readTextFileSync(service), existsSync(timer)], ["Python's", false]);
});

Deno.test("doctor tells what is wrong with autostart, and its command mends it", { ignore }, async () => {
  await using project = await Project.create();
  const { units, service } = await homeFor(project);
  const finding = async () => (await project.json(["doctor"])).checks.find(({ check }) => check === "autostart");
  const assertWarns = async (detail: RegExp) => {
    const found = await finding();
    assert.equal(found?.level, "warn");
    assert.match(found.detail, detail);
    return found.commands[0];
  };

  await assertWarns(/^off/);
  Deno.writeTextFileSync(service, "[Service]\nExecStart=/usr/bin/python3 -m bosn __daemon\n");
  const mend = await assertWarns(/Python bosn's/);
  await project.ok(["-c", mend], { program: "sh", env: { PATH: project.pathWithBosn() } });
  assert.equal((await finding()).level, "ok");

  Deno.removeSync(`${units}/timers.target.wants/bosn-daemon.timer`);
  await assertWarns(/not enabled/);
  Deno.removeSync(project.state, { recursive: true });
  await assertWarns(/state, which is gone/);
  Deno.writeTextFileSync(service, Deno.readTextFileSync(service).replace("%2F", "%2Fmoved%2F"));
  await assertWarns(/needs \/moved\/.*, which is gone/);
});
