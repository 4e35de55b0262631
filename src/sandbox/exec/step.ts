// The manifest's own shell commands, such as `setup`, `start` and `ready`.
import { unlessAborted } from "../../base/abort.ts";
import { BosnError, type Code } from "../../base/errors.ts";
import { randomHex } from "../../base/text.ts";
import type { Watcher } from "../build/job.ts";
import type { EngineApi } from "../../engine/api.ts";
import { startedStep } from "../../engine/build_event.ts";
import type { Environment } from "../../base/platform/host.ts";
import { Command } from "./command.ts";
import { withoutInput } from "./input_feed.ts";
import { throughFifo } from "./service_output.ts";
import type { StartDirectory } from "./workdir.ts";

/** Where, and as whom, something runs. */
export interface ExecContext {
  readonly api: EngineApi;
  readonly containerId: string;
  readonly user: string;
  readonly env: Environment;
  readonly directory: StartDirectory;
  /** Wraps an argv so that it gets the whole of the declared environment. */
  readonly wrap: (argv: readonly string[]) => readonly string[];
}

const LONGEST_LINE = 2000;
const LINES_IN_A_FAILURE = 15;

/** Starts a shell line with no input. Its control shell is opened first, so that only a service can outlive the daemon. */
export async function startStep(
  { api, containerId, user, env, directory, wrap }: ExecContext,
  line: string,
  stop: AbortSignal,
  isService: boolean = false,
): Promise<Command> {
  const argv = withoutInput(api, wrap(["sh", "-c", line]));
  const command = await Command.prepare(
    api,
    { containerId, user, env },
    { argv: isService ? throughFifo(argv) : argv, directory },
    stop,
  );
  command.outlivesDaemon = isService;
  await command.arm();
  await command.start(false);
  await command.exec.endInput();
  return command;
}

/** Hands over both streams line by line, cutting long ones, and returns the exit code. */
export async function followStep(
  command: Command,
  onLine: (line: string) => void,
  stop: AbortSignal,
): Promise<number | undefined> {
  const streams = {
    stdout: { decoder: new TextDecoder(), rest: "" },
    stderr: { decoder: new TextDecoder(), rest: "" },
  };
  const drain = async (): Promise<void> => {
    for (let part = await command.exec.read(); part; part = await command.exec.read()) {
      const stream = streams[part.stream];
      const lines = (stream.rest + stream.decoder.decode(part.bytes, { stream: true })).split(/\r?\n/);
      stream.rest = (lines.pop() ?? "").slice(0, LONGEST_LINE);
      // A copy, because a slice would keep its whole chunk alive.
      for (const line of lines) onLine(structuredClone(line.slice(0, LONGEST_LINE)));
    }
    for (const { rest } of Object.values(streams)) if (rest) onLine(rest);
  };
  await unlessAborted(drain(), stop);
  return await command.exitCode(stop);
}

/** The last lines of some output. */
export class Tail {
  #lines: string[] = [];
  /** How many were ever added. */
  count: number = 0;

  constructor(readonly most: number = LINES_IN_A_FAILURE) {}

  add(line: string): void {
    this.count++;
    if (this.#lines.push(line) >= 2 * this.most) this.#lines = this.#lines.slice(-this.most);
  }

  lines(count: number = this.most): string[] {
    return count > 0 ? this.#lines.slice(-Math.min(count, this.most)) : [];
  }

  /** To end an error message with. */
  quoted(): string {
    return this.lines(LINES_IN_A_FAILURE).map((line) => `\n  | ${line}`).join("");
  }
}

const FAILURE_OF = {
  image_setup: "image_setup.failed",
  setup: "setup.failed",
  after_ready: "after_ready.failed",
  lifecycle: "lifecycle.failed",
} as const satisfies Record<string, Code>;

/** Runs the lines in order, shown like the steps of a build, and stops at the first that fails. */
export async function runSteps(
  context: ExecContext,
  list: keyof typeof FAILURE_OF,
  lines: readonly string[],
  watcher: Watcher,
  stop: AbortSignal,
): Promise<void> {
  for (const [index, line] of lines.entries()) {
    const id = randomHex(6);
    const tail = new Tail();
    const name = `[${list} ${index + 1}/${lines.length}] ${line.trim()}`;
    const step = startedStep(id, name);
    watcher(step);
    using command = await startStep(context, line, stop);
    const exitCode = await followStep(command, (text) => {
      tail.add(text);
      watcher({ type: "log", step: id, text });
    }, stop).catch(async (error) => {
      // The next caller must not find it still running.
      await command.kill().catch(() => {});
      throw error;
    });
    watcher({ ...step, state: exitCode === 0 ? "done" : "failed", endedAt: Date.now() });
    if (exitCode === 0) continue;
    throw new BosnError(
      FAILURE_OF[list],
      `${name} ${exitCode === undefined ? "lost its container" : `exited with ${exitCode}`}.${tail.quoted()}`,
      `Fix that \`${list}\` command. It runs again with the next command.`,
    );
  }
}
