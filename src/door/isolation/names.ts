// In a linked worktree, the names in a Compose file mean that worktree's own objects.
import { encode } from "../../base/text.ts";
import { familiarName, referenceOf } from "../../engine/pull/reference.ts";
import { COMPOSE_PROJECT, CONFIG_HASH } from "../../model/labels.ts";
import { type ObjectKind, resourceKey } from "../../model/resource.ts";
import type { NameMove } from "../../store/registry/isolation.ts";
import { useImage } from "../../store/images.ts";
import { type Answer, type Exchange, jsonAnswer } from "../exchange.ts";
import { type JsonObject, objectAt, parseObject, setAt, textAt } from "../json_body.ts";
import { type DoorRequest, leaseFor, logErrors } from "../request.ts";
import { translateBuild, translateConnection } from "./bodies.ts";
import { aliasedProject, movedName } from "./own_names.ts";

const NAMING_PATH =
  /^\/(container|volume|network)s\/([^/]+)(\/.*)?$|^\/(image)s\/(.+?)(\/(?:json|history|tag|push|get))?$/;

/** The name that an object has in the engine. */
export function nameFor(request: DoorRequest, kind: ObjectKind, name: string): string {
  const { store: { registry }, worktree } = request;
  if (!worktree || !name) return name;
  const moved = movedName(movesOf(request, kind), kind, name);
  // The object itself is proof of a move that a lost database has forgotten.
  const own = `${name}-${worktree.suffix}`;
  return moved ?? (registry.resources.idsNamed(kind, own).length > 0 ? own : name);
}

export function movesOf({ store, worktree, compose }: DoorRequest, kind: ObjectKind): NameMove[] {
  const moves = worktree ? store.registry.isolation.namesOf(worktree.token).filter((move) => move.kind === kind) : [];
  // A call of Compose for the project that the aliases stand for means that very project's objects.
  return compose?.project === undefined ? moves : moves.filter((move) => aliasedProject(move) !== compose.project);
}

/** The move of a volume or network that all checkouts share, by its name in the engine. */
export function sharedAs(request: DoorRequest, kind: ObjectKind, name: string): NameMove | undefined {
  return movesOf(request, kind).find(({ moved, isShared }) => moved === name && isShared);
}

/** For the main checkout: its project, if a worktree made this shared volume first and so gave it none. */
export function madeForMain(
  { store: { registry }, worktree }: DoorRequest,
  name: string,
): Pick<NameMove, "project"> | undefined {
  if (worktree || registry.resources.get(resourceKey("volume", name))?.project !== "") return undefined;
  const move = registry.isolation.namesOfKind("volume").find(({ moved, isShared }) => moved === name && isShared);
  const pair = move && registry.isolation.project(move.worktree, move.project);
  return pair && { project: pair.mainProject };
}

function isOwnImage(request: DoorRequest, reference: string): boolean {
  return nameFor(request, "image", reference) !== reference;
}

/**
 * The moved tags that a build must not read in the shared form. One that the worktree has not built yet may stay if it is
 * a registry's image, since `image: node` beside `build:` is usually built from that very tag.
 */
export async function movedBases(request: DoorRequest): Promise<NameMove[]> {
  const { engine: { objects }, registry } = request.store;
  const isMoved = async ({ original, moved }: NameMove): Promise<boolean> => {
    if (await objects.image(moved)) return true;
    const shared = await objects.image(original);
    return shared !== undefined && registry.resources.get(resourceKey("image", shared.id))?.purpose !== "pulled";
  };
  const moves = movesOf(request, "image");
  const verdicts = await Promise.all(moves.map(isMoved));
  return moves.filter((_, index) => verdicts[index]);
}

/** Changes the names in the path and the parameters. Returns an answer if the call must not reach the engine. */
export function translateTarget(exchange: Exchange, request: DoorRequest): Answer | undefined {
  if (!request.worktree) return undefined;
  const { method, path, query, isFromCompose } = exchange;
  const before = String(query);
  const translate = (parameter: string, kind: ObjectKind): void => {
    const values = query.getAll(parameter).map((value) => nameFor(request, kind, value));
    if (values.every((value) => query.has(parameter, value))) return;
    query.delete(parameter);
    for (const value of values) query.append(parameter, value);
  };
  const translateTag = (): void => {
    const repository = query.get("repo");
    const reference = repository && referenceOf(repository, query.get("tag"));
    if (!reference || !isOwnImage(request, reference)) return;
    const [, ownRepository = "", ownTag = ""] = /^(.*):(.*)$/.exec(nameFor(request, "image", reference)) ?? [];
    query.set("repo", ownRepository);
    query.set("tag", ownTag);
  };
  if (path === "/build") translateBuild(query, (kind, name) => nameFor(request, kind, name));
  if (path === "/commit" || path === "/images/create" || path.endsWith("/tag")) translateTag();
  if (path === "/commit") translate("container", "container");
  if (path === "/images/get") translate("names", "image");
  if (path.endsWith("/rename")) translate("name", "container");
  const pulled = path === "/images/create" && query.get("fromImage");
  if (pulled && isOwnImage(request, referenceOf(pulled, query.get("tag")))) {
    // The pull would put its image under the main checkout's tag.
    return jsonAnswer(404, { message: `bosn: this worktree builds its own ${pulled}; run \`docker compose build\`` });
  }

  const [kind, name = "", action = ""] =
    NAMING_PATH.exec(path)?.slice(1).filter(Boolean) as [ObjectKind?, ...string[]] ?? [];
  if (action === "/push" && isOwnImage(request, referenceOf(name, query.get("tag")))) {
    const message =
      `bosn: in this worktree ${name} is a tag of its own. Push from the main checkout, or under another tag.`;
    return jsonAnswer(409, { message });
  }
  const isName = kind && !/^(create|json|prune|load|get|search)$/.test(name) && action !== "/push";
  const moved = isName ? nameFor(request, kind, name) : name;
  // `down -v` in one worktree leaves what all of them share.
  if (kind === "volume" && method === "DELETE" && isFromCompose && sharedAs(request, kind, moved)) {
    return { status: 204, headers: new Map(), body: new Uint8Array() };
  }
  if (moved !== name) exchange.redirect(`/${kind}s/${moved}${action}`);
  else if (String(query) !== before) exchange.redirect();
}

/** Compose warns of what another project made. */
export function showAsOwn(object: JsonObject, { project }: Pick<NameMove, "project">): void {
  const { [CONFIG_HASH]: _, ...labels } = objectAt(object, "Labels");
  setAt(object, "Labels", { ...labels, [COMPOSE_PROJECT]: project });
}

export function withBody(answer: Answer, body: unknown): Answer {
  return { ...answer, body: encode(JSON.stringify(body)) };
}

export async function connectContainer(exchange: Exchange, request: DoorRequest): Promise<Answer> {
  const text = await exchange.text();
  const body = parseObject(text);
  if (body) translateConnection(body, (kind, name) => nameFor(request, kind, name));
  return await exchange.ask(request.store.engine.api.address, body ? JSON.stringify(body) : text);
}

/** A builder in a container hands over its image as an archive with the tag inside, so the tags are put right afterwards. */
export async function loadImages(exchange: Exchange, request: DoorRequest): Promise<void> {
  const { engine: { api, objects }, remover } = request.store;
  const moves = movesOf(request, "image");
  if (moves.length === 0) return await exchange.splice(api.address);
  const before = await objects.images();
  const loaded = new Set<string>();
  const onLine = (line: string): void => {
    const tag = /^Loaded image: (\S+)/.exec(textAt(parseObject(line) ?? {}, "stream"))?.[1];
    if (tag) loaded.add(familiarName(tag));
  };
  await exchange.follow(api.address, onLine, () =>
    logErrors(request, async () => {
      for (const { original, moved } of moves.filter((move) => loaded.has(move.original))) {
        const image = await objects.image(original);
        if (!image) continue;
        await objects.tagImage(image.id, moved);
        const former = before.find(({ names }) => names.includes(original));
        if (former) await objects.tagImage(former.id, original);
        else await remover.removeAsSeen(image, { by: "creator" }, { tag: original });
        using lease = leaseFor(request);
        await useImage(lease, image.id, [moved], "image");
      }
    }));
}
