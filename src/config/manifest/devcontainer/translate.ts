// devcontainer.json as a stack. What needs Compose, a registry or the image is added later, in devcontainer/.
import { basename, dirname, join, posix, relative, resolve, sep } from "node:path";
import * as v from "valibot";
import { attempt } from "../../../base/errors.ts";
import { sha256 } from "../../../base/hash.ts";
import type { RunOptions } from "../../../engine/objects.ts";
import { exists } from "../../../base/platform/files.ts";
import type { Environment } from "../../../base/platform/host.ts";
import { readManifestText, upFrom } from "../manifest_file.ts";
import { STACK, type WrittenStack } from "../manifest_schema.ts";
import { explain } from "../schema_parts.ts";
import type { ComposeServices, Stack } from "../stack.ts";
import { invalid, type Source, stackOf } from "../written_stack.ts";
import { parseJsonc, validated, type Variables } from "./jsonc.ts";
import { readRunArgs } from "./run_args.ts";
import { BUILD, CONFIG, type Config, type DevMount, IGNORED_KEYS, parseMount } from "./schema.ts";

export interface DevContainer {
  readonly source: Source;
  /** With the variables and the user of `runArgs`. */
  readonly config: Config;
  readonly variables: Variables;
  readonly written: WrittenStack;
  /** For each `source` that has the folder's name or id in it, the form that stays the same when the folder moves. */
  readonly lastingSources: ReadonlyMap<string, string>;
  /** What each volume is known by, by destination. */
  readonly sources: ReadonlyMap<string, string>;
  readonly options: RunOptions;
  readonly compose?: ComposeServices;
  /** How its Compose service starts. What is undefined comes from the image. */
  readonly service?: {
    readonly entrypoint?: readonly string[];
    readonly command?: readonly string[];
    readonly workdir?: string;
    /** Another service depends on it, so Compose runs it in a container beside the sandbox. */
    readonly runsInCompose: boolean;
  };
  readonly initialize: readonly string[];
  /** What bosn cannot honour. */
  readonly unhonoured: readonly string[];
}

function variablesFor(workspace: string, inside: string, env: Environment): Variables {
  const known: Readonly<Record<string, string>> = {
    localWorkspaceFolder: workspace,
    localWorkspaceFolderBasename: basename(workspace),
    containerWorkspaceFolder: inside,
    containerWorkspaceFolderBasename: posix.basename(inside),
    devcontainerId: sha256(workspace).slice(0, 32),
  };
  return (name, argument, fallback = "") =>
    (name === "localEnv" || name === "env") && argument
      ? env[argument] ?? fallback
      : Object.hasOwn(known, name)
      ? known[name]
      : undefined;
}

/** The keys that are set, but belong to another of the three kinds of file: image, Dockerfile and Compose. */
function misplacedKeys(config: Config): string[] {
  const { image, build, dockerFile, context, workspaceMount, service, runServices } = config;
  const ofCompose = { service, runServices: runServices[0] };
  const misplaced = config.dockerComposeFile
    ? { image, build, dockerFile, context, workspaceMount }
    : { ...ofCompose, ...(build?.dockerfile ?? dockerFile) === undefined ? { build, context } : { image } };
  return Object.entries(misplaced).filter(([, value]) => value !== undefined).map(([key]) => key);
}

function gitRootOf(workspace: string): string {
  return upFrom(workspace).find((directory) => exists(join(directory, ".git"))) ?? workspace;
}

export function readDevContainer(source: Source, env: Environment): DevContainer {
  const { path, workspace } = source;
  const raw = parseJsonc(path, readManifestText(path));
  const root = gitRootOf(workspace);
  const rootInside = `/workspaces/${basename(root)}`;
  const below = relative(root, workspace).replaceAll(sep, "/");
  const first = validated(path, raw, CONFIG, variablesFor(workspace, "", env));
  const folder = first.workspaceFolder ?? (first.dockerComposeFile ? "/" : posix.join(rootInside, below));
  const variables = variablesFor(workspace, folder, env);
  const config = validated(path, raw, CONFIG, variables);
  const { build, dockerComposeFile, service, workspaceMount } = config;
  if (dockerComposeFile && !service) throw invalid(source, "service", "is missing", "Name the service to work in.");

  const args = readRunArgs(config.runArgs);
  const beside = (one: string): string => relative(workspace, resolve(dirname(path), one)) || ".";
  const dockerfile = dockerComposeFile ? undefined : build?.dockerfile ?? config.dockerFile;
  // With Compose, the service decides the networks.
  const network = dockerComposeFile ? undefined : args.keys.network;
  const ports = [
    ...config.forwardPorts.map((port) => port.replace(/^(localhost|127\.0\.0\.1):/, "")),
    ...config.appPort ?? [],
    ...args.ports,
  ];
  const mappings = ports.map((port) => port.replace(/^[\d.]+:(?=\d+:)|\/tcp$/g, "").replace(/^\d+$/, "auto:$&"));
  const isPublished = (mapping: string): boolean => /^(auto|\d+):\d+$/.test(mapping) && network !== "none";
  const keys = {
    ...args.keys,
    network,
    ...dockerfile === undefined ? { image: config.image ?? service } : {
      dockerfile: beside(dockerfile),
      context: beside(build?.context ?? config.context ?? dirname(dockerfile)),
      target: build?.target,
      build_args: build?.args,
      cache_from: build?.cacheFrom,
      // The file has no way to say so.
      allow_unpinned: true,
    },
    workdir: folder,
    ports: network === "host" ? [] : [...new Set(mappings.filter(isPublished))],
  };
  const own = workspaceMount === undefined
    ? [{ type: "bind", source: root, target: rootInside, readonly: false }]
    : workspaceMount === ""
    ? []
    : [parseMount(workspaceMount)];
  const given = Object.entries(args.env).flatMap(([name, value = env[name]]) =>
    value === undefined ? [] : [[name, value]]
  );
  const unresolved: Variables = (name, ...rest) =>
    /^(local|container)Workspace|^devcontainerId$/.test(name) ? `{${name}}` : variables(name, ...rest);
  const mountsOf = (
    one: Config,
  ): DevMount[] => [
    ...one.workspaceMount ? [parseMount(one.workspaceMount)] : [],
    ...one.mounts,
    ...readRunArgs(one.runArgs).mounts,
  ];
  const lasting = mountsOf(attempt(() => validated(path, raw, CONFIG, unresolved)) ?? config);
  const lastingSources = new Map(
    mountsOf(config).map((mount, index) => [mount.source, lasting[index]?.source ?? mount.source]),
  );

  const unmounted: DevContainer = {
    source,
    variables,
    lastingSources,
    sources: new Map(),
    config: {
      ...config,
      containerEnv: { ...config.containerEnv, ...Object.fromEntries(given) },
      containerUser: args.user ?? config.containerUser,
    },
    written: writtenOf(source, keys),
    options: args.options,
    compose: dockerComposeFile &&
      {
        files: dockerComposeFile.map((one) => resolve(dirname(path), one)),
        services: config.runServices,
        replaced: service,
      },
    initialize: config.initializeCommand ? [config.initializeCommand] : [],
    unhonoured: [
      ...Object.keys(config).filter((key) => !(key in CONFIG.entries) && !IGNORED_KEYS.includes(key)),
      ...Object.keys(build ?? {}).filter((key) => !(key in BUILD.entries)).map((key) => `build.${key}`),
      ...misplacedKeys(config),
      ...network === args.keys.network ? [] : ["--network in runArgs"],
      ...args.unknown.map((flag) => `${flag} in runArgs`),
      ...ports.filter((_, index) => !isPublished(mappings[index] ?? "")).map((port) => `the port ${port}`),
    ],
  };
  return withMounts(unmounted, [...dockerComposeFile ? [] : own, ...config.mounts, ...args.mounts]);
}

/** Validates keys in the form that bosn.toml has them. */
export function writtenOf(source: Source, keys: Readonly<Record<string, unknown>>): WrittenStack {
  const set = Object.entries(keys).filter(([, value]) => value !== undefined);
  const parsed = v.safeParse(STACK, Object.fromEntries(set), { abortEarly: true });
  if (parsed.success) return parsed.output;
  const { key, problem, remedy } = explain(parsed.issues[0]);
  throw invalid(source, key, problem, remedy);
}

/** A later mount replaces an earlier one at its place. */
export function withMounts(dev: DevContainer, added: readonly DevMount[]): DevContainer {
  const { written, lastingSources, variables } = dev;
  const mounts = new Map(written.mounts);
  const volumes = new Map(written.volumes);
  const sources = new Map(dev.sources);
  const tmpfs = new Set(written.tmpfs);
  const unhonoured = new Set(dev.unhonoured);
  for (const { type, source, target, readonly, options = [] } of added) {
    const destination = posix.resolve("/", target);
    if (!["bind", "volume", "tmpfs"].includes(type)) {
      unhonoured.add(`the ${type} mount at ${destination}`);
      continue;
    }
    for (const option of [...options, ...readonly && type !== "bind" ? ["readonly"] : []]) {
      unhonoured.add(`${option} of the mount at ${destination}`);
    }
    tmpfs.delete(destination);
    for (const table of [mounts, volumes]) {
      for (const [name, other] of table) if (other.destination === destination) table.delete(name);
    }

    let name = posix.basename(destination).replace(/[^\w.-]+/g, "-").replace(/^[.-]+/, "").slice(0, 50) || "data";
    while (mounts.has(name) || volumes.has(name)) name += "_";
    // A feature's mounts can name only the id.
    const lasting = (lastingSources.get(source) ?? source).replaceAll(
      variables("devcontainerId") ?? "\0",
      "{devcontainerId}",
    );
    if (type !== "bind" && type !== "tmpfs") sources.set(destination, lasting || `:${destination}`);
    if (type === "bind") mounts.set(name, { source, destination, readonly });
    else if (type === "tmpfs") tmpfs.add(destination);
    else volumes.set(name, { scope: source ? "stack" : "spec", destination, pinned: false });
  }
  return { ...dev, sources, unhonoured: [...unhonoured], written: { ...written, mounts, volumes, tmpfs: [...tmpfs] } };
}

export function devContainerStack(devContainer: DevContainer): Stack {
  const { compose, options, written, source, sources } = devContainer;
  const stack = stackOf("default", written, source);
  const volumes = stack.volumes.map((volume) => ({ ...volume, source: sources.get(volume.destination) }));
  return { ...stack, volumes, compose, options: { ...stack.options, ...options }, devContainer };
}
