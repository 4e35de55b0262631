// Finds a shell that can reach the files of volumes: on this machine, or in a helper container with no network.

import { BosnError } from "../../base/errors.ts";
import { decode } from "../../base/text.ts";
import { EngineRefusal } from "../../engine/api.ts";
import type { Engine } from "../../engine/engine.ts";
import { hostAccess } from "../../engine/host_access.ts";
import { isImported, isStillServed } from "../../engine/image_transfer.ts";
import type { Container, Volume } from "../../engine/objects.ts";
import { containerShell, localShell, type Shell } from "../../engine/shell.ts";
import { importEmptyImage } from "../../engine/volume_copy.ts";
import { COMPOSE_PROJECT, isBosnsOwn, isVault, TRASH_LABEL } from "../../model/labels.ts";
import { exists } from "../../base/platform/files.ts";
import type { Host } from "../../base/platform/host.ts";
import { helperMount, reserveHelper } from "../helpers.ts";
import type { ResourceStore } from "../store.ts";
import { CHECK_TOOLS, VolumeFiles } from "./files.ts";
import { usualMountpoint } from "./vaults.ts";

export interface VolumeAccess {
  /** A shell that sees all movable volumes on one mount, so that it can rename them. Undefined if there can be none. */
  openForMoves(): Promise<VolumeFiles | undefined>;
  /** The shell that copies these volumes most exactly. Undefined if no image has a shell. */
  openForCopies(volumes: readonly Volume[]): Promise<VolumeFiles | undefined>;
}

type Tools = "gnu" | "basic" | "none";

/** Stands in for an image id: an empty image, with this machine's own programs mounted into it. */
const HOST_PROGRAMS = "host";
const HOST_PROGRAM_DIRECTORIES = ["/usr", "/bin", "/sbin", "/lib", "/lib64"];
const HELPER_ROOT = "/volumes";
/** Trying an image takes a container, so one search tries no more than this many new images. */
const IMAGES_TRIED = 5;

/** Whether the volume is a plain directory where Docker usually keeps it. Docker does not document that layout. */
export function isMovable({ info }: Engine, volume: Volume): boolean {
  const hasOptions = Object.keys(volume.options ?? {}).length > 0;
  return info.hasDockersLayout && volume.driver === "local" && (!hasOptions || isVault(volume)) &&
    volume.mountpoint === usualMountpoint(info, volume.id);
}

async function toolsOf(shell: Shell): Promise<Tools> {
  let output = "";
  try {
    for await (const chunk of shell(CHECK_TOOLS, [])) output += decode(chunk);
  } catch (error) {
    if (error instanceof BosnError) throw error;
    return "none";
  }
  return output.trim() === "gnu" ? "gnu" : "basic";
}

export class HelperAccess implements VolumeAccess {
  /** By image id, for the images that have been tried. */
  readonly #tools = new Map<string, Tools>();
  readonly #isForeignToWorkspaces = new Map<string, boolean>();
  #ownTools: Tools | undefined;

  constructor(
    private readonly store: ResourceStore,
    private readonly host: Host,
    private readonly isLocal: () => Promise<boolean>,
  ) {}

  async openForMoves(): Promise<VolumeFiles | undefined> {
    if (!this.store.engine.info.hasDockersLayout) return undefined;
    return await this.#openDirectly() ?? await this.#openHelper("all", ["gnu", "basic"]);
  }

  async openForCopies(volumes: readonly Volume[]): Promise<VolumeFiles | undefined> {
    const areMovable = volumes.every((volume) => isMovable(this.store.engine, volume));
    const direct = areMovable ? await this.#openDirectly() : undefined;
    if (direct?.abilities.hasGnuTools) return direct;
    return (areMovable ? await this.#openHelper("all", ["gnu"]) : undefined) ??
      await this.#openHelper(volumes, ["gnu"]) ?? direct ?? await this.#openHelper(volumes, ["gnu", "basic"]);
  }

  /** Only root can read every file of a volume. */
  async #openDirectly(): Promise<VolumeFiles | undefined> {
    const { info } = this.store.engine;
    if (Deno.uid() !== 0 || info.rootless || !await this.isLocal()) return undefined;
    this.#ownTools ??= await this.#seesVolumes() ? await toolsOf(localShell) : "none";
    if (this.#ownTools === "none") return undefined;
    const abilities = { hasGnuTools: this.#ownTools === "gnu", seesProcesses: true };
    return new VolumeFiles(localShell, `${info.dataRoot}/volumes`, abilities);
  }

  /** The directory at the data root's path may be another engine's, or read-only, so a new volume must show up in it. */
  async #seesVolumes(): Promise<boolean> {
    await using vault = await this.store.trash.scratchVault();
    const mountpoint = usualMountpoint(this.store.engine.info, vault.volume.id);
    return await Deno.utime(mountpoint, new Date(), new Date()).then(() => true, () => false);
  }

  async #openHelper(shown: "all" | readonly Volume[], accepted: readonly Tools[]): Promise<VolumeFiles | undefined> {
    let tried = 0;
    for (const image of await this.#candidates(shown)) {
      const known = this.#tools.get(image);
      if (known ? !accepted.includes(known) : tried >= IMAGES_TRIED) continue;
      if (shown === "all" && !await this.#maySeeAll(image)) continue;
      if (!known) tried++;
      await using cleanup = new AsyncDisposableStack();
      const shell = await this.#start(image, shown, cleanup);
      if (!shell) continue;
      const tools = known ?? await toolsOf(shell);
      this.#tools.set(image, tools);
      if (!accepted.includes(tools)) continue;
      const helper = cleanup.move();
      const abilities = { hasGnuTools: tools === "gnu", seesProcesses: shown === "all" };
      // The next daemon removes a helper that cannot be removed now.
      return new VolumeFiles(shell, HELPER_ROOT, abilities, () => helper.disposeAsync().catch(() => {}));
    }
  }

  /** This machine's programs, then images that are known to work, then those of containers, then the rest. */
  async #candidates(shown: "all" | readonly Volume[]): Promise<string[]> {
    const { containers, images } = await this.store.engine.objects.list("view");
    const usesShown = ({ volumes }: Container): boolean =>
      shown !== "all" && shown.some(({ id }) => volumes.includes(id));
    const present = new Set(images.filter((image) => !isBosnsOwn(image)).map(({ id }) => id));
    const ids = [
      ...this.#tools.keys(),
      ...[...containers.filter(usesShown), ...containers].map(({ imageId }) => imageId),
      ...images.filter(({ names }) => names.length > 0).map(({ id }) => id),
    ];
    return [...await this.isLocal() ? [HOST_PROGRAMS] : [], ...new Set(ids.filter((id) => present.has(id)))];
  }

  /** A helper that sees other people's volumes never runs an image that a workspace built. */
  async #maySeeAll(imageId: string): Promise<boolean> {
    const { registry, engine: { api, objects, info } } = this.store;
    if (imageId === HOST_PROGRAMS) return true;
    const row = registry.resources.all().find(({ kind, engineId }) => kind === "image" && engineId === imageId);
    if (row) return row.purpose === "pulled";
    if (this.#isForeignToWorkspaces.has(imageId)) return this.#isForeignToWorkspaces.get(imageId) === true;
    const image = await objects.image(imageId);
    // The containerd store gives a digest to built images too.
    const wasPulled = image?.digests?.length && !(COMPOSE_PROJECT in image.labels) &&
      (!info.containerdStore || await isStillServed(api, this.host, image));
    const isForeign = Boolean(wasPulled) || await isImported(api, imageId);
    this.#isForeignToWorkspaces.set(imageId, isForeign);
    return isForeign;
  }

  /** Undefined if the engine refuses such a container, or the image cannot run. */
  async #start(
    image: string,
    shown: "all" | readonly Volume[],
    cleanup: AsyncDisposableStack,
  ): Promise<Shell | undefined> {
    const { registry, engine: { api, info } } = this.store;
    const { name } = cleanup.use(reserveHelper(this.store));
    const labels = { [TRASH_LABEL]: registry.id, [COMPOSE_PROJECT]: "" };
    const hostPrograms = (image === HOST_PROGRAMS ? HOST_PROGRAM_DIRECTORIES.filter(exists) : [])
      .map((path) => ({ Type: "bind", Source: path, Target: path, ReadOnly: true }));
    const volumes = shown === "all"
      ? [{ Type: "bind", Source: `${info.dataRoot}/volumes`, Target: HELPER_ROOT }]
      : shown.map((volume) => helperMount(info, volume, `${HELPER_ROOT}/${volume.id}/_data`));
    const json = {
      Image: image === HOST_PROGRAMS ? name : image,
      Entrypoint: ["sh", "-c", "read -r _"],
      Cmd: [],
      OpenStdin: true,
      User: "0",
      WorkingDir: "/",
      StopSignal: "SIGKILL",
      Healthcheck: { Test: ["NONE"] },
      Labels: labels,
      HostConfig: {
        ...hostAccess(info, true),
        ...shown === "all" ? { PidMode: "host", CapAdd: ["SYS_PTRACE"] } : {},
        NetworkMode: "none",
        LogConfig: { Type: "none" },
        Tmpfs: { "/tmp": "" },
        Mounts: [...hostPrograms, ...volumes],
      },
    };
    try {
      if (image === HOST_PROGRAMS) await importEmptyImage(api, name, { [TRASH_LABEL]: registry.id });
      await api.call({ method: "POST", path: "/containers/create", query: { name }, json });
      await api.call({ method: "POST", path: `/containers/${name}/start` });
      return containerShell(api, name);
    } catch (error) {
      if (!(error instanceof EngineRefusal)) throw error;
      if (/executable file|exec format|exec: "sh"/i.test(error.detail)) this.#tools.set(image, "none");
      return undefined;
    }
  }
}
