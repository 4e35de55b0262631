import { onAbort } from "../base/abort.ts";
import { SECOND } from "../base/clock.ts";
import { BosnError, hasCode, messageOf } from "../base/errors.ts";
import { formatDuration } from "../base/units.ts";
import type { Requester } from "../build/images.ts";
import type { Results } from "../protocol/replies.ts";
import type { Caller, RequestOf } from "../protocol/requests.ts";
import type { Command } from "../sandbox/command.ts";
import { converge } from "../sandbox/converge.ts";
import { launch } from "../sandbox/launch.ts";
import type { Daemon, Services } from "./daemon.ts";
import { relay } from "./relay.ts";
import type { Session } from "./session.ts";
import { resolveTarget, type Target, taskArgv } from "./target.ts";

interface Admitted {
  readonly services: Services;
  readonly requester: Requester;
  readonly description: string;
}

/** The caller disposes of the lease. */
async function admit(
  daemon: Daemon,
  session: Session,
  caller: Caller,
  { workspace, stack, task }: Target,
): Promise<Admitted> {
  const policy = daemon.policy.forRequest(caller.overrides);
  const [services, seen] = await Promise.all([daemon.link.forCaller(caller.host), daemon.probe(caller.pid)]);
  daemon.maintenance.engineIsBack();
  const holder = { pid: caller.pid, startedAt: seen.state === "running" ? seen.startedAt : null };
  const description = `${task ? `the task ${task.name}` : "a command"} in ${workspace} (PID ${caller.pid})`;
  const lease = daemon.custody.lease(holder, { workspace, stack: stack.name }, description);
  return {
    services,
    description,
    requester: { lease, policy, host: caller.host, watcher: (event) => session.showBuild(event) },
  };
}

export async function ensure(
  daemon: Daemon,
  session: Session,
  request: RequestOf<"ensure">,
): Promise<Results["ensure"]> {
  const target = resolveTarget(request);
  const { services, requester } = await admit(daemon, session, request.caller, target);
  using _lease = requester.lease;
  const { generation } = await converge(services, requester, target.stack);
  return { stack: target.stack.name, digest: generation };
}

export async function run(daemon: Daemon, session: Session, request: RequestOf<"run">): Promise<Results["run"]> {
  const { caller, argv, workdir, terminal } = request;
  const target = resolveTarget(request);
  const { workspace, stack, task } = target;
  const admitted = await admit(daemon, session, caller, target);
  const { services, requester } = admitted;
  try {
    using _lease = requester.lease;
    const invocation = {
      stack,
      workdir,
      terminal,
      argv: task ? taskArgv(task, argv) : argv,
      cwd: task ? undefined : caller.cwd,
    };
    using command = await launch(services, requester, invocation, session.gone);
    return { exitCode: await supervise(daemon, session, admitted, command, terminal !== undefined) };
  } finally {
    await services.collector.retireSandboxes(workspace).catch((error) =>
      daemon.log(`retiring a sandbox: ${messageOf(error)}`)
    );
  }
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
