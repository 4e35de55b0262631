// One line on a terminal that says what is being waited for, and for how long.
import { SECOND } from "../base/clock.ts";
import { printable } from "../base/text.ts";
import { fitted, SCREEN_WIDTH, writeTo } from "./output.ts";

const SHOWN_AFTER_MS = SECOND / 2;
const DRAWN_EVERY_MS = SECOND / 4;
const CLEAR_LINE = "\r\x1b[K";

/** Draws nothing off a terminal, or for work that ends quickly. Disposing of it removes the line. */
export class Progress implements Disposable {
  readonly #startedAt = Date.now();
  #timer = Deno.stderr.isTerminal() && Deno.env.get("TERM") !== "dumb"
    ? setInterval(() => this.#draw(), DRAWN_EVERY_MS)
    : undefined;
  #isShown = false;

  constructor(private doing: string) {}

  readonly update = (doing: string): void => void (this.doing = doing);

  get isLive(): boolean {
    return this.#timer !== undefined;
  }

  /** Call before other output. The line comes back below that output. */
  clear(): void {
    if (this.#isShown) writeTo(Deno.stderr, CLEAR_LINE);
    this.#isShown = false;
  }

  #draw(): void {
    const ms = Date.now() - this.#startedAt;
    if (ms < SHOWN_AFTER_MS) return;
    const line = fitted(`${printable(this.doing)}, ${Math.round(ms / SECOND)} s`, SCREEN_WIDTH - 1);
    writeTo(Deno.stderr, CLEAR_LINE + line);
    this.#isShown = true;
  }

  [Symbol.dispose](): void {
    clearInterval(this.#timer);
    this.#timer = undefined;
    this.clear();
  }
}

export async function withProgress<T>(
  doing: string,
  work: (update: (doing: string) => void) => Promise<T>,
): Promise<T> {
  using progress = new Progress(doing);
  return await work(progress.update);
}
