import assert from "node:assert/strict";
import { encode, shellWord } from "../../src/base/text.ts";
import { namesIn } from "../../src/base/platform/files.ts";
import { statePaths } from "../../src/base/platform/state_paths.ts";
import { HELD_DOORS } from "../../src/store/registry/doors.ts";
import { Registry } from "../../src/store/registry/registry.ts";
import { run } from "../../tools/engine/run.ts";
import { waitFor } from "../../tools/engine/wait_for.ts";
import { addRow, composeFile, READ } from "../support/database.ts";
import { composeTests } from "../support/declare.ts";
import { contents, door } from "../support/door.ts";
import { engineForThisFile, startQuickEngine } from "../support/engine.ts";
import { BOSN, type Project } from "../support/project.ts";
import { ageFiles, installShimsFor, installZsh } from "../support/shims.ts";

// With the shims, the hook or `wrap` on, Docker works whenever it would without them, and on the same objects.
const firstEngine = engineForThisFile({}, installZsh);

function test(name: string, files: Record<string, string>, play: (project: Project, sh: Shell) => Promise<void>) {
  composeTests(firstEngine)(name, files, async (project) => {
    const { env } = await installShimsFor(project);
    await play(
      project,
      (line, cwd = ".") =>
        project.bosn(["-c", line], { program: "bash", env: { ...env, BOSN, BASE: project.engine.baseImage }, cwd }),
    );
  });
}

type Shell = (line: string, cwd?: string) => Promise<{ code: number; stdout: string; stderr: string }>;

async function expectOutput(result: ReturnType<Shell>, expected: string) {
  const { code, stdout, stderr } = await result;
  assert.deepEqual({ code, stdout: stdout.trim() }, { code: 0, stdout: expected }, stderr);
  return stderr;
}

const APP = { "compose.yaml": composeFile() };
const ISOLATED = { "compose.yaml": composeFile("shop"), "bosn.toml": '[compose]\nisolation = "always"' };
/** Deno cannot start with so little address space, and Docker's CLI can. */
const WITHOUT_DENO = "ulimit -v 4000000;";

test("the usual calls start no Deno, and a change of their files is seen", ISOLATED, async (project, sh) => {
  await project.addWorktrees("tree");
  await ageFiles(project);
  const calls =
    "docker compose up -d --quiet-pull 2>/dev/null; docker compose exec -T db echo in; docker ps -q | wc -l";
  await expectOutput(sh(calls, "../tree"), "in\n1");
  assert.equal(await expectOutput(sh(`${WITHOUT_DENO} ${calls}`, "../tree"), "in\n1"), "");
  project.write({ "compose.yaml": composeFile("store") }, "../tree");
  await sh(calls, "../tree");
  assert.match(await project.docker("ps", "--format={{.Names}}"), /^store-\w{8}-db-1\nshop-\w{8}-db-1$/);
});

for (const swap of ["mv other.env .env", "cp -p other.env .env", "ln -sf other.env .env"]) {
  const files = { ...APP, ".env": "COMPOSE_PROJECT_NAME=\n", "other.env": "COMPOSE_PROJECT_NAME=scratch\n" };
  test(`after \`${swap}\`, a call reaches the project that the older file names`, files, async (project, sh) => {
    await ageFiles(project);
    await sh("touch -d '-2 hours' other.env; docker compose ps; docker compose ps");
    await expectOutput(sh(`${WITHOUT_DENO} docker compose ps -q 2>&1`), "");
    // The refusal to use the ticket shows in the attempt to start bosn.
    assert.match((await sh(`${swap}; ${WITHOUT_DENO} docker compose ps`)).stderr, /cannot start here/);
  });
}

test("an open bash still finds Docker after disable", {}, async (project) => {
  const HOME = `${project.root}/home`;
  project.write({ ".profile": "" }, "../home");
  const env = {
    HOME,
    BOSN,
    SHELL: "/bin/bash",
    BOSN_SHIM_DIR: "",
    XDG_RUNTIME_DIR: HOME,
    DBUS_SESSION_BUS_ADDRESS: "",
  };
  const line = '"$BOSN" enable; . ~/.profile; docker ps && hash -t docker && "$BOSN" disable && docker ps';
  assert.match(await project.ok(["-c", line], { program: "bash", env }), /shims\/docker\n/);
});

const FAULTS = {
  "a typo in the policy": 'echo "warm_volume_tl = 1" >"$BOSN_CONFIG"; "$BOSN" daemon stop >/dev/null;',
  "a damaged database": '"$BOSN" daemon stop >/dev/null; yes | head -c 9999 >"$BOSN_STATE_DIR/bosn.sqlite3";',
  "a frozen daemon": 'pid=$(jq_pid); trap "kill -CONT $pid" EXIT; kill -STOP $pid;'
    .replace("jq_pid", `sed 's/.*"pid":\\([0-9]*\\).*/\\1/' "$BOSN_STATE_DIR/run/endpoint.json"`),
  "too little memory for Deno": `"$BOSN" daemon stop >/dev/null; ${WITHOUT_DENO}`,
  "a read-only state directory":
    `"$BOSN" daemon stop >/dev/null; docker() { unshare -m sh -c 'mount -o bind,ro "$0" "$0"; exec docker "$@"' "$BOSN_STATE_DIR" "$@"; };`,
};
for (const [fault, line] of Object.entries(FAULTS)) {
  test(
    `with ${fault}, Docker runs the call, but cannot reach the main checkout from a worktree`,
    ISOLATED,
    async (project, sh) => {
      await project.addWorktrees("tree");
      await ageFiles(project);
      for (const cwd of [".", "../tree"]) {
        await expectOutput(sh("docker compose up -d 2>/dev/null; docker ps -q >/dev/null", cwd), "");
      }
      const { stdout, stderr } = await sh(`${line} docker run --rm --network none $BASE echo ran; cd ../tree
      docker compose ps --format '{{.Name}}'; docker compose down -v; echo $?`);
      assert.match(stdout, /^ran\nshop-\w{8}-db-1\n1\n$/, stderr);
      assert.match(
        stderr,
        /^bosn: .*straight to Docker.*\nbosn: .*straight to Docker.*\nbosn: \[docker\.unserved\].*\n(next: .*\n)?$/,
      );
      assert.equal((await contents(project.engine)).containers.length, 2);
    },
  );
  if (!/frozen|memory/.test(fault)) continue;
  test(
    `with ${fault}, a worktree is protected when it is named by -f, and after it has moved`,
    ISOLATED,
    async (project, sh) => {
      await project.addWorktrees("tree");
      for (const cwd of [".", "../tree"]) await expectOutput(sh("docker compose up -d 2>/dev/null", cwd), "");
      const calls = `docker compose -f ../tree/compose.yaml down -v; echo $?
      git worktree move ../tree ../moved; cd ../moved; docker compose down -v; echo $?`;
      await expectOutput(sh(`${line} ${calls}`), "1\n1");
      assert.equal((await contents(project.engine)).containers.length, 2);
    },
  );
}

test("Docker works in a directory that is deleted or is not UTF-8, and with such an argument", {}, async (_, sh) => {
  await expectOutput(sh("mkdir gone; cd gone; rmdir ../gone; docker ps -q"), "");
  await expectOutput(sh("mkdir $'\\xff'; cd $'\\xff'; docker ps -q"), "");
  await expectOutput(sh("A=$'\\xff' docker run --rm --network none $BASE true $'\\xff'"), "");
});

test("with the state directory's disk full, Docker, scan and clean work", {}, async (project, sh) => {
  await project.docker("volume", "create");
  const full = `mount -t tmpfs -o size=16m tmpfs "$BOSN_STATE_DIR"; docker volume create old; "$BOSN" daemon stop
    rm -f "$BOSN_STATE_DIR/bosn.ballast"; cat /dev/zero >"$BOSN_STATE_DIR/filler" 2>/dev/null; set -e
    docker run --rm --network none $BASE true; "$BOSN" scan; "$BOSN" clean old --no-trash --apply; "$BOSN" daemon stop`;
  const { code, stdout, stderr } = await sh(`mkdir -p "$BOSN_STATE_DIR"; unshare -m bash -c ${shellWord(full)}`);
  assert.equal(code, 0, stdout + stderr);
  assert.ok(!await project.exists("volume", "old"));
});

test("a call for another engine goes straight there, also under wrap", {}, async (project, sh) => {
  await using staging = await startQuickEngine();
  for (const engine of [project.engine, staging]) {
    await engine.docker(["create", "--name=web", engine.baseImage, "true"]);
  }
  await staging.docker(["volume", "create", "staged"]);
  const contexts = `docker context create local --docker host=$DOCKER_HOST; unset DOCKER_HOST
    docker context create staging --docker host=${staging.host}; docker context use local; docker ps`;
  const calls = `DOCKER_HOST=${staging.host} docker volume ls -q; DOCKER_CONTEXT=staging docker volume ls -q
    docker --context staging volume ls -q; docker --context local volume create counted`;
  const said = await expectOutput(sh(`{ ${contexts}; } >/dev/null 2>&1; ${calls}`), "staged\nstaged\nstaged\ncounted");
  assert.equal(said, "");
  assert.deepEqual(await project.owned("volume"), ["counted"]);
  assert.doesNotMatch((await sh("DOCKER_HOST=ssh://nobody@127.0.0.1:1 docker ps")).stderr, /bosn/);

  await ageFiles(project);
  await expectOutput(
    sh(
      `unset DOCKER_HOST; "$BOSN" wrap -- sh -c 'docker ps -q; docker context use staging >/dev/null && docker rm -f web'`,
    ),
    "web",
  );
  assert.deepEqual((await contents(staging)).containers, []);
  assert.deepEqual((await contents(project.engine)).containers, ["web"]);
});

test("under wrap, a login zsh that reorders PATH reaches the project that it is in", {
  "a/app/compose.yaml": composeFile(),
  "b/app/compose.yaml": composeFile(),
  "other/compose.yaml": composeFile(),
}, async (project, sh) => {
  const real = `${project.env.DOCKER_CONFIG}/bin`;
  project.write({ ".zprofile": `PATH=${real}:/usr/bin:/bin:$PATH` });
  for (const cwd of ["a/app", "b/app", "other"]) await addRow(project, cwd, { cwd });
  const wrap = (line: string) => sh(`ZDOTDIR=${project.workspace} "$BOSN" wrap -- zsh -lc ${shellWord(line)}`, "b/app");
  await expectOutput(
    wrap("docker compose exec -T db cat /data/rows; cd ../../other; docker compose down -v --remove-orphans"),
    "b/app",
  );
  assert.match((await wrap(`${real}/docker compose down -v`)).stderr, /compose\.ambiguous/);
  assert.match((await contents(project.engine)).containers.join(), /^(app-(\w{8}-)?db-1,?){2}$/);
});

test("a worktree whose file is indented does not take the main checkout's database down", {
  ...ISOLATED,
  "compose.yaml": composeFile("shop").replace(/^/gm, "  "),
}, async (project, sh) => {
  await project.addWorktrees("tree");
  await addRow(project, "main");
  await sh("docker compose down -v", "../tree");
  assert.equal(await door(project, ["compose", "exec", "-T", "db", ...READ]), "main");
});

test("an error answer to a build passes as it came", {}, async (project, sh) => {
  project.write({ "context/Dockerfile": "NONSENSE x" });
  const post = "tar -c -C context . | curl -si --unix-socket ${DOCKER_HOST#unix://} --data-binary @- http://d/build";
  const { stdout } = await sh(`"$BOSN" wrap -- sh -c ${shellWord(post)}`);
  assert.match(stdout, /^HTTP\/1\.1 400 .*content-length: .*parse error/si);
  assert.doesNotMatch(stdout, /chunked/);
});

for (const call of ["docker events", "docker system prune"]) {
  test(`killing the shim of \`${call}\` ends Docker, and frees the pipe`, {}, async (project) => {
    await door(project, "volume create first");
    const running = project.spawn(
      [...call.split(" ").slice(1), ...call.endsWith("events") ? ["--since=1h"] : []],
      await installShimsFor(project),
    );
    await running.prints(/first|Are you sure/);
    running.kill("SIGKILL");
    await waitFor(
      "Docker to end",
      async () => (await run("pgrep", ["-f", `${project.root}.*${call}`], { check: false })).code === 1,
    );
    await running.end();
  });
}

test("half a create that is left open holds up no done", {}, async (project) => {
  const path = (await project.ok(["wrap", "--", "printenv", "DOCKER_HOST"])).trim().replace("unix://", "");
  using half = await Deno.connect({ transport: "unix", path });
  await half.write(encode("POST /containers/create HTTP/1.1\r\nContent-Length: 99\r\n\r\n{"));
  await door(project, "volume ls");
  // Waiting for that create would take 30 s, and the time limit ends `done` before.
  await project.ok(["20", BOSN, "done"], { program: "timeout" });
});

test("in another PID namespace, wrap --done keeps its door while it runs", {}, async (project) => {
  await project.ok(["daemon", "start"]);
  const inside = "docker volume create temporary; read _; docker volume ls -q";
  const wrap = project.spawn(["-pf", "--mount-proc", BOSN, "wrap", "--done", "--", "sh", "-c", inside], {
    program: "unshare",
  });
  await wrap.prints(/temporary/);
  await project.ok(["gc", "--apply"]);
  {
    using registry = Registry.openForReading(statePaths({ os: "linux" }, project.state));
    assert.deepEqual(registry.get(HELD_DOORS).flatMap(({ holders }) => holders), []);
  }
  await wrap.type("\n");
  assert.equal((await wrap.end()).stdout, "temporary\ntemporary\n");
  assert.deepEqual(await project.owned("volume"), []);
});

test(
  "login shells find the shims, and disable undoes every shell's line without the state directory",
  APP,
  async (project) => {
    const HOME = `${project.root}/home`;
    const files = { ".bashrc": "return\n", ".profile": "A=1", ".zshrc": "B=2\r\n" };
    project.write(files, "../home");
    const env = (SHELL: string) => ({
      env: { HOME, SHELL, BOSN_SHIM_DIR: "", XDG_CONFIG_HOME: "", XDG_RUNTIME_DIR: HOME, DBUS_SESSION_BUS_ADDRESS: "" },
    });
    for (const shell of ["bash", "zsh"]) await project.ok(["enable"], env(`/bin/${shell}`));
    for (const program of ["bash", "zsh"]) {
      assert.equal(
        await project.ok(["-lc", "command -v docker"], { ...env(program), program }),
        `${HOME}/.bosn/shims/docker\n`,
      );
    }
    Deno.removeSync(project.state, { recursive: true });
    await project.ok(["disable"], env("/bin/bash"));
    assert.deepEqual(
      Object.fromEntries(namesIn(HOME).map((name) => [name, Deno.readTextFileSync(`${HOME}/${name}`)])),
      files,
    );
  },
);
