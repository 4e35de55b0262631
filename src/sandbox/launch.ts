import { randomHex } from "../base/text.ts";
import type { Requester } from "../build/images.ts";
import type { TerminalSize } from "../engine/exec.ts";
import { Command } from "./command.ts";
import { commandEnvironment, keepingOddVariables } from "./environment.ts";
import { mending, prepare, type Preparer } from "./prepare.ts";
import type { Target } from "./target.ts";
import { startDirectory } from "./workdir.ts";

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
    const running = { containerId: prepared.container.id, marker: randomHex(12), user: surroundings.user.id };
    preparer.custody.registry.leases.setCommand(requester.lease.turn, running);
    return await Command.prepare(preparer.engine.api, running, {
      argv: keepingOddVariables(argv, surroundings),
      env: commandEnvironment(surroundings),
      directory: startDirectory({ ...prepared.place, cwd, flag: workdir }),
      terminal,
    }, stop);
  });
}
