// The few requests that the door looks into. Every other is copied through untouched.
import { resourceKey } from "../registry/resources.ts";
import { Books, type Visit } from "./books.ts";
import { createContainer, createNetwork, createVolume, creating } from "./creations.ts";
import type { Answer, Exchange } from "./exchange.ts";
import { overhearBuilds } from "./grpc_builds.ts";
import { build, pull, referenceOf } from "./images.ts";
import { prune } from "./prunes.ts";

/** Returns the answer, unless it has streamed one. `subject` is the object that the path names. */
type Handler = (exchange: Exchange, visit: Visit, subject: string) => Promise<Answer | void>;

const POSTS: readonly (readonly [RegExp, Handler])[] = [
  [/\/prune\/*$/, prune],
  [/^\/containers\/create$/, creating(createContainer)],
  [/^\/volumes\/create$/, creating(createVolume)],
  [/^\/networks\/create$/, creating(createNetwork)],
  [/^\/containers\/(.+)\/(?:start|restart)$/, start],
  [/^\/containers\/(.+)\/rename$/, rename],
  [/^\/images\/create$/, pull],
  [/^\/images\/(.+)\/tag$/, tag],
  [/^\/build$/, build],
  [/^\/grpc$/, overhearBuilds],
];

export function handlerOf(
  { method, path }: Exchange,
): ((exchange: Exchange, visit: Visit) => Promise<void>) | undefined {
  const [pattern, handle] = method === "POST" && POSTS.find(([pattern]) => pattern.test(path)) || [];
  return handle && (async (exchange, visit) => {
    const answer = await handle(exchange, visit, pattern?.exec(path)?.[1] ?? "");
    if (answer) await exchange.answer(answer);
  });
}

async function start(exchange: Exchange, visit: Visit, name: string): Promise<Answer> {
  const { api, objects } = visit.engine;
  using books = new Books(visit);
  await books.quietly(async () => {
    const container = await objects.container(name);
    if (container) await books.useContainer(container);
  });
  return await exchange.ask(api.address, await exchange.text());
}

async function rename(exchange: Exchange, { engine, custody: { registry } }: Visit): Promise<Answer> {
  const answer = await exchange.ask(engine.api.address, await exchange.text());
  const container = answer.status < 300 && await engine.objects.container(exchange.query.get("name") ?? "");
  if (container) {
    const { id, names: [name = id] } = container;
    registry.ifWritable(() => registry.resources.rename(resourceKey("container", id), name));
  }
  return answer;
}

async function tag(exchange: Exchange, visit: Visit): Promise<Answer> {
  const { api, objects } = visit.engine;
  using books = new Books(visit);
  const answer = await exchange.ask(api.address, await exchange.text());
  await books.quietly(async () => {
    const reference = referenceOf(exchange.query.get("repo") ?? "", exchange.query.get("tag"));
    const image = answer.status < 300 && await objects.image(reference);
    if (image) await books.useImage(image.id, [reference]);
  });
  return answer;
}
