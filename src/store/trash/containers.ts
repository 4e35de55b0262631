// Keeps a container's settings while it is in the trash, and makes the container again.
//
// The settings have the container's variables and command, which may be secret. So they stay inside the engine, where
// they have been all along, as the comment of an empty image. Without that image a container comes back with its files
// and volumes, and with its image's own settings.
import * as v from "valibot";
import { attempt, ignoring } from "../../base/errors.ts";
import { BULK_TIMEOUT_MS, EngineRefusal } from "../../engine/api.ts";
import {
  CONTAINER_SETTINGS,
  type ContainerSettings,
  createNetworkAgain,
  NETWORK_SETTINGS,
  readContainerSettings,
  readNetworkSettings,
} from "../../engine/container_copy.ts";
import { loadNoteImage, readNoteImage } from "../../engine/helper_container.ts";
import type { Container, ImageDetails } from "../../engine/objects.ts";
import { importEmptyImage } from "../../engine/volume_copy.ts";
import { RANDOM_NAME } from "../../model/decode.ts";
import {
  bosnLabelsOf,
  CONFIG_HASH,
  DOOR_SCOPES,
  isBosnLabel,
  type Labels,
  labelsOf,
  SETTINGS_LABEL,
} from "../../model/labels.ts";
import { exists } from "../../base/platform/files.ts";
import type { ResourceStore } from "../store.ts";
import { listEntries, type Outline, settingsTag } from "./entries.ts";

const SAVED_SETTINGS = v.object({
  container: CONTAINER_SETTINGS,
  networks: v.array(NETWORK_SETTINGS),
  /** The labels of its plain named volumes, by name. One that was a cache is made again, empty. */
  volumes: v.record(v.string(), v.record(v.string(), v.string())),
});
type SavedSettings = v.InferOutput<typeof SAVED_SETTINGS>;

/** What a container whose image is gone gets in its place. It cannot start, but `docker cp` can read its files. */
const NO_IMAGE = "bosn-restored:empty";

export async function saveSettings(
  store: ResourceStore,
  { id, networks = [], volumes }: Container,
  archiveId: string,
): Promise<void> {
  const { registry, engine: { api, objects } } = store;
  const container = await readContainerSettings(api, id);
  if (!container) throw new Error("it was removed meanwhile");
  const classifier = store.classifier();
  const caches = await Promise.all(
    volumes.filter((name) => classifier.isCacheVolume(name)).map((name) => objects.volume(name)),
  );
  const saved: SavedSettings = {
    container: await withPeersByName(store, container),
    networks: (await Promise.all(networks.map((name) => readNetworkSettings(api, name)))).filter((one) =>
      one !== undefined
    ),
    volumes: Object.fromEntries(
      caches.flatMap((one) =>
        one && !RANDOM_NAME.test(one.id) && Object.keys(one.options ?? {}).length === 0 ? [[one.id, one.labels]] : []
      ),
    ),
  };
  // On a full disk the files are still worth keeping.
  await loadNoteImage(api, settingsTag(archiveId), { [SETTINGS_LABEL]: registry.id }, JSON.stringify(saved))
    .catch(ignoring("engine.refused"));
}

/** A container that shares another's namespaces names it by id, and a restored container has a new id. */
async function withPeersByName(
  { engine, trash }: ResourceStore,
  settings: ContainerSettings,
): Promise<ContainerSettings> {
  const HostConfig = { ...settings.HostConfig };
  for (const mode of ["NetworkMode", "PidMode", "IpcMode"] as const) {
    const id = /^container:(.+)/.exec(String(HostConfig[mode]))?.[1];
    if (id === undefined) continue;
    const peer = (await engine.objects.container(id))?.names[0] ??
      listEntries(trash.directory).find(({ container }) => container?.id === id)?.container?.name;
    HostConfig[mode] = `container:${peer ?? id}`;
  }
  const sharesNetwork = HostConfig.NetworkMode.startsWith("container:");
  const Config = { ...settings.Config, ...sharesNetwork ? { Hostname: "", Domainname: "", ExposedPorts: {} } : {} };
  return { ...settings, Config, HostConfig };
}

/**
 * Creates the container, stopped, with those of its volumes that exist. `archiveId` is left out for a container that
 * only has to carry anonymous volumes to Compose. Returns the container, and what about it differs from the original.
 */
export async function createAgain(
  store: ResourceStore,
  outline: Outline,
  name: string,
  archiveId?: string,
): Promise<{ container: Container; differences: string[] }> {
  const { api, objects } = store.engine;
  const note = archiveId === undefined ? undefined : await readNoteImage(api, settingsTag(archiveId));
  const saved = attempt(() => v.parse(SAVED_SETTINGS, JSON.parse(note ?? "")));
  const differences = saved ? [] : ["it has its image's own command and variables"];

  for (const network of saved?.networks ?? []) {
    if (!await objects.network(network.Name)) await createNetworkAgain(api, network);
  }
  for (const [volume, labels] of Object.entries(saved?.volumes ?? {})) await objects.createVolume(volume, labels);
  const present = await Promise.all(outline.mounts.map(({ volume }) => objects.volume(volume)));
  const mounts = outline.mounts.filter((_, index) => present[index] !== undefined);

  const written = saved?.container.Config.Image;
  const byName = typeof written === "string" ? await objects.image(written) : undefined;
  const image = await objects.image(outline.imageId) ?? byName ?? await emptyImage(store);
  if (image.id !== outline.imageId) {
    differences.push(image === byName ? "its image has changed" : "its image is gone, so only `docker cp` can read it");
  }

  const { HostConfig, dropped } = hostConfigFor(saved?.container, outline, mounts);
  differences.push(...dropped.map((source) => `it no longer mounts ${source}`));
  const labels = {
    ...v.parse(v.nullish(v.record(v.string(), v.string()), {}), saved?.container.Config.Labels),
    ...outline.labels,
  };
  const endpoints = Object.entries(saved?.container.NetworkSettings.Networks ?? {});
  const [first, ...more] = endpoints.toSorted(([a], [b]) =>
    Number(b === HostConfig.NetworkMode) - Number(a === HostConfig.NetworkMode)
  );
  const json = {
    ...saved?.container.Config,
    ...image.names.includes(NO_IMAGE) ? { Cmd: ["its-image-is-gone"] } : {},
    Image: image.id === byName?.id ? written : image.id,
    Labels: labelsFor(labels, image.id, { isExact: differences.length === 0, isCopy: name !== outline.name }),
    HostConfig: { ...HostConfig, AutoRemove: false, ...first ? { NetworkMode: first[0] } : {} },
    NetworkingConfig: first && { EndpointsConfig: Object.fromEntries([first]) },
  };
  const create = (body: object): Promise<{ Id: string }> =>
    api.json(
      { method: "POST", path: "/containers/create", query: { name }, json: body, timeoutMs: BULK_TIMEOUT_MS },
      v.object({ Id: v.string() }),
    );
  const created = await create(json).catch<{ Id: string } | EngineRefusal>((error) => {
    if (error instanceof EngineRefusal && /no command/i.test(error.detail)) return create({ ...json, Cmd: ["sh"] });
    if (!saved || !(error instanceof EngineRefusal) || error.status === 409) throw error;
    return error;
  });
  // The container's files and volumes matter more than its settings, such as a link to a container that is gone.
  if (created instanceof EngineRefusal) {
    const plain = await createAgain(store, outline, name);
    return { ...plain, differences: [...plain.differences, `the engine refused its own settings (${created.detail})`] };
  }
  const { Id } = created;
  for (const [network, EndpointConfig] of more) {
    await api.call({
      method: "POST",
      path: `/networks/${encodeURIComponent(network)}/connect`,
      json: { Container: Id, EndpointConfig },
    });
  }
  const container = await objects.container(Id);
  if (!container) throw new Error("it was removed at once");
  return { container, differences };
}

async function emptyImage({ engine: { api, objects } }: ResourceStore): Promise<ImageDetails> {
  if (!await objects.image(NO_IMAGE)) {
    await importEmptyImage(api, NO_IMAGE, { "org.opencontainers.image.title": "empty" });
  }
  const image = await objects.image(NO_IMAGE);
  if (!image) throw new Error("the engine cannot make an empty image");
  return image;
}

/** Compose makes a container anew, with the same anonymous volumes, if the container lacks Compose's hash. */
function labelsFor(
  original: Labels,
  imageId: string,
  { isExact, isCopy }: { isExact: boolean; isCopy: boolean },
): Labels {
  const metadata = bosnLabelsOf(original);
  const kept = Object.entries(original).filter(([name]) =>
    isCopy ? !isBosnLabel(name) && !name.startsWith("com.docker.compose.") : name !== CONFIG_HASH
  );
  const hash = original[CONFIG_HASH];
  return {
    ...Object.fromEntries(kept),
    // Compose lists only the containers that have this label.
    ...hash !== undefined && !isCopy ? { [CONFIG_HASH]: isExact ? hash : "restored" } : {},
    ...metadata && !isCopy ? labelsOf({ ...metadata, generation: imageId, scope: DOOR_SCOPES.usual }) : {},
  };
}

/** The engine would create a missing volume empty, and a missing host directory as root's. So those mounts are dropped. */
function hostConfigFor(
  settings: ContainerSettings | undefined,
  outline: Outline,
  mounts: Outline["mounts"],
): { HostConfig: ContainerSettings["HostConfig"]; dropped: string[] } {
  const { Binds = [], Mounts = [], NetworkMode = "none", ...rest } = settings?.HostConfig ?? {};
  const isPresent = (source: string): boolean =>
    source.startsWith("/") ? exists(source) : mounts.some(({ volume }) => volume === source);
  const sourceOf = (bind: string): string => bind.replace(/:.*/s, "");
  const binds = Binds.filter((bind) => bind.includes(":") && isPresent(sourceOf(bind)));
  const kept = Mounts.filter(({ Type, Source }) => !["bind", "volume"].includes(Type) || isPresent(Source));
  const targets = [...binds.map((bind) => bind.split(":")[1]), ...kept.map(({ Target }) => Target)];
  const unlisted = mounts.filter(({ path }) => !targets.includes(path))
    .map(({ volume, path }) => ({ Type: "volume", Source: volume, Target: path }));
  const sources = [
    ...Binds.filter((bind) => bind.includes(":")).map(sourceOf),
    ...Mounts.filter(({ Type }) => Type === "bind").map(({ Source }) => Source),
    ...outline.mounts.map(({ volume }) => volume).filter((volume) => !RANDOM_NAME.test(volume)),
  ];
  return {
    HostConfig: { ...rest, NetworkMode, VolumesFrom: undefined, Binds: binds, Mounts: [...kept, ...unlisted] },
    dropped: [...new Set(sources)].filter((source) => !isPresent(source)),
  };
}
