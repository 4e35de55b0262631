import assert from "node:assert/strict";
import { EngineApi } from "../../src/engine/api.ts";
import { door } from "../support/door.ts";
import { BOSN, Project } from "../support/project.ts";

Deno.test("150 followed logs at once leave room for other calls, whatever the caller's limit on open files", async () => {
  await using project = await Project.create({});
  const { family } = project;
  const limited = ["-c", 'ulimit -Sn 256; exec "$@"', "sh", BOSN];
  const path = (await project.ok([...limited, "wrap", "--", "printenv", "DOCKER_HOST"], { program: "sh" })).trim()
    .replace("unix://", "");
  await door(project, [
    "run",
    "-d",
    "--name",
    family,
    "--stop-signal=KILL",
    "$BASE",
    "sh",
    "-c",
    "echo up; exec sleep 600",
  ]);
  const api = new EngineApi({ transport: "unix", path });
  using streams = new DisposableStack();
  for (let count = 0; count < 150; count++) {
    streams.use(
      await api.open({ method: "GET", path: `/containers/${family}/logs`, query: { follow: "1", stdout: "1" } }),
    );
  }
  assert.equal(await door(project, `exec ${family} echo answered`), "answered");
});
