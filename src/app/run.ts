import { onAbort } from "../base/abort.ts";
import { SECOND } from "../base/clock.ts";
import { BosnError, hasCode } from "../base/errors.ts";
import { formatDuration } from "../base/units.ts";
import type { Daemon } from "../daemon/daemon.ts";
import { relay } from "../daemon/relay.ts";
import type { Session } from "../daemon/session.ts";
import type { Command } from "../exec/command.ts";
import type { Results } from "../protocol/replies.ts";
import type { RequestOf } from "../protocol/requests.ts";
import { launch } from "../sandbox/launch.ts";
import { prepareImage } from "../sandbox/prepare.ts";
import { taskArgv } from "../sandbox/target.ts";
import { admit, type Admitted, targetOf, whilePreparing } from "./open_request.ts";

export async function ensure(
  daemon: Daemon,
  session: Session,
  request: RequestOf<"ensure">,
): Promise<Results["ensure"]> {
  const target = await targetOf(daemon, request);
  await using admitted = await admit(daemon, session, request.caller, target);
  const { converged } = await prepareImage(admitted.services, admitted.requester, target);
  return { stack: target.stack.name, digest: converged.generation };
}

export async function run(daemon: Daemon, session: Session, request: RequestOf<"run">): Promise<Results["run"]> {
  const { caller, argv, workdir, terminal } = request;
  const target = await targetOf(daemon, request);
  const { task } = target;
  await using admitted = await admit(daemon, session, caller, target);
  const invocation = {
    workdir,
    terminal,
    argv: task ? taskArgv(task, argv) : argv,
    cwd: task ? undefined : caller.cwd,
  };
  using command = await whilePreparing(
    daemon,
    session,
    admitted,
    (stop) => launch(admitted.services, admitted.requester, target, invocation, stop),
  );
  return { exitCode: await supervise(daemon, session, admitted, command, terminal !== undefined) };
}

/** Lets the command run until it ends, or until its caller, its time limit or the daemon ends it. */
async function supervise(
  { clock, work }: Daemon,
  session: Session,
  { services, requester: { lease, policy }, description }: Admitted,
  command: Command,
  terminal: boolean,
): Promise<number> {
  const stop = new AbortController();
  const over = Promise.withResolvers<void>();
  using _gone = onAbort(session.gone, () => stop.abort(session.gone.reason));
  const limitMs = policy.run_max_duration * SECOND;
  void clock.sleep(limitMs, stop.signal).then(() => stop.signal.aborted || stop.abort(timedOut(limitMs)));
  using _listed = work.add({
    description,
    startedAt: clock.now(),
    arm: () => void command.arm(),
    freeze: () => command.signal("STOP"),
    thaw: () => command.signal("CONT"),
    stop: (reason) => (stop.abort(reason), over.promise),
  });
  services.watch();
  try {
    // Podman takes so long to start the shell that freezes a command that the disk could fill meanwhile.
    if (services.engine.api.podman && services.isDiskTight()) await command.arm();
    return await relay(command, session, terminal, stop.signal);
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
