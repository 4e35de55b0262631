// The product's own door handlers, between a simulated client and the model engine.
import { BosnError } from "../../src/base/errors.ts";
import { type Answer, type Exchange, jsonAnswer } from "../../src/door/exchange.ts";
import { clientOf } from "../../src/door/owners.ts";
import type { DoorRequest } from "../../src/door/request.ts";
import { handlerOf } from "../../src/door/routes.ts";
import { EngineRefusal } from "../../src/engine/api.ts";
import { COMPOSE_PROJECT, type Labels } from "../../src/model/labels.ts";
import { CLIENTS } from "../../src/model/owner.ts";
import { linkedWorktreeOf } from "../../src/store/scope/worktree.ts";
import { actAs } from "./actor.ts";
import type { DoorCall } from "./door_oracle.ts";
import { refusal, type Thing } from "./model_engine.ts";
import type { ModelCall } from "./model_objects.ts";
import { label } from "./oracle.ts";
import type { SimulatedDaemon } from "./simulated_daemon.ts";
import type { Wire } from "./wire.ts";
import { placeOf, type Workspace, type World } from "./world.ts";

/** The fields of the three kinds of create that the model reads. */
export interface CreateBody {
  readonly Name?: string;
  readonly Image?: string;
  readonly Labels?: Labels;
  readonly HostConfig?: { Binds?: string[]; VolumesFrom?: string[]; NetworkMode?: string };
}

const API_MINOR = 47;

/** As `Doors` makes it for each call. */
function doorRequest({ parts, world }: SimulatedDaemon, workspace: Workspace): DoorRequest {
  const { registry } = parts;
  const place = placeOf(workspace);
  registry.workspaces.save(place);
  const worktree = workspace.ownVolumes && linkedWorktreeOf(place);
  for (const original of workspace.ownVolumes ?? []) {
    const move = { project: "shop", kind: "volume", original, isShared: false } as const;
    registry.isolation.rememberName({ ...move, worktree: worktree!.token, moved: `${original}-${worktree!.suffix}` });
  }
  return {
    ...parts,
    worktree,
    caller: clientOf(place, CLIENTS, world.policy),
    policy: world.policy,
    compose: { usesNothing: false },
    router: { ask: () => Promise.reject(new Error("the model's containers publish no ports")) },
    mountable: (path) => path,
    inBackground: () => {},
    collect: () => {},
    log: (text) => world.journal.trace(`  log: ${text}`),
  };
}

/** `line` is a method and a target. Returns whether the client was told that it succeeded. */
export async function callDoor(
  daemon: SimulatedDaemon,
  workspace: Workspace,
  line: string,
  body?: CreateBody,
  isFromCompose = false,
) {
  const { wire, world: { oracle, journal } } = daemon;
  const [method = "", target = ""] = line.split(" ");
  const { pathname: path, searchParams: query } = new URL(target, "http://docker");
  const names = [body?.Name ?? [], body?.HostConfig?.Binds ?? []].flat().map((bind) => bind.split(":")[0]!);
  const call = oracle.door.begin(workspace, path.endsWith("/prune"), names);
  const forward = (text: string) =>
    wire.send({
      ...forwarded(wire.world, call, `${method} ${parts.path}`, query, JSON.parse(text || "{}")),
      byClient: true,
    })
      .then(
        (value) => jsonAnswer(200, value ?? {}),
        (error) => error instanceof EngineRefusal ? jsonAnswer(error.status, {}) : Promise.reject(error),
      );
  let status = 502;
  const parts: Partial<Exchange> = {
    method,
    path,
    query,
    minor: API_MINOR,
    isFromCompose,
    userAgent: "a simulated client",
    clientGone: () => new AbortController().signal,
    redirect: (moved = path) => void Object.assign(parts, { path: moved }),
    isSet: (name) => query.has(name),
    text: () => Promise.resolve(body ? JSON.stringify(body) : ""),
    ask: (_address, text) => forward(text),
    splice: async () => void ({ status } = await forward("")),
    answer: (answer: Answer) => Promise.resolve(void ({ status } = answer)),
  };
  const exchange = parts as Exchange;
  const handle = handlerOf(exchange, workspace.ownVolumes !== undefined);
  if (!handle) throw new Error(`the door does not look into ${line}`);
  journal.trace(`door call ${call.order} in ${workspace.path}: ${line} ${body ? JSON.stringify(body) : ""}`);
  await actAs({ call }, () => daemon.parts.settle().then(() => handle(exchange, doorRequest(daemon, workspace)))).catch(
    (error) => {
      if (!(error instanceof BosnError)) throw error;
    },
  );
  journal.trace(`door call ${call.order}: ${status}`);
  oracle.door.end(call, status < 300);
  return status < 300;
}

/** The door's own call for a volume that a container is about to mount. */
export function provideVolume({ world, send }: Wire, call: DoorCall, body: CreateBody) {
  return send(forwarded(world, call, "POST /volumes/create", new URLSearchParams(), body))
    .catch((error) => error instanceof EngineRefusal || Promise.reject(error));
}

/** What the engine does with a client's call. */
function forwarded(
  world: World,
  call: DoorCall,
  line: string,
  query: URLSearchParams,
  body: CreateBody,
): ModelCall<unknown> {
  const { engine, oracle: { door }, removedByUser } = world;
  const [, method, kindName, subject = "", action] = /^(\w+) \/(\w+)s\/([^/]+)\/?(\w*)$/.exec(line) ?? [];
  const kind = kindName as Thing["kind"];
  const { Name: name = query.get("name") ?? "", Labels: labels = {} } = body;
  const on = (verb: ModelCall<unknown>["verb"], effect: (thing: Thing) => unknown): ModelCall<unknown> => ({
    verb,
    kind,
    handle: subject,
    effect() {
      const thing = engine.find(kind, subject);
      if (!thing) throw refusal(404, `No such ${kind}`);
      return void effect(thing);
    },
  });

  if (subject === "json") return { verb: "list", kind, handle: "", effect: () => [] };
  if (subject === "create") {
    const effect = () => {
      if (kind === "container") return createContainer(world, call, name, body);
      const existing = engine.find(kind, name);
      if (existing && kind === "network") throw refusal(409, "network already exists");
      const thing = existing ?? engine[kind === "volume" ? "createVolume" : "createNetwork"]("client", name, labels);
      if (existing) door.used(call, thing, true);
      // Compose makes its own networks again. Nothing makes one again that the user created.
      else noteMade(world, call, thing, kind === "volume" || !(COMPOSE_PROJECT in labels));
      return { Id: thing.id, Name: name };
    };
    return { verb: "create", kind, handle: name, effect };
  }
  if (method === "GET") return on("read", () => {});
  if (action === "stop") return on("stop", ({ id }) => engine.stop(id));
  if (action === "start") {
    return on("start", (container) => {
      engine.start(container.id);
      useContainer(world, call, container);
    });
  }
  if (method !== "DELETE") throw new Error(`the door passed on ${line}`);
  return on("remove", (thing) => {
    if (query.has("force")) engine.stop(thing.id);
    const unarchived = kind === "volume" && engine.usersOf(thing).length === 0 && door.lacksArchive(thing, call);
    if (unarchived) world.journal.violation(`a client removed the data ${thing.id}, and it has no archive`);
    if (engine.remove(kind, thing.id, query.has("v")) === "in-use") throw refusal(409, "in use");
    removedByUser.add(thing.id);
  });
}

function noteMade(world: World, call: DoorCall, thing: Thing, isData: boolean, project?: string) {
  // The door saw a volume of that name and so added no labels, and then its user removed it.
  const isNamedVolume = thing.kind === "volume" && !thing.anonymous;
  if (isNamedVolume && !label(thing.labels, "registry") && world.removedByUser.has(thing.id)) thing.maker = "user";
  else world.oracle.door.made(call, thing, isData, project);
  world.write(thing);
}

function useContainer({ oracle: { door } }: World, call: DoorCall, container: Thing) {
  for (const thing of [container, ...container.mounts ?? []]) door.used(call, thing, true);
}

function createContainer(world: World, call: DoorCall, name: string, body: CreateBody) {
  const { engine } = world;
  const { Binds = [], VolumesFrom = [], NetworkMode } = body.HostConfig ?? {};
  const lenders = VolumesFrom.map((lender) => engine.find("container", lender));
  if (lenders.includes(undefined)) throw refusal(404, "No such container");
  const sources = [
    ...Binds.map((bind) => bind.split(":")[0]!),
    ...lenders.flatMap((lender) => lender?.mounts ?? []).map(({ id }) => id),
  ];
  const before = new Set(engine.things);
  const container = engine.createContainer("client", {
    name,
    imageId: body.Image ?? "",
    labels: body.Labels ?? {},
    mounts: sources.map((source) => ({ type: "volume", source, target: `/${source}`, labels: {} })),
  });
  if (!container) throw refusal(409, "the name is in use");
  container.networks = NetworkMode ? [NetworkMode] : [];
  call.needs.push(container, ...lenders as Thing[]);
  noteMade(world, call, container, true);
  for (const volume of new Set(container.mounts).difference(before)) {
    const project = volume.anonymous ? container.labels[COMPOSE_PROJECT] : undefined;
    noteMade(world, call, volume, true, project);
  }
  useContainer(world, call, container);
  return { Id: container.id };
}
