import { type Clock, SECOND, systemClock } from "../base/clock.ts";
import { hasCode } from "../base/errors.ts";

const RETRY_DELAYS_MS = [20, 100, 300, SECOND, 2 * SECOND];

/** A listing or measurement can fail as a whole when someone makes or removes one object meanwhile. */
export async function retryListing<T>(list: () => Promise<T>, clock: Clock = systemClock): Promise<T> {
  for (const delay of RETRY_DELAYS_MS) {
    try {
      return await list();
    } catch (error) {
      if (!hasCode(error, "engine.refused")) throw error;
      await clock.sleep(delay);
    }
  }
  return await list();
}
