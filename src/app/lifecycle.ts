import { BosnError } from "../base/errors.ts";
import type { Daemon } from "../daemon/daemon.ts";
import type { Session } from "../daemon/session.ts";
import type { Results } from "../protocol/replies.ts";
import type { Caller, RequestOf } from "../protocol/requests.ts";
import { namedPack } from "../sandbox/packs/snapshots.ts";
import { prepare, retryIfVanished } from "../sandbox/prepare.ts";
import { containersOf } from "../sandbox/sandboxes.ts";
import { resolveTarget, type Target } from "../sandbox/target.ts";
import { type SandboxSummary, summarise } from "../views/sandboxes.ts";
import { admit, targetOf, whilePreparing } from "./open_request.ts";

export async function bringUp(
  daemon: Daemon,
  session: Session,
  caller: Caller,
  target: Target,
  rebuild: boolean = false,
): Promise<SandboxSummary> {
  await using admitted = await admit(daemon, session, caller, target);
  const { services, requester } = admitted;
  const { record, container } = await whilePreparing(
    daemon,
    session,
    admitted,
    (stop) => retryIfVanished(requester, stop, () => prepare(services, requester, target, { stop, rebuild })),
  );
  return summarise(record, await services.engine.objects.container(container.id));
}

export async function up(daemon: Daemon, session: Session, request: RequestOf<"up">): Promise<Results["up"]> {
  const { caller, rebuild, pack } = request;
  const target = await targetOf(daemon, request);
  if (!rebuild && pack === undefined) return await bringUp(daemon, session, caller, target);

  const { parent, snapshot: current, epoch } = target.record;
  const chosen = pack === undefined ? undefined : await namedPack(await daemon.link.forCaller(caller.host), pack);
  const record = daemon.registry.sandboxes.update(target.record, {
    snapshot: chosen?.key ?? (parent && current),
    epoch: epoch + 1,
    done: undefined,
  });
  return await bringUp(daemon, session, caller, { ...target, record }, rebuild);
}

export async function down(daemon: Daemon, request: RequestOf<"down">): Promise<Results["down"]> {
  const { registry, serviceKeeper } = daemon;
  const { record } = await targetOf(daemon, request);
  const { collector, engine } = await daemon.link.forCaller(request.caller.host);
  const containers = containersOf(registry, record);
  const busy = new BosnError(
    "sandbox.busy",
    `A command is running in ${record.key}.`,
    "Let it end first. `bosn status` shows what holds the sandbox.",
  );
  if (!containers.every((container) => registry.resources.isUntouched(container))) throw busy;
  await serviceKeeper.stop(record);
  for (const container of containers) if (["used", "in-use"].includes(await collector.stop(container))) throw busy;
  return summarise(record, containers[0] && await engine.objects.container(containers[0].name));
}

export function logs(daemon: Daemon, request: RequestOf<"logs">): Results["logs"] {
  const services =
    daemon.serviceKeeper.of(resolveTarget(request.caller, request.selector, daemon.registry).record)?.services ?? [];
  return services.map(({ line, command, starts, log }) => ({
    command: line,
    running: command !== undefined,
    restarts: Math.max(0, starts - 1),
    lines: log.lines(request.lines),
  }));
}
