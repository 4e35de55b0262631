// Containers, volumes and networks get our labels on their way in.
import * as v from "valibot";
import { decode, randomHex } from "../base/text.ts";
import { offerForProbes } from "../disk/probe.ts";
import type { EngineApi } from "../engine/api.ts";
import type { Container } from "../engine/objects.ts";
import { bosnLabelsOf, COMPOSE_PROJECT, type DoorClass, type Labels } from "../model/labels.ts";
import { describedBy } from "../resources/keeping.ts";
import type { Answer, Exchange } from "./exchange.ts";
import { type JsonObject, mergeAt, objectAt, objectsAt, parseObject, setAt, textAt, textsAt } from "./json_body.ts";
import { withEngineProxies } from "./proxies.ts";
import { Books, type DoorRequest } from "./request.ts";
import { useVolume } from "./volumes.ts";

const LOG_CAP = { "max-size": "20m", "max-file": "3" };
const VOLUME_NAME = /^[a-zA-Z0-9][\w.-]+$/;
const ANONYMOUS_NAME = /^[0-9a-f]{64}$/;

type Creation = (exchange: Exchange, request: DoorRequest, books: Books, body: JsonObject) => Promise<Answer>;

/** A body that is no JSON object is left for the engine to refuse in its own words. */
export function creating(create: Creation): (exchange: Exchange, request: DoorRequest) => Promise<Answer> {
  return async (exchange, request) => {
    const text = await exchange.text();
    const body = parseObject(text);
    if (!body) return await exchange.ask(request.engine.api.address, text);
    using books = new Books(request, objectAt(body, "Labels"));
    return await create(exchange, request, books, body);
  };
}

function createdAs({ status, body }: Answer, field: string): string {
  return status < 300 ? textAt(parseObject(decode(body)) ?? {}, field) : "";
}

export const createNetwork: Creation = async (exchange, { engine }, books, body) => {
  mergeAt(body, "Labels", books.labels("network", "door-cache", randomHex(8)));
  const answer = await exchange.ask(engine.api.address, JSON.stringify(body));
  await books.quietly(async () => {
    const id = createdAs(answer, "Id");
    const network = id && await engine.objects.network(id);
    if (network) await books.claimLabelled(network);
  });
  return answer;
};

export const createVolume: Creation = async (exchange, request, books, body) => {
  const wanted = textAt(body, "Name");
  await useVolume(request, books, wanted);
  const existing = VOLUME_NAME.test(wanted) && await request.engine.objects.volume(wanted);
  const labels = books.labels("volume", books.owner.dataClass, randomHex(8));
  if (!existing) mergeAt(body, "Labels", labels);
  const answer = await exchange.ask(request.engine.api.address, JSON.stringify(body));
  const name = createdAs(answer, "Name");
  if (name && !existing) {
    await books.quietly(() => claimVolume(request, books, name, labels).then(() => useVolume(request, books, name)));
  }
  return answer;
};

/** Creating a volume whose name is taken succeeds too, so only our labels on it show that it is new. */
async function claimVolume({ engine }: DoorRequest, books: Books, name: string, labels: Labels): Promise<boolean> {
  const volume = await engine.objects.volume(name);
  if (!volume || bosnLabelsOf(volume.labels)?.generation !== bosnLabelsOf(labels)?.generation) return false;
  await books.claimLabelled(volume);
  return true;
}

/** Only a container that someone can come back to, by its name or its project, may be their database. */
export function containerClassOf(name: string, labels: JsonObject, dataClass: DoorClass): DoorClass {
  return name !== "" || COMPOSE_PROJECT in labels ? dataClass : "door-cache";
}

export const createContainer: Creation = async (exchange, request, books, body) => {
  const { api, objects } = request.engine;
  const name = exchange.query.get("name") ?? "";
  const role = containerClassOf(name, objectAt(body, "Labels"), books.owner.dataClass);
  const image = await objects.image(textAt(body, "Image")).catch(() => undefined);
  if (image) await books.use("image", image.id);
  mergeAt(body, "Labels", books.labels("container", role, image?.id ?? "unknown", name));

  if (request.proxies && /^(Docker-Client|compose)\//i.test(exchange.userAgent)) {
    setAt(body, "Env", withEngineProxies(textsAt(body, "Env"), request.proxies));
  }

  const host = objectAt(body, "HostConfig");
  setAt(body, "HostConfig", host);
  bypassDoors(host, request);
  await capLog(host, api);
  const named = namedVolumes(host);
  // Without its image the request fails, and comes again after the pull.
  const made = image ? await provideVolumes(request, books, named) : [];

  const answer = await exchange.ask(api.address, JSON.stringify(body));
  await books.quietly(async () => {
    const id = createdAs(answer, "Id");
    if (!id) return await Promise.all(made.map((name) => objects.removeVolume(name)));
    const container = await objects.container(id);
    if (!container) return;
    await books.claimLabelled(container);
    for (const volume of await anonymousVolumes(request, container, host, named)) {
      await books.claimNew("volume", volume, volume, role, describedBy(container).project);
    }
    await books.enterContainer(container);
    offerForProbes(request.store.registry, container.imageId);
  });
  return answer;
};

/** A door's socket dies with the daemon and cannot be mounted into a VM, so a container gets the engine's own. */
function bypassDoors(host: JsonObject, request: DoorRequest): void {
  const binds = textsAt(host, "Binds");
  if (binds.length > 0) setAt(host, "Binds", binds.map((bind) => bind.replace(/^[^:]+(?=:)/, request.mountable)));
  for (const mount of objectsAt(host, "Mounts")) {
    if (textAt(mount, "Type") === "bind") setAt(mount, "Source", request.mountable(textAt(mount, "Source")));
  }
}

const logDrivers = new WeakMap<EngineApi, string>();

async function capLog(host: JsonObject, api: EngineApi): Promise<void> {
  const chosen = objectAt(host, "LogConfig");
  if (textAt(chosen, "Type") !== "" || Object.keys(objectAt(chosen, "Config")).length > 0) return;
  // Podman does not say which driver it uses, and applies this to the one that writes files.
  if (api.podman) return setAt(host, "LogConfig", { Config: { "max-size": LOG_CAP["max-size"] } });
  if (!logDrivers.has(api)) {
    const info = v.object({ LoggingDriver: v.nullish(v.string(), "") });
    logDrivers.set(api, (await api.json({ method: "GET", path: "/info" }, info)).LoggingDriver);
  }
  // The other drivers have a cap of their own, or refuse these options.
  if (logDrivers.get(api) === "json-file") setAt(host, "LogConfig", { Type: "json-file", Config: LOG_CAP });
}

/** By name, what the engine would create each from if it were missing. */
function namedVolumes(host: JsonObject): Map<string, JsonObject> {
  const bound = textsAt(host, "Binds").filter((bind) => bind.includes(":")).map((bind): [string, JsonObject] => [
    bind.slice(0, bind.indexOf(":")),
    { Driver: textAt(host, "VolumeDriver") },
  ]);
  const mounted = objectsAt(host, "Mounts").filter((mount) => textAt(mount, "Type") === "volume")
    .map((mount): [string, JsonObject] => {
      const options = objectAt(mount, "VolumeOptions");
      const driver = objectAt(options, "DriverConfig");
      return [textAt(mount, "Source"), {
        Driver: textAt(driver, "Name"),
        DriverOpts: objectAt(driver, "Options"),
        Labels: objectAt(options, "Labels"),
      }];
    });
  return new Map([...bound, ...mounted].filter(([name]) => VOLUME_NAME.test(name)));
}

/** The engine would make the missing ones without labels. Returns those that were made here. */
async function provideVolumes(
  request: DoorRequest,
  books: Books,
  named: ReadonlyMap<string, JsonObject>,
): Promise<string[]> {
  const { api, objects } = request.engine;
  const made: string[] = [];
  for (const [name, spec] of named) {
    await useVolume(request, books, name);
    if (await objects.volume(name)) continue;
    const labels = books.labels("volume", books.owner.dataClass, randomHex(8));
    const json = { ...spec, Name: name, Labels: { ...objectAt(spec, "Labels"), ...labels } };
    // The engine repeats any refusal when it is asked for the container.
    await api.call({ method: "POST", path: "/volumes/create", json, tolerate: [400, 404, 409, 500] });
    if (await claimVolume(request, books, name, labels)) made.push(name);
  }
  return made;
}

/** Those that were neither asked for by name nor taken from another container were made for this one. */
async function anonymousVolumes(
  { engine }: DoorRequest,
  { volumes }: Container,
  host: JsonObject,
  named: ReadonlyMap<string, JsonObject>,
): Promise<string[]> {
  const lenders = await Promise.all(
    textsAt(host, "VolumesFrom").map((lender) => engine.objects.container(lender.replace(/:.*/, ""))),
  );
  const isBorrowed = (name: string): boolean => lenders.some((lender) => lender?.volumes.includes(name) ?? true);
  return volumes.filter((name) => ANONYMOUS_NAME.test(name) && !named.has(name) && !isBorrowed(name));
}
