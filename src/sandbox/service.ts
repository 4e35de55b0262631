import { unlessAborted } from "../base/abort.ts";
import { type Clock, MINUTE, SECOND } from "../base/clock.ts";
import { hasCode, messageOf } from "../base/errors.ts";
import { formatDuration } from "../base/units.ts";
import type { Command } from "../exec/command.ts";
import { type ExecContext, followStep, startStep, Tail } from "../exec/step.ts";

export const SERVICE_LINES_KEPT = 1000;
const FIRST_RESTART_MS = SECOND / 4;
const LONGEST_RESTART_MS = 30 * SECOND;
/** A run this long was not a crash loop, so the back-off starts again. */
const STEADY_MS = MINUTE;
const GRACE_MS = 5 * SECOND;

function restartDelayMs(quickExits: number): number {
  return Math.min(LONGEST_RESTART_MS, FIRST_RESTART_MS * 2 ** Math.max(0, quickExits - 1));
}

/** One `start` command, kept running until it is stopped or its container is. */
export class Service {
  readonly log: Tail = new Tail(SERVICE_LINES_KEPT);
  /** Resolves once it has first been started. */
  readonly launched: Promise<void>;
  readonly ended: Promise<void>;
  starts: number = 0;
  /** Quick exits with a failure, in a row. */
  failures: number = 0;
  command: Command | undefined;
  readonly #stop = new AbortController();

  constructor(readonly line: string, context: ExecContext, clock: Clock, containerRuns: () => Promise<boolean>) {
    const launched = Promise.withResolvers<void>();
    this.launched = launched.promise;
    this.ended = this.#supervise(context, clock, containerRuns, launched.resolve).finally(launched.resolve);
  }

  stop(): Promise<void> {
    this.#stop.abort();
    return this.ended;
  }

  async #supervise(
    context: ExecContext,
    clock: Clock,
    containerRuns: () => Promise<boolean>,
    launched: () => void,
  ): Promise<void> {
    const { signal } = this.#stop;
    for (let quickExits = 0; !signal.aborted;) {
      const began = clock.now();
      const outcome = await this.#runOnce(context, clock, launched).catch((error) =>
        `could not run: ${messageOf(error)}`
      );
      launched();
      // An engine that only hangs may still have the container.
      if (signal.aborted || !await containerRuns().catch((error) => hasCode(error, "engine.timeout"))) return;
      if (clock.now() - began >= STEADY_MS) quickExits = this.failures = 0;
      this.failures = outcome === 0 ? 0 : this.failures + 1;
      const delay = restartDelayMs(++quickExits);
      this.log.add(
        `[bosn] ${typeof outcome === "string" ? outcome : `exited with ${outcome}`}; restarting in ${
          formatDuration(delay)
        }`,
      );
      await clock.sleep(delay, signal);
    }
  }

  async #runOnce(context: ExecContext, clock: Clock, launched: () => void): Promise<number | undefined> {
    const { signal } = this.#stop;
    using command = this.command = await startStep(context, this.line, signal);
    this.starts++;
    launched();
    const followed = followStep(command, (line) => this.log.add(line), new AbortController().signal);
    try {
      const exitCode = await unlessAborted(followed, signal);
      // One that puts itself in the background has not ended, and must not be started beside itself.
      while (exitCode === 0 && !signal.aborted && await command.hasProcesses()) await clock.sleep(2 * SECOND, signal);
      return exitCode;
    } finally {
      if (signal.aborted) await command.signal("TERM");
      for (let waited = 0; signal.aborted && waited < GRACE_MS && await command.hasProcesses(); waited += 50) {
        await clock.sleep(50);
      }
      await command.kill();
      this.command = undefined;
    }
  }
}
