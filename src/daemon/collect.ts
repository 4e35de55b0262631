import { within } from "../base/abort.ts";
import { MINUTE } from "../base/clock.ts";
import { BosnError, hasCode } from "../base/errors.ts";
import type { PassOptions, PassReport } from "../gc/collector.ts";
import type { Results } from "../protocol/replies.ts";
import type { RequestOf } from "../protocol/requests.ts";
import type { Registry } from "../registry/registry.ts";
import type { SandboxRecord } from "../registry/sandbox_records.ts";
import { pinnedVolume } from "../sandbox/names.ts";
import { endOrphans } from "../sandbox/orphans.ts";
import { containersOf } from "../sandbox/sandboxes.ts";
import { findScope } from "../sandbox/target.ts";
import { workspaceOf } from "../scope/workspace.ts";
import type { Daemon, Services } from "./daemon.ts";

const WAIT_FOR_PASS_MS = 2 * MINUTE;

export async function awaitedPass(daemon: Daemon, services: Services, options: PassOptions): Promise<PassReport> {
  await daemon.doors.settled();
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

export async function gc(daemon: Daemon, { caller, apply, all, freeBytes }: RequestOf<"gc">): Promise<Results["gc"]> {
  const policy = daemon.policy.forRequest(caller.overrides);
  return await awaitedPass(daemon, await daemon.link.forCaller(caller.host), {
    policy,
    apply,
    all,
    explicit: true,
    demand: { freeBytes },
  });
}

/** The mark is made even when the engine is away, since the workspace is about to be deleted either way. */
export async function done(daemon: Daemon, request: RequestOf<"done">): Promise<Results["done"]> {
  const { registry } = daemon;
  const policy = daemon.policy.forRequest([]);
  const isAway = (error: unknown): error is BosnError =>
    hasCode(error, "engine.unreachable", "engine.timeout", "gc.timeout");
  const orDeferred = <T>(work: Promise<T>): Promise<T | BosnError> =>
    work.catch((error) => isAway(error) ? error : Promise.reject(error));
  const services = await orDeferred(daemon.link.forCaller(request.caller.host));

  const ended = registry.transaction(() => endScopes(registry, request) ?? endWorkspace(registry, request));
  const report = services instanceof BosnError
    ? services
    : await orDeferred(awaitedPass(daemon, services, { policy, apply: true, explicit: true }));
  return { ...ended, ...(report instanceof BosnError ? { deferred: report.message } : { report }) };
}

type Ended = Pick<Results["done"], "workspace" | "marked" | "pinned">;

function endRecords({ sandboxes }: Registry, records: readonly SandboxRecord[]): void {
  for (const record of records) sandboxes.update(record, { done: true, snapshot: record.parent && record.snapshot });
}

/** One session's sandboxes, wherever they are, or one scope's. Their workspaces' caches stay. */
function endScopes(registry: Registry, { session, scope }: RequestOf<"done">): Ended | undefined {
  if (session === undefined && scope === undefined) return undefined;
  const all = registry.sandboxes.all();
  const records = scope === undefined ? all.filter((record) => record.session === session) : findScope(all, scope);
  endRecords(registry, records);
  return { workspace: null, marked: records.flatMap((record) => containersOf(registry, record)).length, pinned: [] };
}

function endWorkspace(registry: Registry, { caller, pinned: unpin }: RequestOf<"done">): Ended {
  const workspace = workspaceOf(caller.cwd, caller.manifest);
  const keys = new Set(registry.uses.of(workspace).map(({ resource }) => resource));
  const used = [...keys].flatMap((key) => registry.resources.get(key) ?? []);
  const pins = used.filter(({ role }) => role === "pin");
  const pinned = unpin ? [] : pins.flatMap(({ name }) => pinnedVolume(name) ?? []);
  registry.uses.markDone(workspace);
  endRecords(registry, registry.sandboxes.of(workspace));
  if (unpin) pins.forEach(({ key }) => registry.uses.end(key));
  const marked = used.filter(({ role, scope, state, name }) =>
    !["pin", "pack", "snapshot"].includes(role) && scope !== "machine" && state === "live" && !pinned.includes(name)
  );
  return { workspace, marked: marked.length, pinned };
}
