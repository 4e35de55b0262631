// The use cases `run` and `ensure`. A command takes four steps: resolve, complete, converge and start.
import { onAbort } from "../../base/abort.ts";
import { SECOND } from "../../base/clock.ts";
import { BosnError, hasCode } from "../../base/errors.ts";
import { formatBytes, formatDuration } from "../../base/units.ts";
import type { Command } from "../../sandbox/exec/command.ts";
import { wasKilledForMemory } from "../../sandbox/exec/memory_kills.ts";
import type { Results } from "../protocol/replies.ts";
import type { RequestOf } from "../protocol/requests.ts";
import { launch } from "../../sandbox/launch.ts";
import { prepareImage } from "../../sandbox/prepare.ts";
import { taskArgv } from "../../sandbox/target.ts";
import type { Needs, Sender } from "./app.ts";
import { completeTarget } from "./complete_target.ts";
import { type OpenRequest, openRequest, type SandboxNeeds, targetOf, whilePreparing } from "./open_request.ts";

const KILLED = 128 + 9;

export async function ensure(
  app: SandboxNeeds,
  request: RequestOf<"ensure">,
  sender: Sender,
): Promise<Results["ensure"]> {
  const target = await targetOf(app, request);
  await using opened = await openRequest(app, sender, request.caller, target);
  const complete = await completeTarget(app, opened, request.caller, target, { stop: sender.gone, imageOnly: true });
  const { converged } = await prepareImage(opened.runtime.sandbox, opened.requester, complete);
  return { stack: target.stack.name, digest: converged.generation };
}

export async function run(app: SandboxNeeds, request: RequestOf<"run">, sender: Sender): Promise<Results["run"]> {
  const { caller, argv, workdir, terminal, env, bare } = request;
  const target = { ...await targetOf(app, request), bare };
  const { task } = target;
  await using opened = await openRequest(app, sender, caller, target);
  const invocation = {
    workdir: workdir ?? task?.workdir,
    env: { ...task?.env, ...env },
    terminal,
    argv: task ? taskArgv(task, argv) : argv,
    cwd: task ? undefined : caller.cwd,
  };
  using command = await whilePreparing(
    app,
    sender,
    opened,
    async (stop) => {
      const complete = await completeTarget(app, opened, caller, target, { stop });
      return await launch(opened.runtime.sandbox, opened.runtime.spares, opened.requester, complete, invocation, stop);
    },
  );
  const exitCode = await supervise(app, sender, opened, command, terminal !== undefined);
  const { memory } = target.stack.options;
  // A test runner whose worker was killed gives an ordinary failure.
  const mayBeKilled = exitCode === KILLED || (exitCode !== 0 && memory !== undefined);
  if (
    mayBeKilled &&
    await wasKilledForMemory(opened.runtime.store.engine.api, command.running.containerId).catch(() => false)
  ) {
    const limit = memory ? `the sandbox reached its \`memory\` limit of ${formatBytes(memory)}` : "the machine ran out";
    sender.show({ type: "warning", text: `a process was killed for lack of memory: ${limit}` });
  }
  return { exitCode };
}

/** Lets the command run until it ends, or until its caller, its time limit or the daemon ends it. */
async function supervise(
  { clock, work }: Needs<"clock" | "work">,
  sender: Sender,
  { runtime, requester: { lease, policy }, description }: OpenRequest,
  command: Command,
  terminal: boolean,
): Promise<number> {
  const stop = new AbortController();
  const over = Promise.withResolvers<void>();
  using _gone = onAbort(sender.gone, () => stop.abort(sender.gone.reason));
  const limitMs = policy.run_max_duration * SECOND;
  void clock.sleep(limitMs, stop.signal).then(() => stop.signal.aborted || stop.abort(timedOut(limitMs)));
  let interruption: BosnError | undefined;
  using _listed = work.add({
    description,
    startedAt: clock.now(),
    arm: () => void command.arm(),
    freeze: () => command.signal("STOP"),
    thaw: () => command.signal("CONT"),
    activity: () => command.activity(),
    async interrupt(reason) {
      interruption = reason;
      await command.signal("TERM");
      await command.signal("CONT");
      await over.promise;
    },
    stop: (reason) => (stop.abort(reason), over.promise),
  });
  runtime.watch();
  try {
    // The disk could fill while the shell that freezes a command is still starting.
    if (runtime.store.engine.info.startsExecSlowly && runtime.guard.isTight) await command.arm();
    const exitCode = await sender.relay(command, terminal, stop.signal);
    if (interruption) throw interruption;
    return exitCode;
  } catch (error) {
    const killed = !hasCode(error, "engine.timeout") && await command.kill().then(() => true, () => false);
    if (!killed) lease.abandon();
    throw error;
  } finally {
    stop.abort();
    over.resolve();
  }
}

function timedOut(limitMs: number): BosnError {
  return new BosnError(
    "run.timeout",
    `The command was stopped after ${formatDuration(limitMs)}, the limit set by run_max_duration.`,
    "If it needs longer, pass --run-max-duration or raise that key in the policy file.",
  );
}
