import { onAbort, unlessAborted } from "../base/abort.ts";
import { Batch, ByteReader, writeAll } from "../base/byte_stream.ts";
import { BosnError } from "../base/errors.ts";
import type { Command } from "../exec/command.ts";
import { type ClientPipe, openClientPipe, type PipeAddress } from "../platform/client_pipe.ts";
import { STDIN_WINDOW_BYTES } from "../protocol/replies.ts";
import type { Session } from "./session.ts";

export async function relay(command: Command, session: Session, terminal: boolean, stop: AbortSignal): Promise<number> {
  stop.throwIfAborted();
  using input = new Input(command, session);
  const output = new Output(command, session);
  // In order, or the last size of a dragged window might not be the one that stays.
  let resized = Promise.resolve();
  session.listener = {
    input: (bytes) => input.add(bytes),
    control(message) {
      // If these fail the command has just ended, or the engine has, and its stream says so.
      if (message.type === "signal") command.signal(message.signal).catch(() => {});
      if (message.type === "resize") resized = resized.then(() => command.exec.resize(message.size)).catch(() => {});
      if (message.type === "end-of-input") input.end();
      if (message.type === "offer") (message.stream === "stdin" ? input : output).offer(message.pipe);
    },
  };
  using _ = onAbort(stop, () => session.listener = undefined);
  const exitCode = await unlessAborted(output.carry(terminal, stop), stop);
  if (exitCode !== undefined) return exitCode;
  throw new BosnError(
    "sandbox.lost",
    "The sandbox was removed, or the engine restarted, while the command ran.",
    "Run the command again.",
  );
}

class Input implements Disposable {
  readonly #stdin: Pick<Command["exec"], "write" | "endInput">;
  #written: Promise<unknown> = Promise.resolve();
  #unacknowledged = 0;
  /** Input that arrives during a write goes out in the next. */
  #arriving = new Batch();
  #leaving = new Batch();
  #over = false;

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

  offer(address: PipeAddress): void {
    const pipe = openClientPipe(address, "read");
    void this.session.channel.send({ type: "pipe", stream: "stdin", taken: pipe !== undefined });
    if (!pipe) return;
    this.#written = this.#written.then(() => this.#drain(pipe));
    this.end();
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

  async #drain(pipe: ClientPipe): Promise<void> {
    using _ = pipe;
    const reader = new ByteReader(pipe.file);
    while (!this.#over) {
      const bytes = await reader.some();
      if (!bytes) return;
      await this.#stdin.write(bytes);
    }
  }

  [Symbol.dispose](): void {
    this.#over = true;
  }
}

class Output {
  #offered: PipeAddress | undefined;

  constructor(private readonly command: Command, private readonly session: Session) {}

  offer(address: PipeAddress): void {
    this.#offered = address;
  }

  /** Starts the command, and resolves with its exit code. */
  async carry(terminal: boolean, stop: AbortSignal): Promise<number | undefined> {
    const { command, session: { channel } } = this;
    const early = await command.start(terminal);
    await channel.send({ type: "started" });
    if (early.length > 0) await channel.sendBytes("stdout", early);
    await this.#copy(stop);
    stop.throwIfAborted();
    return await command.exitCode(stop);
  }

  async #copy(stop: AbortSignal): Promise<void> {
    const { command: { exec }, session } = this;
    using held = new DisposableStack();
    let pipe: ClientPipe | undefined;
    for (let part = await exec.read(); part; part = await exec.read()) {
      if (this.#offered) {
        pipe = held.use(openClientPipe(this.#offered, "write"));
        this.#offered = undefined;
        if (pipe) await session.takeOutput();
      }
      const direct = part.stream === "stdout" && !stop.aborted ? pipe?.file : undefined;
      // Only a closed pipe fails. The client then finds that out for itself.
      const written = direct && await writeAll(direct, part.bytes).then(() => true, () => false);
      if (!written) await session.channel.sendBytes(part.stream, part.bytes);
    }
  }
}
