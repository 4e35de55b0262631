// Forks and adoptions: scripted races, and a crash at every step.
import assert from "node:assert/strict";
import { DAY } from "../../src/base/clock.ts";
import { refusal } from "./model_engine.ts";
import { stage } from "./stage.ts";
import { adoptable } from "./users.ts";
import { DISK_BYTES } from "./world.ts";

Deno.test("a pass skips a sandbox that a fork has locked, since the fork may be waiting for a pass", async () => {
  using it = await stage();
  const { world } = it;
  await it.run("built");
  const planned = it.holdAt("planned");
  await it.passAfter(2 * DAY);
  const committed = it.holdAnswer(it.daemon.parts.engine.objects, "commit");
  await it.act(() => it.daemon.fork(it.workspace, "built"));
  world.policy = { ...world.policy, free_space_reserve: 100 };
  world.othersBytes = DISK_BYTES;
  await committed();
  assert.equal(it.daemon.tasks, 2);
  await planned();
  assert.equal(it.daemon.tasks, 0);
  assert.equal(world.engine.all("container")[0]?.state, "running");
});

Deno.test("a fork that fails, and then cannot resume its parent, still reports the first failure", async () => {
  using it = await stage();
  await it.run("built");
  const { objects } = it.daemon.parts.engine;
  objects.commit = objects.start = () => Promise.reject(refusal(500, "input/output error"));
  await it.act(() => it.daemon.fork(it.workspace, "built"));
  assert.match(it.world.journal.lines.at(-1) ?? "", /fork failed: engine\.refused/);
});

Deno.test("a fork's source volumes stay, though the user removes its parent meanwhile", async () => {
  using it = await stage();
  const { engine } = it.world;
  await it.run("built");
  const committed = it.holdAnswer(it.daemon.parts.engine.objects, "commit");
  await it.act(() => it.daemon.fork(it.workspace, "built"));
  const { id, mounts = [] } = engine.all("container")[0]!;
  engine.stop(id);
  engine.remove("container", id, false);
  await it.passAfter(30 * DAY);
  await committed();
  assert.deepEqual(mounts.filter((one) => !one.anonymous && !engine.things.has(one)), []);
});

Deno.test("an engine that dies between a fork's commit and its tag leaks neither that image nor its base", async () => {
  using it = await stage();
  const { engine } = it.world;
  await it.run("built");
  const { objects } = it.daemon.parts.engine;
  const { commit } = objects;
  objects.commit = async (id, options) => {
    await commit(id, options);
    engine.find("image", options.tag)!.names.length = 0;
    throw refusal(500, "unexpected EOF");
  };
  await it.act(() => it.daemon.fork(it.workspace, "built"));
  assert.equal(engine.all("image").length, 2);
  it.daemon.done(it.workspace, false);
  for (let pass = 0; pass < 2; pass++) await it.passAfter(0);
  assert.deepEqual(engine.all("image"), []);
});

Deno.test("the daemon may crash at every step of a fork", async () => {
  for (let step = 0, wasBusy = true; wasBusy; step++) {
    using it = await stage();
    const { engine, journal } = it.world;
    await it.run("pulled");
    const [parent] = engine.all("container");
    wasBusy = await it.crashDuring(() => it.daemon.fork(it.workspace, "pulled"), step);
    assert.ok(wasBusy || journal.counts.has("forked"));
    await it.passAfter(0);
    await it.run("pulled");
    assert.equal(parent?.state, "running");
    it.daemon.done(it.workspace, false);
    await it.passAfter(0);
    const left = [...engine.things].filter(({ anonymous }) => !anonymous).map(({ names }) => names[0]);
    assert.deepEqual(left, ["tool:1", "bosn-m-all-cache"], `after a crash at step ${step}`);
  }
});

Deno.test("the daemon may crash at every step of an adoption, and the next command gets the volume", async () => {
  for (let step = 0, wasBusy = true; wasBusy; step++) {
    using it = await stage();
    const { engine } = it.world;
    await it.run("pulled");
    const source = adoptable(it.world)!;
    // This makes a stand-in, which the adopted volume must displace.
    await it.run("pulled");
    wasBusy = await it.crashDuring(() => it.daemon.adopt(source), step);
    await it.act(() => it.daemon.adopt(source));
    await it.run("pulled");
    assert.ok(engine.all("container").some(({ mounts }) => mounts?.includes(source)), `after a crash at step ${step}`);
  }
});

Deno.test("a stranger's volume that takes the name of an adopted one is left alone", async () => {
  using it = await stage();
  const { engine } = it.world;
  await it.run("pulled");
  const source = adoptable(it.world)!;
  await it.act(() => it.daemon.adopt(source));
  engine.remove("volume", source.id, false);
  const strangers = engine.createVolume("user", source.id, source.labels);
  await it.passAfter(30 * DAY);
  assert.ok(engine.things.has(strangers));
});
