import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { resolveScope } from "../../src/store/scope/scope.ts";
import { scopeName } from "../../src/store/scope/scope_name.ts";
import { Project } from "../support/project.ts";

const manifest = (keys: string) => ({
  "bosn.toml": `image = "$BASE"\nvolumes.cache.scope = "stack"\n${keys}\n`,
  "src/file": "main\n",
});

Deno.test("each worktree has a sandbox that can be listed, reached from anywhere, stopped and reclaimed", async () => {
  await using project = await Project.create(
    manifest(
      '[inside]\nimage_setup = "touch /harness"\nenv_passthrough = "KEY"\nmounts.home = { source = "src", destination = "/agent" }',
    ),
  );
  await project.addWorktrees("second");
  await project.sh("echo main >/layer; echo main >/bosn/cache/file");
  const second = await project.json(["up"], { cwd: "../second" });
  assert.match(`${second.scope} ${second.name} ${second.state}`, /^sb-[0-9a-f]{12} [a-z]+-[a-z]+ running$/);
  assert.equal(
    await project.sh("cat /layer /bosn/cache/file 2>/dev/null; echo $BOSN_INSIDE", { cwd: "../second" }),
    "1",
  );

  const probe = ["sh", "-c", "ls -d /harness /agent /layer 2>/dev/null; echo [$KEY]"];
  assert.equal(await project.ok(["run", "--inside", ...probe], { env: { KEY: "k" } }), "/agent\n/harness\n[k]\n");
  assert.equal(await project.ok(["run", ...probe], { env: { KEY: "k" } }), "/layer\n[]\n");
  const { sandboxes } = await project.json(["ls"]);
  assert.deepEqual(
    sandboxes.map(({ state, isolation, worktree }) => [state, isolation, worktree]),
    [project.workspace, project.workspace, project.path("../second")].map((path) => ["running", "worktree", path]),
  );
  assert.match(
    await project.ok(["ls"]),
    new RegExp(`SANDBOX +WORKTREE +STACK +STATE[^]*${second.name} .* running`),
  );

  const { scope: main } = await project.json(["status"]);
  assert.deepEqual([main.state, main.image, main.mounts], ["running", project.engine.baseImage, [{
    source: project.workspace,
    destination: "/workspace",
    readonly: false,
  }]]);
  const elsewhere = { cwd: ".." };
  const command = await project.holdSandbox(elsewhere, ["--scope", main.scope]);
  await project.fails("sandbox.busy", ["down"]);
  await command.end();
  assert.equal((await project.json(["--scope", main.scope, "down"], elsewhere)).state, "stopped");
  assert.equal(
    await project.ok(["run", "--scope", main.scope, "cat", "/layer", "/bosn/cache/file"], elsewhere),
    "main\nmain\n",
  );
  await project.fails("scope.unknown", ["up", "--scope", "no-such"]);

  await project.git("worktree", "remove", "../second");
  await project.ok(["gc", "--apply"]);
  assert.equal((await project.json(["ls"])).sandboxes.length, 2);
  await project.ok(["down", "--inside"]);
  await project.ok(["gc", "--all", "--apply"]);
  assert.deepEqual([(await project.json(["ls"])).sandboxes.map(({ scope }) => scope), await project.owned("image")], [[
    main.scope,
  ], []]);
});

Deno.test("sessions and subagents get their own sandboxes, share the worktree's caches, and end one by one", async () => {
  await using project = await Project.create(manifest('isolation = "subagent"\nsetup = "echo ran >>setups"'));
  const host = (flags: string[], env = {}) =>
    project.bosn(["run", ...flags, "sh", "-c", "echo x >>/bosn/cache/runs; hostname"], { env });
  const [agent, sameByEnv, sameByHarness, session, otherSession, bare] = await Promise.all([
    host(["--session=s1", "--agent=a1"], { BOSN_SESSION_ID: "overridden" }),
    host([], { BOSN_SESSION_ID: "s1", BOSN_AGENT_ID: "a1", CLAUDE_CODE_SESSION_ID: "overridden" }),
    host([], { CODEX_SESSION_ID: "s1", CODEX_THREAD_ID: "a1" }),
    host([], { CLAUDE_CODE_SESSION_ID: "s1" }),
    host(["--session=s2"]),
    host([]),
  ]);
  assert.deepEqual([sameByEnv.stdout, sameByHarness.stdout], [agent.stdout, agent.stdout]);
  assert.equal(new Set([agent, session, otherSession, bare].map(({ stdout }) => stdout)).size, 4);
  assert.doesNotMatch(agent.stderr, /warning/);
  assert.match(session.stderr, /warning: there is no agent id, so isolation is "session"/);
  assert.match(bare.stderr, /warning: there is no session id, so isolation is "worktree"/);
  assert.equal(Deno.readTextFileSync(project.path("setups")), "ran\n");

  const { scope } = await project.json(["doctor"], { env: { CLAUDE_CODE_SESSION_ID: "s1" } });
  assert.deepEqual([scope.isolation, scope.degraded], ["session", true]);
  assert.match(scope.reason, /session id from CLAUDE_CODE_SESSION_ID/);
  await project.ok(["done", "--session", "s1"], { cwd: ".." });
  assert.deepEqual((await project.json(["ls"])).sandboxes.map(({ session }) => `${session}`).sort(), ["null", "s2"]);
  assert.equal(await project.sh("wc -l </bosn/cache/runs"), "6");

  const keyOf = (id: string) =>
    resolveScope(
      project.workspace,
      { isolation: "session", onMissingId: "fail" },
      { session: { id, origin: "" } },
      false,
      (directory) => ({ id: directory, directory }),
    ).scope.key;
  let twin = 0;
  while (scopeName(keyOf(`${twin}`)) !== scopeName(keyOf("s2"))) twin++;
  await project.ok(["up", `--session=${twin}`]);
  const { message } = await project.fails("scope.ambiguous", ["down", "--scope", scopeName(keyOf("s2"))]);
  assert.ok(message.includes(keyOf("s2")) && message.includes(keyOf(`${twin}`)));
  project.append("bosn.toml", 'on_missing_id = "fail"');
  await project.fails("scope.missing_id", ["run", "--session=s1", "true"]);
});

Deno.test("under repo isolation one sandbox shows each caller its own worktree", async () => {
  await using project = await Project.create(
    manifest('isolation = "repo"\nsetup = "pwd >>setups"\ntask.show.cmd = "cat src/file"'),
  );
  await project.addWorktrees("one");
  project.write({ "src/file": "one\n" }, "../one");
  assert.equal(
    await project.sh("echo shared >/bosn/cache/file; pwd; cat file", { cwd: "../one/src" }),
    `${project.path("../one/src")}\none`,
  );
  const host = await project.sh("hostname", { cwd: "../one" });
  assert.equal(await project.sh("hostname; pwd; cat src/file"), `${host}\n/workspace\nmain`);
  assert.equal(await project.ok(["show"], { cwd: "../one" }), "one\n");

  await project.git("worktree", "add", "-q", "../two");
  assert.equal(await project.sh("pwd; cat /bosn/cache/file", { cwd: "../two" }), `${project.path("../two")}\nshared`);
  const setups = [".", "../one", "../two"].map((worktree) =>
    Deno.readTextFileSync(project.path(`${worktree}/setups`)).trim()
  );
  assert.deepEqual(setups, ["/workspace", project.path("../one"), project.path("../two")]);
  const rolled = await project.sh("hostname");
  await project.git("worktree", "remove", "--force", "../one");
  await project.ok(["gc", "--apply"]);
  assert.equal(await project.sh("hostname", { cwd: "../two" }), rolled);
  assert.deepEqual((await project.json(["ls"])).sandboxes.map(({ isolation, worktree }) => [isolation, worktree]), [[
    "repo",
    project.workspace,
  ]]);
  await project.ok(["down"]);
  assert.equal(await project.sh("cat /bosn/cache/file", { cwd: "../two" }), "shared");
});

Deno.test("inside a sandbox, bosn runs the command directly", async () => {
  await using project = await Project.create(manifest('task.where.cmd = "pwd; echo"'));
  const inside = { env: { BOSN_INSIDE: "1", DOCKER_HOST: "unix:///nowhere" }, cwd: "src" };
  const { code, stdout } = await project.bosn(["run", "sh", "-c", "cat - file; exit 7"], { ...inside, stdin: "in\n" });
  assert.deepEqual({ code, stdout }, { code: 7, stdout: "in\nmain\n" });
  assert.equal(await project.ok(["where", "--", "a  b"], inside), `${project.workspace}\na  b\n`);
  assert.equal((await project.bosn(["run", "no-such-program"], inside)).code, 127);
  assert.equal(existsSync(project.state), false);
});
