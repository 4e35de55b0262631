import { randomHex } from "../base/text.ts";
import { CHOSEN_PROJECT } from "../compose/files.ts";
import { projectNameFor } from "../compose/project_name.ts";
import type { Daemon } from "../daemon/daemon.ts";
import { doorVariablesFor, proxyVariables } from "../engine/docker_config.ts";
import type { Results } from "../protocol/replies.ts";
import type { RequestOf } from "../protocol/requests.ts";
import { clientOwnerName } from "../registry/uses.ts";
import { owningCheckout } from "../scope/git.ts";
import { recordWorkspace } from "../scope/known_workspaces.ts";
import { realPath, workspaceInCheckout } from "../scope/workspace.ts";
import { awaitedPass } from "./gc.ts";

export async function openDoor(daemon: Daemon, request: RequestOf<"door">): Promise<Results["door"]> {
  const { caller, holderPid, cache, inherit, composeDirectory } = request;
  const { doors, registry } = daemon;
  const [{ engine }, seen] = await Promise.all([daemon.link.forCaller(caller.host), daemon.probe(holderPid)]);
  daemon.maintenance.engineIsBack();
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
  daemon: Daemon,
  { caller, socket }: RequestOf<"door-done">,
): Promise<Results["door-done"]> {
  daemon.doors.endWrap(socket);
  const services = await daemon.link.forCaller(caller.host);
  return await awaitedPass(daemon, services, { policy: daemon.policy.forRequest([]), apply: true });
}
