// Orders of events that random seeds reach too seldom, or not at all.
import assert from "node:assert/strict";
import { DAY } from "../../src/base/clock.ts";
import { BosnError } from "../../src/base/errors.ts";
import type { Pause } from "../../src/base/platform/pause_points.ts";
import { refusal } from "./model_engine.ts";
import { stage } from "./stage.ts";

Deno.test("a build whose answer was lost is not repeated by a request that looked just before", async () => {
  using it = await stage();
  const { guard, engine } = it.daemon.parts;
  const build = it.holdAnswer(guard, "requireFreeSpace");
  await it.run("built");
  const answer = it.holdAnswer(engine.objects, "image");
  await it.run("built");
  const store = it.daemon.parts.store as { pause: Pause };
  const { pause } = store;
  store.pause = (point) =>
    point === "built" ? Promise.reject(new BosnError("engine.unreachable", "", "")) : pause(point);
  await build();
  store.pause = pause;
  await answer();
  assert.equal(it.world.engine.all("image").length, 1);
});

Deno.test("a pass during a workspace's first request does not forget where the workspace is", async () => {
  using it = await stage();
  const hashed = it.holdAnswer(it.daemon.parts.sandbox.converge.digester, "inputs");
  await it.run("built");
  await it.passAfter(0);
  await hashed();
  it.workspace.exists = false;
  await it.passAfter(30 * DAY);
  assert.deepEqual(it.world.engine.all("image"), []);
});

Deno.test("a pulled image that expires as it is asked for is pulled again", async () => {
  using it = await stage();
  await it.run("pulled");
  const answer = it.holdAnswer(it.daemon.parts.engine.objects, "image");
  await it.run("pulled");
  await it.passAfter(30 * DAY);
  await answer();
  assert.equal(it.world.journal.counts.get("command"), 2);
});

Deno.test("a pin outlasts a power cut that loses its row", async () => {
  using it = await stage();
  await it.run("built");
  it.workspace.pinned = "data";
  await it.run("built");
  const { resources } = it.daemon.parts.registry;
  for (const { key, purpose } of resources.all()) if (purpose === "pin") resources.forget(key);
  await it.passAfter(30 * DAY);
  assert.ok(it.world.engine.all("volume").some(({ id }) => id.endsWith("-data")));
});

Deno.test("a volume whose removal failed halfway is made afresh", async () => {
  using it = await stage();
  const { engine } = it.world;
  const { objects } = it.daemon.parts.engine;
  await it.run("built");
  const { removeVolume } = objects;
  objects.removeVolume = (name) => {
    it.world.damage(engine.find("volume", name)!);
    return Promise.reject(refusal(500, "input/output error"));
  };
  await it.passAfter(30 * DAY);
  objects.removeVolume = removeVolume;
  assert.ok(engine.all("volume").some(({ damaged }) => damaged));
  await it.run("built");
});

Deno.test("what changes hands or is used after the plan is made stays", async () => {
  using it = await stage();
  const { engine } = it.world;
  await it.run("built");
  await it.run("pulled");
  await it.passAfter(2 * DAY);
  const planned = it.holdAt("planned");
  it.daemon.done(it.workspace, false);
  await it.passAfter(30 * DAY);
  const { id } = engine.all("volume").find(({ id }) => id.startsWith("bosn-s-pulled-"))!;
  engine.remove("volume", id);
  engine.createVolume("user", id, {});
  const pulled = engine.find("image", "tool:1")!;
  pulled.names = ["user/renamed:1"];
  await it.run("built");
  // Otherwise the engine's refusal would save the volumes, whatever bosn decided.
  const { id: sandbox } = engine.all("container")[0]!;
  engine.stop(sandbox);
  engine.remove("container", sandbox);
  await planned();
});

Deno.test("a sandbox stays while someone's exec runs in it", async () => {
  using it = await stage();
  await it.run("built");
  it.world.engine.all("container")[0]!.othersExec = true;
  await it.passAfter(30 * DAY);
});

Deno.test("a pin outlasts the pruning of its marker", async () => {
  using it = await stage();
  it.workspace.pinned = "data";
  await it.run("built");
  it.world.engine.remove("volume", it.world.engine.all("volume").find(({ id }) => id.endsWith(".pin"))!.id);
  await it.passAfter(30 * DAY);
});

Deno.test("a command that cannot be ended keeps what it holds while its client lives, even in a dry run", async () => {
  using it = await stage();
  const { oracle, policy, journal } = it.world;
  const { leases } = it.daemon.parts.registry;
  const setCommand = leases.setCommand.bind(leases);
  // This rate abandons the lease for certain, and no call is made before it is reset.
  leases.setCommand = (...args) => (setCommand(...args), it.world.faultRate = 1);
  it.daemon.parts.collector.retireSandboxes = () => Promise.resolve(void (it.world.faultRate = 0));
  await it.run("built");
  for (const run of oracle.runs) run.unkillable = true;
  assert.equal(journal.counts.get("lease abandoned"), 1);
  // The second pass would find the clocks run out, had the first ended the lease.
  await it.passAfter(30 * DAY);
  await it.passAfter(30 * DAY);
  let removed;
  await it.act(async () => ({ removed } = await it.daemon.parts.collector.pass({ policy, apply: false })));
  assert.deepEqual(removed, []);
});

Deno.test("an image that the user had pulled stays theirs, and one built on ours is not taken for ours", async () => {
  using it = await stage();
  const { engine } = it.world;
  const answer = it.holdAnswer(it.daemon.parts.engine.objects, "image");
  await it.run("pulled");
  engine.pull("user", "tool:1");
  await answer();
  await it.run("built");
  engine.build("user", "derived:1", {}, 0, engine.all("image").at(-1));
  await it.passAfter(0);
  it.daemon.done(it.workspace, false);
  await it.passAfter(30 * DAY);
});

Deno.test("a clock that jumps ahead expires nothing", async () => {
  using it = await stage();
  await it.run("built");
  it.world.wallTime += 30 * DAY;
  await it.act(() => it.daemon.pass());
});
