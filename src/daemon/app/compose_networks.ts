// Finds the engine's networks that stand for those of a Compose project, and puts a sandbox on them.
import * as v from "valibot";
import { BosnError } from "../../base/errors.ts";
import type { DeclaredProject, ServiceContainer } from "../../compose/services.ts";
import { aliasedProject, movedName } from "../../door/isolation/own_names.ts";
import type { EngineApi } from "../../engine/api.ts";
import type { RunOptions } from "../../engine/objects.ts";
import { COMPOSE_PROJECT } from "../../model/labels.ts";
import type { NetworkPlan } from "../../sandbox/devcontainer/service_network.ts";
import type { Registry } from "../../store/registry/registry.ts";

const COMPOSE_NETWORK = "com.docker.compose.network";
const LISTED = v.array(v.object({
  Id: v.string(),
  Name: v.string(),
  Created: v.string(),
  Internal: v.boolean(),
  Labels: v.nullish(v.record(v.string(), v.string()), {}),
}));

export interface ProjectNetwork {
  /** Its key in the Compose file. */
  readonly key: string;
  readonly id: string;
  readonly isInternal: boolean;
}

/** Those of the networks with these keys that exist. `name` is the name under which the project runs. */
export async function findNetworks(
  api: EngineApi,
  { isolation }: Registry,
  project: DeclaredProject,
  name: string,
  keys: readonly string[],
): Promise<ProjectNetwork[]> {
  if (keys.length === 0) return [];
  const all = (await api.json({ method: "GET", path: "/networks" }, LISTED))
    .sort((a, b) => Date.parse(b.Created) - Date.parse(a.Created));
  const worktree = isolation.projects().find((one) => one.project === name)?.worktree;
  const moves = (worktree === undefined ? [] : isolation.namesOf(worktree))
    .filter((move) => move.kind === "network" && aliasedProject(move) !== name);
  return keys.flatMap((key) => {
    const { name: declared = key, external } = project.networks[key] ?? {};
    // The project was read under its usual name, which in a worktree is the main checkout's.
    const asked = !external && declared === `${project.name}_${key}` ? `${name}_${key}` : declared;
    const moved = movedName(moves, "network", asked);
    const named = all.find(({ Name }) => Name === (moved ?? asked));
    // A name may hold ${COMPOSE_PROJECT_NAME}. Compose's labels then tell which network is this project's.
    const own = external || moved
      ? []
      : all.filter(({ Labels }) => Labels[COMPOSE_PROJECT] === name && Labels[COMPOSE_NETWORK] === key);
    const found = own.find((one) => one === named) ?? own[0] ?? named;
    return found ? [{ key, id: found.Id, isInternal: found.Internal }] : [];
  });
}

/** Throws unless every network of the plan exists, and is as closed as the file says. */
export function requireNetworks(project: DeclaredProject, plan: NetworkPlan, found: readonly ProjectNetwork[]): void {
  for (const key of plan.networks) {
    const network = found.find((one) => one.key === key);
    if (network && (network.isInternal || !project.networks[key]?.internal || project.networks[key].external)) continue;
    throw new BosnError(
      "compose.failed",
      network ? `The network ${key} exists already, and is not internal.` : `Compose did not make the network ${key}.`,
      "Run `bosn down` and then `bosn docker compose down`, so that it is made afresh.",
    );
  }
}

/** How a sandbox that stands in for no service reaches the services: it joins all of their networks. */
export function besideServices(containers: readonly ServiceContainer[]): RunOptions {
  const networks = [...new Set(containers.flatMap((container) => container.networks))].sort();
  return networks.length > 0 ? { networks } : {};
}

/** The networks of a sandbox that stands in for the service `replaced`. */
export function inPlaceOfService(
  { services }: DeclaredProject,
  replaced: string,
  plan: NetworkPlan,
  containers: readonly ServiceContainer[],
  found: readonly ProjectNetwork[],
): RunOptions {
  const lender = containers.find(({ service }) => service === plan.lender);
  if (lender) return { network: `container:${lender.id}` };
  // `--bare` starts no services and makes no networks. A fenced service must not get a route out by that.
  if (plan.isFenced && (found.length === 0 || found.some(({ isInternal }) => !isInternal))) return { network: "none" };
  if (found.length === 0) return {};
  const more = found.map(({ key, id }) => [id, services[replaced]?.networks[key]?.aliases ?? []] as const);
  return { networks: found.map(({ id }) => id).sort(), alias: replaced, moreAliases: Object.fromEntries(more) };
}
