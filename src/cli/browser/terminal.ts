// Takes over the terminal, and gives it back as it was however the program ends.
import { on } from "node:events";
import { constants } from "node:os";
import process from "node:process";
import { emitKeypressEvents } from "node:readline";
import { attempt } from "../../base/errors.ts";
import { writeTo } from "../output.ts";
import type { ScreenSize } from "./screen.ts";

/** Switches to the alternate screen, hides the cursor and stops wrapping lines. */
const ENTER = "\x1b[?1049h\x1b[?25l\x1b[?7l";
const LEAVE = "\x1b[?7h\x1b[?25h\x1b[?1049l";
const USUAL_SIZE: ScreenSize = { columns: 80, rows: 24 };
const ENDING_SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT"] as const;

export class Terminal implements Disposable {
  readonly #cleanup = new DisposableStack();
  readonly #stopKeys = new AbortController();

  constructor(onResize: () => void) {
    emitKeypressEvents(process.stdin);
    process.stdin.setRawMode(true);
    writeTo(Deno.stdout, ENTER);
    this.#cleanup.defer(() => {
      this.#stopKeys.abort();
      // After a hangup there is no terminal left to restore.
      attempt(() => writeTo(Deno.stdout, LEAVE));
      attempt(() => process.stdin.setRawMode(false).pause());
    });
    this.#listen(process, "exit", () => this.#cleanup.dispose());
    this.#listen(process.stdin, "end", () => process.exit(1));
    // Keys are read one at a time, and Ctrl-C must not wait behind a slow one.
    this.#listen(process.stdin, "data", (typed) => String(typed).includes("\x03") && this.#exitAfter("SIGINT"));
    if (Deno.build.os === "windows") return;
    for (const signal of ENDING_SIGNALS) this.#listen(process, signal, () => this.#exitAfter(signal));
    this.#listen(process, "SIGWINCH", onResize);
  }

  #listen(source: NodeJS.EventEmitter, event: string, listener: (value: unknown) => void): void {
    source.on(event, listener);
    this.#cleanup.defer(() => void source.off(event, listener));
  }

  #exitAfter(signal: typeof ENDING_SIGNALS[number]): never {
    this.#cleanup.dispose();
    Deno.exit(128 + constants.signals[signal]);
  }

  get size(): ScreenSize {
    const size = attempt(() => Deno.consoleSize());
    return size?.columns && size.rows ? size : USUAL_SIZE;
  }

  draw(lines: readonly string[]): void {
    writeTo(Deno.stdout, `\x1b[H${lines.map((line) => `\x1b[2K${line}`).join("\r\n")}\x1b[J`);
  }

  /** Yields each key's name, such as `down`, `q` or `ctrl-d`. */
  async *keys(): AsyncGenerator<string> {
    for await (const [, key] of on(process.stdin, "keypress", { signal: this.#stopKeys.signal })) {
      const { name = "", ctrl = false }: { name?: string; ctrl?: boolean } = key ?? {};
      yield ctrl ? `ctrl-${name}` : name;
    }
  }

  [Symbol.dispose](): void {
    this.#cleanup.dispose();
  }
}
