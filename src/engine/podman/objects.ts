// Podman's objects, made to behave as Docker's do.
import * as v from "valibot";
import { BosnError } from "../../base/errors.ts";
import { KeyedLock } from "../../base/keyed_lock.ts";
import { randomHex } from "../../base/text.ts";
import { BULK_TIMEOUT_MS, type Call, EngineRefusal } from "../api.ts";
import type { CacheRecord } from "../buildkit/cache_records.ts";
import { DELETE } from "../deleter.ts";
import { DockerObjects } from "../docker_objects.ts";
import type { CommitSpec, Container, ContainerSpec, ImageDetails, MountSpec, Removal } from "../objects.ts";
import { familiarName, parseReference } from "../pull/reference.ts";
import { libpodSpec } from "./container_spec.ts";
import { isBefore } from "./version.ts";

/** Names the container that a volume goes with. Podman cannot label an anonymous volume, so ours are named ones. */
const GOES_WITH = "com.zackees.bosn.goes-with";
const IMAGE_REMOVAL = { done: 0, missing: 1, inUse: 2 } as const;

const removalReport = v.object({ ExitCode: v.number(), Errors: v.nullish(v.array(v.string()), []) });

/** Podman matches a short name to any local image whose name ends so. */
export function qualifiedTag(tag: string): string {
  const reference = parseReference(tag);
  return reference ? `${reference.registry}/${reference.repository}:${reference.tag ?? "latest"}` : tag;
}

export class PodmanObjects extends DockerObjects {
  readonly #volumeLocks = new KeyedLock();

  override async createContainer(spec: ContainerSpec): Promise<Container | undefined> {
    const image = await this.image(spec.imageId);
    const declared = (image?.volumes ?? [])
      .filter((path) => path.startsWith("/") && !spec.mounts.some(({ target }) => target === path.replace(/\/$/, "")))
      .map((target): MountSpec => ({ type: "volume", source: "", target, labels: {} }));
    const mounts = [...spec.mounts, ...declared].map((mount): MountSpec =>
      mount.type === "volume" && mount.source === ""
        ? { ...mount, source: randomHex(32), labels: { ...mount.labels, [GOES_WITH]: spec.name } }
        : mount
    );
    const volumes = mounts.filter((mount) => mount.type === "volume");
    // Podman would make a missing one without its labels.
    for (const { source, labels } of volumes) await this.volume(source) ?? await this.createVolume(source, labels);
    try {
      const json = libpodSpec({ ...spec, mounts }, image?.workdir ?? "");
      const call = { method: "POST", path: "/libpod/containers/create", json, timeoutMs: BULK_TIMEOUT_MS } as const;
      return await this.container((await this.api.json(call, v.object({ Id: v.string() }))).Id);
    } catch (error) {
      if (!(error instanceof EngineRefusal)) throw error;
      for (const mount of volumes) if (!spec.mounts.includes(mount)) await this.removeVolume(mount.source);
      if (error.status === 409) return undefined;
      throw error;
    }
  }

  override async stop(id: string): Promise<void> {
    const container = await this.container(id);
    // Podman does not stop a paused container.
    if (container?.state === "paused") await this.start(container);
    await super.stop(id).catch(async (error: unknown) => {
      // It may have been ending already.
      if (!(error instanceof EngineRefusal) || (await this.container(id))?.state === "running") throw error;
    });
  }

  override async kill(id: string): Promise<void> {
    const container = await this.container(id);
    if (container?.state === "paused") await this.start(container);
    await super.kill(id);
  }

  override async removeContainer(id: string, volumes?: "stay"): Promise<Removal> {
    const container = volumes ? undefined : await this.container(id);
    // Podman would also take another container's anonymous volume that this one mounts by name.
    if (await super.removeContainer(id, "stay") === "in-use") return "in-use";
    for (const name of container?.volumes ?? []) {
      const owner = (await this.volume(name))?.labels[GOES_WITH];
      if (owner !== undefined && container?.names.includes(owner)) await this.removeVolume(name);
    }
    return "removed";
  }

  /** Given a name that no volume has, Podman deletes the volume whose name starts with it. Inspecting is exact. */
  override async removeVolume(name: string): Promise<Removal> {
    using _lock = await this.#volumeLocks.acquire(name);
    return (await this.volume(name))?.id === name ? await super.removeVolume(name) : "removed";
  }

  override async commit(containerId: string, spec: CommitSpec): Promise<ImageDetails | undefined> {
    const { podman } = this.api;
    const changes = podman && isBefore(podman, 4, 8) ? changesFor(spec) : undefined;
    const image = await super.commit(containerId, { ...spec, tag: qualifiedTag(spec.tag) }, changes);
    if (image) await this.requireLabels(image, spec);
    return image;
  }

  /** Removes an image that lacks its labels and throws, since it could never be proven ours. */
  async requireLabels(image: ImageDetails, { tag, labels }: Pick<CommitSpec, "tag" | "labels">): Promise<void> {
    const [wrong] = Object.entries(labels).find(([name, value]) => (image.labels[name] ?? "") !== value) ?? [];
    if (wrong === undefined) return;
    await this.removeImage(tag);
    throw new BosnError(
      "engine.unsupported",
      `Podman did not give ${tag} the label ${wrong} as asked.`,
      "Use Podman 5, and a workspace path without line breaks.",
    );
  }

  override tagImage(id: string, tag: string): Promise<void> {
    return super.tagImage(id, qualifiedTag(tag));
  }

  override async removeImage(tagOrId: string): Promise<Removal> {
    const byId = /^(sha256:)?[0-9a-f]{64}$/.test(tagOrId);
    const image = await this.image(byId ? tagOrId : qualifiedTag(tagOrId));
    if (!image || !(byId || image.names.includes(familiarName(tagOrId)))) return "removed";
    if (byId) {
      // Podman would take the tag from a parent, keep the image, and report success.
      const images = await this.images();
      if (image.names.length > 1 || images.some(({ parentId }) => parentId === image.id)) return "in-use";
    }
    // The Docker API of Podman 4 ignores `noprune`.
    const call: Call = {
      method: DELETE,
      path: "/libpod/images/remove",
      query: { images: byId ? image.id : qualifiedTag(tagOrId), noprune: "true" },
      timeoutMs: BULK_TIMEOUT_MS,
    };
    const { ExitCode, Errors } = await this.api.json(call, removalReport);
    if (ExitCode === IMAGE_REMOVAL.done || ExitCode === IMAGE_REMOVAL.missing) return "removed";
    if (ExitCode === IMAGE_REMOVAL.inUse) return "in-use";
    throw new EngineRefusal(500, Errors.join("; "), call);
  }

  /** Buildah's cache is an untagged image for each step. Children go first. */
  override async removeCacheRecords(records: readonly CacheRecord[]): Promise<Set<string>> {
    const deleted = new Set<string>();
    for (const { id } of records.toSorted((a, b) => b.createdAt - a.createdAt)) {
      if (!(await this.image(id))?.names.length && await this.removeImage(id) === "removed") deleted.add(id);
    }
    return deleted;
  }
}

/** For a Podman that ignores a commit's body. It takes the rest of each line literally. */
function changesFor({ labels, user, workdir }: CommitSpec): string {
  return [
    ...Object.entries(labels).map(([name, value]) => `LABEL ${name}=${value.replaceAll("\n", " ")}`),
    `USER ${user || "0"}`,
    `WORKDIR ${workdir || "/"}`,
    "ENTRYPOINT []",
    'CMD ["sh"]',
    "STOPSIGNAL 15",
  ].join("\n");
}
