import { isListed } from "../compose/known_projects.ts";
import { owningCheckout } from "../store/scope/git.ts";
import { pathBelow, realPath } from "../store/scope/workspace.ts";
import { listProjects, type ServicePort } from "../daemon/views/projects.ts";
import type { Call } from "./call.ts";
import { openReader } from "./views.ts";

/** Lists the ports of this checkout's Compose projects. The project that holds the working directory comes first. */
export async function portsHere(call: Call): Promise<ServicePort[]> {
  const cwd = realPath(call.cwd);
  const root = owningCheckout(cwd)?.root;
  const distance = (directory: string): number => pathBelow(directory, cwd)?.length ?? Number.MAX_SAFE_INTEGER;
  using reader = await openReader(call);
  return (await listProjects(reader, (project) => isListed(project) || project.hasReservedPorts))
    .filter(({ directory }) =>
      root ? owningCheckout(directory)?.root === root : pathBelow(directory, cwd) !== undefined
    )
    .sort((a, b) => distance(a.directory) - distance(b.directory)).flatMap(({ ports }) => ports);
}
