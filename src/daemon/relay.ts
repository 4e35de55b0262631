import { onAbort, unlessAborted } from "../base/abort.ts";
import { Batch } from "../base/byte_stream.ts";
import { BosnError } from "../base/errors.ts";
import type { Command } from "../exec/command.ts";
import { STDIN_WINDOW_BYTES } from "../protocol/replies.ts";
import type { Session } from "./session.ts";

export async function relay(command: Command, session: Session, terminal: boolean, stop: AbortSignal): Promise<number> {
  const { exec } = command;
  const stdin = command.feed ?? exec;
  const { channel } = session;
  let inputWritten: Promise<unknown> = Promise.resolve();
  // In order, or the last size of a dragged window might not be the one that stays.
  let resized = Promise.resolve();
  let unacknowledged = 0;
  // Input that arrives during a write goes out in the next.
  let [arriving, leaving] = [new Batch(), new Batch()];
  const writeInput = async (): Promise<void> => {
    [arriving, leaving] = [leaving, arriving];
    const bytes = leaving.take();
    await stdin.write(bytes);
    // The client waits only once a whole window is unacknowledged.
    if ((unacknowledged += bytes.length) < STDIN_WINDOW_BYTES / 2) return;
    void channel.send({ type: "consumed", bytes: unacknowledged });
    unacknowledged = 0;
  };
  session.listener = {
    input(bytes) {
      if (arriving.length === 0) inputWritten = inputWritten.then(writeInput);
      arriving.add(bytes);
    },
    control(message) {
      // If these fail the command has just ended, or the engine has, and its stream says so.
      if (message.type === "signal") command.signal(message.signal).catch(() => {});
      else if (message.type === "resize") resized = resized.then(() => exec.resize(message.size)).catch(() => {});
      else if (message.type === "end-of-input") inputWritten = inputWritten.then(() => stdin.endInput());
    },
  };

  const carryOutput = async (): Promise<number | undefined> => {
    const early = await command.start(terminal);
    await channel.send({ type: "started" });
    if (early.length > 0) await channel.sendBytes("stdout", early);
    for (let part = await exec.read(); part; part = await exec.read()) await channel.sendBytes(part.stream, part.bytes);
    stop.throwIfAborted();
    return await command.exitCode(stop);
  };
  stop.throwIfAborted();
  using _ = onAbort(stop, () => session.listener = undefined);
  const exitCode = await unlessAborted(carryOutput(), stop);
  if (exitCode !== undefined) return exitCode;
  throw new BosnError(
    "sandbox.lost",
    "The sandbox was removed, or the engine restarted, while the command ran.",
    "Run the command again.",
  );
}
