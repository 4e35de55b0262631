// `bosn down --all`: stops the Compose services and the sandboxes of every linked worktree. It removes nothing.
import { knownProjects, placeOfProject } from "../../compose/known_projects.ts";
import { type Container, isRunning, nameOf } from "../../engine/objects.ts";
import { COMPOSE_DIRECTORY, serviceSlot } from "../../model/labels.ts";
import { endOrphans } from "../../sandbox/exec/orphans.ts";
import { containersOf } from "../../sandbox/sandboxes.ts";
import { isWorktree } from "../../store/registry/workspaces.ts";
import { whereIs } from "../../store/scope/known_workspaces.ts";
import type { Results } from "../protocol/replies.ts";
import type { RequestOf } from "../protocol/requests.ts";
import type { Needs } from "./app.ts";

interface Stop {
  readonly directory: string;
  readonly name: string;
  readonly isStopped: boolean;
}

export async function stopWorktrees(
  { registry, link, services }: Needs<"registry" | "link" | "services">,
  { caller }: RequestOf<"down-all">,
): Promise<Results["down-all"]> {
  const { store, store: { remover, engine: { objects } } } = await link.forCaller(caller.host);
  await endOrphans(store);
  const listing = await objects.list();
  const running = new Set(listing.containers.filter(isRunning).map(({ id }) => id));

  const stops: Stop[] = [];
  const busyProjects = new Set<string | undefined>();
  for (const record of registry.sandboxes.all()) {
    const workspace = registry.workspaces.get(record.workspaceId);
    if (!workspace || !isWorktree(workspace)) continue;
    for (const row of containersOf(registry, record).filter(({ engineId }) => engineId && running.has(engineId))) {
      const isIdle = registry.resources.isUntouched(row);
      if (isIdle) await services.stop(record);
      const isStopped = isIdle && await remover.stop(row) === "done";
      if (!isStopped) busyProjects.add(record.compose?.project);
      stops.push({ directory: whereIs(workspace).directory, name: row.name, isStopped });
    }
  }

  const stopping = [...knownProjects(listing, registry).values()].flatMap((project) => {
    const { directory, isWorktree } = placeOfProject(project, registry);
    // Without isolation, some containers of the same project may have been started from the main checkout.
    const isOfWorktree = ({ labels }: Container): boolean => labels[COMPOSE_DIRECTORY] === project.statedDirectories[0];
    return project.containers.filter((one) =>
      isWorktree && isRunning(one) && serviceSlot(one.labels) && isOfWorktree(one)
    )
      .map(async (container): Promise<Stop> => {
        const isStopped = !busyProjects.has(project.name);
        if (isStopped) await objects.stop(container.id);
        return { directory, name: nameOf(container), isStopped };
      });
  });
  stops.push(...await Promise.all(stopping));
  return [...Map.groupBy(stops, ({ directory }) => directory)].map(([directory, own]) => ({
    directory,
    stopped: own.filter(({ isStopped }) => isStopped).map(({ name }) => name),
    busy: own.filter(({ isStopped }) => !isStopped).map(({ name }) => name),
  })).sort((a, b) => a.directory.localeCompare(b.directory));
}
