import { MINUTE, SECOND } from "../base/clock.ts";
import { hasCode } from "../base/errors.ts";
import type { EngineApi } from "../engine/api.ts";
import { Command } from "./command.ts";
import { awaitLauncher, type Berth, type CommandSpec, type Launcher, ordersFor, startSpare } from "./launcher.ts";

const SPARE_KEPT_MS = 10 * MINUTE;
/** Each holds a connection and a shell. */
const MOST_SPARES = 64;
/** One that takes longer has been stopped by something inside. */
const ANSWER_WITHIN_MS = 2 * SECOND;

interface Spare {
  readonly launcher: Promise<Launcher | undefined>;
  readonly expiry: ReturnType<typeof setTimeout>;
}

/**
 * One launcher started ahead for each sandbox in use, since starting an exec is most of a short command's time. A spare
 * holds no lease and counts as no activity: it just dies with its container, and the next command then does without.
 */
export class Spares {
  readonly #api: EngineApi;
  readonly #spares = new Map<string, Spare>();

  constructor(api: EngineApi) {
    this.#api = api;
  }

  /** The command, from a spare if one can serve. */
  async prepare(berth: Berth, spec: CommandSpec, stop: AbortSignal): Promise<Command> {
    const orders = ordersFor(spec);
    const spare = orders && await this.#take(JSON.stringify(berth));
    try {
      if (spare) {
        await spare.exec.write(orders);
        const leader = await awaitLauncher(spare, spec, AbortSignal.any([stop, AbortSignal.timeout(ANSWER_WITHIN_MS)]));
        return new Command(this.#api, spare, leader);
      }
    } catch (error) {
      if (stop.aborted || hasCode(error, "workdir.missing")) throw error;
    }
    return await Command.prepare(this.#api, berth, spec, stop);
  }

  replenish(berth: Berth): void {
    const key = JSON.stringify(berth);
    if (this.#spares.has(key)) return;
    const expiry = setTimeout(() => this.#discard(key), SPARE_KEPT_MS);
    Deno.unrefTimer(expiry);
    this.#spares.set(key, { launcher: startSpare(this.#api, berth).catch(() => undefined), expiry });
    for (const oldest of [...this.#spares.keys()].slice(0, -MOST_SPARES)) this.#discard(oldest);
  }

  #take(key: string): Promise<Launcher | undefined> | undefined {
    const spare = this.#spares.get(key);
    this.#spares.delete(key);
    clearTimeout(spare?.expiry);
    return spare?.launcher;
  }

  #discard(key: string): void {
    void this.#take(key)?.then((launcher) => launcher?.exec[Symbol.dispose]());
  }
}
