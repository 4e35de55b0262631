// What every request for a sandbox starts with: its target, the engine, and a lease.
import { onAbort } from "../../base/abort.ts";
import { hasCode } from "../../base/errors.ts";
import { provideWorktreeFiles } from "../../compose/worktree_files.ts";
import type { Requester } from "../../sandbox/build/images.ts";
import { identify } from "../../base/platform/process.ts";
import type { Caller } from "../protocol/requests.ts";
import { ownerNameOf, resolveTarget, type Selector, type Target } from "../../sandbox/target.ts";
import { recordWorkspace } from "../../store/scope/known_workspaces.ts";
import type { Needs, Sender } from "./app.ts";
import type { EngineRuntime } from "./runtime.ts";

/** Disposing of it ends the lease, and removes the sandboxes that only this request kept. */
export interface OpenRequest extends AsyncDisposable {
  readonly runtime: EngineRuntime;
  readonly requester: Requester;
  readonly description: string;
}

export type SandboxNeeds = Needs<"paths" | "registry" | "link" | "policy" | "probe" | "work" | "clock" | "doors">;

export async function targetOf(
  { registry, link }: Needs<"registry" | "link">,
  { caller, selector }: { caller: Caller; selector: Selector },
): Promise<Target> {
  // A lost registry is rebuilt when the engine is first reached. A fault in the manifest is still reported first.
  if (!link.current) {
    resolveTarget(caller, selector, registry);
    await link.forCaller(caller.host);
  }
  return resolveTarget(caller, selector, registry, (directory) => recordWorkspace(registry, directory));
}

export async function openRequest(
  app: Needs<"policy" | "link" | "probe">,
  sender: Sender,
  caller: Caller,
  target: Target,
): Promise<OpenRequest> {
  const { task, worktree, degraded, workspace } = target;
  if (degraded) sender.show({ type: "warning", text: degraded });
  const policy = app.policy.forRequest(caller.overrides);
  const [runtime, callersProcess] = await Promise.all([
    app.link.forCaller(caller.host),
    identify(app.probe, caller.pid, caller.pidNamespace),
  ]);
  await provideWorktreeFiles(runtime.store.registry, policy, workspace, (text) => sender.show({ type: "note", text }));
  const holder = callersProcess ?? { pid: Deno.pid, startedAt: null };
  const description = `${task ? `the task ${task.name}` : "a command"} in ${worktree} (PID ${caller.pid}${
    callersProcess ? "" : " of its sandbox"
  })`;
  const lease = runtime.store.lease(holder, workspace, ownerNameOf(target), description);
  return {
    runtime,
    description,
    requester: { lease, policy, host: caller.host, watcher: (event) => sender.show(event) },
    [Symbol.asyncDispose](): Promise<void> {
      lease[Symbol.dispose]();
      return runtime.sandbox.retire(workspace.id);
    },
  };
}

/**
 * Runs a sandbox's preparation as listed work. `setup` and `ready` are commands too: they end with their caller, and
 * the daemon can stop them.
 */
export async function whilePreparing<T>(
  { work, clock }: Needs<"work" | "clock">,
  sender: Sender,
  { runtime, description }: OpenRequest,
  prepare: (stop: AbortSignal) => Promise<T>,
): Promise<T> {
  const stop = new AbortController();
  using _gone = onAbort(sender.gone, () => stop.abort(sender.gone.reason));
  using _listed = work.add({
    description,
    startedAt: clock.now(),
    stop: (reason) => Promise.resolve(stop.abort(reason)),
  });
  runtime.watch();
  // Only a hung engine is not waited for: otherwise a build that was asked for is seen through.
  const hung = Promise.withResolvers<never>();
  using _hung = onAbort(
    stop.signal,
    () => hasCode(stop.signal.reason, "engine.timeout") && hung.reject(stop.signal.reason),
  );
  return await Promise.race([prepare(stop.signal), hung.promise]);
}
