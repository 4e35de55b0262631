// Gives an isolated container private host ports in place of those in its Compose file.
import { BosnError } from "../../base/errors.ts";
import { exists } from "../../base/platform/files.ts";
import { canonicalAddress } from "../../base/platform/ip_address.ts";
import { hostNameOf, webAddress } from "../../compose/ports/web_address.ts";
import { type PublishedPort, readPublishedPorts } from "../../engine/addresses.ts";
import { readDefaultHostAddress } from "../../engine/networked.ts";
import { COMPOSE_PROJECT, ROUTES_LABEL, UNROUTABLE_LABEL } from "../../model/labels.ts";
import { type JsonObject, mergeAt, objectAt, objectsAt, setAt, textAt } from "../json_body.ts";
import type { DoorRequest } from "../request.ts";
import { mayHold } from "../router/listeners.ts";
import { PRIVATE_ADDRESS, type Route, type Routes, routesIn } from "../../compose/ports/routes_label.ts";
import type { IsolatedService } from "./isolated_service.ts";
import { nameFor } from "./names.ts";
import { candidatePorts, type HostPort, isBound, overlap, parsePort, portText } from "./ports.ts";

/** What happens to one of the Compose file's fixed host ports. */
export type Treatment =
  /** The service gets a private port, and the router holds the file's. */
  | "route"
  /** The service gets another port, and nothing holds the file's. */
  | "move"
  /** As without bosn, so a second checkout's `up` fails on the port. */
  | "leave";

export interface PortFacts {
  readonly isInWorktree: boolean;
  /** One TCP port. The engine picks from a range itself, and the router does not serve UDP. */
  readonly isSingleTcpPort: boolean;
  /** `[compose] ports = "moved"`, or the engine's loopback ports cannot be reached from here. */
  readonly isRouterOff: boolean;
  /** False for a privileged port. */
  readonly mayRouterHold: boolean;
  /** Only a stack asked for isolation, and the router cannot have the port. A stack reaches its services by name. */
  readonly isStackBlocked: boolean;
}

export function treatmentOf(facts: PortFacts): Treatment {
  if (!facts.isSingleTcpPort || facts.isRouterOff || facts.isStackBlocked) return facts.isInWorktree ? "move" : "leave";
  return facts.mayRouterHold ? "route" : "leave";
}

const FIXED_PORTS = /^([1-9]\d*)(?:-(\d+))?$/;

/** One entry of a container's `PortBindings`. */
interface Binding {
  readonly json: JsonObject;
  /** The container's port, as in `5432/tcp`. */
  readonly exposed: string;
  readonly wanted: HostPort;
  /** More than one for a range, which leaves room for the service's replicas. */
  readonly count: number;
}

function fixedBindings(host: JsonObject): Binding[] {
  const all = objectAt(host, "PortBindings");
  return Object.keys(all).flatMap((exposed) =>
    objectsAt(all, exposed).flatMap((json) => {
      const [, first, last = first] = FIXED_PORTS.exec(textAt(json, "HostPort")) ?? [];
      const wanted = { address: textAt(json, "HostIp"), port: Number(first), protocol: parsePort(exposed).protocol };
      return first ? [{ json, exposed, wanted, count: Number(last) - wanted.port + 1 }] : [];
    })
  );
}

/** In a container that has the host's socket, loopback is the container's own. */
async function reachesPrivatePorts({ store, disk }: DoorRequest): Promise<boolean> {
  return store.engine.api.address.transport === "unix" && (await disk.isLocal() || !exists("/.dockerenv"));
}

/** Changes the container's host ports, and labels it with its routes. Returns what the user should be told. */
export async function publishPorts(
  request: DoorRequest,
  service: IsolatedService,
  body: JsonObject,
): Promise<string[]> {
  const { engine, locks, registry } = request.store;
  const { settings, worktree, place } = service;
  const host = objectAt(body, "HostConfig");
  const bindings = fixedBindings(host);
  if (bindings.length === 0) return [];

  using _lock = await locks.acquire("ports");
  const published = await readPublishedPorts(engine.api);
  const isRouterOff = settings.ports === "moved" || !await reachesPrivatePorts(request);
  const network = nameFor(request, "network", textAt(host, "NetworkMode"));
  const defaultAddress = network && await readDefaultHostAddress(engine.api, network) || "";
  const hostName = hostNameOf(registry, service.project, service.directory);
  const routes: Route[] = [];
  const notes = new Set<string>();
  for (const binding of bindings) {
    const { json, wanted, count, exposed } = binding;
    const mayRouterHold = mayHold(wanted);
    const treatment = treatmentOf({
      isInWorktree: worktree !== undefined,
      isSingleTcpPort: wanted.protocol === "tcp" && count === 1,
      isRouterOff,
      mayRouterHold,
      isStackBlocked: settings.isOnlyForStack && (!mayRouterHold || await isHeldByOthers(wanted, published)),
    });
    if (treatment === "leave") continue;
    const address = treatment === "route" ? PRIVATE_ADDRESS : wanted.address;
    const port = await reserve(request, service, binding, address, published);
    const written = `${textAt(json, "HostPort")}${wanted.protocol === "tcp" ? "" : `/${wanted.protocol}`}`;
    setAt(json, "HostIp", address);
    setAt(json, "HostPort", count > 1 ? `${port}-${port + count - 1}` : String(port));

    const containerPort = parsePort(exposed).port;
    const web = webAddress(hostName, { container: containerPort, host: port, protocol: wanted.protocol });
    if (treatment === "move") notes.add(`port ${written} is ${textAt(json, "HostPort")}`);
    else {
      const held = canonicalAddress(wanted.address || defaultAddress);
      routes.push({ address: held, port: wanted.port, privatePort: port, containerPort });
    }
    if (web) notes.add(`${service.name} is at ${web}`);
  }
  if (routes.length > 0) {
    mergeAt(body, "Labels", { [ROUTES_LABEL]: JSON.stringify({ place, routes } satisfies Routes) });
  } else mergeAt(body, "Labels", { [UNROUTABLE_LABEL]: "1" });
  return worktree ? [...notes] : [];
}

/** Whether something other than the router has the port. */
async function isHeldByOthers(wanted: HostPort, published: readonly PublishedPort[]): Promise<boolean> {
  if (published.some((one) => overlap(one, wanted))) return true;
  const isRouters = published.some(({ labels }) => routesIn(labels)?.routes.some(({ port }) => port === wanted.port));
  return !isRouters && await isBound(wanted);
}

/** Finds a free port, or range of ports, on `address`, and records it so that no other checkout takes it. */
async function reserve(
  { store: { registry } }: DoorRequest,
  { portOwner: { token, suffix }, project, name }: IsolatedService,
  { wanted, exposed, count }: Binding,
  address: string,
  published: readonly PublishedPort[],
): Promise<number> {
  const move = { worktree: token, project, original: portText(wanted), service: name, exposed };
  const rangeFrom = (first: HostPort, length: number): HostPort[] =>
    Array.from({ length }, (_, offset) => ({ ...first, port: first.port + offset }));
  const { mine: [remembered] = [], others = [] } = Object.groupBy(
    registry.isolation.ports(),
    (one) => one.worktree === token && one.project === project && one.original === move.original ? "mine" : "others",
  );
  const reserved = others.flatMap((other) => rangeFrom(parsePort(other.moved), other.count));
  const isFree = async (candidate: HostPort): Promise<boolean> => {
    if (reserved.some((one) => overlap(one, candidate))) return false;
    const holders = published.filter((one) => overlap(one, candidate));
    // The container that this one replaces still runs.
    if (holders.length > 0) return holders.every(({ labels }) => labels[COMPOSE_PROJECT] === project);
    return !await isBound(candidate);
  };
  const isRangeFree = async (first: HostPort): Promise<boolean> => {
    for (const candidate of rangeFrom(first, count)) if (!await isFree(candidate)) return false;
    return true;
  };
  for (const port of candidatePorts(wanted.port, suffix, remembered && parsePort(remembered.moved).port)) {
    const moved = { ...wanted, address, port };
    if (!await isRangeFree(moved)) continue;
    registry.isolation.rememberPort({ ...move, moved: portText(moved), count });
    return port;
  }
  throw new BosnError("port.unrouted", `No port is free in place of ${wanted.port}.`, "Stop some other project.");
}
