// Listings and inspections as an isolated checkout sees them.
import { isDeepStrictEqual } from "node:util";
import { decode } from "../../base/text.ts";
import type { ObjectKind } from "../../model/traits.ts";
import type { Answer, Exchange } from "../exchange.ts";
import { isJsonObject, type JsonObject, objectsAt, parseObject, setAt, textAt, textsAt } from "../json_body.ts";
import { withoutBosnsOwn } from "../listings.ts";
import type { DoorRequest } from "../request.ts";
import { narrow, type Narrowing, parseFilters } from "./filters.ts";
import { madeForMain, movesOf, nameFor, sharedAs, showAsOwn, withBody } from "./names.ts";
import { aliasedProject, isAlias } from "./own_names.ts";
import { overlap, parsePort } from "./ports.ts";

const KIND_LISTED_AT: Readonly<Record<string, ObjectKind>> = {
  "/containers/json": "container",
  "/volumes": "volume",
  "/networks": "network",
  "/images/json": "image",
};

/** Translates the names in the request's filters. */
export function narrowRequest(exchange: Exchange, request: DoorRequest): Narrowing {
  const { store: { registry: { isolation } }, worktree } = request;
  const listed = KIND_LISTED_AT[exchange.path.replace(/\/$/, "")];
  const given = parseFilters(exchange.query.get("filters"));
  const mine = listed ? movesOf(request, listed) : [];
  const others = listed ? isolation.namesOfKind(listed).filter((move) => move.worktree !== worktree?.token) : [];
  // Compose always asks for a project by the name that it has in the engine.
  const aliases = worktree && !exchange.isFromCompose ? isolation.namesOf(worktree.token) : [];
  const ownProject = (name: string): string => aliases.find((move) => aliasedProject(move) === name)?.project ?? name;
  const ownPorts = (text: string): string[] => {
    const owner = worktree?.token ?? request.caller.workspace.checkout?.root;
    const { port, protocol } = parsePort(text);
    return isolation.ports().filter((move) =>
      move.worktree === owner && overlap(parsePort(move.original), { address: "", port, protocol })
    )
      .map((move) => `${parsePort(move.moved).port}/${protocol}`);
  };
  const narrowing = narrow(given, listed, {
    ownPorts,
    own: (kind, name) => nameFor(request, kind, name),
    ownProject,
    mine,
    others,
  });
  if (!isDeepStrictEqual(narrowing.filters, given)) {
    exchange.query.set("filters", JSON.stringify(narrowing.filters));
    exchange.redirect();
  }
  return narrowing;
}

export function followEvents(exchange: Exchange, request: DoorRequest): Promise<void> {
  narrowRequest(exchange, request);
  return exchange.splice(request.store.engine.api.address);
}

/** Compose compares the names in the engine with those in its file, and recreates what differs. So it is shown the file's. */
function nameInFile(request: DoorRequest, kind: ObjectKind, actual: string): string {
  const move = movesOf(request, kind).find((one) => one.moved === actual && !isAlias(one));
  const suffix = `-${request.worktree?.suffix}`;
  return move?.original ?? (actual.endsWith(suffix) ? actual.slice(0, -suffix.length) : actual);
}

function showToCompose(request: DoorRequest, kind: ObjectKind, object: JsonObject): void {
  if (kind === "container") {
    for (const mount of objectsAt(object, "Mounts").filter((one) => textAt(one, "Name"))) {
      setAt(mount, "Name", nameInFile(request, "volume", textAt(mount, "Name")));
    }
  } else if (kind !== "image") {
    const actual = textAt(object, "Name");
    const shared = sharedAs(request, kind, actual) ?? (kind === "volume" ? madeForMain(request, actual) : undefined);
    if (shared) showAsOwn(object, shared);
    setAt(object, "Name", nameInFile(request, kind, actual));
  }
}

function namesOf(object: JsonObject): string[] {
  const names = [textAt(object, "Name"), ...textsAt(object, "Names"), ...textsAt(object, "RepoTags")];
  return names.filter(Boolean).map((name) => name.replace(/^\//, ""));
}

/** Answers a listing of containers, volumes, networks or images. */
export async function showListing(exchange: Exchange, request: DoorRequest): Promise<Answer> {
  const kind = KIND_LISTED_AT[exchange.path.replace(/\/$/, "")];
  const askedNames = parseFilters(exchange.query.get("filters")).name ?? [];
  const { hidden } = narrowRequest(exchange, request);
  const answer = withoutBosnsOwn(await exchange.ask(request.store.engine.api.address, "", Infinity));
  const isForCompose = exchange.isFromCompose && request.worktree !== undefined;
  if (answer.status !== 200 || !kind || (hidden.length === 0 && !isForCompose)) return answer;

  const shown = (object: JsonObject): JsonObject[] => {
    const names = namesOf(object);
    const visible = names.filter((name) => !hidden.includes(name));
    // An image may have the tags of several checkouts.
    if (kind === "image") return visible.length > 0 || names.length === 0 ? [{ ...object, RepoTags: visible }] : [];
    if (visible.length < names.length) return [];
    if (!isForCompose) return [object];
    const [actual = ""] = names;
    // Another checkout's object has the name that this one's is about to be shown under.
    if (
      kind !== "container" &&
      movesOf(request, kind).some((move) => !isAlias(move) && move.original === actual && move.moved !== actual)
    ) return [];
    showToCompose(request, kind, object);
    const askedAs = kind === "network" && askedNames.find((name) => nameFor(request, kind, name) === actual);
    return [askedAs ? { ...object, Name: askedAs } : object];
  };
  const body: unknown = JSON.parse(decode(answer.body));
  if (Array.isArray(body)) return withBody(answer, body.filter(isJsonObject).flatMap(shown));
  return isJsonObject(body)
    ? withBody(answer, { ...body, Volumes: objectsAt(body, "Volumes").flatMap(shown) })
    : answer;
}

/** An answer about one object, as Compose is to see it. Any other client sees the engine's own. */
export function shownAnswer(exchange: Exchange, request: DoorRequest, kind: ObjectKind, answer: Answer): Answer {
  const object = exchange.isFromCompose && answer.status < 300 ? parseObject(decode(answer.body)) : undefined;
  if (!object) return answer;
  const actual = textAt(object, "Name");
  showToCompose(request, kind, object);
  const asked = exchange.originalPath.split("/")[2];
  if (kind !== "container" && asked && asked !== actual && nameFor(request, kind, asked) === actual) {
    setAt(object, "Name", asked);
  }
  return withBody(answer, object);
}

export function inspecting(kind: ObjectKind): (exchange: Exchange, request: DoorRequest) => Promise<Answer> {
  return async (exchange, request) =>
    shownAnswer(exchange, request, kind, await exchange.ask(request.store.engine.api.address, ""));
}
