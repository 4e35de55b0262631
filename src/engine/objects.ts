// The engine's objects as the rest of bosn sees them, whatever the engine and its API version.
import type { Labelled, Labels } from "../model/labels.ts";

export interface Container extends Labelled {
  readonly kind: "container";
  readonly id: string;
  readonly imageId: string;
  /** `broken` is half removed, and can only be removed again. */
  readonly state: "running" | "paused" | "stopped" | "broken";
  /** A listing leaves these out. */
  readonly details?: ContainerDetails;
  readonly volumes: readonly string[];
  /** Where it has each of those volumes. */
  readonly mounts: readonly { readonly volume: string; readonly path: string }[];
  /** By name or id, whether or not it runs. */
  readonly networks?: readonly string[];
  /** What it publishes now. */
  readonly ports: readonly { readonly host: number; readonly container: number }[];
}

/** Times are by the engine's clock. */
export interface ContainerDetails {
  readonly createdAt: number;
  /** As the engine writes it, to the nanosecond. */
  readonly startedAt: string;
  readonly stoppedAt: number;
  readonly hasRestartPolicy: boolean;
  /** The container was run with `--rm`, so the engine deletes it and its anonymous volumes as soon as it stops. */
  readonly removesItself: boolean;
  /** The container was made for a client that reads its output, and has no terminal. */
  readonly isBatch: boolean;
  /** Negative for no limit. */
  readonly stopTimeoutSeconds: number;
}

export function isRunning(object: EngineObject): boolean {
  return object.kind === "container" && (object.state === "running" || object.state === "paused");
}

export interface Volume extends Labelled {
  readonly kind: "volume";
  /** A volume has only its name. */
  readonly id: string;
  /** As the engine writes it. */
  readonly createdAt?: string;
  readonly driver?: string;
  /** Where the engine has its files. */
  readonly mountpoint?: string;
  readonly options?: Readonly<Record<string, string>>;
}

export interface Image extends Labelled {
  readonly kind: "image";
  readonly id: string;
  /** The image that it was committed on, which cannot be removed before it. Empty if none. */
  readonly parentId: string;
  /** As `repository@digest`, for each registry that it was pulled from or pushed to. */
  readonly digests?: readonly string[];
}

export interface ImageDetails extends Image {
  /** Such as `linux/amd64`. */
  readonly platform: string;
  /** Set where its id stands for several platforms, so that a container must ask for this one. */
  readonly chosenPlatform?: string;
  readonly env: readonly string[];
  readonly entrypoint: readonly string[];
  readonly command: readonly string[];
  readonly onBuild: readonly string[];
  readonly workdir: string;
  readonly user: string;
  /** The paths of its `VOLUME` lines. */
  readonly volumes: readonly string[];
}

export interface Network extends Labelled {
  readonly kind: "network";
  readonly id: string;
}

export type EngineObject = Container | Volume | Image | Network;

/** Its first name or, as Docker shows an object that has none, the start of its id. */
export function nameOf({ id, names: [name] }: EngineObject): string {
  return name ?? id.replace("sha256:", "").slice(0, 12);
}

export type MountSpec =
  | { readonly type: "bind"; readonly source: string; readonly target: string; readonly readonly: boolean }
  | {
    readonly type: "volume";
    readonly source: string;
    readonly target: string;
    readonly labels: Labels;
    readonly readonly?: boolean;
  }
  | { readonly type: "tmpfs"; readonly target: string };

/** As the flags of `docker run` with these names. */
export interface RunOptions {
  readonly memory?: number;
  readonly cpus?: number;
  readonly pids?: number;
  readonly shmSize?: number;
  readonly ulimits?: readonly { readonly name: string; readonly soft: number; readonly hard: number }[];
  readonly network?: string;
  readonly extraHosts?: readonly string[];
  readonly capAdd?: readonly string[];
  readonly capDrop?: readonly string[];
  readonly devices?: readonly string[];
  /** A count, `all`, or `device=` and their ids. */
  readonly gpus?: string;
  readonly privileged?: boolean;
  readonly securityOpt?: readonly string[];
  readonly hostname?: string;
  readonly ipc?: string;
  readonly pid?: string;
  /** The ids of the networks to join in place of the default one, and the name to have there. */
  readonly networks?: readonly string[];
  readonly alias?: string;
  /** Further names, by the id of the network. */
  readonly moreAliases?: Readonly<Record<string, readonly string[]>>;
}

export interface ContainerSpec {
  readonly options?: RunOptions;
  readonly name: string;
  readonly imageId: string;
  readonly labels: Labels;
  readonly platform?: string;
  /** Whether it works on the user's own files, whose owners it must then see as the host does. */
  readonly sharesFiles?: boolean;
  readonly argv: readonly string[];
  readonly stopSignal: string;
  readonly env: Readonly<Record<string, string>>;
  readonly mounts: readonly MountSpec[];
  /** On loopback. Without `host`, the engine picks a free one. */
  readonly ports: readonly { readonly host?: number; readonly container: number }[];
}

export interface CommitSpec {
  readonly tag: string;
  readonly labels: Labels;
  /** In place of the container's own, which are those of its first process. */
  readonly user: string;
  readonly workdir: string;
}

/** `in-use` means that the engine refused. Removals are never forced. */
export type Removal = "removed" | "in-use";

export interface Listing {
  readonly containers: readonly Container[];
  /** Without the vaults. */
  readonly volumes: readonly Volume[];
  /** The volumes that hold files of a trash or of snapshots. */
  readonly vaults?: readonly Volume[];
  readonly images: readonly Image[];
  /** Without the engine's built-in ones. */
  readonly networks?: readonly Network[];
}

export interface Objects {
  /** Everything on the engine, whoever made it. Throws rather than give a part. */
  list(purpose?: "view"): Promise<Listing>;

  containers(): Promise<Container[]>;
  container(nameOrId: string): Promise<Container | undefined>;
  /** Undefined if the name is taken. */
  createContainer(spec: ContainerSpec): Promise<Container | undefined>;
  start(container: Container): Promise<void>;
  /** With the container's own stop signal and timeout. */
  stop(id: string): Promise<void>;
  /** Ends it at once, even if it is paused. */
  kill(id: string): Promise<void>;
  /** `start` undoes it. */
  pause(id: string): Promise<void>;
  /** Whether someone else's exec is running in it. */
  hasOthersExec(id: string): Promise<boolean>;

  network(nameOrId: string): Promise<Network | undefined>;

  volume(name: string): Promise<Volume | undefined>;
  /** If the name is taken, this returns the volume that has it, with that volume's labels. */
  createVolume(name: string, labels: Labels, backing?: Pick<Volume, "driver" | "options">): Promise<Volume>;

  images(): Promise<Image[]>;
  image(referenceOrId: string): Promise<ImageDetails | undefined>;
  /** The same as `read`, a question about images alone, but quicker if it was asked before. Not for use before a delete. */
  recall<T>(key: string, read: () => Promise<T>): Promise<T>;
  /** Undefined unless the engine has it for that platform. With none named, the engine's own is preferred. */
  imageFor(reference: string, platform: string | undefined): Promise<ImageDetails | undefined>;
  /** An image of the container's filesystem, without what is mounted there. */
  commit(containerId: string, spec: CommitSpec): Promise<ImageDetails | undefined>;
  /** Takes the tag from any image that has it. */
  tagImage(id: string, tag: string): Promise<void>;
}
