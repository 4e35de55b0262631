// The one file, under each of its names. Unless TEST_BOSN is a compiled bosn, a stand-in takes its place.
import assert from "node:assert/strict";
import { BOSN, IS_COMPILED, Project } from "../support/project.ts";
import { writeStandIn } from "../support/stand_in.ts";

async function install(project: Project) {
  const bin = `${project.root}/my bin`;
  const bosn = await writeStandIn(bin);
  if (IS_COMPILED) Deno.copyFileSync(BOSN, bosn);
  project.env.PATH = `${bin}:${project.env.PATH}`;
  return { bin, bosn };
}

function linkAsDocker(bin: string) {
  Deno.symlinkSync("bosn", `${bin}/bosn-docker`);
  Deno.symlinkSync("bosn-docker", `${bin}/docker`);
}

Deno.test("a copy named docker starts its daemon, and finds the real docker behind itself", async () => {
  await using project = await Project.create({ Dockerfile: "FROM $BASE\n" });
  const { bin, bosn } = await install(project);
  Deno.copyFileSync(bosn, `${bin}/docker`);
  await project.ok(["volume", "create", `${project.family}-a`], { program: `${bin}/docker` });
  assert.deepEqual(await project.owned("volume"), [`${project.family}-a`]);
});

Deno.test("a link named docker starts its daemon, and any other bosn looks past the link", async () => {
  await using project = await Project.create({ Dockerfile: "FROM $BASE\n" });
  const { bin } = await install(project);
  linkAsDocker(bin);
  await project.ok(["-c", `docker volume create ${project.family}-b`], { program: "sh" });
  await project.ok(["docker", "volume", "create", `${project.family}-c`]);
  assert.equal((await project.owned("volume")).length, 2);
});

Deno.test("bosn-docker init is bosn's own", async () => {
  await using project = await Project.create({ Dockerfile: "FROM $BASE\n" });
  const { bin } = await install(project);
  linkAsDocker(bin);
  assert.match(await project.ok(["init", "--help"], { program: `${bin}/bosn-docker` }), /bosn init/);
});

Deno.test("bosn-compose runs Compose", async () => {
  await using project = await Project.create({ Dockerfile: "FROM $BASE\n" });
  const { bin } = await install(project);
  linkAsDocker(bin);
  const real = `${project.root}/real`;
  Deno.mkdirSync(real);
  for (const name of ["docker", "docker-compose"]) {
    const script = '#!/bin/sh\n[ "${0##*-}" = compose ] && set -- compose "$@"\necho "$@" "$DOCKER_HOST"\n';
    Deno.writeTextFileSync(`${real}/${name}`, script, { mode: 0o755 });
  }

  for (const name of ["bosn-compose", "docker-compose"]) Deno.symlinkSync("bosn", `${bin}/${name}`);
  const options = { program: `${bin}/bosn-compose`, env: { PATH: `${bin}:${real}:${project.env.PATH}` } };
  assert.match(await project.ok(["up", "-d"], options), /^compose up -d unix:.*door-/);
});

Deno.test("shims and the hook name the executable, and nothing else of bosn's", async () => {
  await using project = await Project.create({ Dockerfile: "FROM $BASE\n" });
  const { bin, bosn } = await install(project);
  linkAsDocker(bin);
  const options = { program: bosn };
  await project.ok(["shims", "install"], options);
  const settings = `${project.root}/settings.json`;
  await project.ok(["hook", "install", "--settings", settings], options);
  for (const file of [`${project.root}/shims/docker`, settings]) {
    const text = Deno.readTextFileSync(file);
    assert.ok(text.includes(`'${bosn}' :`) && !text.includes("main.ts"), text);
  }
  await project.ok(["volume", "create", `${project.family}-d`], { program: `${project.root}/shims/docker` });
  assert.equal((await project.owned("volume")).length, 1);
});
