// What every request for a sandbox starts with: its target, the engine, and a lease.
import { onAbort } from "../base/abort.ts";
import { hasCode } from "../base/errors.ts";
import type { Requester } from "../build/images.ts";
import type { Daemon, Services } from "../daemon/daemon.ts";
import type { Session } from "../daemon/session.ts";
import type { Caller } from "../protocol/requests.ts";
import { ownerNameOf, resolveTarget, type Selector, type Target } from "../sandbox/target.ts";
import { recordWorkspace } from "../scope/known_workspaces.ts";

/** Disposing of it ends the lease, and removes the sandboxes that only this request kept. */
export interface Admitted extends AsyncDisposable {
  readonly services: Services;
  readonly requester: Requester;
  readonly description: string;
}

export async function targetOf(
  { registry, link }: Daemon,
  { caller, selector }: { caller: Caller; selector: Selector },
): Promise<Target> {
  // A lost registry is rebuilt when the engine is first reached. A fault in the manifest is still reported first.
  if (!link.current) {
    resolveTarget(caller, selector, registry);
    await link.forCaller(caller.host);
  }
  return resolveTarget(caller, selector, registry, (directory) => recordWorkspace(registry, directory));
}

export async function admit(daemon: Daemon, session: Session, caller: Caller, target: Target): Promise<Admitted> {
  const { task, worktree, degraded, workspace } = target;
  if (degraded) session.showBuild({ type: "warning", text: degraded });
  const policy = daemon.policy.forRequest(caller.overrides);
  const [services, seen] = await Promise.all([daemon.link.forCaller(caller.host), daemon.probe(caller.pid)]);
  daemon.maintenance.engineIsBack();
  const holder = { pid: caller.pid, startedAt: seen.state === "running" ? seen.startedAt : null };
  const description = `${task ? `the task ${task.name}` : "a command"} in ${worktree} (PID ${caller.pid})`;
  const lease = daemon.store.lease(holder, workspace, ownerNameOf(target), description);
  return {
    services,
    description,
    requester: { lease, policy, host: caller.host, watcher: (event) => session.showBuild(event) },
    [Symbol.asyncDispose](): Promise<void> {
      lease[Symbol.dispose]();
      return services.retire(workspace.id);
    },
  };
}

/** `setup` and `ready` are commands too: they end with their caller, and the daemon can stop them. */
export async function whilePreparing<T>(
  { work, clock }: Daemon,
  session: Session,
  { services, description }: Admitted,
  prepare: (stop: AbortSignal) => Promise<T>,
): Promise<T> {
  const stop = new AbortController();
  using _gone = onAbort(session.gone, () => stop.abort(session.gone.reason));
  using _listed = work.add({
    description,
    startedAt: clock.now(),
    stop: (reason) => Promise.resolve(stop.abort(reason)),
  });
  services.watch();
  // Only a hung engine is not waited for: otherwise a build that was asked for is seen through.
  const hung = Promise.withResolvers<never>();
  using _hung = onAbort(
    stop.signal,
    () => hasCode(stop.signal.reason, "engine.timeout") && hung.reject(stop.signal.reason),
  );
  return await Promise.race([prepare(stop.signal), hung.promise]);
}
