import type { Requester } from "../build/images.ts";
import type { TerminalSize } from "../engine/exec.ts";
import type { Command } from "../exec/command.ts";
import { commandEnvironment, keepingOddVariables, passedEnvironment } from "../exec/environment.ts";
import { openFeed } from "../exec/input_feed.ts";
import { startDirectory } from "../exec/workdir.ts";
import { mending, prepare, type Preparer } from "./prepare.ts";
import type { Target } from "./target.ts";

export interface Invocation {
  readonly argv: readonly string[];
  /** Undefined for a task. */
  readonly cwd?: string;
  readonly workdir?: string;
  readonly terminal?: TerminalSize;
}

/** Readies the sandbox, and the command in it up to the moment before it starts. */
export function launch(
  preparer: Preparer,
  requester: Requester,
  target: Target,
  { argv, cwd, workdir, terminal }: Invocation,
  stop: AbortSignal,
): Promise<Command> {
  return mending(requester, stop, async () => {
    const prepared = await prepare(preparer, requester, target, { stop });
    const surroundings = { ...prepared.surroundings, terminal: terminal !== undefined };
    const berth = {
      containerId: prepared.container.id,
      user: surroundings.user.id,
      env: commandEnvironment(surroundings),
    };
    using onFailure = new DisposableStack();
    const feed = terminal ? undefined : onFailure.use(await openFeed(preparer.engine.api, berth, stop));
    const whole = keepingOddVariables(argv, surroundings);
    const spec = {
      argv: feed?.wrap(whole) ?? whole,
      passed: passedEnvironment(surroundings),
      directory: startDirectory({ ...prepared.place, cwd, flag: workdir }),
      terminal,
    };
    const { spares, custody: { registry } } = preparer;
    const command = await spares.prepare(berth, spec, stop);
    registry.ifWritable(() => registry.leases.setCommand(requester.lease.turn, command.running));
    command.feed = feed;
    onFailure.move();
    return command;
  });
}
