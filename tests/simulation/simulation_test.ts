import assert from "node:assert/strict";
import { THOROUGH } from "../../tools/thorough.ts";
import { COMMANDS } from "./docker_clients.ts";
import { expectSound, REPLAY_VARIABLE, simulate } from "./simulate.ts";
import { DEEDS, DOOR_DEEDS } from "./users.ts";

const SEEDS = 80;
const STEPS = 500;
const EXPECTED = [
  ...[
    "run",
    "command",
    "pass",
    "edit",
    "done",
    "done --pinned",
    "pin set",
    "pin dropped",
    "pin ended",
    "workspace deleted",
  ],
  ...["disk filled", "time passes", "clock jumps", "PID reused", "crash", "database deleted", "name taken"],
  ...["landed late", "lease abandoned", "orphan killed", "half-deleted volume", "half-deleted container"],
  ...["stopped", "unproven"],
  ...["refused", "unsent", "unanswered", "late", "halfway"].map((fault) => `fault ${fault}`),
  ...["superseded", "workspace-done", "workspace-gone", "idle", "orphaned", "interrupted", "pressure"]
    .map((reason) => `removed: ${reason}`),
  ...["forked", "adopted", "reset data", "reset a cache"],
  ...["data", "volume", "container", "image", "network"].map((what) => `cleaned ${what}`),
  ...Object.keys({ ...DEEDS, ...DOOR_DEEDS, ...COMMANDS }),
];

/** At most one history in a hundred has these, so only a thorough run waits for them. */
const RARE = [
  "cleaned container",
  "unproven",
  "PID reused",
  "cleaned network",
  "reset a cache",
  "reset data",
  "half-deleted container",
];

const replay = Deno.env.get(REPLAY_VARIABLE);
if (replay) {
  const [seed = 0, steps = STEPS, crashAt] = replay.split(",").map(Number);
  Deno.test(`replay ${replay}`, async () => void await expectSound({ seed, steps, crashAt }, Infinity));
} else {
  Deno.test("nothing is wrongly deleted or leaked, whatever happens and in whatever order", async () => {
    const seen = new Set<string>();
    // Any change to the product shifts what each seed meets, so more are run until the expected events have come up.
    const missing = () => EXPECTED.filter((event) => !seen.has(event) && (THOROUGH || !RARE.includes(event)));
    for (let seed = 0; seed < (missing().length === 0 ? SEEDS : 20 * SEEDS); seed++) {
      for (const event of (await expectSound({ seed, steps: STEPS })).counts.keys()) seen.add(event);
    }
    assert.deepEqual(missing(), [], "these never happened");
  });

  Deno.test("the daemon may crash at every step of a history that builds, runs and removes", async () => {
    const steps = 130;
    const isRich = async (seed: number) => {
      const early = (await simulate({ seed, steps })).lines.filter((line) => parseInt(line) < steps);
      return [" create image ", " command ", " remove "].every((text) => early.some((line) => line.includes(text)));
    };
    let seed = 0;
    while (!await isRich(seed)) assert.ok(++seed < 500, "no seed gives such a history");
    for (let crashAt = 1; crashAt <= steps; crashAt++) await expectSound({ seed, steps, crashAt });
  });

  Deno.test("a volume stays pinned when its name is taken between two requests that overtake each other", async () => {
    await expectSound({ seed: 1331, steps: 1000 });
  });

  Deno.test("a seed gives the same trace each time", async () => {
    // This one has every feature.
    const scenario = { seed: 15, steps: 2000 };
    assert.deepEqual((await simulate(scenario)).lines, (await simulate(scenario)).lines);
  });
}
