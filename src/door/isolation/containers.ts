// Changes a container on its way in, so that it is its checkout's own.
import { COMPOSE_PROJECT, type Labels, serviceSlot } from "../../model/labels.ts";
import { isMadeUp } from "../../model/names.ts";
import type { ObjectKind } from "../../model/traits.ts";
import type { NameMove } from "../../store/registry/isolation.ts";
import { pathBelow, realPath } from "../../store/scope/workspace.ts";
import type { Worktree } from "../../store/scope/worktree.ts";
import type { Exchange } from "../exchange.ts";
import { isJsonObject, type JsonObject, labelsAt, objectAt, objectsAt, setAt, textAt, textsAt } from "../json_body.ts";
import type { DoorRequest } from "../request.ts";
import { translateContainer } from "./bodies.ts";
import { isolatedService } from "./isolated_service.ts";
import { movesOf, nameFor } from "./names.ts";
import { aliasedProject } from "./own_names.ts";
import { publishPorts } from "./publishing.ts";

/** What Compose calls a container until the one that it replaces has gone. */
const REPLACEMENT = /^[0-9a-f]{12}_/;
/** Labels that give a reverse proxy a rule, whose name or host is then the same in every checkout. */
const PROXY_RULE = /^(traefik\.(http|tcp|udp)\.routers\.[^.]+(?=\.rule$)|caddy(_\d+)?$)/i;
const PROXY_NETWORK = /^(traefik\.(docker|swarm)\.network|caddy_ingress_network)$/i;

/** Returns what the user should be told. */
export async function isolateContainer(exchange: Exchange, request: DoorRequest, body: JsonObject): Promise<string[]> {
  const labels = labelsAt(body, "Labels");
  const service = await isolatedService(request, labels);
  const notes = service ? await publishPorts(request, service, body) : [];
  if (!request.worktree) return [];

  const name = exchange.query.get("name");
  if (service?.worktree && name) await decideName(request, service.worktree, service.project, name);
  const told = new Set<string>();
  const own = (kind: ObjectKind, original: string): string => {
    const moved = nameFor(request, kind, original);
    if (moved !== original) told.add(`${kind} ${original} is ${moved}`);
    return moved;
  };
  if (name && own("container", name) !== name) {
    exchange.query.set("name", own("container", name));
    exchange.redirect();
  }
  translateContainer(body, own);
  if (service?.worktree) addDnsAlias(body, movesOf(request, "container"), service.project, serviceSlot(labels));
  if (!labels[COMPOSE_PROJECT]) return [];
  const moves = [...told, ...notes];
  return [
    ...moves.length > 0 ? [`in this worktree, ${moves.join(", ")}`] : [],
    ...service?.worktree
      ? await whatStaysShared(request, objectAt(body, "HostConfig"), service.worktree, service.project)
      : [],
    ...service?.worktree
      ? proxyWarnings(labels, service.project, (network) => nameFor(request, "network", network))
      : [],
  ];
}

/** Services may call each other by the names that Compose makes up, as in `shop-db-1`. */
function addDnsAlias(body: JsonObject, moves: readonly NameMove[], project: string, slot: string | undefined): void {
  const nameInScripts = moves.filter((move) => move.project === project).map(aliasedProject).find(Boolean);
  if (nameInScripts === undefined || slot === undefined) return;
  const endpoints = objectAt(objectAt(body, "NetworkingConfig"), "EndpointsConfig");
  // Compose gives aliases only on the networks that take any.
  for (const endpoint of Object.values(endpoints).filter(isJsonObject)) {
    const aliases = textsAt(endpoint, "Aliases");
    if (aliases.length > 0) setAt(endpoint, "Aliases", [...aliases, `${nameInScripts}-${slot.replace("/", "-")}`]);
  }
}

/** A reverse proxy reads these labels past the door, so bosn's names mean nothing to it. */
export function proxyWarnings(labels: Labels, project: string, ownNetwork: (name: string) => string): string[] {
  const warnings = Object.entries(labels).flatMap(([label, value]) => {
    if (PROXY_NETWORK.test(label) && ownNetwork(value) !== value) {
      return [`the label ${label} names the network ${value}, which is ${ownNetwork(value)} in this worktree`];
    }
    const rule = PROXY_RULE.exec(label)?.[0];
    // A file that puts the project's name into the rule has a rule for each checkout.
    return rule && !value.includes(project)
      ? [`the label ${rule} is the same in every checkout, so the proxy may send its requests to any of them`]
      : [];
  });
  return [...new Set(warnings)];
}

/** A name that Compose made from the project's is the worktree's own already, unless something else has it. */
async function decideName(request: DoorRequest, worktree: Worktree, project: string, name: string): Promise<void> {
  const { registry, engine: { objects } } = request.store;
  if (REPLACEMENT.test(name) || nameFor(request, "container", name) !== name) return;
  const holder = await objects.container(name);
  const isTaken = (holder?.names.includes(name) && holder.labels[COMPOSE_PROJECT] !== project) ||
    registry.isolation.namesOfKind("container").some((one) => one.moved === name && one.project !== project);
  if (!isTaken && isMadeUp(name, project)) return;
  const move = { worktree: worktree.token, kind: "container", original: name, project } as const;
  registry.isolation.rememberName({ ...move, moved: `${name}-${worktree.suffix}`, isShared: false });
}

async function whatStaysShared(
  { store }: DoorRequest,
  host: JsonObject,
  { root }: Worktree,
  project: string,
): Promise<string[]> {
  const writable = [
    ...textsAt(host, "Binds").filter((bind) => !/:[^:]*\bro\b[^:/]*$/.test(bind)).map((bind) =>
      bind.replace(/:.*/, "")
    ),
    ...objectsAt(host, "Mounts").filter((mount) => mount.ReadOnly !== true).map((mount) => textAt(mount, "Source")),
  ];
  const volumes = await Promise.all(
    writable.filter((source) => /^\w/.test(source)).map((name) => store.engine.objects.volume(name)),
  );
  // A volume of its own may still point at a directory or a share that every checkout's does.
  const devices = volumes.flatMap((volume) =>
    volume?.labels[COMPOSE_PROJECT] === project && volume.options?.device || []
  );
  const outside = [...writable, ...devices].filter((path) => /^([^/]*:)?\//.test(path) && !path.endsWith(".sock"))
    .filter((path) => !path.startsWith("/") || pathBelow(root, realPath(path)) === undefined);
  return [
    ...textAt(host, "NetworkMode") === "host" ? ["network_mode: host cannot be isolated, so its ports may clash"] : [],
    ...outside.map((path) => `${path} is outside this worktree, so it cannot be isolated`),
  ];
}
