// Reads what a container has beyond its image, and makes such a container again.

import * as v from "valibot";
import { BULK_TIMEOUT_MS, type EngineApi, EngineRefusal } from "./api.ts";
import { strings } from "./object_replies.ts";
import { filterTar } from "./tar_filter.ts";

const record = v.nullish(v.record(v.string(), v.unknown()), {});
const texts = v.nullish(v.record(v.string(), v.string()), {});

const endpoint = v.object({ Aliases: strings, Links: strings, IPAMConfig: v.nullish(v.unknown()) });

/** The body of a create, as far as an inspection tells it. It may hold secrets. */
export const CONTAINER_SETTINGS = v.object({
  Config: record,
  HostConfig: v.looseObject({
    Binds: strings,
    Mounts: v.nullish(
      v.array(v.looseObject({ Type: v.string(), Source: v.optional(v.string(), ""), Target: v.string() })),
      [],
    ),
    NetworkMode: v.nullish(v.string(), ""),
  }),
  NetworkSettings: v.object({ Networks: v.nullish(v.record(v.string(), endpoint), {}) }),
});
export type ContainerSettings = v.InferOutput<typeof CONTAINER_SETTINGS>;

/** The body of a network's create. */
export const NETWORK_SETTINGS = v.object({
  Name: v.string(),
  Driver: v.optional(v.string()),
  Internal: v.optional(v.boolean()),
  Attachable: v.optional(v.boolean()),
  EnableIPv6: v.optional(v.boolean()),
  IPAM: v.optional(v.unknown()),
  Options: texts,
  Labels: texts,
});
export type NetworkSettings = v.InferOutput<typeof NETWORK_SETTINGS>;

export function readContainerSettings(api: EngineApi, id: string): Promise<ContainerSettings | undefined> {
  return api.find(`/containers/${id}/json`, CONTAINER_SETTINGS);
}

export function readNetworkSettings(api: EngineApi, nameOrId: string): Promise<NetworkSettings | undefined> {
  return api.find(`/networks/${encodeURIComponent(nameOrId)}`, NETWORK_SETTINGS);
}

/** If another network has taken its addresses, it gets others. */
export async function createNetworkAgain(api: EngineApi, settings: NetworkSettings): Promise<void> {
  const create = (json: object): Promise<unknown> => api.call({ method: "POST", path: "/networks/create", json });
  await create(settings).catch((error) =>
    error instanceof EngineRefusal ? create({ ...settings, IPAM: undefined }) : Promise.reject(error)
  );
}

const DELETED = 2;

/** The engine and this program differ in how many replacement characters stand for a run of bytes that is not UTF-8. */
function withOneReplacement(path: string): string {
  return path.replace(/\uFFFD+/g, "\uFFFD");
}

/** The paths that the container has added or changed, without their leading slash, and how many it has deleted. */
export async function readChanges(api: EngineApi, id: string): Promise<{ changed: Set<string>; deleted: number }> {
  const changes = await api.json(
    { method: "GET", path: `/containers/${id}/changes`, timeoutMs: BULK_TIMEOUT_MS },
    v.nullish(v.array(v.object({ Path: v.string(), Kind: v.number() })), []),
  );
  const inspected = await api.find(
    `/containers/${id}/json`,
    v.object({
      Mounts: v.nullish(v.array(v.object({ Destination: v.string() })), []),
      HostConfig: v.object({ ReadonlyRootfs: v.optional(v.boolean()), Tmpfs: record }),
    }),
  );
  if (!inspected || inspected.HostConfig.ReadonlyRootfs) return { changed: new Set(), deleted: 0 };
  // The engine makes these itself at each start.
  const mountPoints = [
    ...inspected.Mounts.map(({ Destination }) => Destination),
    ...Object.keys(inspected.HostConfig.Tmpfs),
    ...["/sbin/docker-init", "/usr/sbin/docker-init"],
  ];
  const written = changes.filter(({ Path, Kind }) => Kind !== DELETED && !mountPoints.includes(Path)).map(({ Path }) =>
    Path
  );
  const hasOwnFiles = written.some((path) => !mountPoints.some((point) => point.startsWith(`${path}/`)));
  return {
    changed: new Set(hasOwnFiles ? written.map((path) => withOneReplacement(path.slice(1))) : []),
    deleted: changes.filter(({ Kind }) => Kind === DELETED).length,
  };
}

/**
 * Gives `consume` a tar of those paths. They are picked out of an export of the whole container, because the engine's
 * archive call would first create the missing host directories of the container's binds.
 */
export async function exportPaths(
  api: EngineApi,
  id: string,
  paths: ReadonlySet<string>,
  consume: (tar: AsyncIterable<Uint8Array>) => Promise<void>,
): Promise<void> {
  const headers = { "Accept-Encoding": "identity" };
  using reply = await api.open({
    method: "GET",
    path: `/containers/${id}/export`,
    headers,
    timeoutMs: BULK_TIMEOUT_MS,
  });
  await consume(filterTar(reply.chunks(), (path) => paths.has(withOneReplacement(path))));
}
