import assert from "node:assert/strict";
import { existsSync } from "node:fs";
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

Deno.test("a Compose file is pointed at, so that a command reaches its services by name", async () => {
  await using project = await Project.create({
    "Dockerfile": "FROM $BASE\n",
    "deploy/compose.yaml": `services:
  web:
    image: $BASE
    stop_signal: SIGKILL
    environment: { API_TOKEN: sesame }
    command: sh -c 'echo served >/tmp/index.html; httpd -f -h /tmp'
    healthcheck: { test: "wget -q -O- localhost", interval: 100ms, retries: 100 }
`,
  });
  await project.ok(["init", "--compose", "deploy/compose.yaml"]);
  assert.doesNotMatch(Deno.readTextFileSync(project.path("bosn.toml")), /sesame/);
  assert.equal(await project.sh("wget -q -O- web"), "served");
  await project.ok(["done", "--data", "--no-trash"]);
});
