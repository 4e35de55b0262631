// scan, clean, adopt --compose and enable, on an engine that bosn has never seen.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { dirname } from "node:path";
import { DAY } from "../../src/base/clock.ts";
import { run } from "../../tools/engine/run.ts";
import { composeFile, loseDatabase, rowsIn, SQUEEZE } from "../support/database.ts";
import { testIf } from "../support/declare.ts";
import { contents } from "../support/door.ts";
import { dockerOnly, ENGINE_KINDS, startPrivateEngine, startQuickEngine } from "../support/engine.ts";
import { litter, LITTER_FILES } from "../support/litter.ts";
import { Project } from "../support/project.ts";

// With LITTER=20 this is the trial of docs/performance.md.
const WORKTREES = Number(Deno.env.get("LITTER") ?? 4);

for (const kind of ENGINE_KINDS) {
  const conditions = { notOnPodman: "Compose is not tested there", isRepeat: kind !== ENGINE_KINDS[0] };
  testIf(conditions, `a littered engine (engine: ${kind})`, async () => {
    await using engine = await startPrivateEngine({ kind, diskBytes: 1500e6 });
    await using project = await Project.create(LITTER_FILES, { engine });
    const names = Array.from({ length: WORKTREES }, (_, n) => `tree${n}`);
    const [live, deleted] = [names.slice(0, WORKTREES / 4), names.slice(WORKTREES / 4)];
    await project.addWorktrees(...names);
    project.write(LITTER_FILES, "../disk/away");
    const make = (some: string[]) => litter(engine, project.env, some.map((name) => project.path(`../${name}`)));
    await make([...live, "disk/away"]);
    await project.docker("run", "--name=db", "-v", "/var/lib/db", engine.baseImage, "touch", "/var/lib/db/rows");
    const [staying, before] = [await contents(engine), await engine.usedBytes()];
    await make(deleted);
    await project.docker("network", "create", "unused");
    for (const name of [...deleted, "disk/away"]) Deno.removeSync(project.path(`../${name}`), { recursive: true });
    const littered = await engine.usedBytes();

    const timed = (work: () => Promise<unknown>) =>
      ((at) => work().then(() => performance.now() - at))(performance.now());
    const scan = await project.json(["scan"]);
    const states = Object.fromEntries(scan.groups.map(({ name, directory_state }) => [name, directory_state]));
    assert.deepEqual([states[live[0]], states[deleted[0]], states.away], ["present", "gone", "unknown"]);
    assert.ok(Math.abs(scan.total_bytes - littered) < 0.15 * littered, `${scan.total_bytes} of ${littered}`);
    const screen = await project.ok(["scan"]);
    assert.ok(screen.split("\n").length <= 25 && screen.split("\n").every((line) => line.length <= 80), screen);
    const plan = await project.ok(["clean", "--orphans"]);
    assert.match(plan, /dry run/);
    assert.equal(existsSync(project.state), false);
    const times = [await timed(() => project.ok(["scan"])), await timed(() => project.docker("system", "df", "-v"))];

    const outcome = await project.ok(["clean", "--orphans", "--apply"]);
    const back = (littered - await engine.usedBytes()) / (littered - before);
    if (Deno.env.get("SHOW_FIGURES")) {
      // deno-lint-ignore no-console
      console.log(screen, plan, outcome, { scan: scan.total_bytes / littered, back, times });
    }
    assert.ok(back >= 0.9, `${back} came back`);
    const { archives } = await project.json(["trash"]);
    assert.equal(archives.filter(({ kind }) => kind === "volume").length, 2 * deleted.length);
    await project.ok(["trash", "empty"]);
    await project.ok(["gc", "--apply"]);
    assert.deepEqual(await contents(engine), staying);

    await project.docker("run", "-d", "--init", "--name=runs", engine.baseImage, "sleep", "600");
    const { removed, skipped } = await project.json(["clean", "runs", "db", "--apply"]);
    assert.deepEqual([removed.map(({ kind }) => kind), skipped], [["container", "volume"], [{
      name: "runs",
      reason: "it runs",
    }]]);
    await project.fails("object.unknown", ["clean", "nothing"]);

    // A volume with a fixed name is the main checkout's too, whoever made it.
    const label = "--label=com.docker.compose.project";
    await project.docker("volume", "create", `${label}=gone`, "rows");
    await project.docker(
      "create",
      `${label}=gone`,
      `${label}.working_dir=${project.path("../gone")}`,
      engine.baseImage,
      "true",
    );
    assert.match(await project.ok(["clean", "--orphans"]), /Skipped rows: every checkout/);
  });
}

Deno.test(dockerOnly("Compose is not tested there", "a running project is adopted as it is", async () => {
  await using engine = await startQuickEngine();
  await using project = await Project.create({ "compose.yaml": composeFile() }, { engine });
  await project.addWorktrees("tree");
  const plain = (cwd: string, ...args: string[]) => project.ok(["compose", ...args], { cwd, program: "docker" });
  for (const cwd of [".", "../tree"]) await plain(cwd, "up", "-d");
  await plain("../tree", "exec", "-T", "db", "sh", "-c", "echo row >/data/rows");
  const started = () => project.docker("inspect", "--format={{.State.StartedAt}}", "app-db-1");
  const before = await started();
  assert.match(await project.ok(["ls"]), /running +not bosn's[^]*bosn adopt --compose/);

  assert.deepEqual((await project.json(["adopt", "--compose"])).adopted, ["app-db-1", "app_data"]);
  assert.equal(await started(), before);
  project.policy(`free_space_floor = 0\nadopt_under = ["${project.root}"]`);
  await project.ok(["gc"]);
  await project.age(100 * DAY);
  await project.ok(SQUEEZE);
  await loseDatabase(project);
  await project.ok(["gc"]);
  await project.age(100 * DAY);
  await project.ok(SQUEEZE);
  assert.equal(await rowsIn(project, "tree_data"), "row");
  assert.match(await project.ok(["done"], { cwd: "../tree" }), /To undo: bosn restore tree_data/);
  assert.deepEqual((await contents(engine)).containers, ["app-db-1"]);
  assert.match(await project.ok(["done", "--data"]), /To undo: bosn restore app-db-1 app_data/);
}));

Deno.test("disable undoes exactly what enable changed", async () => {
  await using project = await Project.create({
    "home/.bashrc": "alias a=b",
    "home/.claude/settings.json": '{\n  "theme": "dark"\n}\n',
    "bin/systemctl": "#!/bin/sh\n",
  });
  Deno.chmodSync(project.path("bin/systemctl"), 0o755);
  const HOME = project.path("home");
  const env = {
    HOME,
    SHELL: "/bin/bash",
    BOSN_SHIM_DIR: "",
    CLAUDE_CONFIG_DIR: "",
    XDG_CONFIG_HOME: "",
    DENO_DIR: JSON.parse((await run(Deno.execPath(), ["info", "--json"])).stdout).denoDir,
    PATH: `${project.path("bin")}:${project.env.PATH}`,
  };
  const snapshot = async () =>
    (await run("sh", ["-c", "find . -printf '%p %m\\n' | sort; cat .bashrc .claude/*"], { cwd: HOME })).stdout;
  const before = await snapshot();
  assert.match(await project.ok(["enable", "--dry-run"], { env }), /hook +would change/);
  assert.equal(await snapshot(), before);

  const policy = Deno.readTextFileSync(project.env.BOSN_CONFIG);
  const { parts } = await project.json(["enable", "--isolate"], { env });
  assert.match(await project.ok(["status", "--json"], { env }), /"compose_isolation":[^,]*"always"/);
  assert.deepEqual(parts.map(({ name, result }) => `${name} ${result}`), [
    "launcher changed",
    "shims changed",
    "path changed",
    "hook changed",
    "isolation changed",
  ]);
  assert.equal(
    await project.ok(["-c", ". ~/.bashrc; command -v docker"], { env, program: "bash" }),
    `${HOME}/.bosn/shims/docker\n`,
  );
  await project.ok(["enable"], { env });
  await project.ok(["disable"], { env });
  assert.deepEqual([await snapshot(), Deno.readTextFileSync(project.env.BOSN_CONFIG)], [before, policy]);

  await project.ok(["hook", "install"], { env });
  const withHook = await snapshot();
  await project.ok(["enable"], { env });
  await project.ok(["disable"], { env });
  assert.equal(await snapshot(), withHook);
});

Deno.test("enable makes the files that a new user does not have, and disable takes them away", async () => {
  await using project = await Project.create({ "bin/systemctl": "#!/bin/sh\necho No bus >&2; exit 1\n" });
  Deno.chmodSync(project.path("bin/systemctl"), 0o755);
  const HOME = project.path("home");
  Deno.mkdirSync(HOME);
  const unset = ["BOSN_CONFIG", "BOSN_SHIM_DIR", "CLAUDE_CONFIG_DIR", "XDG_CONFIG_HOME", "ZDOTDIR"];
  const base = {
    ...Object.fromEntries(unset.map((name) => [name, ""])),
    HOME,
    DENO_DIR: JSON.parse((await run(Deno.execPath(), ["info", "--json"])).stdout).denoDir,
    PATH: `${project.path("bin")}:${dirname(Deno.execPath())}:/usr/bin:/bin`,
  };
  const profiles = { bash: ".bashrc", zsh: ".zshrc", fish: ".config/fish/conf.d/bosn.fish", dash: ".profile" };
  for (const [shell, profile] of Object.entries(profiles)) {
    const env = { ...base, SHELL: `/bin/${shell}` };
    const text = await project.ok(["enable", "--isolate"], { env });
    assert.match(text, /No bus\n[^]*`crontab -e`:\n\*\/5 .+ >\/dev\/null\n/);
    assert.match(Deno.readTextFileSync(`${HOME}/${profile}`), /\.bosn\/shims/);
    assert.match(Deno.readTextFileSync(`${HOME}/.config/bosn/config.toml`), /^compose_isolation = "always"/);
    await project.ok(["disable"], { env });
    assert.deepEqual([...Deno.readDirSync(HOME)], []);
  }
});
