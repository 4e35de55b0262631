// Schedules the passes that nobody asked for, and backs off after a failure.
import { type Clock, HOUR, SECOND } from "../base/clock.ts";

const FIRST_RETRY_MS = 30 * SECOND;

/** After a failure the wait doubles up to an hour, rather than spin against an engine that is away. */
export function waitAfter(failures: number, intervalMs: number): number {
  return failures === 0 ? intervalMs : Math.min(HOUR, Math.min(FIRST_RETRY_MS, intervalMs) * 2 ** (failures - 1));
}

export interface MaintenanceParts {
  readonly clock: Clock;
  readonly intervalMs: () => number;
  /** Returns whether it succeeded. `requested` is false for one that is merely due. */
  readonly pass: (requested: boolean) => Promise<boolean>;
  readonly scheduled: (dueAt: number) => void;
}

/** When the next unattended pass runs. Requests that arrive during one are served by a single further pass. */
export class Maintenance {
  readonly #parts: MaintenanceParts;
  #lastAt: number;
  #failures = 0;
  #requested = false;
  #running = false;

  constructor(parts: MaintenanceParts, lastAt: number) {
    this.#parts = parts;
    this.#lastAt = lastAt;
    parts.scheduled(this.#dueAt());
  }

  get running(): boolean {
    return this.#running;
  }

  request(): void {
    this.#requested = true;
    void this.tick();
  }

  /** Ends the back-off, for when a request has reached the engine. */
  engineIsBack(): void {
    this.#failures = 0;
  }

  async tick(): Promise<void> {
    const { clock, pass, scheduled } = this.#parts;
    this.#lastAt = Math.min(this.#lastAt, clock.now());
    if (this.#running || (!this.#requested && clock.now() < this.#dueAt())) return;
    this.#running = true;
    do {
      const requested = this.#requested;
      this.#requested = false;
      this.#failures = await pass(requested) ? 0 : this.#failures + 1;
    } while (this.#requested);
    this.#lastAt = clock.now();
    this.#running = false;
    scheduled(this.#dueAt());
  }

  #dueAt(): number {
    return this.#lastAt + waitAfter(this.#failures, this.#parts.intervalMs());
  }
}
