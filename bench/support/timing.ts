/** Does its work once, and returns the milliseconds that count. */
export type Contender = () => Promise<number>;

export async function timed(work: () => Promise<unknown>): Promise<number> {
  const started = performance.now();
  await work();
  return performance.now() - started;
}

export function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return ((sorted[(sorted.length - 1) >> 1] ?? NaN) + (sorted[sorted.length >> 1] ?? NaN)) / 2;
}

/**
 * Each contender's median. They take turns, so that a change in the machine's load falls on all of them, and the
 * order reverses each round, so that none always pays for what the same other left running.
 */
export async function interleave<Name extends string>(
  rounds: number,
  contenders: Readonly<Record<Name, Contender>>,
): Promise<Record<Name, number>> {
  const entries = Object.entries<Contender>(contenders).map(([name, run]) => ({ name, run, samples: [] as number[] }));
  for (let round = 0; round < rounds; round++) {
    for (const { run, samples } of round % 2 === 0 ? entries : entries.toReversed()) samples.push(await run());
  }
  return Object.fromEntries(entries.map(({ name, samples }) => [name, median(samples)])) as Record<Name, number>;
}
