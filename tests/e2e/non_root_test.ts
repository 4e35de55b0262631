import assert from "node:assert/strict";
import { run } from "../../tools/engine/run.ts";
import { ON_PODMAN } from "../support/engine.ts";
import { BOSN, CHECKOUT, FULL_STACK, IS_COMPILED, Project } from "../support/project.ts";

const USER = 4321;
// Anyone else runs the whole suite as an ordinary user already.
const ignore = Deno.build.os !== "linux" || Deno.uid() !== 0;

/** A bosn that another user can run, since ours may be in root's home. */
async function shareBosn(home: string) {
  if (IS_COMPILED) {
    Deno.copyFileSync(BOSN, `${home}/bosn`);
    return `${home}/bosn`;
  }
  const { npmCache } = JSON.parse((await run(Deno.execPath(), ["info", "--json"])).stdout);
  Deno.mkdirSync(`${home}/.cache/deno`, { recursive: true });
  await run("cp", ["-r", npmCache, `${home}/.cache/deno`]);
  await run("cp", ["-r", "bin", "src", "main.ts", "deno.json", "deno.lock", "package.json", Deno.execPath(), home], {
    cwd: CHECKOUT,
  });
  return `${home}/bin/bosn`;
}

Deno.test(
  "a user who may use the engine's socket, and nothing more, builds, runs and collects",
  { ignore },
  async () => {
    await using project = await Project.create({
      ...FULL_STACK,
      "bosn.toml": `${FULL_STACK["bosn.toml"]}user = "host"\n`,
    });
    const home = `${project.root}/home`;
    Deno.mkdirSync(home);
    const program = await shareBosn(home);
    await run("cp", ["--dereference", `${project.env.DOCKER_CONFIG}/bin/docker`, home]);
    await run("chown", ["-R", `${USER}:${USER}`, project.root]);
    const as = (groups: string, ...args: string[]) => [`--reuid=${USER}`, `--regid=${USER}`, groups, program, ...args];
    const options = {
      program: "setpriv",
      env: { HOME: home, PATH: `${home}:/usr/bin:/bin`, DENO_DIR: `${home}/.cache/deno`, TMPDIR: home },
    };
    if (ON_PODMAN) Deno.chmodSync(project.engine.socketPath, 0o660);
    const inGroup = `--groups=${Deno.statSync(project.engine.socketPath).gid}`;
    const bosn = (...args: string[]) => project.ok(as(inGroup, ...args), options);

    assert.match((await project.bosn(as("--clear-groups", "doctor"), options)).stdout, /permission denied/);

    assert.equal(await bosn("run", "sh", "-c", "cat /version; touch /repo/made /bosn/cache/kept"), "one\n");
    assert.equal(Deno.statSync(project.path("made")).uid, USER);
    await bosn("docker", "volume", "create", project.family);
    assert.equal(JSON.parse(await bosn("doctor", "--json")).ok, true);
    await bosn("done", "--data");
    // The files are moved by a helper that runs this machine's programs, since the user cannot read the data root.
    assert.deepEqual(JSON.parse(await bosn("trash", "--json")).archives.map(({ packed }) => packed), [ON_PODMAN]);
    await bosn("trash", "empty");
    await bosn("gc", "--apply");
    const { containers, volumes, images } = await project.everything();
    assert.deepEqual([containers, images, volumes.length], [[], [], 1]);
    await bosn("__daemon", "--stop");

    Deno.chmodSync(project.state, 0o555);
    for (const verb of ["doctor", "status"]) {
      const { stdout, stderr } = await project.bosn(as(inGroup, verb), options);
      assert.match(stdout + stderr, /lacks permission to write/);
      assert.doesNotMatch(stdout + stderr, /\bmv /);
    }
  },
);
