// Windows' transport, with the engine's Unix socket in the place of the pipe: node:net, and no half-close.
import assert from "node:assert/strict";
import { Project, waitFor } from "../support/project.ts";

Deno.test("everything reaches an engine over a named pipe", async (t) => {
  await using project = await Project.create({
    "bosn.toml": 'dockerfile = "Dockerfile"\nuser = "nobody"\nsetup = "cat && echo done >/tmp/setup"\n',
    "Dockerfile": "FROM $BASE\nRUN echo built >/built\n",
  });
  project.env.DOCKER_HOST = `npipe://${project.engine.socketPath}`;

  await t.step("a build, and a setup step that reads its input", async () => {
    assert.equal(await project.sh("cat /built /tmp/setup -"), "built\ndone");
  });
  await t.step("input arrives whole and ends, and output goes on after it", async () => {
    const stdin = Uint8Array.from({ length: 3_000_000 }, (_, index) => index * 31 % 251);
    const script = "sleep 0.2; cat; sleep 0.1; echo after >&2; exit 7";
    const { code, stdoutBytes, stderr } = await project.bosn(["run", "sh", "-c", script], { stdin });
    assert.deepEqual([code, stderr], [7, "after\n"]);
    assert.ok(Buffer.from(stdoutBytes).equals(stdin));
  });
  await t.step("input is live, and a signal gets through", async () => {
    const running = await project.holdSandbox();
    await running.type("live\n");
    await running.prints(/live/);
    running.kill("SIGTERM");
    assert.equal((await running.finished).code, 143);
  });
  await t.step("nothing of the feed outlasts its command", async () => {
    await project.ok(["run", "true"], { stdin: new Uint8Array(200_000) });
    await waitFor("the feeds to end", async () => !/ (cat|sleep 600)$/m.test(await project.processes()));
  });
  await t.step("a pipe that is not there is named", async () => {
    const env = { DOCKER_HOST: `npipe://${project.root}/none` };
    const { message } = await project.fails("engine.unreachable", ["run", "true"], { env });
    assert.match(message, /npipe:.*none \(DOCKER_HOST\): no such socket/);
  });
});
