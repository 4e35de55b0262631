// `clean` and `reset` act on the user's word, which covers only what was there when it was given.
import assert from "node:assert/strict";
import { stage } from "./stage.ts";

Deno.test("clean leaves a sandbox that was started after it listed the engine", async () => {
  using it = await stage();
  const { engine } = it.world;
  await it.run("pulled");
  const sandbox = engine.all("container")[0]!;
  engine.stop(sandbox.id);
  // The first listing brings the registry up to date. The plan is made from the second.
  const reconciled = it.holdAnswer(it.daemon.parts.engine.objects, "list");
  await it.act(() => it.daemon.clean([`container:${sandbox.names[0]}`]));
  const listed = it.holdAnswer(it.daemon.parts.engine.objects, "list");
  await reconciled();
  await it.run("pulled");
  await listed();
  assert.ok(engine.things.has(sandbox));
  assert.equal(sandbox.state, "running");
});

Deno.test("reset leaves a stranger's volume that has taken the name, and the sandbox that mounts it", async () => {
  using it = await stage();
  const { engine, journal } = it.world;
  await it.run("pulled");
  const sandbox = engine.all("container")[0]!;
  const volume = sandbox.mounts!.find(({ id }) => id.endsWith("-data"))!;
  Object.assign(volume, { maker: "user", labels: {} });
  await it.act(() => it.daemon.reset(it.workspace, "pulled", "data"));
  assert.deepEqual([sandbox, volume].filter((one) => !engine.things.has(one)), []);
  assert.match(journal.lines.at(-1) ?? "", /reset data of pulled ended/);
});
