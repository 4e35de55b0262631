// Containers, volumes and networks get our labels on their way in.
import { decode, randomHex } from "../base/text.ts";
import { offerForProbes } from "../cleanup/disk/probe.ts";
import { cappedLog } from "../engine/engine.ts";
import type { Container, EngineObject, ImageDetails, Objects } from "../engine/objects.ts";
import { cacheGround } from "../model/cache_or_data.ts";
import { decodeResource, RANDOM_NAME, unnamedVolumesOf } from "../model/decode.ts";
import type { Evidence } from "../model/evidence.ts";
import {
  bosnLabelsOf,
  COMPOSE_DIRECTORY,
  COMPOSE_PROJECT,
  CONFIG_HASH,
  CREATION_LABEL,
  DOOR_SCOPES,
  type Labels,
  serviceSlot,
} from "../model/labels.ts";
import { CLIENTS, roleNamed } from "../model/owner.ts";
import { type NewResource, type ObjectKind, type Resource, resourceKey } from "../model/resource.ts";
import { isWorktree } from "../store/registry/workspaces.ts";
import { useImage } from "../store/images.ts";
import { type Described, describedBy, projectSubject, spreadKeeping } from "../store/keeping.ts";
import type { Lease } from "../store/lease.ts";
import { type Answer, type Exchange, jsonAnswer } from "./exchange.ts";
import { translateNetwork } from "./isolation/bodies.ts";
import { explainClash, sharingWarnings, withWarnings } from "./isolation/clashes.ts";
import { isolateContainer } from "./isolation/containers.ts";
import { nameFor, sharedAs } from "./isolation/names.ts";
import { withSmallSubnet } from "./isolation/networks.ts";
import { seedIfListed } from "./isolation/seeding.ts";
import { tellRouter } from "./isolation/starts.ts";
import { shownAnswer } from "./isolation/views.ts";
import {
  excessIn,
  type JsonObject,
  labelsAt,
  mergeAt,
  objectAt,
  objectsAt,
  parseObject,
  setAt,
  textAt,
  textsAt,
} from "./json_body.ts";
import { composeEvidence, containerEvidence, noteReplacedVolumes } from "./new_evidence.ts";
import { type Client, hasFixedName, mainCheckoutOwning, owningClient } from "./owners.ts";
import { withEngineProxies } from "./proxies.ts";
import { type DoorRequest, leaseFor, logErrors } from "./request.ts";
import { shareContainer, shareVolume } from "./sharing.ts";
import { trashWarnings } from "./trash.ts";

const LOG_FILE_SIZE = "20m";
const LOG_FILES = 3;
const VOLUME_NAME = /^[a-zA-Z0-9][\w.-]+$/;
const NO_SUBNET_LEFT = /fully subnetted|non-overlapping IPv\d address pool|could not find free subnet/;

/** A call that creates something. */
interface Creation extends DoorRequest {
  readonly lease: Lease;
  /** The client that will own the new objects. */
  readonly owner: Client;
  /** The call creates a Compose volume that has one name for all checkouts. */
  readonly isFixedVolume: boolean;
  /** `owner` is the main checkout only because the name is the same in every checkout. */
  readonly heldForMain?: true;
  /** The id of the call's record in the registry's `creations`. */
  readonly id: string;
}

type Create = (exchange: Exchange, creation: Creation, body: JsonObject) => Promise<Answer>;

/** A body that cannot be read is refused, since the engine might read it and make something without our labels. */
export function creating(
  kind: ObjectKind,
  create: Create,
): (exchange: Exchange, request: DoorRequest) => Promise<Answer> {
  return async (exchange, request) => {
    const { registry, clock } = request.store;
    const text = await exchange.text();
    const excess = excessIn(text);
    const body = excess ? undefined : parseObject(text);
    if (!body) return jsonAnswer(400, { message: `bosn: the body of this create ${excess ?? "is not a JSON object"}` });
    const ownership = await ownerOf(request, kind, body);
    using lease = leaseFor(request, ownership.owner);
    const id = randomHex(8);
    const host = objectAt(body, "HostConfig");
    const named = textsAt(host, "VolumesFrom").length > 0 ? null : [...namedVolumes(host).keys()];
    registry.ifWritable(() =>
      registry.creations.begin({ id, kind, requestId: lease.requestId, at: clock.now(), namedVolumes: named })
    );
    // If this throws, the engine may still make the object, so the record stays.
    const answer = await create(exchange, { ...request, ...ownership, lease, id }, body);
    registry.ifWritable(() => registry.creations.end(id));
    return answer;
  };
}

async function ownerOf(
  request: DoorRequest,
  kind: ObjectKind,
  body: JsonObject,
): Promise<Pick<Creation, "owner" | "isFixedVolume" | "heldForMain">> {
  const { store: { registry, engine: { objects } }, caller, policy } = request;
  const labels = labelsAt(body, "Labels");
  let owner = owningClient(labels, caller, registry, policy);

  // A container that replaces another keeps that one's class, so a `wrap --done` does not get to remove it.
  const slot = kind === "container" && roleNamed(owner.ownerName).kind === "wrap" ? serviceSlot(labels) : undefined;
  const replaced = slot === undefined ? undefined : (await objects.containers())
    .find((one) => one.labels[COMPOSE_PROJECT] === labels[COMPOSE_PROJECT] && serviceSlot(one.labels) === slot);
  if (replaced && !registry.resources.get(resourceKey("container", replaced.id))?.evidence.disposable) {
    owner = { workspace: owner.workspace, ownerName: CLIENTS, disposable: false };
  }

  const name = kind === "volume" ? nameFor(request, kind, textAt(body, "Name")) : "";
  const isFixedVolume = kind === "volume" &&
    (sharedAs(request, kind, name) !== undefined || hasFixedName(name, labels, owner, registry));
  const main = mainCheckoutOwning(labels, isFixedVolume, owner, registry, policy);
  return main ? { owner: main, isFixedVolume, heldForMain: true } : { owner, isFixedVolume };
}

async function forward(exchange: Exchange, { store }: Creation, body: JsonObject): Promise<Answer> {
  const answer = await exchange.ask(store.engine.api.address, JSON.stringify(body));
  await store.pause("forwarded");
  return answer;
}

function createdAs({ status, body }: Answer, field: string): string {
  return status < 300 ? textAt(parseObject(decode(body)) ?? {}, field) : "";
}

function labelsFor(
  { store, owner, id }: Creation,
  kind: ObjectKind,
  nonce: string = randomHex(8),
  name?: string,
  place?: "opaque",
): Labels {
  const resource = { kind, scope: DOOR_SCOPES[owner.disposable ? "disposable" : "usual"], generation: nonce, name };
  return { ...store.labelsFor(resource, owner.workspace, owner.ownerName, place), [CREATION_LABEL]: id };
}

function register(
  { lease, store, heldForMain }: Creation,
  resource: NewResource,
  id: string,
  described: Described,
): Promise<void> {
  return lease.register(resource, id, () => {
    store.registry.resources.describe(resource.key, described);
    // A pass may have made the row first, from the labels alone.
    const { disposable: _, ...seen } = resource.evidence;
    store.registry.resources.note(resource.key, { ...seen, heldForMain });
    if (described.project) spreadKeeping(store.registry, projectSubject(described.project), store.clock.now());
  });
}

async function registerLabelled(creation: Creation, object: EngineObject, seen: Evidence = {}): Promise<void> {
  const metadata = bosnLabelsOf(object.labels);
  if (!metadata) return;
  const resource = decodeResource(object, metadata);
  const evidence = {
    ...resource.evidence,
    ...composeEvidence(object, creation.isFixedVolume, creation.owner),
    ...seen,
  };
  await register(creation, { ...resource, evidence }, object.id, describedBy(object));
}

async function useVolume(creation: Creation, name: string): Promise<void> {
  const { store, lease, caller, owner } = creation;
  await store.discardIfHalfRemoved(name);
  await logErrors(creation, () => shareVolume(lease, [caller, owner], name));
}

/** Returns the name that it has in the engine. */
function takeOwnName(creation: Creation, kind: "volume" | "network", body: JsonObject): string {
  const name = nameFor(creation, kind, textAt(body, "Name"));
  if (name) setAt(body, "Name", name);
  // With this worktree's project on it, whoever used it would count as a user of all that the project has.
  if (sharedAs(creation, kind, name)) {
    for (const label of [CONFIG_HASH, COMPOSE_PROJECT]) delete objectAt(body, "Labels")[label];
  }
  return name;
}

export const createNetwork: Create = async (exchange, creation, body) => {
  const { objects } = creation.store.engine;
  takeOwnName(creation, "network", body);
  translateNetwork(body, (kind, name) => nameFor(creation, kind, name));
  mergeAt(body, "Labels", labelsFor(creation, "network"));
  let answer = await withSmallSubnet(creation, body, (sent) => forward(exchange, creation, sent));
  while (
    answer.status >= 400 && NO_SUBNET_LEFT.test(decode(answer.body)) &&
    await creation.collector.evictNetwork(creation.policy)
  ) {
    answer = await forward(exchange, creation, body);
  }
  await logErrors(creation, async () => {
    const id = createdAs(answer, "Id");
    const network = id && await objects.network(id);
    if (network) await registerLabelled(creation, network);
  });
  return answer;
};

export const createVolume: Create = async (exchange, creation, body) => {
  const { objects } = creation.store.engine;
  const original = textAt(body, "Name");
  const wanted = takeOwnName(creation, "volume", body);
  await useVolume(creation, wanted);
  const existing = VOLUME_NAME.test(wanted) && await objects.volume(wanted);
  const labels = labelsFor(creation, "volume");
  if (!existing) mergeAt(body, "Labels", labels);
  if (!existing && VOLUME_NAME.test(wanted)) await expectVolume(creation, wanted, labels);
  const answer = await forward(exchange, creation, body);
  const name = createdAs(answer, "Name");
  await logErrors(creation, async () => {
    if (name && !existing) await registerVolume(creation, name, labels);
    // Another call may have made it meanwhile.
    if (name) await useVolume(creation, name);
  });
  if (name && !existing) await seedIfListed(creation, creation.lease, name, original);
  return creation.worktree ? shownAnswer(exchange, creation, "volume", answer) : answer;
};

/** Leases a volume before it exists. Otherwise a prune could find it by its labels, and take it before its first use. */
async function expectVolume({ lease }: Creation, name: string, labels: Labels): Promise<void> {
  const metadata = bosnLabelsOf(labels);
  if (metadata) await lease.expect(decodeResource({ kind: "volume", id: name, names: [name], labels }, metadata));
}

/** Creating a volume whose name is taken succeeds too, so only our nonce on it shows that it is new. */
async function registerVolume(creation: Creation, name: string, labels: Labels): Promise<Resource | undefined> {
  const { engine, registry } = creation.store;
  const volume = await engine.objects.volume(name);
  if (!volume || bosnLabelsOf(volume.labels)?.generation !== bosnLabelsOf(labels)?.generation) return undefined;
  await registerLabelled(creation, volume);
  return registry.resources.get(resourceKey("volume", name));
}

export const createContainer: Create = async (exchange, creation, body) => {
  const { store: { engine: { objects }, registry, remover }, lease, caller, owner, proxies } = creation;
  const warnings = await isolateContainer(exchange, creation, body);
  const name = exchange.query.get("name") ?? "";

  const image = await objects.image(textAt(body, "Image")).catch(() => undefined);
  if (image) await useImage(lease, image.id, [], "image");
  // Compose puts the directory in its own labels anyway.
  const place = COMPOSE_DIRECTORY in objectAt(body, "Labels") ? undefined : "opaque";
  mergeAt(body, "Labels", labelsFor(creation, "container", image?.id ?? "unknown", name, place));

  if (proxies && /^(Docker-Client|compose)\//i.test(exchange.userAgent)) {
    setAt(body, "Env", withEngineProxies(textsAt(body, "Env"), proxies));
  }

  const host = objectAt(body, "HostConfig");
  setAt(body, "HostConfig", host);
  bypassDoors(host, creation);
  if (willBeCache(creation, body, image)) await capLog(host, creation);
  const named = namedVolumes(host);
  // Without its image the request fails, and comes again after the pull.
  const made = image ? await provideVolumes(creation, named) : [];

  const answer = await forward(exchange, creation, body);
  await logErrors(creation, async () => {
    const id = createdAs(answer, "Id");
    if (!id) {
      const { requestId } = lease;
      const unshared = made.filter(({ key }) => registry.uses.on(key).every((use) => use.requestId === requestId));
      return await Promise.all(unshared.map((row) => remover.remove(row, { by: "creator", requestId })));
    }
    const container = await objects.container(id);
    if (!container) return;
    await registerLabelled(creation, container, containerEvidence(name, body));
    const others = [...named.keys(), ...await borrowedVolumes(objects, container, host)];
    for (const volume of unnamedVolumesOf(container, others, { disposable: owner.disposable || undefined })) {
      await register(creation, volume, volume.name, { ...describedBy(container), keeper: null });
    }
    warnings.push(...trashWarnings(creation.store, container));
    await shareContainer(lease, [caller, owner], container);
    noteReplacedVolumes(registry, container);
    offerForProbes(registry, container.imageId);
    warnings.push(...sharingWarnings(creation, container, textAt(body, "Image")));
    // The container may be started past the door.
    using _told = await tellRouter(creation, container, "exists");
  });
  return withWarnings(await explainClash(creation, answer, name), warnings);
};

/** A door's socket dies with the daemon and cannot be mounted into a VM, so a container gets the engine's own. */
function bypassDoors(host: JsonObject, request: DoorRequest): void {
  const binds = textsAt(host, "Binds");
  if (binds.length > 0) setAt(host, "Binds", binds.map((bind) => bind.replace(/^[^:]+(?=:)/, request.mountable)));
  for (const mount of objectsAt(host, "Mounts")) {
    if (textAt(mount, "Type") === "bind") setAt(mount, "Source", request.mountable(textAt(mount, "Source")));
  }
}

/** Whether the container is sure to be a cache, going by the anonymous volumes that it is about to get. */
function willBeCache({ owner, policy }: Creation, body: JsonObject, image: ImageDetails | undefined): boolean {
  const host = objectAt(body, "HostConfig");
  const labels = labelsAt(body, "Labels");
  const mounts = [
    ...textsAt(host, "Binds").map((bind) => bind.split(":")).map(([source = "", target]) => ({
      source: target ? source : "",
      target: target ?? source,
    })),
    ...objectsAt(host, "Mounts").map((mount) => ({
      source: textAt(mount, "Type") === "volume" ? textAt(mount, "Source") : "/",
      target: textAt(mount, "Target"),
    })),
  ];
  const isNamed = (path: string): boolean =>
    mounts.some(({ source, target }) => target === path && source && !RANDOM_NAME.test(source));
  const paths = [
    ...image?.volumes ?? [],
    ...Object.keys(objectAt(body, "Volumes")),
    ...mounts.map(({ target }) => target),
  ];
  const common = { inProject: serviceSlot(labels) !== undefined, onlyWorktrees: isWorktree(owner.workspace) };
  const hasAnonymousData = paths.filter((path) => !isNamed(path))
    .some((path) =>
      !cacheGround({ ...common, purpose: "unnamed-data", evidence: { mountedAt: [path] } }, policy.door_data)
    );
  const evidence = { disposable: owner.disposable, ...composeEvidence({ kind: "container", labels }, false, owner) };
  return cacheGround({ ...common, purpose: "service", evidence, hasAnonymousData }, policy.door_data) !== undefined;
}

/** Options that the user chose, for the container or in `daemon.json`, stay as they are. */
async function capLog(host: JsonObject, { store: { engine, lookups } }: Creation): Promise<void> {
  const chosen = objectAt(host, "LogConfig");
  const capped = cappedLog(engine, textAt(chosen, "Type"), LOG_FILE_SIZE, LOG_FILES);
  if (!capped || Object.keys(objectAt(chosen, "Config")).length > 0 || await lookups.hasDefaultLogOptions()) return;
  setAt(host, "LogConfig", capped);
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
async function provideVolumes(creation: Creation, named: ReadonlyMap<string, JsonObject>): Promise<Resource[]> {
  const { api, objects } = creation.store.engine;
  const made: Resource[] = [];
  for (const [name, spec] of named) {
    await useVolume(creation, name);
    if (await objects.volume(name)) continue;
    const labels = labelsFor(creation, "volume");
    const json = { ...spec, Name: name, Labels: { ...objectAt(spec, "Labels"), ...labels } };
    await expectVolume(creation, name, labels);
    // The engine repeats any refusal when it is asked for the container.
    await api.call({ method: "POST", path: "/volumes/create", json, tolerate: [400, 404, 409, 500] });
    const row = await registerVolume(creation, name, labels);
    if (row) made.push(row);
  }
  return made;
}

/** The volumes that a container took from others with `--volumes-from`. If a lender has gone, any volume may be borrowed. */
async function borrowedVolumes(objects: Objects, { volumes }: Container, host: JsonObject): Promise<string[]> {
  const lenders = await Promise.all(
    textsAt(host, "VolumesFrom").map((lender) => objects.container(lender.replace(/:.*/, ""))),
  );
  return lenders.flatMap((lender) => lender?.volumes ?? volumes);
}
