// Time as a value that tests can replace, and the usual durations.
/** Time as decisions and schedules see it, so that a test can cross days without waiting. */
export interface Clock {
  /** Milliseconds since the epoch. */
  now(): number;
  /** Resolves after `ms`, or as soon as `stop` aborts. */
  sleep(ms: number, stop?: AbortSignal): Promise<void>;
}

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

/** A longer delay overflows `setTimeout`, which then fires at once. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: () => Date.now(),
  sleep(ms: number, stop?: AbortSignal): Promise<void> {
    if (stop?.aborted) return Promise.resolve();
    return new Promise((resolve) => {
      let timer: ReturnType<typeof setTimeout>;
      const wake = (): void => {
        clearTimeout(timer);
        stop?.removeEventListener("abort", wake);
        resolve();
      };
      const wait = (left: number): void => {
        timer = setTimeout(
          left > LONGEST_TIMER_MS ? () => wait(left - LONGEST_TIMER_MS) : wake,
          Math.min(left, LONGEST_TIMER_MS),
        );
      };
      stop?.addEventListener("abort", wake);
      wait(ms);
    });
  },
};
