import { within } from "../base/abort.ts";
import { MINUTE } from "../base/clock.ts";
import { BosnError, hasCode } from "../base/errors.ts";
import type { PassOptions, PassReport } from "../gc/collector.ts";
import type { Results } from "../protocol/replies.ts";
import type { RequestOf } from "../protocol/requests.ts";
import { pinnedVolume } from "../sandbox/names.ts";
import { endOrphans } from "../sandbox/orphans.ts";
import { workspaceOf } from "../scope/workspace.ts";
import type { Daemon, Services } from "./daemon.ts";

const WAIT_FOR_PASS_MS = 2 * MINUTE;

async function awaitedPass(daemon: Daemon, services: Services, options: PassOptions): Promise<PassReport> {
  await endOrphans(daemon.custody, services.engine.api);
  return await within(
    WAIT_FOR_PASS_MS,
    daemon.pass(services, options),
    () =>
      new BosnError(
        "gc.timeout",
        "The collection is taking over two minutes. It goes on in the daemon.",
        "See how far it is with `bosn status`.",
      ),
  );
}

export async function gc(daemon: Daemon, { caller, apply, freeBytes }: RequestOf<"gc">): Promise<Results["gc"]> {
  const policy = daemon.policy.forRequest(caller.overrides);
  return await awaitedPass(daemon, await daemon.link.forCaller(caller.host), { policy, apply, demand: { freeBytes } });
}

/** The mark is made even when the engine is away, since the workspace is about to be deleted either way. */
export async function done(daemon: Daemon, { caller, pinned: unpin }: RequestOf<"done">): Promise<Results["done"]> {
  const { registry } = daemon;
  const policy = daemon.policy.forRequest([]);
  const workspace = workspaceOf(caller.cwd, caller.manifest);
  const isAway = (error: unknown): error is BosnError =>
    hasCode(error, "engine.unreachable", "engine.timeout", "gc.timeout");
  const orDeferred = <T>(work: Promise<T>): Promise<T | BosnError> =>
    work.catch((error) => isAway(error) ? error : Promise.reject(error));
  const services = await orDeferred(daemon.link.forCaller(caller.host));

  const used = registry.uses.of(workspace).flatMap(({ resource }) => registry.resources.get(resource) ?? []);
  const pins = used.filter(({ role }) => role === "pin");
  const pinned = unpin ? [] : pins.flatMap(({ name }) => pinnedVolume(name) ?? []);
  registry.transaction(() => {
    registry.uses.markDone(workspace);
    if (unpin) pins.forEach(({ key }) => registry.uses.end(key));
  });
  const marked = new Set(
    used.filter(({ role, scope, state, name }) =>
      role !== "pin" && scope !== "machine" && state === "live" && !pinned.includes(name)
    ).map(({ key }) => key),
  ).size;

  const report = services instanceof BosnError
    ? services
    : await orDeferred(awaitedPass(daemon, services, { policy, apply: true }));
  return { workspace, marked, pinned, ...(report instanceof BosnError ? { deferred: report.message } : { report }) };
}
