// What must hold before an isolated container starts: the router has its ports, and no other checkout has its name or files.
import { attempt, BosnError, ignoring } from "../../base/errors.ts";
import { findProject } from "../../compose/files.ts";
import { readNetworked, readWritableMounts } from "../../engine/networked.ts";
import type { Container } from "../../engine/objects.ts";
import { isCachePlace } from "../../model/cache_places.ts";
import { COMPOSE_DIRECTORY, COMPOSE_FILES, COMPOSE_PROJECT, COMPOSE_SERVICE, isOwnedBy } from "../../model/labels.ts";
import { linkedWorktrees } from "../../store/scope/git.ts";
import { realPath } from "../../store/scope/workspace.ts";
import { type Answer, jsonAnswer } from "../exchange.ts";
import type { DoorRequest } from "../request.ts";
import type { RouterAnswer } from "../router/control.ts";
import { isSamePlace, isSameRepository, placeAround } from "../../compose/ports/places.ts";
import { routesIn } from "../../compose/ports/routes_label.ts";
import { type IsolatedService, isolatedService } from "./isolated_service.ts";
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
  using _turn = await requireApart(request, container);
  using held = await tellRouter(request, container, "starts");
  if (held?.taken === undefined) return await start();
  // Scripts look for these words of Docker's.
  return jsonAnswer(500, { message: `Bind for 0.0.0.0:${held.taken} failed: port is already allocated` });
}

/** Returns a lock, so that two checkouts' containers cannot both pass this check before either runs. */
async function requireApart(request: DoorRequest, container: Container): Promise<Disposable | undefined> {
  const { engine: { api }, locks } = request.store;
  // A manifest that cannot be read must not keep a container from starting.
  const service = await isolatedService(request, container.labels).catch(ignoring("manifest.invalid"));
  if (!service || linkedWorktrees(service.place.repository.path).length === 0) return undefined;
  const { project, name, place } = service;
  const allowed = allowedNames(service, container);
  const networks = (await foreignNetworks(request, service, container)).filter((one) => !allowed.includes(one));
  // Without bosn, the clash of ports would have kept a second server off the same files.
  const stores = routesIn(container.labels) ? await writableStores(request, container.id) : [];
  if (networks.length + stores.length === 0) return undefined;

  using turn = new DisposableStack();
  turn.use(await locks.acquire(`service ${name}`));
  for (const other of await readNetworked(api, [`${COMPOSE_SERVICE}=${name}`])) {
    const stated = other.labels[COMPOSE_DIRECTORY];
    if (!stated || !other.isRunning || other.labels[COMPOSE_PROJECT] === project) continue;
    const there = placeAround(realPath(stated));
    if (typeof there !== "object" || !isSameRepository(there, place) || isSamePlace(there, place)) continue;
    const refuse = (what: string, cause: string): BosnError =>
      new BosnError(
        "compose.shared",
        `The checkout ${there.root.path} has a service "${name}" ${cause}.`,
        `Stop that one, or accept this with shared = ["${what}"] under [compose] in bosn.toml.`,
      );
    const network = networks.find((one) => other.networks.includes(one));
    if (network) {
      throw refuse(network, `on the network ${network} too, so requests for "${name}" would reach either one`);
    }
    const theirs = stores.length > 0 ? await writableStores(request, other.id) : [];
    const store = stores.find((one) => theirs.some(({ files }) => files === one.files) && !allowed.includes(one.name));
    if (store && !sharedAs(request, "volume", store.name)) {
      throw refuse(store.name, `that writes to ${store.name} too, and two servers on the same files lose data`);
    }
  }
  return turn.move();
}

/** What `[compose] shared` lists, by key and by its name in the engine. */
function allowedNames({ directory, project, settings: { shared } }: IsolatedService, { labels }: Container): string[] {
  if (shared.length === 0) return [];
  const files = labels[COMPOSE_FILES]?.split(",").flatMap((file) => ["--file", file]) ?? [];
  const { givenNames = [] } = findProject(directory, {}, files) ?? {};
  return shared.flatMap((
    key,
  ) => [key, `${project}_${key}`, ...givenNames.filter((one) => one.key === key).map(({ name }) => name)]);
}

/** On a network that two checkouts share, Docker's DNS answers a service's name with either checkout's container. */
async function foreignNetworks(
  request: DoorRequest,
  { project }: IsolatedService,
  container: Container,
): Promise<string[]> {
  const named = (container.networks ?? []).filter((one) => !WITHOUT_DNS.includes(one));
  const joined = await Promise.all(named.map((one) => request.store.engine.objects.network(one)));
  return joined.flatMap((network) => network && network.labels[COMPOSE_PROJECT] !== project ? network.names : [])
    .filter((network) => !sharedAs(request, "network", network));
}

/** The volumes and directories in which a container may keep data. `files` is equal for two that have the same files. */
async function writableStores(
  { store: { engine } }: DoorRequest,
  id: string,
): Promise<{ name: string; files: string }[]> {
  const mounts = (await readWritableMounts(engine.api, id)).filter(({ target }) => !isCachePlace(target));
  const stores = await Promise.all(mounts.map(async ({ volume, source }) => {
    if (volume === undefined) {
      return attempt(() => Deno.statSync(source).isDirectory) ? [{ name: source, files: realPath(source) }] : [];
    }
    const device = (await engine.objects.volume(volume))?.options?.device;
    return [{ name: volume, files: device?.startsWith("/") ? realPath(device) : volume }];
  }));
  return stores.flat();
}
