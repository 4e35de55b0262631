// Carries a running command's input, output and signals between the sandbox and the CLI.
import { onAbort, unlessAborted } from "../base/abort.ts";
import { Batch } from "../base/byte_stream.ts";
import { BosnError } from "../base/errors.ts";
import type { Command } from "../sandbox/exec/command.ts";

import { STDIN_WINDOW_BYTES } from "./protocol/replies.ts";
import type { Session } from "./session.ts";

/** Starts the command, carries its streams and signals between it and the client, and returns its exit code. */
export async function relay(command: Command, session: Session, terminal: boolean, stop: AbortSignal): Promise<number> {
  stop.throwIfAborted();
  const input = new Input(command, session);
  // In order, or the last size of a dragged window might not be the one that stays.
  let resized = Promise.resolve();
  session.listener = {
    input: (bytes) => input.add(bytes),
    control(message) {
      // If these fail the command has just ended, or the engine has, and its stream says so.
      if (message.type === "signal") command.signal(message.signal).catch(() => {});
      if (message.type === "resize") resized = resized.then(() => command.exec.resize(message.size)).catch(() => {});
      if (message.type === "end-of-input") input.end();
    },
  };
  using _ = onAbort(stop, () => session.listener = undefined);
  const exitCode = await unlessAborted(carryOutput(command, session, terminal, stop), stop);
  if (exitCode !== undefined) return exitCode;
  throw new BosnError(
    "sandbox.lost",
    "The sandbox was removed, or the engine restarted, while the command ran.",
    "Run the command again.",
  );
}

class Input {
  readonly #stdin: Pick<Command["exec"], "write" | "endInput">;
  #written: Promise<unknown> = Promise.resolve();
  #unacknowledged = 0;
  /** Input that arrives during a write goes out in the next. */
  #arriving = new Batch();
  #leaving = new Batch();

  constructor({ feed, exec }: Command, private readonly session: Session) {
    this.#stdin = feed ?? exec;
  }

  add(bytes: Uint8Array): void {
    if (this.#arriving.length === 0) this.#written = this.#written.then(() => this.#writeBatch());
    this.#arriving.add(bytes);
  }

  end(): void {
    this.#written = this.#written.then(() => this.#stdin.endInput());
  }

  async #writeBatch(): Promise<void> {
    [this.#arriving, this.#leaving] = [this.#leaving, this.#arriving];
    const bytes = this.#leaving.take();
    await this.#stdin.write(bytes);
    // The client waits only once a whole window is unacknowledged.
    if ((this.#unacknowledged += bytes.length) < STDIN_WINDOW_BYTES / 2) return;
    void this.session.channel.send({ type: "consumed", bytes: this.#unacknowledged });
    this.#unacknowledged = 0;
  }
}

/** Starts the command, and resolves with its exit code once all its output has been sent. */
async function carryOutput(
  command: Command,
  { channel }: Session,
  terminal: boolean,
  stop: AbortSignal,
): Promise<number | undefined> {
  const early = await command.start(terminal);
  await channel.send({ type: "started" });
  if (early.length > 0) await channel.sendBytes("stdout", early);
  for (let part = await command.exec.read(); part; part = await command.exec.read()) {
    await channel.sendBytes(part.stream, part.bytes);
  }
  stop.throwIfAborted();
  return await command.exitCode(stop);
}
