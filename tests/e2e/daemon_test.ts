import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { VERSION } from "../../src/base/version.ts";
import { connect } from "../../src/base/platform/socket.ts";
import { Channel } from "../../src/daemon/protocol/channel.ts";
import { BOSN, isAlive, Project, waitFor } from "../support/project.ts";
import { newerBosn } from "../support/shims.ts";

for (const [transport, env] of [["unix", {}], ["tcp", { BOSN_PORT: "0" }]] as const) {
  Deno.test(`the daemon is a singleton behind a token, over ${transport}`, async () => {
    await using project = await Project.create();
    assert.equal(await project.ok(["run", "cat"], { env, stdin: "hello" }), "hello");
    const { address, pid } = project.endpoint;
    assert.equal(address.transport, transport);
    assert.equal(Deno.statSync(`${project.state}/run`).mode! & 0o777, 0o700);
    await project.fails("daemon.running", ["__daemon"]);

    using stranger = new Channel(await connect(address));
    await stranger.send({ token: "0".repeat(64) });
    await stranger.send({ verb: "stop" });
    assert.match(JSON.stringify(await stranger.receive()), /daemon\.unauthorized/);
    assert.equal(await stranger.receive(), null);
    assert.match(Deno.readTextFileSync(`${project.state}/bosn.log`), /refused a connection/);

    const command = await project.holdSandbox({}, ["--json"]);
    assert.deepEqual(await project.json(["__daemon", "--stop"]), { ok: true, stopped: true, pid });
    assert.match((await command.finished).stdout, /daemon\.stopped/);
    assert.doesNotMatch(await project.processes(), /cat$/m);
    await waitFor("the daemon to exit", () => !isAlive(pid));
    assert.equal((await project.json(["__daemon", "--stop"])).stopped, false);
  });
}

Deno.test("the daemon retires when idle, but not under a command, and keeps none of its caller's pipes", async () => {
  await using project = await Project.create();
  // This would never end if the daemon had inherited either spare descriptor.
  await project.ok(["-c", `"$0" run true 7>&1 200>&1 | cat`, BOSN], { program: "bash" });
  const { pid } = project.endpoint;
  const command = await project.holdSandbox();
  project.policy("idle_retire_seconds = 0.1");
  const heartbeat = () => Deno.statSync(`${project.state}/pulse/heartbeat`).mtime!.getTime();
  const first = heartbeat();
  await waitFor("two more heartbeats", () => heartbeat() > first + 1500);
  assert.equal((await command.end()).code, 0);
  await waitFor("the daemon to retire", () => !isAlive(pid));
  assert.equal(project.endpoint, undefined);
});

Deno.test("a daemon hands over to another version, and its commands and streams finish undisturbed", async () => {
  await using project = await Project.create();
  const program = await newerBosn(project);

  const command = await project.holdSandbox();
  const client = project.spawn([
    "docker",
    "run",
    "--rm",
    "-i",
    project.engine.baseImage,
    "sh",
    "-c",
    "echo on; cat; exit 7",
  ]);
  await client.prints(/on/);
  const { pid } = project.endpoint;

  await project.ok(["run", "true"], { program });
  await project.ok(["gc", "--apply"], { program });
  assert.equal(project.endpoint.version, "99.0.0");
  for (const running of [command, client]) {
    await running.type("still here\n");
    await running.prints(/still here/);
  }
  assert.equal((await command.end()).code, 0);
  assert.equal((await client.end()).code, 7);
  await waitFor("the old daemon to exit", () => !isAlive(pid));
  await project.ok(["run", "true"]);
  assert.equal(project.endpoint.version, VERSION);
});

Deno.test("status, tasks and doctor answer while the daemon is frozen", async () => {
  await using project = await Project.create();
  await project.sh("true");
  const { pid } = project.endpoint;
  Deno.kill(pid, "SIGSTOP");
  try {
    assert.equal((await project.json(["status"])).registered, 1);
    assert.equal((await project.json(["tasks"])).stacks.default.readiness.state, "ready");
    const { checks, next } = await project.fails("daemon.unreachable", ["doctor"]);
    assert.equal(checks.find(({ check }) => check === "registry").level, "ok");
    assert.match(next, new RegExp(`kill -9 ${pid}`));
  } finally {
    Deno.kill(pid, "SIGCONT");
  }
  assert.equal((await project.json(["doctor"])).ok, true);
});

Deno.test("policy comes from default, file, environment and flag, and follows its file", async () => {
  await using project = await Project.create();
  const file = project.env.BOSN_CONFIG;
  project.policy(
    '\ufeff[policy]\r\nwarm_volume_ttl = "2d"\r\nsuperseded_cap = 5\r\nmax_builds = 7\r\nshared_cache_ceiling = "20GiB"\r\n',
  );
  await project.sh("true", { env: { BOSN_SUPERSEDED_CAP: "90m", BOSN_MAX_BUILDS: "8" } });
  const { config } = await project.json(["status", "--max-builds", "9"], { env: { BOSN_WARM_VOLUME_TTL: "1" } });
  assert.deepEqual([
    config.container_remove,
    config.warm_volume_ttl,
    config.shared_cache_ceiling,
    config.superseded_cap,
    config.max_builds,
  ], [
    { value: 86400, origin: "default" },
    { value: 1, origin: "BOSN_WARM_VOLUME_TTL" },
    { value: 20 * 2 ** 30, origin: file },
    // The variable held only for the command that started the daemon.
    { value: 5, origin: file },
    { value: 9, origin: "flag" },
  ]);

  project.policy("run_max_duration = 0.2");
  await project.fails("run.timeout", ["run", "sleep", "60"]);
  project.policy("warm_volume_tll = 5");
  for (const args of [["run", "true"], ["gc"], ["status"], ["done"], ["doctor"]]) {
    const { message, next } = await project.fails("policy.invalid", args);
    assert.ok(message.includes(file) && next.includes("warm_volume_ttl"), message);
  }
  await project.ok(["__daemon", "--stop"]);
  await project.fails("policy.invalid", ["run", "true"]);
});

Deno.test("a long state path works, and a deleted state directory ends its daemon", async () => {
  await using project = await Project.create();
  const state = `${project.root}/${"long, é ".repeat(15)}`;
  assert.deepEqual(await project.json(["jobs", "--state-dir", state]), []);
  const { pid, address } = JSON.parse(Deno.readTextFileSync(`${state}/run/endpoint.json`));
  Deno.removeSync(state, { recursive: true });
  await waitFor("the daemon to exit", () => !isAlive(pid));
  assert.deepEqual([existsSync(state), existsSync(address.path)], [false, false]);
});

Deno.test("every mistake has its own code, its exit status and a next step", async () => {
  await using project = await Project.create({
    "bosn.toml": 'stack.a.image = "$BASE"\nstack.b.dockerfile = "Absent"\nstack.c.image = "Not An Image"',
    "broken/bosn.toml": '[stack.a]\nimage = "x"\nvolume.cache = {}',
    "file": "",
  });
  await project.fails("daemon.unreachable", ["attach", "j1-0"]);
  const cases: [code: string, exit: number, args: string[]][] = [
    ["parse.invalid", 2, ["run"]],
    ["parse.invalid", 2, ["gc", "--force"]],
    ["parse.invalid", 2, ["gc", "--app"]],
    ["parse.invalid", 2, ["gc", "--free", "lots"]],
    ["parse.invalid", 2, ["cancel"]],
    ["parse.invalid", 2, ["status", "extra"]],
    ["parse.invalid", 2, [":nope"]],
    ["policy.invalid", 1, ["gc", "--warm-volume-ttl", "soon"]],
    ["stack.ambiguous", 1, ["ensure"]],
    ["stack.unknown", 1, ["shell", "--stack", "z"]],
    ["dockerfile.missing", 1, ["ensure", "--stack", "b"]],
    ["image.not_found", 1, ["ensure", "--stack", "c"]],
    ["manifest.digest_failed", 1, ["tasks"]],
    ["manifest.invalid", 1, ["tasks", "--manifest", "broken"]],
    ["manifest.missing", 1, ["run", "--manifest", "absent.toml", "true"]],
    ["job.unknown", 1, ["cancel", "j9-0"]],
    ["state.unwritable", 1, ["jobs", "--state-dir", "file/state"]],
  ];
  for (const [code, exit, args] of cases) assert.equal((await project.fails(code, args)).exit, exit, args.join(" "));

  const { code, stdout, stderr } = await project.bosn(["run", "true"], { cwd: "broken" });
  assert.deepEqual({ code, stdout }, { code: 1, stdout: "" });
  assert.equal(
    stderr,
    `bosn: [manifest.invalid] ${
      project.path("broken/bosn.toml")
    }: stack.a.volume is not a known key.\nnext: Did you mean "volumes"?\n`,
  );
  assert.equal(await project.ok(["--version"]), `${VERSION}\n`);
  for (const args of [[], ["-h"], ["gc", "--help"], ["attach", "-h"]]) {
    assert.match(await project.ok(args), /Usage: bosn[^]*(Examples:|bosn help --all)/);
  }
});

Deno.test("people start, ask about, read and stop the daemon by those names", async () => {
  await using project = await Project.create();
  assert.equal((await project.json(["daemon", "status"])).running, false);
  const { pid } = await project.json(["daemon", "start"]);
  assert.equal(pid, project.endpoint.pid);
  assert.match(await project.ok(["daemon", "status"]), new RegExp(`is running: .*PID ${pid}`));
  const following = project.spawn(["daemon", "logs", "--follow"]);
  await following.prints(/\S/);
  using stranger = new Channel(await connect(project.endpoint.address));
  await stranger.send({ token: "0".repeat(64) });
  await following.prints(/refused a connection/);
  assert.equal((await project.json(["daemon", "logs", "--tail=1"])).lines.length, 1);
  assert.equal((await project.json(["daemon", "stop"])).pid, pid);
  assert.match(await project.ok(["daemon", "status"]), /No daemon is running/);
  await project.fails("parse.invalid", ["daemon", "restart"]);
});
