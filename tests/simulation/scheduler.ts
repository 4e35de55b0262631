import { setImmediate } from "node:timers/promises";
import type { Random } from "./random.ts";

export interface Turn {
  /** Some turns are slow to come, so that whole runs and passes fit inside another task's one call. */
  readonly weight: number;
  take(): void;
}

/** Decides which waiting task goes on. Between two turns every task runs until it waits again. */
export class Scheduler {
  readonly #waiting = new Set<Turn>();
  /** Reads of real files that are under way, whose timing must not decide any order. */
  realReads = 0;

  constructor(readonly random: Random, readonly slowShare: number) {}

  get idle() {
    return this.#waiting.size === 0;
  }

  get weight() {
    return this.#waiting.values().reduce((sum, turn) => sum + turn.weight, 0);
  }

  later(take: () => void, weight = this.random.chance(this.slowShare) ? 0.02 : 1): Turn {
    const turn = { weight, take };
    this.#waiting.add(turn);
    return turn;
  }

  take(turn = this.random.weighted([...this.#waiting], ({ weight }) => weight)) {
    if (turn && this.#waiting.delete(turn)) turn.take();
  }

  async settle() {
    do await setImmediate(); while (this.realReads > 0);
  }
}
