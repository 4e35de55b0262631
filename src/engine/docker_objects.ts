// Lists, inspects, creates and deletes objects through Docker's API.
import * as v from "valibot";
import { SECOND } from "../base/clock.ts";
import { BosnError, ignoring } from "../base/errors.ts";
import { isVault, type Labels } from "../model/labels.ts";
import { BULK_TIMEOUT_MS, type Call, type EngineApi, EngineRefusal, LONGEST_STOP_WAIT_MS, parseReply } from "./api.ts";
import type { CacheRecord } from "./buildkit/cache_records.ts";
import { DELETE, type EngineDeleter } from "./deleter.ts";
import type { EngineInfo } from "./engine.ts";
import { holdExecs, inspectExec } from "./exec.ts";
import { hostAccess } from "./host_access.ts";
import { ImageMemo } from "./image_memo.ts";
import {
  DEFAULT_STOP_SECONDS,
  inspectedContainer,
  inspectedImage,
  listedContainer,
  listedImage,
  listedPlatforms,
  MANIFESTS_MINOR,
  network,
  PLATFORM_MINOR,
  strings,
  volume,
} from "./object_replies.ts";
import type {
  CommitSpec,
  Container,
  ContainerSpec,
  Image,
  ImageDetails,
  Listing,
  MountSpec,
  Network,
  Objects,
  Removal,
  Volume,
} from "./objects.ts";
import { retryListing } from "./retry.ts";
import { aliasesOn, hostConfigOf } from "./run_options.ts";

const BUILT_IN_NETWORKS = ["bridge", "host", "none", "ingress", "docker_gwbridge", "podman"];
const CACHE_IDS_PER_CALL = 400;

function apiMount(mount: MountSpec): object[] {
  if (mount.type === "tmpfs") return [];
  const common = { Type: mount.type, Source: mount.source, Target: mount.target };
  // The labels matter if the volume vanishes first: the engine then makes a new one unasked.
  return [
    mount.type === "bind"
      ? { ...common, ReadOnly: mount.readonly }
      : { ...common, ReadOnly: mount.readonly, VolumeOptions: { Labels: mount.labels } },
  ];
}

function splitTag(name: string): { repo: string; tag: string } {
  const colon = name.lastIndexOf(":");
  return { repo: name.slice(0, colon), tag: name.slice(colon + 1) };
}

export class DockerObjects implements Objects, EngineDeleter {
  #memo: ImageMemo | undefined;

  constructor(protected readonly api: EngineApi, protected readonly info: EngineInfo) {}

  recall<T>(key: string, read: () => Promise<T>): Promise<T> {
    const { api, info } = this;
    // Events are asked for by time, so the engine must share our clock. Older ones raise none for a build.
    const isSafe = info.containerdStore && api.supports(MANIFESTS_MINOR) && info.hostname === Deno.hostname();
    return isSafe ? (this.#memo ??= new ImageMemo(api)).recall(key, read) : read();
  }

  async list(purpose?: "view"): Promise<Listing> {
    const [containers, { Volumes }, images, networks] = await retryListing(() =>
      Promise.all([
        this.containers(),
        this.api.json({ method: "GET", path: "/volumes" }, v.object({ Volumes: v.nullish(v.array(volume), []) })),
        purpose ? this.recall("all", () => this.images()) : this.images(),
        this.api.json({ method: "GET", path: "/networks" }, v.array(network)),
      ])
    );
    return {
      containers,
      volumes: Volumes.filter((one) => !isVault(one)),
      vaults: Volumes.filter(isVault),
      images,
      networks: networks.filter(({ names }) => !names.some((name) => BUILT_IN_NETWORKS.includes(name))),
    };
  }

  images(): Promise<Image[]> {
    // Without `all`, an untagged image is left out once another is built on it.
    const call = { method: "GET", path: "/images/json", query: { all: "1" } } as const;
    return retryListing(() => this.api.json(call, v.array(listedImage)));
  }

  containers(): Promise<Container[]> {
    return this.api.json({ method: "GET", path: "/containers/json", query: { all: "1" } }, v.array(listedContainer));
  }

  container(nameOrId: string): Promise<Container | undefined> {
    return this.api.find(`/containers/${encodeURIComponent(nameOrId)}/json`, inspectedContainer);
  }

  async createContainer(spec: ContainerSpec): Promise<Container | undefined> {
    const ports = [...Map.groupBy(spec.ports, ({ container }) => `${container}/tcp`)];
    const { options = {} } = spec;
    const [firstNetwork, ...moreNetworks] = options.networks ?? [];
    const endpoint = (network: string): object => ({ Aliases: aliasesOn(network, options) });
    const access = hostAccess(this.info, spec.sharesFiles ?? false);
    const reply = await this.api.call({
      method: "POST",
      path: "/containers/create",
      query: { name: spec.name, platform: spec.platform },
      tolerate: [409],
      timeoutMs: BULK_TIMEOUT_MS,
      json: {
        Image: spec.imageId,
        Labels: spec.labels,
        Entrypoint: spec.argv,
        Cmd: [],
        User: "0",
        WorkingDir: "/",
        Env: Object.entries(spec.env).map(([name, value]) => `${name}=${value}`),
        Healthcheck: { Test: ["NONE"] },
        StopSignal: spec.stopSignal,
        Hostname: options.hostname,
        NetworkingConfig: firstNetwork && { EndpointsConfig: { [firstNetwork]: endpoint(firstNetwork) } },
        ExposedPorts: Object.fromEntries(ports.map(([port]) => [port, {}])),
        HostConfig: {
          PortBindings: Object.fromEntries(
            ports.map((
              [port, all],
            ) => [port, all.map(({ host }) => ({ HostIp: "127.0.0.1", HostPort: String(host ?? "") }))]),
          ),
          Mounts: spec.mounts.flatMap(apiMount),
          // Docker's default for tmpfs forbids running what is written there, which breaks builds and test runners.
          Tmpfs: Object.fromEntries(
            spec.mounts.filter(({ type }) => type === "tmpfs").map(({ target }) => [target, "rw,exec,mode=1777"]),
          ),
          LogConfig: { Type: "none" },
          ...access,
          ...hostConfigOf(options, access.SecurityOpt),
        },
      },
    });
    if (reply.status === 409) return undefined;
    const { Id } = parseReply(reply.text, v.object({ Id: v.string() }));
    // Before API 1.44 a create takes only one.
    for (const id of moreNetworks) {
      await this.api.call({
        method: "POST",
        path: `/networks/${id}/connect`,
        json: { Container: Id, EndpointConfig: endpoint(id) },
      });
    }
    return await this.container(Id);
  }

  async start({ id, state }: Container): Promise<void> {
    await this.api.call({ method: "POST", path: `/containers/${id}/${state === "paused" ? "unpause" : "start"}` });
  }

  async stop(id: string): Promise<void> {
    const config = v.object({ Config: v.object({ StopTimeout: v.nullish(v.number(), DEFAULT_STOP_SECONDS) }) });
    const seconds = (await this.api.find(`/containers/${id}/json`, config))?.Config.StopTimeout;
    if (seconds === undefined) return;
    const patient = seconds < 0 || seconds * SECOND > LONGEST_STOP_WAIT_MS;
    const stopped = this.api.call({
      method: "POST",
      path: `/containers/${id}/stop`,
      query: { t: String(seconds) },
      tolerate: [404],
      timeoutMs: (patient ? LONGEST_STOP_WAIT_MS : seconds * SECOND) + this.api.timeoutMs,
    });
    // A container that asks for longer is left to end by itself, and counts as in use until then.
    await (patient ? stopped.catch(ignoring("engine.timeout")) : stopped);
  }

  async kill(id: string): Promise<void> {
    await this.api.call({ method: "POST", path: `/containers/${id}/kill`, tolerate: [404, 409] });
  }

  async pause(id: string): Promise<void> {
    using _held = await holdExecs(id);
    await this.api.call({ method: "POST", path: `/containers/${id}/pause` });
  }

  async hasOthersExec(id: string): Promise<boolean> {
    const found = await this.api.find(`/containers/${id}/json`, v.object({ ExecIDs: strings }));
    const execs = await Promise.all((found?.ExecIDs ?? []).map((exec) => inspectExec(this.api, exec)));
    return execs.some((exec) => exec?.running && !exec.ours);
  }

  removeContainer(id: string, volumes?: "stay"): Promise<Removal> {
    return this.#remove({ path: `/containers/${id}`, query: { v: volumes ? "0" : "1" } });
  }

  network(nameOrId: string): Promise<Network | undefined> {
    return this.api.find(`/networks/${encodeURIComponent(nameOrId)}`, network);
  }

  async removeNetwork({ id, names }: Network): Promise<Removal> {
    const joined = (await this.containers()).flatMap(({ networks = [] }) => networks);
    if (joined.some((one) => one === id || names.includes(one))) return "in-use";
    return await this.#remove({ path: `/networks/${id}` });
  }

  volume(name: string): Promise<Volume | undefined> {
    return this.api.find(`/volumes/${encodeURIComponent(name)}`, volume);
  }

  createVolume(name: string, labels: Labels, backing?: Pick<Volume, "driver" | "options">): Promise<Volume> {
    const json = { Name: name, Labels: labels, Driver: backing?.driver, DriverOpts: backing?.options };
    return this.api.json({ method: "POST", path: "/volumes/create", json }, volume);
  }

  removeVolume(name: string): Promise<Removal> {
    return this.#remove({ path: `/volumes/${encodeURIComponent(name)}` });
  }

  image(referenceOrId: string): Promise<ImageDetails | undefined> {
    return this.api.find(`/images/${encodeURIComponent(referenceOrId)}/json`, inspectedImage);
  }

  async imageFor(reference: string, platform: string | undefined): Promise<ImageDetails | undefined> {
    const { api, info } = this;
    const image = await this.image(reference);
    if (!image || image.platform === (platform ?? info.platform)) return image;
    if (!info.containerdStore || !api.supports(PLATFORM_MINOR)) {
      return platform === undefined || platform.startsWith(`${image.platform}/`) ? image : undefined;
    }
    // With the containerd store, a tag and an id stand for every platform of an image, pulled or not.
    const path = `/images/${image.id}/json`;
    if (platform === undefined) {
      const listed = await api.find(path, listedPlatforms, { minor: MANIFESTS_MINOR, query: { manifests: "1" } });
      return listed?.includes(info.platform) ? undefined : image;
    }
    const [os, architecture, variant] = platform.split("/");
    const query = { platform: JSON.stringify({ os, architecture, variant }) };
    const chosen = await api.find(path, inspectedImage, { minor: PLATFORM_MINOR, query });
    return chosen && { ...chosen, id: image.id, chosenPlatform: platform };
  }

  async commit(
    containerId: string,
    { tag, labels, user, workdir }: CommitSpec,
    changes?: string,
  ): Promise<ImageDetails | undefined> {
    const config = v.object({ HostConfig: v.object({ UsernsMode: v.nullish(v.string()) }) });
    const inspected = this.info.remapsUsers
      ? await this.api.find(`/containers/${containerId}/json`, config)
      : undefined;
    if (inspected?.HostConfig.UsernsMode === "host") {
      // The engine would leave out each file whose owner it cannot map, and report success.
      throw new BosnError(
        "engine.unsupported",
        "With userns-remap, Docker cannot copy a sandbox that has mounts without losing files.",
        "Put what the copy should hold in the Dockerfile or in `image_setup`.",
      );
    }
    using _held = await holdExecs(containerId);
    const { Id } = await this.api.json({
      method: "POST",
      path: "/commit",
      query: { container: containerId, ...splitTag(tag), changes },
      json: { Labels: labels, User: user, WorkingDir: workdir, Entrypoint: [], Cmd: ["sh"], StopSignal: "SIGTERM" },
      timeoutMs: BULK_TIMEOUT_MS,
    }, v.object({ Id: v.string() }));
    return await this.image(Id);
  }

  async tagImage(id: string, tag: string): Promise<void> {
    await this.api.call({ method: "POST", path: `/images/${id}/tag`, query: splitTag(tag) });
  }

  removeImage(tagOrId: string): Promise<Removal> {
    return this.#remove({ path: `/images/${encodeURIComponent(tagOrId)}`, query: { noprune: "1" } });
  }

  /**
   * With an empty id list or any other filter, `/build/prune` empties everybody's cache. So this sends only anchored,
   * literal ids, and makes no call without one. The engine silently skips a record that is in use or has a child.
   */
  async removeCacheRecords(records: readonly CacheRecord[]): Promise<Set<string>> {
    const deleted = new Set<string>();
    const pruned = v.object({ CachesDeleted: strings });
    // Children are younger than their parents, and must not come in a later call.
    const queue = records.filter(({ id }) => /^[a-z0-9]+$/.test(id)).sort((a, b) => b.createdAt - a.createdAt);
    while (queue.length > 0) {
      const batch = queue.splice(0, CACHE_IDS_PER_CALL);
      const filters = JSON.stringify({ id: [`^(${batch.map(({ id }) => id).join("|")})$`] });
      const query = { filters, all: batch.some(({ shared }) => shared) ? "1" : undefined };
      const call = { method: "POST", path: "/build/prune", query, timeoutMs: BULK_TIMEOUT_MS } as const;
      for (const id of (await this.api.json(call, pruned)).CachesDeleted) deleted.add(id);
    }
    return deleted;
  }

  async trimBuilder(containerId: string, idleMs: number): Promise<void> {
    const { askBuilder } = await import("./buildkit/container_builder.ts");
    // In a PruneRequest, 2 includes internal records too, and 3 spares what was used within that many nanoseconds.
    await askBuilder(this.api, containerId, "Prune", { 2: true, 3: Math.ceil(idleMs) * 1e6 });
  }

  async #remove(target: Pick<Call, "path" | "query">): Promise<Removal> {
    try {
      await this.api.call({ ...target, method: DELETE, timeoutMs: BULK_TIMEOUT_MS });
      return "removed";
    } catch (error) {
      if (error instanceof EngineRefusal && error.status === 404) return "removed";
      if (error instanceof EngineRefusal && error.status === 409) return "in-use";
      throw error;
    }
  }
}
