// The few requests that the door looks into. Every other is copied through untouched.
import { referenceOf } from "../engine/pull/reference.ts";
import { isBosnLabel } from "../model/labels.ts";
import { resourceKey } from "../model/resource.ts";
import { useImage } from "../store/images.ts";
import { createContainer, createNetwork, createVolume, creating } from "./creations.ts";
import type { Answer, Exchange } from "./exchange.ts";
import { watchGrpcBuilds } from "./buildkit/grpc_builds.ts";
import { build, pull } from "./images.ts";
import { parseFilters } from "./isolation/filters.ts";
import { connectContainer, loadImages, translateTarget } from "./isolation/names.ts";
import { followEvents, inspecting, narrowRequest, showListing } from "./isolation/views.ts";
import { prune } from "./prunes.ts";
import { removing } from "./removals.ts";
import { type DoorRequest, leaseFor, logErrors } from "./request.ts";
import { enterContainer, inspectVolume, listedProject, listProject, relayStream, stopContainer } from "./uses.ts";

/** Returns the answer, unless it has streamed one. `subject` is the object that the path names. */
type Handler = (exchange: Exchange, request: DoorRequest, subject: string) => Promise<Answer | void>;

const ROUTES: readonly (readonly [RegExp, Handler])[] = [
  [/^POST .*\/prune\/*$/, (exchange, request) => (narrowRequest(exchange, request), prune(exchange, request))],
  [/^POST \/containers\/create$/, creating("container", createContainer)],
  [/^POST \/volumes\/create$/, creating("volume", createVolume)],
  [/^POST \/networks\/create$/, creating("network", createNetwork)],
  [/^POST \/containers\/(.+)\/(?:start|restart|unpause|exec|attach)$/, enterContainer],
  [/^(?:GET|PUT) \/containers\/(.+)\/(?:archive|attach\/ws)$/, enterContainer],
  [/^POST \/exec\/(.+)\/start$/, relayStream],
  [/^POST \/containers\/(.+)\/(?:stop|kill)$/, stopContainer],
  [/^GET \/volumes\/(.+)$/, inspectVolume],
  [/^DELETE \/containers\/(.+)$/, removing("container")],
  [/^DELETE \/volumes\/(.+)$/, removing("volume")],
  [/^DELETE \/networks\/(.+)$/, removing("network")],
  [/^DELETE \/images\/(.+)$/, removing("image")],
  [/^POST \/containers\/(.+)\/rename$/, rename],
  [/^POST \/images\/create$/, pull],
  [/^POST \/images\/(.+)\/tag$/, tag],
  [/^POST \/commit$/, commit],
  [/^POST \/build$/, build],
  [/^(?:POST \/grpc|PRI )$/, watchGrpcBuilds],
];

const LISTING = /^GET \/(?:containers\/json|volumes|networks\/?|images\/json)$/;

const WORKTREE_ROUTES: typeof ROUTES = [
  [LISTING, showListing],
  [/^GET \/networks\/(.+)$/, inspecting("network")],
  [/^GET \/containers\/(.+)\/json$/, inspecting("container")],
  [/^GET \/events$/, followEvents],
  [/^POST \/networks\/.+\/(?:dis)?connect$/, connectContainer],
  [/^POST \/images\/load$/, loadImages],
  [
    /^\w+ \/(?:containers|images)\/(?!json$)/,
    (exchange, { store }) => exchange.splice(store.engine.api.address),
  ],
];

/** In a linked worktree, any call that names an object may mean that worktree's own. */
export function handlerOf(
  { method, path, query }: Exchange,
  inWorktree: boolean = false,
): ((exchange: Exchange, request: DoorRequest) => Promise<void>) | undefined {
  const line = `${method} ${path}`;
  const filters = parseFilters(query.get("filters"));
  const project = line === "GET /containers/json" ? listedProject(filters) : undefined;
  if (project !== undefined) return (exchange, request) => listProject(exchange, request, project);
  // In the main checkout too, a name must not find the objects that worktrees have in its place.
  const isByName = LISTING.test(line) && ["name", "reference", "publish"].some((key) => key in filters);
  const route = [...ROUTES, ...inWorktree || isByName ? WORKTREE_ROUTES : []].find(([pattern]) => pattern.test(line));
  return route && (async (exchange, request) => {
    const [pattern, handle] = route;
    const answer = translateTarget(exchange, request) ??
      await handle(exchange, request, pattern.exec(`${method} ${exchange.path}`)?.[1] ?? "");
    if (answer) await exchange.answer(answer);
  });
}

async function rename(exchange: Exchange, { store: { engine, registry } }: DoorRequest): Promise<Answer> {
  const answer = await exchange.ask(engine.api.address, await exchange.text());
  const container = answer.status < 300 && await engine.objects.container(exchange.query.get("name") ?? "");
  if (container) {
    const { id, names: [name = id] } = container;
    const key = resourceKey("container", id);
    registry.ifWritable(() => {
      registry.resources.rename(key, name);
      // A container that its user has named is no longer one that Compose or a script would make again.
      registry.resources.note(key, {
        oneShot: undefined,
        ...exchange.isFromCompose ? {} : { worktreeProject: undefined },
      });
    });
  }
  return answer;
}

async function tag(exchange: Exchange, request: DoorRequest): Promise<Answer> {
  const { api, objects } = request.store.engine;
  using lease = leaseFor(request);
  const answer = await exchange.ask(api.address, await exchange.text());
  await logErrors(request, async () => {
    const reference = referenceOf(exchange.query.get("repo") ?? "", exchange.query.get("tag"));
    const image = answer.status < 300 && await objects.image(reference);
    const row = image ? await useImage(lease, image.id, [reference], "image") : undefined;
    if (row?.purpose === "image") request.store.registry.resources.note(row.key, { retagged: true });
  });
  return answer;
}

/** An image takes its container's labels, and may be pushed anywhere. The engine cannot drop a label, so ours are emptied. */
async function commit(exchange: Exchange, { store: { engine: { api, objects } } }: DoorRequest): Promise<void> {
  const container = await objects.container(exchange.query.get("container") ?? "").catch(() => undefined);
  const ours = Object.keys(container?.labels ?? {}).filter((name) => isBosnLabel(name) && /^[\w.-]+$/.test(name));
  if (ours.length > 0) {
    exchange.query.append("changes", `LABEL ${ours.map((name) => `${name}=""`).join(" ")}`);
    exchange.redirect();
  }
  await exchange.splice(api.address);
}
