import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { dirname } from "node:path";
import { dockerOnly, startQuickEngine } from "../support/engine.ts";
import { PLAIN_STACK, Project } from "../support/project.ts";

Deno.test(
  dockerOnly("it is about Docker's sockets", "the engine is found, or a failure lists what was tried", async () => {
    await using project = await Project.create();
    const absent = `unix://${project.root}/absent.sock`;
    const { message } = await project.fails("engine.unreachable", ["run", "true"], { env: { DOCKER_HOST: absent } });
    assert.ok(message.includes(`${absent} (DOCKER_HOST): no such socket`), message);
    await project.fails("engine.unsupported", ["run", "true"], { env: { DOCKER_HOST: "ssh://me@elsewhere.invalid" } });

    const unset = { DOCKER_HOST: "" };
    const cli = { env: { ...unset, DOCKER_CONFIG: project.env.DOCKER_CONFIG } };
    await project.engine.docker(["context", "create", "real", "--docker", `host=${project.engine.host}`], cli);
    await project.engine.docker(["context", "create", "dead", "--docker", `host=${absent}`], cli);
    await project.engine.docker(["context", "use", "real"], cli);
    assert.equal(await project.sh("echo found", { env: unset }), "found");
    assert.match(
      (await project.fails("engine.unreachable", ["run", "true"], { env: { ...unset, DOCKER_CONTEXT: "dead" } }))
        .message,
      /context "dead"/,
    );

    // A link to the same socket is the same engine.
    const colima = `${project.root}/colima/default/docker.sock`;
    Deno.mkdirSync(dirname(colima), { recursive: true });
    Deno.symlinkSync(project.engine.socketPath, colima);
    assert.equal(await project.sh("echo found", { env: { DOCKER_HOST: `unix://${colima}` } }), "found");
    if (!existsSync("/var/run/docker.sock")) {
      const env = { ...unset, DOCKER_CONTEXT: "default", COLIMA_HOME: `${project.root}/colima` };
      assert.equal(await project.sh("echo found", { env }), "found");
    }
  }),
);

Deno.test("another engine than the registry's is refused, as is one that cannot see our paths", async () => {
  await using project = await Project.create(PLAIN_STACK);
  await using blind = await startQuickEngine({ hide: [project.workspace] });
  await project.sh("true");
  const env = { DOCKER_HOST: blind.host };
  for (const args of [["run", "true"], ["gc", "--apply"], ["done"], ["status"], ["doctor"]]) {
    assert.match((await project.fails("engine.mismatch", args, { env })).next, /--state-dir/);
  }
  assert.equal((await project.json(["status"])).collectable, 0);

  await using other = await Project.create({}, { engine: blind });
  project.write({ "inner/bosn.toml": `image = "${blind.baseImage}"` });
  await other.fails("engine.paths_invisible", ["run", "--manifest", project.path("inner"), "true"]);
});
