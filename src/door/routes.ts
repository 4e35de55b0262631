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

const ROUTES: readonly (readonly [RegExp, Handler])[] = [
  [/^POST .*\/prune\/*$/, prune],
  [/^POST \/containers\/create$/, creating(createContainer)],
  [/^POST \/volumes\/create$/, creating(createVolume)],
  [/^POST \/networks\/create$/, creating(createNetwork)],
  [/^POST \/containers\/(.+)\/(?:start|restart|stop|kill)$/, useContainer],
  [/^DELETE \/containers\/(.+)$/, useContainer],
  [/^POST \/containers\/(.+)\/rename$/, rename],
  [/^POST \/images\/create$/, pull],
  [/^POST \/images\/(.+)\/tag$/, tag],
  [/^POST \/build$/, build],
  [/^POST \/grpc$/, overhearBuilds],
];

export function handlerOf(
  { method, path }: Exchange,
): ((exchange: Exchange, visit: Visit) => Promise<void>) | undefined {
  const line = `${method} ${path}`;
  const [pattern, handle] = ROUTES.find(([pattern]) => pattern.test(line)) ?? [];
  return handle && (async (exchange, visit) => {
    const answer = await handle(exchange, visit, pattern?.exec(line)?.[1] ?? "");
    if (answer) await exchange.answer(answer);
  });
}

/** The end of a run is a use too, or the clock of its volumes would have run while it did. */
async function useContainer(exchange: Exchange, visit: Visit, name: string): Promise<Answer> {
  const { api, objects } = visit.engine;
  using books = new Books(visit);
  await books.quietly(async () => {
    const container = await objects.container(name);
    if (container && (container.state === "running" || /start$/.test(exchange.path))) {
      await books.useContainer(container);
    }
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
