// Changes a container on its way in, so that it is its worktree's own.
import { checkoutsOfProject, composeSettings } from "../../compose/checkouts.ts";
import { candidatePorts, type HostPort, isBound, overlap, parsePort, portText } from "./ports.ts";
import { readPublishedPorts } from "../../engine/addresses.ts";
import { COMPOSE_DIRECTORY, COMPOSE_PROJECT, COMPOSE_SERVICE } from "../../model/labels.ts";
import { isMadeUp } from "../../model/names.ts";
import type { ObjectKind } from "../../model/resource.ts";
import type { ComposeIsolation } from "../../config/policy/policy_keys.ts";
import { pathBelow, realPath } from "../../store/scope/workspace.ts";
import type { Worktree } from "../../store/scope/worktree.ts";
import type { Exchange } from "../exchange.ts";
import { type JsonObject, objectAt, objectsAt, setAt, textAt, textsAt } from "../json_body.ts";
import type { DoorRequest } from "../request.ts";
import { nameFor } from "./names.ts";

/** A Compose container in the worktree, of a project that the main checkout does not use. */
interface Service {
  readonly worktree: Worktree;
  readonly project: string;
  readonly name: string;
  readonly mode: Exclude<ComposeIsolation, "off">;
}

/** What Compose calls a container until the one that it replaces has gone. */
const REPLACEMENT = /^[0-9a-f]{12}_/;

/** Returns what the user should be told. */
export async function isolateContainer(exchange: Exchange, request: DoorRequest, body: JsonObject): Promise<string[]> {
  if (!request.worktree) return [];
  const service = await serviceOf(request, request.worktree, objectAt(body, "Labels"));
  const host = objectAt(body, "HostConfig");
  const name = exchange.query.get("name") ?? "";
  const notes = service ? await movePorts(request, service, host) : [];
  if (service) await decideName(request, service, name);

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
  translateBody(body, own);
  if (!textAt(objectAt(body, "Labels"), COMPOSE_PROJECT)) return [];
  const moves = [...notes, ...told];
  return [
    ...moves.length > 0 ? [`in this worktree, ${moves.join(", ")}`] : [],
    ...service?.mode === "always" ? await whatStaysShared(request, host, service) : [],
  ];
}

async function serviceOf(
  { store, policy }: DoorRequest,
  worktree: Worktree,
  labels: JsonObject,
): Promise<Service | undefined> {
  const project = textAt(labels, COMPOSE_PROJECT);
  const stated = textAt(labels, COMPOSE_DIRECTORY);
  if (!project || !stated || pathBelow(worktree.root, realPath(stated)) === undefined) return undefined;
  const mode = composeSettings(realPath(stated), policy, store.registry).isolation;
  if (mode === "off") return undefined;
  // The main checkout also counts as a user of a project whose volume it mounts by a fixed name.
  const pair = store.registry.isolation.project(worktree.token, project);
  const isMains = (pair?.mainProject ?? project) === project &&
    checkoutsOfProject(store.registry, await store.engine.objects.containers(), project)
      .some((root) => root === worktree.mainRoot);
  return isMains ? undefined : { worktree, project, mode, name: textAt(labels, COMPOSE_SERVICE) };
}

function translateBody(body: JsonObject, own: (kind: ObjectKind, name: string) => string): void {
  const change = (object: JsonObject, field: string, edit: (text: string) => string): void => {
    if (textAt(object, field)) setAt(object, field, edit(textAt(object, field)));
  };
  const host = objectAt(body, "HostConfig");
  change(body, "Image", (image) => own("image", image));
  for (const [field, kind] of [["Binds", "volume"], ["VolumesFrom", "container"], ["Links", "container"]] as const) {
    const list = textsAt(host, field);
    if (list.length > 0) setAt(host, field, list.map((one) => one.replace(/^[^:]+/, (name) => own(kind, name))));
  }
  for (const mount of objectsAt(host, "Mounts")) {
    if (textAt(mount, "Type") === "volume") change(mount, "Source", (name) => own("volume", name));
  }
  for (const field of ["NetworkMode", "PidMode", "IpcMode"]) {
    change(host, field, (mode) => mode.replace(/(?<=^container:).+/, (name) => own("container", name)));
  }
  change(host, "NetworkMode", (name) => own("network", name));
  const networking = objectAt(body, "NetworkingConfig");
  const endpoints = Object.entries(objectAt(networking, "EndpointsConfig"));
  if (endpoints.length === 0) return;
  setAt(networking, "EndpointsConfig", Object.fromEntries(endpoints.map(([name, one]) => [own("network", name), one])));
}

/** A name that is free is reserved, or two worktrees that start together would both find it so. */
async function decideName(request: DoorRequest, { worktree, project, mode }: Service, name: string): Promise<void> {
  const { registry, engine: { objects } } = request.store;
  if (!name || REPLACEMENT.test(name) || nameFor(request, "container", name) !== name) return;
  const holder = await objects.container(name);
  const isTaken = (holder?.names.includes(name) && holder.labels[COMPOSE_PROJECT] !== project) ||
    registry.isolation.namesOfKind("container").some((one) => one.moved === name && one.project !== project);
  if (!isTaken && isMadeUp(name, project)) return;
  const moved = isTaken || mode === "always" ? `${name}-${worktree.suffix}` : name;
  const move = { worktree: worktree.token, kind: "container", original: name, project, moved } as const;
  registry.isolation.rememberName({ ...move, isShared: false });
}

async function movePorts({ store }: DoorRequest, service: Service, host: JsonObject): Promise<string[]> {
  const { registry, engine, locks } = store;
  const { worktree: { token, suffix }, project, mode } = service;
  const all = objectAt(host, "PortBindings");
  // The engine picks a free port from a range, which under `always` could be one that the main checkout needs.
  const fixed = mode === "always" ? /^[1-9]\d*(-\d+)?$/ : /^[1-9]\d*$/;
  const bindings = Object.keys(all).flatMap((exposed) =>
    objectsAt(all, exposed).map((binding) => ({ exposed, binding }))
  )
    .filter(({ binding }) => fixed.test(textAt(binding, "HostPort")));
  if (bindings.length === 0) return [];

  using _lock = await locks.acquire("ports");
  const published = await readPublishedPorts(engine.api);
  const notes = new Set<string>();
  for (const { exposed, binding } of bindings) {
    const written = textAt(binding, "HostPort");
    const wanted = {
      address: textAt(binding, "HostIp"),
      port: parseInt(written),
      protocol: parsePort(exposed).protocol,
    };
    const move = { worktree: token, project, original: portText(wanted), service: service.name, exposed };
    // A range leaves room for the service's replicas.
    const count = Number(written.split("-").at(-1)) - wanted.port + 1;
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
    const isRangeFree = async (port: number): Promise<boolean> => {
      for (const candidate of rangeFrom({ ...wanted, port }, count)) if (!await isFree(candidate)) return false;
      return true;
    };
    for (
      const port of candidatePorts(
        wanted.port,
        suffix,
        mode === "clashes",
        remembered && parsePort(remembered.moved).port,
      )
    ) {
      if (!await isRangeFree(port)) continue;
      registry.isolation.rememberPort({ ...move, moved: portText({ ...wanted, port }), count });
      const moved = count > 1 ? `${port}-${port + count - 1}` : String(port);
      setAt(binding, "HostPort", moved);
      if (port !== wanted.port) {
        notes.add(`port ${written}${wanted.protocol === "tcp" ? "" : `/${wanted.protocol}`} is ${moved}`);
      }
      break;
    }
  }
  return [...notes];
}

async function whatStaysShared(
  { store }: DoorRequest,
  host: JsonObject,
  { worktree: { root }, project }: Service,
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
