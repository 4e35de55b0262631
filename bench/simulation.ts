// `deno run -A bench/simulation.ts [STEPS] [FIRST_SEED]`: the crash simulation, for longer than CI runs it.
import { encode } from "../src/base/text.ts";
import { expectSound } from "../tests/simulation/simulate.ts";

const STEPS_PER_SEED = 1000;

/** Throws with a trace at the first seed that breaks a promise. */
export async function runSimulation(leastSteps: number, firstSeed: number): Promise<Record<string, unknown>> {
  const startedAt = performance.now();
  const events = new Map<string, number>();
  let [steps, seeds] = [0, 0];
  for (; steps < leastSteps; seeds++) {
    const journal = await expectSound({ seed: firstSeed + seeds, steps: STEPS_PER_SEED });
    steps += journal.step;
    for (const [event, count] of journal.counts) events.set(event, (events.get(event) ?? 0) + count);
  }
  const seconds = Math.round((performance.now() - startedAt) / 1000);
  return { steps, seeds, seconds, events: Object.fromEntries([...events].sort()) };
}

if (import.meta.main) {
  const [steps = 1_000_000, firstSeed = 1000] = Deno.args.map(Number);
  if (!(steps > 0) || !Number.isInteger(firstSeed)) throw new Error("Usage: bench/simulation.ts [STEPS] [FIRST_SEED]");
  Deno.stdout.writeSync(encode(`${JSON.stringify(await runSimulation(steps, firstSeed), null, 2)}\n`));
}
