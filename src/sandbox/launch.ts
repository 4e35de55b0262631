// The last step of a command: from a prepared sandbox to a shell that is about to become the command.
import type { Requester } from "./build/images.ts";
import type { TerminalSize } from "../engine/exec.ts";
import type { Command } from "./exec/command.ts";
import { commandEnvironment, keepingOddVariables, passedEnvironment } from "./exec/environment.ts";
import { openFeed } from "./exec/input_feed.ts";
import type { Spares } from "./exec/spares.ts";
import { startDirectory } from "./exec/workdir.ts";
import type { Environment } from "../base/platform/host.ts";
import { prepare, type PrepareDeps, retryIfVanished } from "./prepare.ts";
import type { Target } from "./target.ts";

export interface Invocation {
  readonly argv: readonly string[];
  /** Undefined for a task. */
  readonly cwd?: string;
  readonly workdir?: string;
  /** Of the task and of `-e`, which outrank all others. */
  readonly env?: Environment;
  readonly terminal?: TerminalSize;
}

/** Readies the sandbox, and the command in it up to the moment before it starts. */
export function launch(
  deps: PrepareDeps,
  spares: Spares,
  requester: Requester,
  target: Target,
  { argv, cwd, workdir, terminal, env }: Invocation,
  stop: AbortSignal,
): Promise<Command> {
  const { engine, registry } = requester.lease.store;
  return retryIfVanished(requester, stop, async () => {
    const prepared = await prepare(deps, requester, target, { stop });
    const envSources = { ...prepared.envSources, terminal: terminal !== undefined };
    const shell = {
      containerId: prepared.container.id,
      user: envSources.user.id,
      env: commandEnvironment(envSources),
    };
    using onFailure = new DisposableStack();
    const feed = terminal ? undefined : onFailure.use(await openFeed(engine.api, shell, stop));
    const whole = keepingOddVariables(argv, envSources);
    const spec = {
      argv: feed?.wrap(whole) ?? whole,
      passed: { ...passedEnvironment(envSources), ...env },
      directory: startDirectory({ ...prepared.workdirInputs, cwd, flag: workdir }),
      terminal,
    };
    const command = await spares.prepare(shell, spec, stop);
    registry.ifWritable(() => registry.leases.setCommand(requester.lease.requestId, command.running));
    command.feed = feed;
    onFailure.move();
    return command;
  });
}
