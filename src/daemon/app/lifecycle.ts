// The use cases that bring a sandbox up or down, restart its services and show their logs.
import { BosnError } from "../../base/errors.ts";
import { sha256 } from "../../base/hash.ts";
import { listServices } from "../../compose/services.ts";
import type { Engine } from "../../engine/engine.ts";
import { endOrphans } from "../../sandbox/exec/orphans.ts";
import type { Results } from "../protocol/replies.ts";
import type { Caller, RequestOf } from "../protocol/requests.ts";
import type { Registry } from "../../store/registry/registry.ts";
import type { SandboxRecord } from "../../store/registry/sandbox_records.ts";
import { namedPack } from "../../sandbox/packs/snapshots.ts";
import { prepare, retryIfVanished } from "../../sandbox/prepare.ts";
import { containersOf } from "../../sandbox/sandboxes.ts";
import { resolveTarget, type Target, withRefetch } from "../../sandbox/target.ts";
import { type SandboxSummary, summarise } from "../views/sandboxes.ts";
import type { Needs, Sender } from "./app.ts";
import { completeTarget } from "./complete_target.ts";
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
    async (stop) => {
      const complete = await completeTarget(app, opened, caller, target, { stop, rebuild });
      return await retryIfVanished(
        requester,
        stop,
        () => prepare(runtime.sandbox, requester, complete, { stop, rebuild }),
      );
    },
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
    compose: target.record.compose && { ...target.record.compose, state: "" },
    refetchedAt: rebuild ? app.clock.now() : target.record.refetchedAt,
    done: undefined,
  });
  return await bringUp(app, sender, caller, withRefetch({ ...target, record }), rebuild);
}

export async function down(
  app: Needs<"registry" | "link" | "services">,
  request: RequestOf<"down">,
): Promise<Results["down"]> {
  const { registry, services } = app;
  const { record } = await targetOf(app, request);
  const { store, store: { remover, engine } } = await app.link.forCaller(request.caller.host);
  await endOrphans(store);
  const containers = containersOf(registry, record);
  const busy = new BosnError(
    "sandbox.busy",
    `A command is running in ${record.key}.`,
    "Let it end first. `bosn status` shows what holds the sandbox.",
  );
  if (!containers.every((container) => registry.resources.isUntouched(container))) throw busy;
  await services.stop(record);
  for (const container of containers) if (["leased", "in-use"].includes(await remover.stop(container))) throw busy;
  await stopProject(registry, engine, record);
  return summarise(record, containers[0] && await engine.objects.container(containers[0].name));
}

/** Unless another sandbox that runs has the same project. */
async function stopProject(
  registry: Registry,
  { api, objects }: Engine,
  { compose, workspaceId }: SandboxRecord,
): Promise<void> {
  if (!compose) return;
  const users = registry.sandboxes.of(workspaceId).filter((other) => other.compose?.project === compose.project)
    .flatMap((other) => containersOf(registry, other));
  const states = await Promise.all(users.map(async ({ name }) => (await objects.container(name))?.state));
  if (states.includes("running")) return;
  await Promise.all((await listServices(api, compose.project)).map(({ id }) => objects.stop(id)));
}

export function logs(app: Needs<"registry" | "services">, request: RequestOf<"logs">): Results["logs"] {
  const { record, stack } = resolveTarget(request.caller, request.selector, app.registry);
  const { services = [], startedAt = 0 } = app.services.of(record) ?? {};
  return services.map(({ hash, command, starts, log }, index) => {
    const cursor = `${startedAt} ${index}`;
    return {
      command: stack.start.find((line) => sha256(line) === hash) ?? "(a command that the manifest no longer has)",
      running: command !== undefined,
      restarts: Math.max(0, starts - 1),
      lines: log.lines(request.seen ? log.count - (request.seen[cursor] ?? 0) : request.lines),
      seen: { [cursor]: log.count },
    };
  });
}

/** Runs `work`, which may restart sandboxes, and then starts the `start` services that those have lost. */
export async function withServicesRestarted<T>(
  app: SandboxNeeds & Needs<"services">,
  sender: Sender,
  caller: Caller,
  work: () => Promise<T>,
): Promise<T> {
  const { objects } = (await app.link.forCaller(caller.host)).store.engine;
  const startOf = async (id: string): Promise<string | undefined> => (await objects.container(id))?.details?.startedAt;
  const sets = app.services.running();
  const before = await Promise.all(sets.map(({ containerId }) => startOf(containerId)));
  const result = await work();
  for (const [index, { record, containerId }] of sets.entries()) {
    if (await startOf(containerId) === before[index]) continue;
    await app.services.stop(record);
    const selector = { scope: record.key, stack: record.stack, inside: false };
    await bringUp(app, sender, caller, await targetOf(app, { caller, selector }));
  }
  return result;
}
