// Every field of a request's body in which the Engine API takes the name of an object.
import type { ObjectKind } from "../../model/traits.ts";
import { type JsonObject, objectAt, objectsAt, setAt, textAt, textsAt } from "../json_body.ts";

/** Gives the name that an object has in the engine. */
export type Rename = (kind: ObjectKind, name: string) => string;

function change(object: JsonObject, field: string, edit: (text: string) => string): void {
  if (textAt(object, field)) setAt(object, field, edit(textAt(object, field)));
}

function changeEach(object: JsonObject, field: string, edit: (text: string) => string): void {
  const list = textsAt(object, field);
  if (list.length > 0) setAt(object, field, list.map(edit));
}

/** A link is `CONTAINER[:ALIAS]`. Without an alias, the name that the user gave must go on resolving. */
function translateLink(link: string, own: Rename): string {
  const [, name = link, alias = `:${name}`] = /^\/?([^:]+)(:.*)?$/.exec(link) ?? [];
  return own("container", name) === name ? link : own("container", name) + alias;
}

export function translateContainer(body: JsonObject, own: Rename): void {
  const host = objectAt(body, "HostConfig");
  change(body, "Image", (image) => own("image", image));
  // A bind with no colon is the path of an anonymous volume.
  changeEach(host, "Binds", (bind) => bind.replace(/^[^:]+(?=:)/, (name) => own("volume", name)));
  changeEach(host, "VolumesFrom", (lender) => lender.replace(/^[^:]+/, (name) => own("container", name)));
  changeEach(host, "Links", (link) => translateLink(link, own));
  for (const mount of objectsAt(host, "Mounts")) {
    const type = textAt(mount, "Type");
    if (type === "volume" || type === "image") change(mount, "Source", (name) => own(type, name));
  }
  for (const field of ["NetworkMode", "PidMode", "IpcMode", "Cgroup"]) {
    change(host, field, (mode) => translateMode(mode, field === "NetworkMode", own));
  }
  const networking = objectAt(body, "NetworkingConfig");
  const endpoints = objectAt(networking, "EndpointsConfig");
  const networks = Object.keys(endpoints);
  for (const network of networks) translateEndpoint(objectAt(endpoints, network), own);
  if (networks.length === 0) return;
  setAt(
    networking,
    "EndpointsConfig",
    Object.fromEntries(networks.map((one) => [own("network", one), endpoints[one]])),
  );
}

/** A namespace is shared by `container:NAME`. Any other network mode is a network's name. */
export function translateMode(mode: string, isNetworkMode: boolean, own: Rename): string {
  const container = /^container:(.+)/.exec(mode)?.[1];
  if (container !== undefined) return `container:${own("container", container)}`;
  return isNetworkMode ? own("network", mode) : mode;
}

function translateEndpoint(endpoint: JsonObject, own: Rename): void {
  changeEach(endpoint, "Links", (link) => translateLink(link, own));
  change(endpoint, "NetworkID", (name) => own("network", name));
}

/** For `network connect` and `disconnect`. */
export function translateConnection(body: JsonObject, own: Rename): void {
  change(body, "Container", (name) => own("container", name));
  translateEndpoint(objectAt(body, "EndpointConfig"), own);
}

export function translateNetwork(body: JsonObject, own: Rename): void {
  change(objectAt(body, "ConfigFrom"), "Network", (name) => own("network", name));
}

/** A classic build has its settings in the query. */
export function translateBuild(query: URLSearchParams, own: Rename): void {
  const tags = query.getAll("t");
  if (tags.some((tag) => own("image", tag) !== tag)) {
    query.delete("t");
    for (const tag of tags) query.append("t", own("image", tag));
  }
  const mode = query.get("networkmode");
  if (mode) query.set("networkmode", translateMode(mode, true, own));
}
