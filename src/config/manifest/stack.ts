// A manifest once it is validated: defaults are filled in, and host paths are absolute.
import type { RunOptions } from "../../engine/objects.ts";
import type { DevContainer } from "./devcontainer/translate.ts";

export const VOLUME_SCOPES = ["spec", "stack", "machine"] as const;
export type VolumeScope = typeof VOLUME_SCOPES[number];

export interface Volume {
  readonly name: string;
  readonly scope: VolumeScope;
  readonly destination: string;
  /** Undefined if the key is left out, which does not end a pin as `false` does. */
  readonly pinned: boolean | undefined;
  /** For a dev container's volume, what it is known by: its `source`, or else a colon and its destination. */
  readonly source?: string;
  /** A linked worktree's starts as a copy of the main checkout's. */
  readonly seed?: boolean;
}

export interface Mount {
  readonly name: string;
  /** As written. The digest takes this, so that it is the same in every checkout. */
  readonly source: string;
  readonly hostPath: string;
  readonly destination: string;
  readonly readonly: boolean;
}

export interface BuildSource {
  readonly from: "dockerfile";
  /** As written. */
  readonly dockerfile: string;
  readonly dockerfilePath: string;
  readonly contextPath: string;
  readonly target?: string;
  readonly buildArgs: Readonly<Record<string, string>>;
  readonly secrets?: readonly Secret[];
  /** As `default` or `ID=PATH`. */
  readonly ssh?: readonly string[];
  readonly contexts?: readonly NamedContext[];
  readonly cacheFrom?: readonly string[];
  readonly allowUnpinned?: boolean;
  /** When `up --rebuild` last asked for what is unpinned to be fetched again. */
  readonly refetchedAt?: number;
}

export type Secret = { readonly id: string } & ({ readonly env: string } | { readonly file: string });

export interface NamedContext {
  readonly name: string;
  /** As written. */
  readonly source: string;
  /** Absent for an image or a URL. */
  readonly path?: string;
}

export interface ComposeServices {
  readonly files: readonly string[];
  /** Empty for all. */
  readonly services: readonly string[];
  /** The one that the sandbox stands in for. */
  readonly replaced?: string;
}

/** The ENTRYPOINT and command of a dev container, which run in the background each time it starts. */
export interface MainCommand {
  readonly argv: readonly string[];
  readonly user: string;
  readonly directory: string;
  /** If so, it must not run in two containers that have the same volumes. */
  readonly mayWriteVolumes: boolean;
}

/** What a devcontainer.json comes to, once its image is known. */
export interface Lifecycle {
  /** Shell commands: once in each container, and once each time it starts. */
  readonly onCreate: { readonly asRoot: readonly string[]; readonly asUser: readonly string[] };
  readonly onStart: { readonly asRoot: readonly string[]; readonly asUser: readonly string[] };
  readonly main?: MainCommand;
  /** These variables go to each command and not to the container, since they may hold the caller's secrets. */
  readonly containerEnv: Readonly<Record<string, string>>;
  readonly remoteEnv: Readonly<Record<string, string>>;
  /** The flags with which the user's shell is asked for its variables. */
  readonly probe?: string;
  /** Archives that `image_setup` needs, each with the directory to unpack it in. */
  readonly uploads: readonly { readonly path: string; readonly read: () => AsyncIterable<Uint8Array> }[];
}

export interface ImageSource {
  readonly from: "image";
  readonly reference: string;
}

/** Published on the host's loopback address. */
export interface Port {
  /** Undefined for one that the engine picks. */
  readonly host?: number;
  readonly container: number;
}

export interface Stack {
  readonly name: string;
  readonly source: BuildSource | ImageSource;
  /** Such as `linux/arm64`; the engine's own when unset. */
  readonly platform?: string;
  readonly family?: string;
  readonly default: boolean;
  /** Sorted by name, as are `mounts`. */
  readonly volumes: readonly Volume[];
  readonly mounts: readonly Mount[];
  readonly tmpfs: readonly string[];
  readonly env: Readonly<Record<string, string>>;
  /** Names of the caller's variables that each command receives. */
  readonly envPassthrough: readonly string[];
  readonly workdir?: string;
  /** Docker's `user[:group]`, or `host` for the caller's ids. */
  readonly user?: string;
  /** Shell commands, as are `setup`, `start` and `ready`. */
  readonly imageSetup: readonly string[];
  readonly setup: readonly string[];
  /** Paths or globs, relative to the workspace. */
  readonly setupInputs: readonly string[];
  readonly start: readonly string[];
  readonly ready?: string;
  readonly readyTimeoutMs: number;
  readonly ports: readonly Port[];
  readonly afterReady: readonly string[];
  readonly options: RunOptions;
  /** Whether it gets its workspace's door. */
  readonly docker: boolean;
  readonly envFiles: readonly string[];
  readonly compose?: ComposeServices;
  /** Set if it comes from a devcontainer.json. */
  readonly devContainer?: DevContainer;
  readonly lifecycle?: Lifecycle;
}

export const ISOLATIONS = ["repo", "worktree", "session", "subagent"] as const;
export type Isolation = typeof ISOLATIONS[number];

export interface Scoping {
  readonly isolation: Isolation;
  readonly onMissingId: "degrade" | "fail";
}

export const DEFAULT_SCOPING: Scoping = { isolation: "worktree", onMissingId: "degrade" };

export interface Task {
  readonly name: string;
  readonly stack: string;
  readonly cmd: string;
  readonly env?: Readonly<Record<string, string>>;
  readonly workdir?: string;
  readonly description?: string;
}

export interface Manifest extends Scoping {
  readonly path: string;
  /** Where its paths start: its own directory, or the root of a worktree that borrows it. Links are resolved. */
  readonly workspace: string;
  readonly stacks: ReadonlyMap<string, Stack>;
  /** The same stacks with the `[inside]` additions. */
  readonly insideStacks: ReadonlyMap<string, Stack>;
  readonly tasks: ReadonlyMap<string, Task>;
  /** Shell commands for the host. */
  readonly prep: readonly string[];
}
