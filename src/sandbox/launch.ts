import { randomHex } from "../base/text.ts";
import type { Requester } from "../build/images.ts";
import type { Stack } from "../config/stack.ts";
import { BosnError } from "../base/errors.ts";
import { EngineRefusal } from "../engine/api.ts";
import type { TerminalSize } from "../engine/exec.ts";
import { scopeKey } from "../scope/scope_key.ts";
import { declaredBinds } from "./binds.ts";
import { Command, LaunchFailure } from "./command.ts";
import { converge, type Converger } from "./converge.ts";
import { commandEnvironment, keepingOddVariables } from "./environment.ts";
import { noShell, type Sandboxes } from "./sandboxes.ts";
import { sandboxUser } from "./user.ts";
import { startDirectory } from "./workdir.ts";

export interface Launcher extends Converger {
  readonly sandboxes: Sandboxes;
}

export interface Invocation {
  readonly stack: Stack;
  readonly argv: readonly string[];
  /** Undefined for a task. */
  readonly cwd?: string;
  readonly workdir?: string;
  readonly terminal?: TerminalSize;
}

const ATTEMPTS = 3;

/** Converges the stack and readies the command. What vanishes or stops on the way is mended by going round again. */
export async function launch(
  launcher: Launcher,
  requester: Requester,
  invocation: Invocation,
  stop: AbortSignal,
): Promise<Command> {
  for (let attempt = 1;; attempt++) {
    try {
      return await attemptLaunch(launcher, requester, invocation, stop);
    } catch (error) {
      const mendable = error instanceof LaunchFailure ||
        (error instanceof EngineRefusal && [404, 409].includes(error.status));
      if (!mendable || stop.aborted) throw error;
      if (attempt < ATTEMPTS) continue;
      // A sandbox that stops each time it is started lacks a tool that its first process needs.
      const stops = error instanceof BosnError && /is not running|stopped/.test(error.message);
      throw stops ? noShell(invocation.stack.name) : error;
    }
  }
}

async function attemptLaunch(
  launcher: Launcher,
  requester: Requester,
  { stack, argv, cwd, workdir, terminal }: Invocation,
  stop: AbortSignal,
): Promise<Command> {
  const { engine, custody, sandboxes } = launcher;
  const { lease, host } = requester;
  const { workspace } = lease.consumer;
  const binds = declaredBinds(stack.mounts);
  const converged = await converge(launcher, requester, stack);
  stop.throwIfAborted();

  const user = sandboxUser(stack.user, converged.image.user, host, engine.info.rootless);
  const containerId = await sandboxes.ensure(lease, { converged, scopeKey: scopeKey(workspace), binds, user });
  await custody.pause("converged");

  const running = { containerId, marker: randomHex(12), user: user.id };
  custody.registry.leases.setCommand(lease.turn, running);
  const surroundings = {
    stack,
    imageEnv: converged.image.env,
    caller: host.env,
    user,
    terminal: terminal !== undefined,
  };
  const directory = startDirectory({
    workspace,
    cwd,
    flag: workdir,
    stackWorkdir: stack.workdir,
    imageWorkdir: converged.image.workdir,
    binds,
    covers: [...stack.tmpfs, ...stack.volumes.map(({ destination }) => destination)],
  });
  const spec = {
    argv: keepingOddVariables(argv, surroundings),
    env: commandEnvironment(surroundings),
    directory,
    terminal,
  };
  return await Command.prepare(engine.api, running, spec, stop);
}
