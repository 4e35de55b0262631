import { MINUTE, SECOND } from "../base/clock.ts";
import { hasCode } from "../base/errors.ts";
import type { EngineApi } from "../engine/api.ts";
import { Command } from "./command.ts";
import {
  awaitLauncher,
  type CommandSpec,
  type Launcher,
  type ShellContext,
  spareInputFor,
  startSpare,
} from "./launcher.ts";

const SPARE_KEPT_MS = 10 * MINUTE;
/** Limited because each spare holds a connection and a shell. */
const MOST_SPARES = 64;
const MOST_IN_ONE_CONTEXT = 16;
/** One that takes longer has been stopped by something inside. */
const ANSWER_WITHIN_MS = 2 * SECOND;
/** Starting one competes with commands for the engine. The next command needs one soon; the rest wait for a lull. */
const FIRST_AFTER_MS = 10;
const LULL_MS = 500;
const BETWEEN_STARTS_MS = 100;

type Timer = ReturnType<typeof setTimeout>;

interface Spare {
  readonly key: string;
  readonly launcher: Promise<Launcher | undefined>;
  readonly expiry: Timer;
}

function later(ms: number, act: () => void): Timer {
  const timer = setTimeout(act, ms);
  Deno.unrefTimer(timer);
  return timer;
}

/**
 * Launchers started ahead, since starting an exec is most of a short command's time. Every command is followed by one,
 * so a sandbox comes to have as many as were asked for at once. A spare holds no lease and counts as no activity: it
 * just dies with its container, and the next command then does without.
 */
export class Spares {
  /** Oldest first. */
  readonly #spares = new Set<Spare>();
  readonly #scheduled = new Map<string, { readonly count: number; readonly timer: Timer }>();

  constructor(private readonly api: EngineApi) {}

  /** The command, from a spare if one can serve. */
  async prepare(shell: ShellContext, spec: CommandSpec, stop: AbortSignal): Promise<Command> {
    const input = spareInputFor(spec);
    const command = input && await this.#fromSpare(JSON.stringify(shell), input, spec, stop) ||
      await Command.prepare(this.api, shell, spec, stop);
    if (input) this.#scheduleStarts(shell, 1, LULL_MS);
    return command;
  }

  async #fromSpare(
    key: string,
    input: Uint8Array,
    spec: CommandSpec,
    stop: AbortSignal,
  ): Promise<Command | undefined> {
    // The newest, so that those which are no longer needed expire.
    const newest = this.#of(key).at(-1);
    const spare = newest && await this.#take(newest);
    if (!spare) return undefined;
    try {
      await spare.exec.write(input);
      const leader = await awaitLauncher(spare, spec, AbortSignal.any([stop, AbortSignal.timeout(ANSWER_WITHIN_MS)]));
      return new Command(this.api, spare, leader);
    } catch (error) {
      if (stop.aborted || hasCode(error, "workdir.missing")) throw error;
      // The other spares in this container are probably dead too.
      this.#of(key).forEach((other) => this.#discard(other));
    }
  }

  #scheduleStarts(shell: ShellContext, change: number, delayMs: number): void {
    const key = JSON.stringify(shell);
    const [before, present] = [this.#scheduled.get(key), this.#of(key).length];
    clearTimeout(before?.timer);
    const count = Math.min((before?.count ?? 0) + change, MOST_IN_ONE_CONTEXT - present);
    if (count <= 0) return void this.#scheduled.delete(key);
    const timer = later(present === 0 ? FIRST_AFTER_MS : delayMs, () => {
      this.#start(shell);
      this.#scheduleStarts(shell, -1, present === 0 ? LULL_MS : BETWEEN_STARTS_MS);
    });
    this.#scheduled.set(key, { count, timer });
  }

  #start(shell: ShellContext): void {
    const spare: Spare = {
      key: JSON.stringify(shell),
      launcher: startSpare(this.api, shell).catch(() => undefined),
      expiry: later(SPARE_KEPT_MS, () => this.#discard(spare)),
    };
    this.#spares.add(spare);
    for (const oldest of [...this.#spares].slice(0, -MOST_SPARES)) this.#discard(oldest);
  }

  #of(key: string): Spare[] {
    return [...this.#spares].filter((spare) => spare.key === key);
  }

  #take(spare: Spare): Promise<Launcher | undefined> {
    this.#spares.delete(spare);
    clearTimeout(spare.expiry);
    return spare.launcher;
  }

  #discard(spare: Spare): void {
    void this.#take(spare).then((launcher) => launcher?.exec[Symbol.dispose]());
  }
}
