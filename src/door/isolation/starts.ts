// What must hold before an isolated container starts: the router has its ports, and no other checkout has its DNS name.
import { BosnError, ignoring } from "../../base/errors.ts";
import { checkoutRootOf } from "../../compose/checkouts.ts";
import { findProject } from "../../compose/files.ts";
import { readNetworked } from "../../engine/networked.ts";
import type { Container } from "../../engine/objects.ts";
import { COMPOSE_DIRECTORY, COMPOSE_FILES, COMPOSE_PROJECT, COMPOSE_SERVICE, isOwnedBy } from "../../model/labels.ts";
import { linkedWorktrees } from "../../store/scope/git.ts";
import { realPath } from "../../store/scope/workspace.ts";
import { type Answer, jsonAnswer } from "../exchange.ts";
import type { DoorRequest } from "../request.ts";
import type { RouterAnswer } from "../router/control.ts";
import { isSamePlace, isSameRepository, placeAround } from "../router/places.ts";
import { routesIn } from "../router/routes_label.ts";
import { isolatedService } from "./isolated_service.ts";
import { sharedAs } from "./names.ts";

/** Containers on these networks cannot look each other up by name. */
const WITHOUT_DNS = ["bridge", "host", "none"];

/** Tells the router of a container that has routes. If it `starts`, its ports are held until the answer is disposed of. */
export async function tellRouter(
  { store: { engine: { api: { address } }, registry }, disk, router }: DoorRequest,
  container: Container,
  event: "exists" | "starts",
): Promise<(RouterAnswer & Disposable) | undefined> {
  if (!routesIn(container.labels) || !isOwnedBy(registry.id, container) || address.transport !== "unix") {
    return undefined;
  }
  const order = { engineSocket: address.path, isEngineLocal: await disk.isLocal(), registryId: registry.id };
  return await router.ask(order, event === "starts" ? container.id : undefined);
}

/** Starts a container by `start`, unless that would mix up two checkouts. */
export async function startIsolated(
  request: DoorRequest,
  container: Container,
  start: () => Promise<Answer>,
): Promise<Answer> {
  using _turn = await requireOwnDnsName(request, container);
  using held = await tellRouter(request, container, "starts");
  if (held?.taken === undefined) return await start();
  // Scripts look for these words of Docker's.
  return jsonAnswer(500, { message: `Bind for 0.0.0.0:${held.taken} failed: port is already allocated` });
}

/**
 * On a network that two checkouts share, Docker's DNS answers a service's name with either checkout's container.
 * Returns a lock, so that two such containers cannot both pass this check before either runs.
 */
async function requireOwnDnsName(request: DoorRequest, container: Container): Promise<Disposable | undefined> {
  const { engine: { api, objects }, locks } = request.store;
  const { labels } = container;
  // A manifest that cannot be read must not keep a container from starting.
  const service = await isolatedService(request, labels).catch(ignoring("manifest.invalid"));
  if (!service || linkedWorktrees(service.place.repository.path).length === 0) return undefined;
  const { project, name, directory, place, settings: { shared } } = service;
  const files = labels[COMPOSE_FILES]?.split(",").flatMap((file) => ["--file", file]) ?? [];
  const { networkNames = {} } = findProject(directory, {}, files) ?? {};
  const allowed = shared.flatMap((key) => [key, networkNames[key]]);
  const joined = await Promise.all([...new Set(container.networks)].map((one) => objects.network(one)));
  const foreign = joined.flatMap((network) =>
    network && network.labels[COMPOSE_PROJECT] !== project ? network.names : []
  )
    .filter((network) => !WITHOUT_DNS.includes(network) && !allowed.includes(network))
    .filter((network) =>
      !sharedAs(request, "network", network) && !shared.some((key) => network === `${project}_${key}`)
    );
  if (foreign.length === 0) return undefined;

  using turn = new DisposableStack();
  turn.use(await locks.acquire(`dns ${name}`));
  for (const other of await readNetworked(api, [`${COMPOSE_SERVICE}=${name}`])) {
    const network = foreign.find((one) => other.networks.includes(one));
    const stated = other.labels[COMPOSE_DIRECTORY];
    if (!network || !stated || !other.isRunning || other.labels[COMPOSE_PROJECT] === project) continue;
    const there = placeAround(realPath(stated));
    if (typeof there !== "object" || !isSameRepository(there, place) || isSamePlace(there, place)) continue;
    throw new BosnError(
      "compose.shared",
      `The checkout ${checkoutRootOf(stated)} has a service "${name}" on the network ${network} too, ` +
        `so requests for "${name}" would reach either one.`,
      `Stop that one, or accept this with shared = ["${network}"] under [compose] in bosn.toml.`,
    );
  }
  return turn.move();
}
