// These play Claude Code's part: they run the installed command in a shell, and its preamble before each command.
import assert from "node:assert/strict";
import { Project, waitFor } from "../support/project.ts";

const SESSION = "one session's id";

async function installed(project: Project) {
  const env = { CLAUDE_CONFIG_DIR: `${project.root}/claude`, CLAUDE_ENV_FILE: `${project.root}/env.sh` };
  const { path } = await project.json([":hook", "install"], { env });
  assert.equal(path, `${env.CLAUDE_CONFIG_DIR}/settings.json`);
  const { hooks } = JSON.parse(Deno.readTextFileSync(path));
  return {
    fire(event: string, fields = {}, extraEnv = {}) {
      const stdin = JSON.stringify({ hook_event_name: event, session_id: SESSION, cwd: project.workspace, ...fields });
      const options = { program: "/bin/sh", env: { ...env, ...extraEnv }, stdin };
      return project.ok(["-c", hooks[event][0].hooks[0].command], options);
    },
    async bash(line: string, options = {}) {
      const script = `${Deno.readTextFileSync(env.CLAUDE_ENV_FILE)}${line}`;
      return (await project.ok(["-c", script], { program: "/bin/sh", ...options })).trim();
    },
  };
}

Deno.test("a session's docker goes through the door, and direct once bosn fails", async () => {
  await using project = await Project.create({ "bosn.toml": "not [a manifest" });
  const claude = await installed(project);
  assert.equal(await claude.fire("SessionStart", { source: "startup" }), "");
  assert.equal(await claude.bash('echo "$BOSN_SESSION_ID/$BOSN_AGENT_ID"'), `${SESSION}/main`);
  assert.equal(await claude.fire("SubagentStart", { agent_id: "a1" }), "");

  await project.killDaemon();
  await claude.bash(`docker volume create ${project.family}`);
  assert.deepEqual(await project.owned("volume"), [project.family]);

  const { pid } = project.endpoint;
  Deno.kill(pid, "SIGSTOP");
  try {
    assert.equal(await claude.bash('echo "$DOCKER_HOST"'), project.engine.host);
    // The hook has answered while its `done` still waits for the frozen daemon.
    await claude.fire("SessionEnd", { reason: "logout", session_id: project.family });
    await project.ok(["-f", `:done.*${project.family}`], { program: "pgrep" });
  } finally {
    Deno.kill(pid, "SIGCONT");
  }
});

Deno.test("a subagent is told its id, and the end of a session ends its sandboxes", async () => {
  await using project = await Project.create({ "bosn.toml": 'image = "$BASE"\nisolation = "subagent"\n' });
  const claude = await installed(project);
  const { hookSpecificOutput, ...rest } = JSON.parse(await claude.fire("SubagentStart", { agent_id: "a1" }));
  assert.deepEqual([Object.keys(hookSpecificOutput), rest], [["hookEventName", "additionalContext"], {}]);
  assert.match(hookSpecificOutput.additionalContext, /bosn run --agent a1 --/);

  await project.sh("true", { env: { BOSN_SESSION_ID: "another", BOSN_AGENT_ID: "main" } });
  const others = await project.owned("container");
  await project.ok(["run", "--agent", "a1", "--", "true"], { env: { BOSN_SESSION_ID: SESSION } });
  assert.equal((await project.owned("container")).length, 2);
  await claude.fire("SessionEnd", { reason: "prompt_input_exit" });
  await waitFor("the session's sandbox to go", async () => (await project.owned("container")).length === 1);
  assert.deepEqual(await project.owned("container"), others);
});

Deno.test("whatever goes wrong, the hook does not block", async () => {
  await using project = await Project.create({});
  const claude = await installed(project);
  const broken = { BOSN_STATE_DIR: "/dev/null/state" };
  assert.match(JSON.parse(await claude.fire("SessionStart", {}, broken)).systemMessage, /go direct/);
  assert.equal(await claude.bash('echo "$DOCKER_HOST"', { env: broken }), project.engine.host);
  const permission = JSON.stringify({ hook_event_name: "PreToolUse", session_id: "s", tool_name: "Bash" });
  for (const stdin of ["", "[", permission]) assert.equal(await project.ok([":hook"], { stdin }), "");
  assert.equal((await project.bosn([":hook", "instal"])).code, 1);

  const { command } = await project.json(["hook", "install", "--project"]);
  assert.equal(command, "bosn :hook || true");
  await project.ok(["-c", command], { program: "/bin/sh", env: { PATH: project.workspace } });
});

Deno.test("the settings file keeps its content, its mode and its link", async () => {
  const original = '{\n\t"model": "x",\n\t"hooks": {\n\t\t"Stop": []\n\t}\n}\n';
  await using project = await Project.create({ "dotfiles/settings.json": original, "bad.json": '{"key": sesame' });
  const file = project.path("dotfiles/settings.json");
  Deno.chmodSync(file, 0o640);
  Deno.symlinkSync("dotfiles/settings.json", project.path("link.json"));
  const edit = async (action: string) => (await project.json(["hook", action, "--settings", "link.json"])).changed;
  assert.deepEqual([await edit("install"), await edit("install")], [true, false]);
  assert.match(Deno.readTextFileSync(file), /SessionStart/);
  assert.equal(await edit("remove"), true);
  assert.deepEqual([Deno.readTextFileSync(file), Deno.statSync(file).mode! & 0o777], [original, 0o640]);
  assert.ok(Deno.lstatSync(project.path("link.json")).isSymlink);

  const { message } = await project.fails("hook.settings_invalid", ["hook", "install", "--settings", "bad.json"]);
  assert.doesNotMatch(message, /sesame/);
  assert.equal(Deno.readTextFileSync(project.path("bad.json")), '{"key": sesame');
});
