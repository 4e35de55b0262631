// This process's end of a running command: its stdio, terminal and signals.
import { writeAll } from "../base/byte_stream.ts";
import type { TerminalSize } from "../engine/exec.ts";
import type { GroupSignal } from "../sandbox/exec/control.ts";

import type { Host } from "../base/platform/host.ts";
import { heardSignals, isBackgroundJob } from "../base/platform/process.ts";
import type { Channel, Stream } from "../daemon/protocol/channel.ts";
import { STDIN_WINDOW_BYTES } from "../daemon/protocol/replies.ts";
import type { ClientMessage } from "../daemon/protocol/requests.ts";
import type { CommandHandlers } from "./client.ts";

const SIGNAL_NUMBERS: Readonly<Record<GroupSignal, number>> = { HUP: 1, INT: 2, QUIT: 3, TERM: 15 };
const SIGPIPE_STATUS = 128 + 13;
const READ_BYTES = 256 * 1024;
const NEWLINE = 10;

/** Why this process must end without the command's own status. */
export interface Interruption {
  readonly status: number;
  readonly cause: string;
}

export class Streams implements CommandHandlers, Disposable {
  /** Set only if all three streams are the terminal, since a terminal merges stdout and stderr. */
  readonly terminal: TerminalSize | undefined;
  /** Whether the command's output stopped in the middle of a line. */
  midLine: boolean = false;
  readonly #readsInput: boolean;
  readonly #posix: boolean;
  readonly #interrupted = Promise.withResolvers<Interruption>();
  readonly interrupted: Promise<Interruption> = this.#interrupted.promise;
  #channel: Channel<ClientMessage> | undefined;
  #running = false;
  #unconsumed = 0;
  #roomMade: (() => void) | undefined;

  constructor(host: Host) {
    this.#posix = host.os !== "windows";
    this.#readsInput = !(Deno.stdin.isTerminal() && isBackgroundJob(host));
    const interactive = this.#readsInput &&
      [Deno.stdin, Deno.stdout, Deno.stderr].every((stream) => stream.isTerminal());
    this.terminal = interactive ? Deno.consoleSize() : undefined;
    for (const [heard, signal] of heardSignals(host)) {
      Deno.addSignalListener(heard, () => {
        if (this.#running) return void this.#channel?.send({ type: "signal", signal });
        const cause = `SIG${signal} came before the command had started`;
        this.#interrupted.resolve({ status: 128 + SIGNAL_NUMBERS[signal], cause });
      });
    }
    if (this.terminal) Deno.addSignalListener("SIGWINCH", () => this.#sendSize());
  }

  attach(channel: Channel<ClientMessage>): void {
    this.#channel = channel;
  }

  started(): void {
    this.#running = true;
    if (this.terminal) {
      Deno.stdin.setRaw(true);
      // The sandbox's terminal has already turned newlines into what the screen needs, and raw mode leaves that on here.
      if (this.#posix) new Deno.Command("/bin/sh", { args: ["-c", "stty -opost"], stdin: "inherit" }).outputSync();
      // The terminal may have been resized during a build.
      this.#sendSize();
    }
    void this.#forwardInput();
  }

  consumed(bytes: number): void {
    this.#unconsumed -= bytes;
    this.#roomMade?.();
  }

  async output(stream: Stream, bytes: Uint8Array): Promise<void> {
    if (stream === "stdout") this.midLine = bytes.at(-1) !== NEWLINE;

    try {
      await writeAll(stream === "stdout" ? Deno.stdout : Deno.stderr, bytes);
    } catch (error) {
      // A local command would die of SIGPIPE here.
      const closed = error instanceof Deno.errors.BrokenPipe;
      this.#interrupted.resolve({
        status: closed ? SIGPIPE_STATUS : 1,
        cause: closed ? `${stream} was closed` : `${stream} failed: ${error}`,
      });
    }
  }

  [Symbol.dispose](): void {
    if (this.#running && this.terminal && Deno.stdin.isTerminal()) Deno.stdin.setRaw(false);
    this.#running = false;
  }

  #sendSize(): void {
    if (this.#running) void this.#channel?.send({ type: "resize", size: Deno.consoleSize() });
  }

  async #forwardInput(): Promise<void> {
    const buffer = new Uint8Array(READ_BYTES);
    while (this.#readsInput) {
      while (this.#unconsumed >= STDIN_WINDOW_BYTES) await new Promise<void>((resolve) => this.#roomMade = resolve);
      const count = await Deno.stdin.read(buffer).catch(() => null);
      if (count === null) break;
      this.#unconsumed += count;
      await this.#channel?.sendBytes("stdin", buffer.subarray(0, count));
    }
    await this.#channel?.send({ type: "end-of-input" });
  }
}
