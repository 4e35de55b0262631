// Under `manage = "engine"`, jobs work behind bosn's back while the ceiling is tight, events are lost and daemons die.
// What an operator expects: no job that is shorter than `min_age` breaks, what is listed or named stays, and at rest the
// engine is under its ceiling.
import assert from "node:assert/strict";
import { DAY, HOUR, MINUTE } from "../../src/base/clock.ts";
import type { Thing } from "./model_engine.ts";
import { Random } from "./random.ts";
import { stage } from "./stage.ts";

const SEEDS = 10;
const STEPS = 120;
const CEILING = 60;
const LONGEST_JOB_MS = 50 * MINUTE;
const IMAGES = ["node:1", "node:2", "go:1", "rust:1", "ruby:1", "tool:9"];

interface Job {
  readonly startedAt: number;
  /** All that the job has touched, and may come back to. */
  readonly needs: Thing[];
  readonly steps: Iterator<void>;
}

for (let seed = 0; seed < SEEDS; seed++) {
  Deno.test(`no short job breaks, and the engine ends under its ceiling (seed ${seed})`, async () => {
    using it = await stage();
    const { world, world: { engine } } = it;
    const random = new Random(seed);
    world.policy = { ...world.policy, manage: "engine", keep: ["runner"], shared_cache_ceiling: CEILING };
    // The usual oracle allows bosn none of others' objects. This test has its own.
    world.oracle.judge = () => {};

    let isWatched = false;
    const watch = (on: boolean) => it.daemon.parts.store.outsideUses.noteWatched(isWatched = on);
    const raise = (type: string, action: string, id: string, attributes = {}) =>
      isWatched && it.daemon.parts.store.outsideUses.observe({ type, action, id, attributes, at: world.wallTime });
    const sized = (thing: Thing) =>
      Object.assign(thing, { bytes: 15, layout: { createdAt: new Date(world.wallTime).toISOString() } });
    const mustStay = [sized(engine.pull("user", "runner:1")), sized(engine.createVolume("user", "database", {}))];

    let serial = 0;
    function* job(needs: Thing[]) {
      const tag = random.pick(IMAGES)!;
      needs.push(sized(engine.pull("user", tag)));
      raise("image", "pull", tag);
      yield;
      const own = `job:${++serial}`;
      const image = sized(engine.build("user", own, {}, 1));
      needs.push(image);
      raise("image", "tag", image.id);
      yield;
      const container = engine.createContainer("user", {
        name: `job${serial}`,
        imageId: image.id,
        labels: {},
        mounts: [],
      });
      if (!container) return;
      needs.push(container, ...container.mounts!.map(sized));
      for (const { id } of container.mounts!) raise("volume", "create", id);
      raise("container", "create", container.id, { image: own });
      yield;
      engine.start(container.id);
      raise("container", "start", container.id, { image: own });
      yield;
      engine.stop(container.id);
      raise("container", "die", container.id, { image: own });
      yield;
    }

    const jobs = new Set<Job>();
    const advance = () => {
      const one = random.pick([...jobs]);
      if (one?.steps.next().done) jobs.delete(one);
    };
    let removals = 0;
    watch(true);
    for (let step = 0; step < STEPS; step++) {
      if (jobs.size < 3 && random.chance(0.4)) {
        const needs: Thing[] = [];
        jobs.add({ startedAt: world.wallTime, needs, steps: job(needs) });
      }
      advance();
      const before = engine.things.size;
      if (random.chance(0.03)) {
        await it.crashDuring(() => it.daemon.pass(), random.below(30));
        isWatched = false;
      } else if (random.chance(0.3)) {
        // A job goes on between the plan and its removals.
        const release = it.holdAt("planned");
        await it.passAfter(0);
        advance();
        await release();
      } else await it.passAfter(random.pick([1, 5, 15])! * MINUTE);
      removals += Math.max(0, before - engine.things.size);
      if (!isWatched || random.chance(0.02)) watch(!isWatched && random.chance(0.5));

      for (const one of jobs) {
        if (world.wallTime - one.startedAt <= LONGEST_JOB_MS) continue;
        for (const { kind, id } of one.needs) if (kind === "container") engine.stop(id);
        jobs.delete(one);
      }
      const lost = [...mustStay, ...[...jobs].flatMap(({ needs }) => needs)].filter((one) => !engine.things.has(one));
      assert.deepEqual(lost.map(({ names }) => names), [], `at step ${step}`);
    }
    assert.ok(removals > 10, `only ${removals} objects were removed`);

    for (const { id } of engine.all("container")) engine.stop(id);
    watch(true);
    await it.passAfter(0);
    await it.passAfter(2 * HOUR);
    assert.ok([...engine.things].reduce((sum, { bytes }) => sum + bytes, -15) <= CEILING);
    await it.passAfter(30 * DAY);
    assert.deepEqual([...engine.things], mustStay);
  });
}
