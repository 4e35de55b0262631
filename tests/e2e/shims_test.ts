import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { dirname } from "node:path";
import { shimText } from "../../src/cli/integrations/shims/shim_text.ts";
import { Project } from "../support/project.ts";

/** A home whose name needs quoting. */
function homeFor(project: Project) {
  const home = `${project.root}/it's $(my) home`;
  const env = { BOSN_SHIM_DIR: `${home}/shims` };
  Deno.mkdirSync(env.BOSN_SHIM_DIR, { recursive: true });
  return { home, directory: env.BOSN_SHIM_DIR, env };
}

function script(path: string, text: string) {
  Deno.mkdirSync(dirname(path), { recursive: true });
  Deno.writeTextFileSync(path, text, { mode: 0o755 });
}

Deno.test("a shim sends docker through the door, and is removed again", async () => {
  await using project = await Project.create({});
  const { directory, env: located } = homeFor(project);
  const env = { ...located, PATH: `${directory}:${project.env.PATH}` };
  assert.match(await project.ok(["shims", "install"], { env: located }), /export PATH=/);
  const { shims } = await project.json(["shims", "status"], { env });
  assert.deepEqual(shims.map(({ state, active }: never) => [state, active]), Array(2).fill(["installed", true]));

  const shim = { env, program: `${directory}/docker` };
  await project.ok(["volume", "create", project.family], shim);
  assert.deepEqual(await project.owned("volume"), [project.family]);
  const { code, stdout } = await project.bosn(
    ["run", "--rm", "-i", project.engine.baseImage, "sh", "-c", 'cat; echo "$0"; exit 7', "--json a'b"],
    { ...shim, stdin: "in " },
  );
  assert.deepEqual([code, stdout], [7, "in --json a'b\n"]);

  assert.equal((await project.json(["shims", "remove"], { env })).removed.length, 2);
  assert.deepEqual([...Deno.readDirSync(directory)], []);
});

Deno.test("only a file with our marker is replaced or removed", async () => {
  await using project = await Project.create({});
  const { directory, env } = homeFor(project);
  const theirs = "#!/bin/sh\n# bosn-shim: docker-compose\n";
  script(`${directory}/docker`, theirs);
  await project.fails("shims.conflict", ["shims", "install"], { env });
  assert.ok(!existsSync(`${directory}/docker-compose`));
  assert.deepEqual((await project.json(["shims", "remove"], { env })).removed, []);
  assert.equal(Deno.readTextFileSync(`${directory}/docker`), theirs);

  Deno.renameSync(`${directory}/docker`, `${directory}/docker-compose`);
  const { shims } = await project.json(["shims", "install"], { env });
  assert.deepEqual(shims.map(({ state }: never) => state), ["installed", "installed"]);
});

Deno.test("a shim reaches the real docker whatever became of bosn, and never loops", async () => {
  await using project = await Project.create({});
  const { home } = homeFor(project);
  const installation = { compiled: true, executable: `${home}/bosn`, root: "" };
  for (const copy of ["a", "b"]) {
    for (const name of ["docker", "docker-compose"] as const) {
      script(`${home}/${copy}/${name}`, shimText(name, installation));
    }
  }
  const compose = () =>
    project.bosn(["up", "a b"], {
      program: `${home}/a/docker-compose`,
      env: { PATH: `${home}/a:${home}/b:${home}/real` },
    });
  assert.equal((await compose()).code, 127);

  script(`${home}/real/docker`, '#!/bin/sh\nprintf "<%s>" "$@"\n');
  assert.equal((await compose()).stdout, "<compose><up><a b>");

  script(installation.executable, "#!/bin/sh\nexit 1\n");
  const { stdout, stderr } = await compose();
  assert.equal(stdout, "<compose><up><a b>");
  assert.match(stderr, /^bosn: .*straight to Docker\.\n$/);

  script(`${home}/real/docker`, '#!/bin/sh\nexec docker "$@"\n');
  assert.match((await compose()).stderr, /docker\.recursion/);
});
