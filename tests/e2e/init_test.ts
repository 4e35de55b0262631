import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { installPlugin } from "../../tools/engine/clients.ts";
import { Project } from "../support/project.ts";

Deno.test("a Dockerfile becomes a manifest that runs, with its language's caches", async () => {
  await using project = await Project.create({
    "Dockerfile": "FROM $BASE AS build\nRUN echo built >/proof\nEXPOSE 3000\nCMD serve\nFROM scratch\n",
    "Cargo.toml": "[package]\n",
  });
  const { stacks, not_carried } = await project.json(["init"]);
  assert.deepEqual(stacks, ["dev"]);
  assert.match(not_carried.join(), /CMD/);
  const written = Deno.readTextFileSync(project.path("bosn.toml"));
  await project.fails("init.failed", ["init"]);
  assert.equal(Deno.readTextFileSync(project.path("bosn.toml")), written);

  project.write({ "bosn.toml": written.replace('family = "rust"', 'family = "$FAMILY"') });
  assert.equal(await project.sh('ls -d "$CARGO_HOME"; cat /proof Cargo.toml'), "/bosn/cargo\nbuilt\n[package]");
  assert.ok((await project.owned("volume")).includes(`bosn-m-${project.family}-cargo`));
});

Deno.test("a failure writes nothing", async () => {
  await using project = await Project.create({ "sub/Dockerfile": "FORM x\n" });
  await project.fails("init.failed", ["init"]);
  await project.fails("init.failed", ["init", "--compose", "absent.yaml"]);
  await project.fails("init.failed", ["init", "--output", "../bosn.toml"], { cwd: "sub" });
  assert.ok(!existsSync(project.path("bosn.toml")));
});

const COMPOSE = `
include: [db/compose.yaml]
x-shared: &shared
  restart: always
services:
  web:
    <<: *shared
    profiles: [dev]
    build: { context: ../web, args: [GREETING=hello, FROM_SHELL] }
    working_dir: /src
    env_file: web.env
    environment:
      ODD: "a \\"b\\"\\n[task.x] $$c"
      LEVEL: \${LEVEL:-info}
      FROM_SHELL:
      ALIAS: \${FROM_DOTENV}
      API_TOKEN: sesame-literal
    ports: ["3000"]
    volumes: ["\${SOURCE:-../web}:/src:ro", "data:/data", "/anonymous"]
    tmpfs: /scratch
volumes:
  data:
`;

Deno.test("a Compose file becomes a manifest that runs, and holds no secret", async () => {
  await using project = await Project.create({
    "deploy/compose.yaml": COMPOSE,
    "deploy/.env": "FROM_DOTENV=sesame-dotenv\nLEVEL=sesame-level\n",
    "deploy/web.env": "FROM_FILE=sesame-file\n",
    "deploy/db/compose.yaml": "services:\n  db:\n    image: $BASE\n    environment: [INNER, PATH]\n",
    "deploy/db/.env": "INNER=sesame-inner\n",
    "web/Dockerfile": "FROM $BASE\nARG GREETING\nRUN echo $GREETING >/greeting\n",
  });
  await installPlugin("compose5", project.env.DOCKER_CONFIG);
  const env = { FROM_SHELL: "sesame-shell" };
  const report = await project.json(["init", "--compose", "deploy/compose.yaml"], { env });
  const written = Deno.readTextFileSync(project.path("bosn.toml"));
  assert.deepEqual(report.stacks, ["web", "db"]);
  assert.match(report.not_carried.join("\n"), /web: profiles, restart/);
  assert.doesNotMatch(written + JSON.stringify(report), /sesame|env\.PATH/);

  const line =
    'cat /greeting; ls; echo "$ODD"; echo $LEVEL $API_TOKEN $FROM_FILE; touch /data/a /anonymous/a /scratch/a';
  assert.equal(
    await project.sh(line, { env: { API_TOKEN: "t", FROM_FILE: "f" } }),
    'hello\nDockerfile\na "b"\n[task.x] $c\ninfo t f',
  );

  project.write({ "deploy/compose.yaml": "services: [" });
  await project.fails("init.failed", ["init", "--compose", "deploy/compose.yaml", "--output", "b.toml"], { env });
});
