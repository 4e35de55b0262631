import { setImmediate } from "node:timers";

const SLICE_MS = 4;
/** Reading the time costs about as much as the cheapest steps do. */
const STEPS_PER_READING = 16;

/** Cuts synchronous work into slices, between which the event loop serves everyone else. */
export class Pacer {
  #sliceEnd = performance.now() + SLICE_MS;
  #steps = 0;

  /** For hot loops, where awaiting every step would cost more than the step: `if (pacer.due()) await pacer.pace()`. */
  due(): boolean {
    return ++this.#steps % STEPS_PER_READING === 0 && performance.now() >= this.#sliceEnd;
  }

  /** Yields if the slice is used up. */
  async pace(): Promise<void> {
    if (performance.now() >= this.#sliceEnd) {
      await new Promise<void>((resolve) => setImmediate(resolve));
      this.#sliceEnd = performance.now() + SLICE_MS;
    }
  }
}
