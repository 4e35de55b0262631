import { randomHex } from "../base/text.ts";
import { CHOSEN_PROJECT } from "../compose/files.ts";
import { projectNameFor } from "../compose/project_name.ts";
import { doorVariablesFor, proxyVariables } from "../engine/docker_config.ts";
import { clientOwnerName } from "../model/owner.ts";
import type { Results } from "../protocol/replies.ts";
import type { RequestOf } from "../protocol/requests.ts";
import type { Disposal } from "../resources/trash/trash.ts";
import { owningCheckout } from "../scope/git.ts";
import { recordWorkspace } from "../scope/known_workspaces.ts";
import { realPath, workspaceInCheckout } from "../scope/workspace.ts";
import type { Needs, Sender } from "./app.ts";
import { awaitCreations, awaitedPass } from "./gc.ts";

export async function openDoor(
  app: Needs<"doors" | "registry" | "link" | "probe">,
  request: RequestOf<"door">,
): Promise<Results["door"]> {
  const { caller, holderPid, cache, inherit, composeDirectory } = request;
  const { doors, registry } = app;
  const [{ store: { engine } }, seen] = await Promise.all([app.link.forCaller(caller.host), app.probe(holderPid)]);
  const holder = {
    pid: holderPid,
    startedAt: seen.state === "running" ? seen.startedAt : null,
    compose: request.isCompose,
  };
  const inherited = caller.host.env.DOCKER_HOST?.replace("unix://", "") ?? "";
  const outer = cache ? undefined : doors.at(inherited);
  // What is made under `wrap --done` is that wrap's to give back. Any other door lasts until another checkout is entered.
  const root = outer && inherit ? owningCheckout(realPath(caller.cwd))?.root : undefined;
  const stays = outer?.isWrap || (outer && inherit && (root === undefined || root === outer.workspace.checkout?.root));
  const socket = stays ? inherited : doors.open(
    recordWorkspace(registry, workspaceInCheckout(caller.cwd, caller.manifest)),
    clientOwnerName(cache ? randomHex(4) : undefined),
    [holder],
    engine.api.address,
  );
  if (stays && request.isCompose) doors.hold(socket, [holder]);
  doors.setProxies(socket, { wanted: proxyVariables(caller.host), sent: proxyVariables(caller.host, "default") });
  const project = composeDirectory && projectNameFor(composeDirectory, await engine.objects.list(), registry);
  const env = {
    ...doorVariablesFor(caller.host, socket),
    ...(project ? { COMPOSE_PROJECT_NAME: project, [CHOSEN_PROJECT]: project } : {}),
  };
  return { socket, env };
}

export async function endWrap(
  app: Needs<"doors" | "link" | "policy">,
  { caller, socket }: RequestOf<"door-done">,
): Promise<Results["door-done"]> {
  app.doors.endWrap(socket);
  const runtime = await app.link.forCaller(caller.host);
  await awaitCreations(app.doors, runtime);
  return await awaitedPass(app.doors, runtime, { policy: app.policy.forRequest([]), apply: true, measure: new Set() });
}

export async function watchDoor(
  app: Needs<"link" | "policy">,
  { caller, socket, canAsk }: RequestOf<"door-watch">,
  sender: Sender,
): Promise<Results["door-watch"]> {
  const { store: { trash } } = await app.link.forCaller(caller.host);
  const disposals: Disposal[] = [];
  using _witness = trash.addWitness({
    confirm: canAsk ? (question) => sender.confirm(question) : undefined,
    tell: (disposal) => disposals.push(disposal),
  }, (subject) => subject === socket);
  await sender.waitForEnd();
  return disposals;
}
