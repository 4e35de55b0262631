// Starting an exec is most of a short command's time, so one shell is started ahead to become the next command.
import { isDeepStrictEqual } from "node:util";
import { MINUTE, SECOND, systemClock } from "../../base/clock.ts";
import { hasCode } from "../../base/errors.ts";
import type { EngineApi } from "../../engine/api.ts";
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
/** A spare that takes longer to answer has been stopped by something inside the sandbox. */
const ANSWER_WITHIN_MS = 2 * SECOND;
/** Lets the caller of the last command exit before the engine gets busy again. */
const START_AFTER_MS = 5;

interface Spare {
  /** A command can use the spare only if its own context is the same. */
  readonly shell: ShellContext;
  readonly launcher: Promise<Launcher | undefined>;
  readonly expiry: ReturnType<typeof setTimeout>;
}

/**
 * Keeps at most one spare for each container. A spare holds no lease and counts as no activity: it dies with its
 * container, and the next command then does without.
 */
export class Spares {
  readonly #byContainer = new Map<string, Spare>();

  constructor(private readonly api: EngineApi) {}

  /** Readies the command, in a spare if one can serve. */
  async prepare(shell: ShellContext, spec: CommandSpec, stop: AbortSignal): Promise<Command> {
    const input = spareInputFor(spec);
    const command = input && await this.#fromSpare(shell, input, spec, stop) ||
      await Command.prepare(this.api, shell, spec, stop);
    // The command may change the user's groups, so only a shell that starts after it is as good as a new one.
    command.afterEnd = () => {
      const next = input ? shell : this.#byContainer.get(shell.containerId)?.shell;
      this.#discard(shell.containerId);
      if (next) this.#start(next);
    };
    return command;
  }

  async #fromSpare(
    shell: ShellContext,
    input: Uint8Array,
    spec: CommandSpec,
    stop: AbortSignal,
  ): Promise<Command | undefined> {
    if (!isDeepStrictEqual(this.#byContainer.get(shell.containerId)?.shell, shell)) return undefined;
    const spare = await this.#take(shell.containerId);
    if (!spare) return undefined;
    try {
      await spare.exec.write(input);
      const leader = await awaitLauncher(spare, spec, AbortSignal.any([stop, AbortSignal.timeout(ANSWER_WITHIN_MS)]));
      return new Command(this.api, spare, leader);
    } catch (error) {
      if (stop.aborted || hasCode(error, "workdir.missing")) throw error;
    }
  }

  #start(shell: ShellContext): void {
    const expiry = setTimeout(() => this.#discard(shell.containerId), SPARE_KEPT_MS);
    Deno.unrefTimer(expiry);
    const launcher = systemClock.sleep(START_AFTER_MS).then(() => startSpare(this.api, shell)).catch(() => undefined);
    this.#byContainer.set(shell.containerId, { shell, launcher, expiry });
  }

  #take(containerId: string): Promise<Launcher | undefined> {
    const spare = this.#byContainer.get(containerId);
    this.#byContainer.delete(containerId);
    clearTimeout(spare?.expiry);
    return spare?.launcher ?? Promise.resolve(undefined);
  }

  #discard(containerId: string): void {
    void this.#take(containerId).then((launcher) => launcher?.exec[Symbol.dispose]());
  }
}
