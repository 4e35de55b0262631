import { BosnError } from "../base/errors.ts";
import type { Results } from "../protocol/replies.ts";
import type { Caller, RequestOf } from "../protocol/requests.ts";
import { namedPack } from "../sandbox/packs/snapshots.ts";
import { prepare, retryIfVanished } from "../sandbox/prepare.ts";
import { containersOf } from "../sandbox/sandboxes.ts";
import { resolveTarget, type Target } from "../sandbox/target.ts";
import { type SandboxSummary, summarise } from "../views/sandboxes.ts";
import type { Needs, Sender } from "./app.ts";
import { openRequest, type SandboxNeeds, targetOf, whilePreparing } from "./open_request.ts";

export async function bringUp(
  app: SandboxNeeds,
  sender: Sender,
  caller: Caller,
  target: Target,
  rebuild: boolean = false,
): Promise<SandboxSummary> {
  await using opened = await openRequest(app, sender, caller, target);
  const { runtime, requester } = opened;
  const { record, container } = await whilePreparing(
    app,
    sender,
    opened,
    (stop) => retryIfVanished(requester, stop, () => prepare(runtime.sandbox, requester, target, { stop, rebuild })),
  );
  return summarise(record, await runtime.store.engine.objects.container(container.id));
}

export async function up(app: SandboxNeeds, request: RequestOf<"up">, sender: Sender): Promise<Results["up"]> {
  const { caller, rebuild, pack } = request;
  const target = await targetOf(app, request);
  if (!rebuild && pack === undefined) return await bringUp(app, sender, caller, target);

  const { parent, snapshot: current, epoch } = target.record;
  const chosen = pack === undefined ? undefined : await namedPack((await app.link.forCaller(caller.host)).store, pack);
  const record = app.registry.sandboxes.update(target.record, {
    snapshot: chosen?.key ?? (parent && current),
    epoch: epoch + 1,
    done: undefined,
  });
  return await bringUp(app, sender, caller, { ...target, record }, rebuild);
}

export async function down(
  app: Needs<"registry" | "link" | "services">,
  request: RequestOf<"down">,
): Promise<Results["down"]> {
  const { registry, services } = app;
  const { record } = await targetOf(app, request);
  const { remover, engine } = (await app.link.forCaller(request.caller.host)).store;
  const containers = containersOf(registry, record);
  const busy = new BosnError(
    "sandbox.busy",
    `A command is running in ${record.key}.`,
    "Let it end first. `bosn status` shows what holds the sandbox.",
  );
  if (!containers.every((container) => registry.resources.isUntouched(container))) throw busy;
  await services.stop(record);
  for (const container of containers) if (["leased", "in-use"].includes(await remover.stop(container))) throw busy;
  return summarise(record, containers[0] && await engine.objects.container(containers[0].name));
}

export function logs(app: Needs<"registry" | "services">, request: RequestOf<"logs">): Results["logs"] {
  const services = app.services.of(resolveTarget(request.caller, request.selector, app.registry).record)?.services ??
    [];
  return services.map(({ line, command, starts, log }) => ({
    command: line,
    running: command !== undefined,
    restarts: Math.max(0, starts - 1),
    lines: log.lines(request.lines),
  }));
}
