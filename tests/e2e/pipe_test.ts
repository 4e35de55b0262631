// Windows' transport, with the engine's Unix socket in the place of the pipe: node:net, and no half-close.
import assert from "node:assert/strict";
import { testsSharing } from "../support/declare.ts";
import { Project, waitFor } from "../support/project.ts";

const test = testsSharing(async (held) => {
  const project = held.use(
    await Project.create({
      "bosn.toml": 'dockerfile = "Dockerfile"\nuser = "nobody"\nsetup = "cat && echo done >/tmp/setup"\n',
      "Dockerfile": "FROM $BASE\nRUN echo built >/built\n",
    }),
  );
  project.env.DOCKER_HOST = `npipe://${project.engine.socketPath}`;
  return { project };
});

test("over a named pipe: a build, and a setup step that reads its input", async ({ project }) => {
  assert.equal(await project.sh("cat /built /tmp/setup -"), "built\ndone");
});

test("over a named pipe: input arrives whole and ends, and output goes on after it", async ({ project }) => {
  await project.sh("true");
  const stdin = Uint8Array.from({ length: 3_000_000 }, (_, index) => index * 31 % 251);
  const script = "sleep 0.2; cat; sleep 0.1; echo after >&2; exit 7";
  const { code, stdoutBytes, stderr } = await project.bosn(["run", "sh", "-c", script], { stdin });
  assert.deepEqual([code, stderr], [7, "after\n"]);
  assert.ok(Buffer.from(stdoutBytes).equals(stdin));
});

test("over a named pipe: input is live, and a signal gets through", async ({ project }) => {
  const running = await project.holdSandbox();
  await running.type("live\n");
  await running.prints(/live/);
  running.kill("SIGTERM");
  assert.equal((await running.finished).code, 143);
});

test("over a named pipe: nothing of the feed outlasts its command", async ({ project }) => {
  await project.ok(["run", "true"], { stdin: new Uint8Array(200_000) });
  await waitFor("the feeds to end", async () => !/ (cat|sleep 600)$/m.test(await project.processes()));
});

test("over a named pipe: a pipe that is not there is named", async ({ project }) => {
  const env = { DOCKER_HOST: `npipe://${project.root}/none` };
  const { message } = await project.fails("engine.unreachable", ["run", "true"], { env });
  assert.match(message, /npipe:.*none \(DOCKER_HOST\): no such socket/);
});
