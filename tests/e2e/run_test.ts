import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { existsSync } from "node:fs";
import { testsSharing } from "../support/declare.ts";
import { BOSN, PLAIN_STACK, Project, waitFor } from "../support/project.ts";

const test = testsSharing(async (held) => ({ project: held.use(await Project.create()) }));

test("stdout and stderr are separate, and bosn adds nothing", async ({ project }) => {
  const { code, stdout, stderr } = await project.bosn(["run", "--", "sh", "-c", "echo out; echo err >&2; exit 42"]);
  assert.deepEqual({ code, stdout, stderr }, { code: 42, stdout: "out\n", stderr: "err\n" });
});

test("any bytes pass both ways, to the end of input", async ({ project }) => {
  const bytes = Uint8Array.from({ length: 5_000_000 }, (_, index) => (index * 7919) ^ (index >> 8));
  const { stdoutBytes, stderr } = await project.bosn(["run", "cat"], { stdin: bytes });
  // A failing deepEqual would use up the machine's memory in describing the difference.
  assert.ok(Buffer.from(stdoutBytes).equals(bytes), `${stdoutBytes.length} bytes came back. ${stderr}`);
});

test("arguments arrive exactly", async ({ project }) => {
  const args = ["", "--", "--json", "a b", "$(id)", "it's", 'say "x"', "line\nbreak", "é✓", "*", "\\"];
  assert.equal(await project.ok(["run", "--", "printf", "[%s]", ...args]), args.map((arg) => `[${arg}]`).join(""));
  assert.equal(await project.ok(["run", "echo", "--json", "--", "-h"]), "--json -- -h\n");
});

test("output is live, with --json too", async ({ project }) => {
  const running = await project.holdSandbox({}, ["--json"]);
  await running.type("answer\n");
  await running.prints(/answer/);
  assert.equal((await running.end()).stdout, "holding\nanswer\n");
});

test("a missing program gives the shell's 127", async ({ project }) => {
  const { code, stdout, stderr } = await project.bosn(["run", "no-such-program"]);
  assert.deepEqual({ code, stdout }, { code: 127, stdout: "" });
  assert.match(stderr, /no-such-program: not found/);
});

test("a reader that waits holds the command back, and loses nothing", async ({ project }) => {
  const writer = "touch began; head -c 50000000 /dev/zero; touch ended";
  const pipeline = project.spawn([
    "-c",
    `exec 3<&0; "$0" run -- sh -c "$1" </dev/null | { read _ <&3; wc -c; }`,
    BOSN,
    writer,
  ], { program: "sh" });
  await waitFor("the writer", () => existsSync(project.path("began")));
  // A command that moves as much runs to its end meanwhile.
  await project.ok(["-c", `"$0" run -- head -c 50000000 /dev/zero >/dev/null`, BOSN], { program: "sh" });
  assert.equal(existsSync(project.path("ended")), false);
  assert.equal((await pipeline.end()).stdout.trim(), "50000000");
});

test("a reader that leaves ends the command quietly", async ({ project }) => {
  const { stdout, stderr } = await project.bosn(["-c", `{ "$0" run -- yes forever; echo $? >&2; } | head -1`, BOSN], {
    program: "sh",
  });
  assert.deepEqual({ stdout, stderr }, { stdout: "forever\n", stderr: "141\n" });
  await waitFor("yes to end", async () => !/forever/.test(await project.processes()));
});

test("--result tells the command's exit code from bosn's", async ({ project }) => {
  const resultOf = async (...args: string[]) => {
    await project.bosn(["run", "--result", "result.json", ...args]);
    return JSON.parse(Deno.readTextFileSync(project.path("result.json")));
  };
  assert.deepEqual(await resultOf("true"), { ok: true, exit_code: 0, source: "command" });
  assert.deepEqual(await resultOf("sh", "-c", "exit 4"), { ok: false, exit_code: 4, source: "command" });
  assert.deepEqual(await resultOf("--stack", "nope", "true"), {
    ok: false,
    exit_code: 1,
    source: "bosn",
    code: "stack.unknown",
  });
  await project.fails("result.unwritable", ["run", "--result", "no/such/dir", "touch", "ran"]);
  assert.equal(existsSync(project.path("ran")), false);
});

const family = "sleep 7001 & setsid sleep 7002 & env -i sleep 7003 & (setsid sleep 7004 &); echo up; sleep 7005";
const familyIsGone = (project: Project) =>
  waitFor("its processes to end", async () => !/sleep 700/.test(await project.processes()));

/** Declares a test during which another command runs in the same sandbox, and must not be disturbed. */
function besideAnother(name: string, play: (setup: { project: Project }) => Promise<void>) {
  test(name, async ({ project }) => {
    const neighbour = await project.holdSandbox();
    await play({ project });
    await neighbour.type("still here\n");
    assert.equal((await neighbour.end()).stdout, "holding\nstill here\n");
  });
}

for (const signal of ["INT", "TERM"] as const) {
  besideAnother(`SIG${signal} goes to its process group`, async ({ project }) => {
    const child = `trap 'echo child; exit' ${signal}; echo up; while :; do sleep 1; done`;
    const running = project.spawn([
      "run",
      "--",
      "sh",
      "-c",
      `trap 'echo parent; exit 9' ${signal}; sh -c "$0"`,
      child,
    ]);
    await running.prints(/up/);
    running.kill(`SIG${signal}`);
    const { code, stdout } = await running.finished;
    assert.deepEqual({ code, stdout }, { code: 9, stdout: "up\nchild\nparent\n" });
  });
}

besideAnother("a signal gets past input that the command does not read", async ({ project }) => {
  const running = project.spawn(["run", "--", "sh", "-c", "echo up; exec sleep 7000"]);
  await running.prints(/up/);
  await running.stdin.write(new Uint8Array(1_000_000));
  running.stdin.write(new Uint8Array(50_000_000)).catch(() => {});
  running.kill("SIGTERM");
  assert.equal((await running.finished).code, 143);
});

besideAnother("kill -9 of the CLI takes the children too, and frees the lease", async ({ project }) => {
  const running = project.spawn(["run", "--", "sh", "-c", family]);
  await running.prints(/up/);
  running.kill("SIGKILL");
  await familyIsGone(project);
  await waitFor("its lease to end", async () => (await project.json(["status"])).leases.length === 1);
});

besideAnother("run_max_duration takes the children too", async ({ project }) => {
  const { exit } = await project.fails("run.timeout", [
    "run",
    "--run-max-duration",
    "0.5s",
    "--",
    "sh",
    "-c",
    family,
  ]);
  assert.equal(exit, 124);
  await familyIsGone(project);
});

test("what a finished command left in the background stays, and pkill inside does not take the sandbox down", async ({ project }) => {
  const neighbour = await project.holdSandbox();
  await project.sh("sleep 8000 >/dev/null 2>&1 & sleep 0.5");
  assert.match(await project.processes(), /sleep 8000/);
  await project.sh("killall sleep; kill 1; kill -INT 1");
  await neighbour.type("still here\n");
  assert.equal((await neighbour.end()).stdout, "holding\nstill here\n");
  assert.doesNotMatch(await project.processes(), /^Z/m);
});

Deno.test("a caller with a terminal gets one, which follows its size", async () => {
  await using project = await Project.create();
  const inTerminal = (line: string) =>
    project.spawn(["-qefc", `stty rows 31 cols 97; tty >tty; ${line}`, "/dev/null"], { program: "script" });
  const shell = inTerminal(`${BOSN} shell`);
  await shell.prints(/workspace [#$]/);
  await shell.type("stty size\n");
  await shell.prints(/31 97/);

  await project.ok(["-F", Deno.readTextFileSync(project.path("tty")).trim(), "rows", "40", "cols", "120"], {
    program: "stty",
  });
  await shell.type("until [ \"$(stty size)\" = '40 120' ]; do sleep 0.05; done; echo re''sized\n");
  await shell.prints(/resized/);
  await shell.type("sh -c \"echo sl''eeping; exec sleep 7000\"\n");
  await shell.prints(/sleeping/);
  await shell.type("\x03exit 3\n");
  await waitFor("the shell to exit", async () => shell.ended || void await shell.type("exit 3\n").catch(() => {}));
  assert.equal((await shell.finished).code, 3);

  const redirected = await inTerminal(`${BOSN} run -- sh -c 'test -t 1 || echo plain' >out`).finished;
  assert.equal(redirected.code, 0);
  assert.equal(Deno.readTextFileSync(project.path("out")), "plain\n");
  assert.equal((await inTerminal(`${BOSN} run -- stty size`).finished).stdout, "31 97\r\n");
});

Deno.test("tasks take quoted arguments, and share names with verbs as designed", async () => {
  await using project = await Project.create({
    "bosn.toml": `${PLAIN_STACK["bosn.toml"]}
task.show.cmd = """
printf '[%s]' first
"""
task.where.cmd = "pwd"
task.inputs.cmd = "echo the task"
task.status.cmd = "echo the task"
task.constructor.cmd = "echo built"`,
    "sub/file": "",
  });
  assert.equal(
    await project.ok(["show", "--", "a b", "", "; touch pwned", "--flag"]),
    "[first][a b][][; touch pwned][--flag]",
  );
  assert.equal(await project.ok(["where"], { cwd: "sub" }), "/workspace\n");
  assert.equal(await project.ok(["constructor"]), "built\n");
  assert.equal(await project.ok(["inputs"]), "the task\n");
  assert.match(await project.ok([":inputs"]), /digest +sha256:/);
  assert.match(await project.ok(["status"]), /^Disk /);
  assert.equal(await project.ok(["run", "--task", "status"]), "the task\n");
  assert.match((await project.fails("task.unknown", ["shwo"])).next, /"show"/);
  assert.match((await project.fails("task.unknown", ["doctorr"])).next, /"doctor"/);

  const { stacks, tasks } = await project.json(["tasks"]);
  assert.deepEqual([tasks.where.stack, tasks.where.cmd, tasks.where.readiness.state], ["default", "pwd", "ready"]);
  assert.match(stacks.default.content_digest, /^sha256:[0-9a-f]{64}$/);
});
