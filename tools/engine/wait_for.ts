import { MINUTE, systemClock } from "../../src/base/clock.ts";
import { formatDuration } from "../../src/base/units.ts";

const POLL_MS = 25;
const LONGEST_POLL_MS = 300;

/** Polls until `probe` gives something truthy. An error that it throws ends the wait. */
export async function waitFor<T>(
  what: string,
  probe: () => T | false | undefined | Promise<T | false | undefined>,
  timeoutMs: number = MINUTE,
): Promise<T> {
  const deadline = performance.now() + timeoutMs;
  do {
    const began = performance.now();
    const found = await probe();
    if (found) return found;
    // A costly probe must leave the processor to what it waits for.
    await systemClock.sleep(Math.min(POLL_MS + performance.now() - began, LONGEST_POLL_MS));
  } while (performance.now() < deadline);
  throw new Error(`Waited ${formatDuration(timeoutMs)} for ${what}`);
}
