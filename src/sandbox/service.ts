import { unlessAborted } from "../base/abort.ts";
import { type Clock, MINUTE, SECOND } from "../base/clock.ts";
import { hasCode, messageOf } from "../base/errors.ts";
import { formatDuration } from "../base/units.ts";
import type { Command } from "./exec/command.ts";
import { type ExecContext, followStep, startStep, Tail } from "./exec/step.ts";

export const SERVICE_LINES_KEPT = 1000;
const FIRST_RESTART_MS = SECOND / 4;
const LONGEST_RESTART_MS = 30 * SECOND;
/** A run this long was not a crash loop, so the back-off starts again. */
const STEADY_MS = MINUTE;
const GRACE_MS = 5 * SECOND;

function restartDelayMs(quickExits: number): number {
  return Math.min(LONGEST_RESTART_MS, FIRST_RESTART_MS * 2 ** Math.max(0, quickExits - 1));
}

export interface ServiceDeps {
  readonly clock: Clock;
  readonly containerRuns: () => Promise<boolean>;
  /** For a service that was taken over, it comes with the next command, since it holds that caller's variables. */
  readonly launch: Promise<{ readonly line: string; readonly context: ExecContext }>;
  readonly onStart: () => void;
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
  readonly #stop = new AbortController();
  #retry = new AbortController();
  #quickExits = 0;

  /** `hash` is that of its line. `command` is given for one that an earlier daemon started. */
  constructor(readonly hash: string, private readonly deps: ServiceDeps, public command?: Command) {
    const launched = Promise.withResolvers<void>();
    this.launched = launched.promise;
    this.ended = this.#supervise(launched.resolve).finally(launched.resolve);
  }

  stop(): Promise<void> {
    this.#stop.abort();
    return this.ended;
  }

  /** Forgets its failures and starts it now, since what made it fail may have been fixed. */
  retry(): void {
    if (this.failures === 0) return;
    this.failures = this.#quickExits = 0;
    this.#retry.abort();
  }

  async #supervise(launched: () => void): Promise<void> {
    const { clock, containerRuns } = this.deps;
    const { signal } = this.#stop;
    while (!signal.aborted) {
      const began = clock.now();
      const outcome = await this.#runOnce(launched).catch((error) => `could not run: ${messageOf(error)}`);
      launched();
      // An engine that only hangs may still have the container.
      if (signal.aborted || !await containerRuns().catch((error) => hasCode(error, "engine.timeout"))) return;
      if (clock.now() - began >= STEADY_MS) this.#quickExits = this.failures = 0;
      this.failures = outcome === 0 || outcome === "ended" ? 0 : this.failures + 1;
      const delay = restartDelayMs(++this.#quickExits);
      const what = typeof outcome === "string" ? outcome : `exited with ${outcome}`;
      this.log.add(
        `[bosn] ${what}; restarting ${outcome === "ended" ? "with the next command" : `in ${formatDuration(delay)}`}`,
      );
      this.#retry = new AbortController();
      await clock.sleep(delay, AbortSignal.any([signal, this.#retry.signal]));
    }
  }

  async #runOnce(launched: () => void): Promise<number | "ended" | undefined> {
    const { clock, launch, onStart } = this.deps;
    const { signal } = this.#stop;
    const takenOver = this.command;
    const start = async (): Promise<Command> => {
      const { line, context } = await unlessAborted(launch, signal);
      return await startStep(context, line, signal, true);
    };
    using command = this.command = takenOver ?? await start();
    this.starts++;
    if (!takenOver) onStart();
    launched();
    const followed = followStep(command, (line) => this.log.add(line), new AbortController().signal);
    try {
      const exitCode = await unlessAborted(followed, signal);
      // A service that puts itself in the background has not ended, and must not be started a second time.
      while ((takenOver || exitCode === 0) && !signal.aborted && await command.hasProcesses()) {
        await clock.sleep(2 * SECOND, signal);
      }
      return takenOver ? "ended" : exitCode;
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
