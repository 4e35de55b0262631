// Reads what a container has beyond its image, and makes such a container again.
import { createTarDecoder, createTarPacker } from "modern-tar";
import * as v from "valibot";
import { BULK_TIMEOUT_MS, EngineApi, EngineRefusal } from "./api.ts";
import { strings } from "./object_replies.ts";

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

/** The paths that the container has added or changed, without their leading slash. Mount points are left out. */
export async function readChangedPaths(api: EngineApi, id: string): Promise<Set<string>> {
  const changes = await api.json(
    { method: "GET", path: `/containers/${id}/changes`, timeoutMs: BULK_TIMEOUT_MS },
    v.nullish(v.array(v.object({ Path: v.string(), Kind: v.number() })), []),
  );
  const mounts = v.object({ Mounts: v.nullish(v.array(v.object({ Destination: v.string() })), []) });
  const mountPoints =
    (await api.find(`/containers/${id}/json`, mounts))?.Mounts.map(({ Destination }) => Destination) ?? [];
  const leadsToMount = (path: string): boolean => mountPoints.some((point) => `${point}/`.startsWith(`${path}/`));
  return new Set(
    changes.filter(({ Path, Kind }) => Kind !== DELETED && !leadsToMount(Path)).map(({ Path }) => Path.slice(1)),
  );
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
  const copies = async function* (): AsyncGenerator<Uint8Array> {
    for await (const chunk of reply.chunks()) yield chunk.slice();
  };
  const { readable, controller } = createTarPacker();
  const pick = async (): Promise<void> => {
    for await (
      const { header, body } of ReadableStream.from(copies()).pipeThrough(createTarDecoder({ strict: true }))
    ) {
      await (paths.has(header.name.replace(/^\.?\/|\/$/g, "")) ? body.pipeTo(controller.add(header)) : body.cancel());
    }
    controller.finalize();
  };
  pick().catch((error) => controller.error(error));
  await consume(readable);
}
