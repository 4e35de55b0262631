// Whether a collector pass costs in proportion to the number of objects. They are real, empty volumes.
import { startPrivateEngine } from "../tools/engine/mod.ts";
import { IGNORE_FREE_SPACE, Trial } from "../tools/trial.ts";
import { type Cells, engineVersion, formatMs, formatRatio, progress, table, verdict } from "./support/report.ts";
import { NO_RESOURCE_CEILING, passKeeping, seedVolumes } from "./support/seed_volumes.ts";
import { interleave, timed } from "./support/timing.ts";

const SMALL = 1000;
const LARGE = 10_000;
const ROUNDS = 3;
/** Ten times the objects should cost about ten times as much, not a hundred. */
const GOAL = 15;

interface PassTimes {
  readonly first: number;
  readonly later: number;
  /** The engine's share, for comparison. */
  readonly listing: number;
}

async function growAndTime(trial: Trial, from: number, to: number): Promise<PassTimes> {
  progress(`making volumes up to ${to.toLocaleString("en")}`);
  await seedVolumes(trial, from, to);
  progress("timing passes");
  const pass = (): Promise<number> => timed(() => passKeeping(trial, to));
  const first = await pass();
  return { first, ...await interleave(ROUNDS, { later: pass, listing: () => timed(() => trial.owned("volume")) }) };
}

export async function collectionBenchmark(): Promise<string> {
  await using engine = await startPrivateEngine();
  // A pass of the daemon's own would take the volumes in early, and hold up the one being timed.
  await using trial = await Trial.start(
    engine,
    `${IGNORE_FREE_SPACE}${NO_RESOURCE_CEILING}maintenance_interval = "1d"`,
  );
  await passKeeping(trial, 0);
  const small = await growAndTime(trial, 0, SMALL);
  const large = await growAndTime(trial, SMALL, LARGE);
  const cells = (label: string, key: keyof PassTimes, goal?: number): Cells => {
    const ratio = large[key] / small[key];
    const judged = goal ? [formatRatio(goal), verdict(ratio <= goal)] : [];
    return [label, formatMs(small[key]), formatMs(large[key]), formatRatio(ratio), ...judged];
  };
  return `collection (${await engineVersion(engine)})\n${
    table([
      ["", "1,000 volumes", "10,000 volumes", "ratio", "goal"],
      cells("the pass that takes them in", "first", GOAL),
      cells("a later pass", "later", GOAL),
      cells("docker volume ls", "listing"),
    ])
  }`;
}
