import { type Clock, MINUTE } from "../base/clock.ts";

/** The daemon reads its clock every second, so a longer gap means that the machine slept or its time was changed. */
const JUMP_MS = MINUTE;

/** Reports a sleep or a change of the system's time before anyone acts on the new time. */
export function noticingJumps(clock: Clock, jumped: (ms: number) => void): Clock {
  let last = clock.now();
  return {
    sleep: clock.sleep,
    now(): number {
      const now = clock.now();
      const gap = now - last;
      last = now;
      if (Math.abs(gap) > JUMP_MS) jumped(gap);
      return now;
    },
  };
}
