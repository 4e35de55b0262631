// The trash's moves and snapshots, under failed engine calls and crashes. What a user expects:
// - what a volume held when it was removed or replaced can be got back until `trash_ttl`;
// - a snapshot is of one instant, and restoring it changes all of its volumes or none;
// - a command changes no other checkout's volumes;
// - at rest, a container is paused only if the user paused it, and then it still is.
// DATA_SEEDS=FIRST,COUNT plays other histories.
import assert from "node:assert/strict";
import { DAY } from "../../src/base/clock.ts";
import { DataHistory } from "./data_history.ts";
import { ROLES } from "./data_oracle.ts";
import type { Checkout } from "./data_world.ts";

const [FIRST_SEED = 0, SEEDS = 10] = Deno.env.get("DATA_SEEDS")?.split(",").map(Number) ?? [];
const COMMANDS_PER_SEED = 25;
/** The journal's line for a call that changes something in the engine. */
const CHANGE = /^\d+ +(create|start|stop|pause|remove|script) (volume|container) /;

type Command = (it: DataHistory, at: Checkout) => unknown;

function withOne<T>(it: DataHistory, choices: readonly T[], use: (one: T) => unknown) {
  const one = it.world.random.pick(choices);
  return one && use(one);
}

const COMMANDS: readonly (readonly [weight: number, Command])[] = [
  [5, (it, at) => it.up(at)],
  [3, (it, at) => it.down(at, it.world.random.chance(0.6))],
  [2, (it, at) => it.removeVolume(at, it.world.random.pick(ROLES))],
  [2, (it, at) => withOne(it, at.containers(), (one) => it.togglePause(one))],
  [4, (it) => withOne(it, it.trash(), (entry) => it.restore(entry, it.world.random.chance(0.7)))],
  [4, (it, at) => it.save(at, it.world.random.pick(["one", "two"]))],
  [5, (it, at) => withOne(it, it.snapshots(), (snapshot) => it.restoreSnapshot(at, snapshot))],
  [1, (it) => withOne(it, it.snapshots(), (snapshot) => it.removeSnapshot(snapshot))],
  [1, (it) => it.passAfter(it.world.random.pick([0, DAY, 5 * DAY]))],
];

for (let seed = FIRST_SEED; seed < FIRST_SEED + SEEDS; seed++) {
  Deno.test(`removed and replaced data can be got back (seed ${seed})`, async () => {
    await DataHistory.play(seed, async (it) => {
      const { random, checkouts } = it.world;
      for (const at of checkouts) await it.up(at);
      for (let count = 0; count < COMMANDS_PER_SEED; count++) {
        it.trouble = {
          faultRate: random.pick([0, 0, 0.02, 0.06]),
          crashes: Array.from(
            { length: random.pick([0, 0, 0, 1, 1, 2]) },
            () => random.below(random.pick([20, 50, 120])),
          ),
          startsMeanwhile: random.chance(0.5),
          withPass: random.chance(0.15),
        };
        await random.weighted(COMMANDS, ([weight]) => weight)![1](it, checkouts[random.chance(0.75) ? 0 : 1]);
      }
      await it.getEverythingBack();
    });
  });
}

/** What comes first, and the command that is cut short. */
const CRASHES: Readonly<Record<string, readonly [Command, Command]>> = {
  "a volume's move to the trash": [(it, at) => it.down(at, false), (it, at) => it.removeVolume(at, "rows")],
  "a volume's restore": [(it, at) => it.down(at, true), (it) => it.restore(it.trash()[0]!, false)],
  "a volume's restore in place": [
    (it, at) => it.down(at, true).then(() => it.up(at)),
    (it) => it.restore(it.trash()[0]!, true),
  ],
  "a snapshot's save": [(it, at) => it.togglePause(at.containers()[1]!), (it, at) => it.save(at, "one")],
  "a snapshot's restore": [
    (it, at) => it.save(at, "one").then(() => it.togglePause(at.containers()[1]!)),
    (it, at) => it.restoreSnapshot(at, it.snapshots()[0]!),
  ],
};

for (const [name, [prepare, command]] of Object.entries(CRASHES)) {
  Deno.test(`the daemon may crash before and after each change of ${name}`, async () => {
    let firstStep = 0;
    const play = (crashes: number[]) =>
      DataHistory.play(1, async (it) => {
        const [at] = it.world.checkouts;
        await it.up(at);
        for (const container of at.containers()) it.world.serve(at, container);
        await prepare(it, at);
        firstStep = it.world.journal.step;
        it.trouble = { crashes, startsMeanwhile: true };
        assert.ok(await command(it, at) || crashes.length > 0);
      });
    const { lines } = await play([]);
    const changes = lines.filter((line) => CHANGE.test(line)).map((line) => parseInt(line) - firstStep)
      .filter((step) => step > 0);
    assert.ok(changes.length > 0);
    for (const step of new Set(changes.flatMap((step) => [step - 1, step]))) await play([step]);
  });
}

Deno.test("a snapshot's restore leaves paused a container that the user had paused", async () => {
  await DataHistory.play(0, async (it) => {
    const [at] = it.world.checkouts;
    await it.up(at);
    await it.save(at, "one");
    it.togglePause(at.containers()[0]!);
    assert.ok(await it.restoreSnapshot(at, it.snapshots()[0]!));
    assert.deepEqual(at.containers().map(({ state }) => state), ["paused", "running"]);
  });
});
