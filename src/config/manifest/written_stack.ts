// From a stack as it is written to one with its defaults filled in. The rules that span several keys are here.
import { posix, resolve } from "node:path";
import { SECOND } from "../../base/clock.ts";
import { BosnError } from "../../base/errors.ts";
import { exists } from "../../base/platform/files.ts";
import { floatSpellings } from "../../base/platform/toml_file.ts";
import { fitsOneArgument, type Scalar, TOO_LONG, type WrittenStack } from "./manifest_schema.ts";
import { runOptionsOf } from "./run_options.ts";
import type { BuildSource, Mount, Port, Stack, Volume } from "./stack.ts";

export const HEARTBEAT_DESTINATION = "/bosn-daemon";
const VOLUME_ROOT = "/bosn";
const DEFAULT_READY_SECONDS = 60;
const BUILD_KEYS = [
  "context",
  "target",
  "build_args",
  "secrets",
  "ssh",
  "contexts",
  "cache_from",
  "allow_unpinned",
] as const;

export interface Source {
  readonly path: string;
  readonly text: string;
  readonly workspace: string;
  /** What `~` stands for. */
  readonly home: string;
  /** Goes before each key in a message, such as `stack.test.`. */
  readonly prefix: string;
}

export function invalid({ path, prefix }: Source, key: string, problem: string, remedy: string): BosnError {
  return new BosnError("manifest.invalid", `${path}: ${prefix}${key} ${problem}.`, remedy);
}

/** A directory that is really called `~` comes first. */
function hostPathOf({ workspace, home }: Source, path: string): string {
  return /^~(\/|$)/.test(path) && !exists(resolve(workspace, "~"))
    ? resolve(home, `.${path.slice(1)}`)
    : resolve(workspace, path);
}

export function stackOf(name: string, written: WrittenStack, source: Source): Stack {
  const taken = new Map<string, string>();
  const claim = (key: string, path: string): string => {
    const destination = cleanPath(path);
    if (destination === "/" || [VOLUME_ROOT, HEARTBEAT_DESTINATION].some((root) => isWithin(destination, root))) {
      throw invalid(
        source,
        key,
        `cannot be ${destination}`,
        `Choose a path outside ${VOLUME_ROOT} and ${HEARTBEAT_DESTINATION}, and not /.`,
      );
    }
    const other = taken.get(destination);
    if (other) throw invalid(source, key, `is ${destination}, as is ${other}`, "Give each its own destination.");
    taken.set(destination, key);
    return destination;
  };

  const mounts = byName(written.mounts).map(([name, { source: path, destination, readonly = false }]): Mount => ({
    name,
    source: path,
    hostPath: hostPathOf(source, path),
    destination: claim(name ? `mounts.${name}.destination` : "the workspace's mount", destination),
    readonly,
  }));
  const volumes = byName(written.volumes).map(([name, { destination, pinned, scope, seed }]): Volume => {
    if (pinned && scope === "spec") {
      throw invalid(
        source,
        `volumes.${name}.pinned`,
        "cannot keep a volume that each edit replaces",
        'Set scope = "stack".',
      );
    }
    if (seed && scope === "machine") {
      throw invalid(
        source,
        `volumes.${name}.seed`,
        "has no effect, since all worktrees share that volume",
        "Remove it.",
      );
    }
    return {
      name,
      ...seed ? { seed } : {},
      scope: scope ?? (pinned || seed ? "stack" : "spec"),
      destination: destination ? claim(`volumes.${name}.destination`, destination) : `${VOLUME_ROOT}/${name}`,
      pinned,
    };
  });
  const { compose_file: files = [], compose_services: services = [], network, ports = [] } = written;
  if (services.length > 0 && files.length === 0) {
    throw invalid(
      source,
      "compose_services",
      "has no effect without compose_file",
      'Add `compose_file = "compose.yaml"`.',
    );
  }
  const needsNetwork = files.length > 0
    ? "compose_file"
    : /^(none|host)$/.test(network ?? "") && ports.length > 0 && "ports";
  if (network !== undefined && needsNetwork) {
    throw invalid(source, "network", `cannot go with ${needsNetwork}`, "Remove one of the two.");
  }
  return {
    name,
    afterReady: written.after_ready ?? [],
    options: runOptionsOf(written),
    docker: written.docker ?? false,
    envFiles: (written.env_file ?? []).map((path) => hostPathOf(source, path)),
    compose: files.length > 0 ? { files: files.map((path) => hostPathOf(source, path)), services } : undefined,
    source: imageSourceOf(written, source),
    platform: written.platform,
    family: written.family,
    default: written.default ?? false,
    volumes,
    mounts,
    tmpfs: (written.tmpfs ?? []).map((path, index) => claim(`tmpfs[${index}]`, path)),
    env: withinVariableLimit("env", asText("env", written.env, source), source),
    envPassthrough: written.env_passthrough ?? [],
    workdir: written.workdir && cleanPath(written.workdir),
    user: written.user,
    imageSetup: written.image_setup ?? [],
    setup: written.setup ?? [],
    setupInputs: written.setup_inputs ?? [],
    start: written.start ?? [],
    ready: written.ready,
    readyTimeoutMs: (written.ready_timeout ?? DEFAULT_READY_SECONDS) * SECOND,
    ports: distinctPorts(ports, source),
  };
}

function imageSourceOf(written: WrittenStack, source: Source): Stack["source"] {
  const { image, dockerfile, context = ".", target } = written;
  if (image !== undefined) {
    const buildKey = BUILD_KEYS.find((key) => written[key] !== undefined);
    if (!buildKey) return { from: "image", reference: image.trim() };
    throw invalid(
      source,
      buildKey,
      "has no effect, because `image` is set and nothing is built",
      "Remove one of the two.",
    );
  }
  if (dockerfile === undefined) {
    throw invalid(
      source,
      "image",
      "or dockerfile is needed",
      'Add `image = "alpine:3.20"` or `dockerfile = "Dockerfile"`.',
    );
  }
  return {
    from: "dockerfile",
    dockerfile,
    dockerfilePath: resolve(source.workspace, dockerfile),
    contextPath: resolve(source.workspace, context),
    target,
    buildArgs: withinVariableLimit("build_args", asText("build_args", written.build_args, source), source),
    ...buildExtrasOf(written, source),
  };
}

function buildExtrasOf(
  { secrets, ssh, contexts, cache_from, allow_unpinned }: WrittenStack,
  source: Source,
): Partial<BuildSource> {
  const inPlace = (paths: string): string => paths.split(",").map((path) => hostPathOf(source, path)).join(",");
  return {
    ...secrets && {
      secrets: byName(secrets).map(([id, { env, file = "" }]) =>
        env ? { id, env } : { id, file: hostPathOf(source, file) }
      ),
    },
    ...ssh && { ssh: ssh.map((one) => one.replace(/(?<==).*/, inPlace)) },
    ...contexts && {
      contexts: byName(contexts).map(([name, written]) => ({
        name,
        source: written,
        path: /^([\w-]+:\/\/|git@)/.test(written) ? undefined : hostPathOf(source, written),
      })),
    },
    ...cache_from && { cacheFrom: cache_from },
    ...allow_unpinned && { allowUnpinned: true },
  };
}

export function asText(
  key: string,
  values: ReadonlyMap<string, Scalar> | undefined,
  source: Source,
): Record<string, string> {
  return Object.fromEntries(
    byName(values).map(([name, value]) => {
      if (value instanceof Date) return [name, value.toISOString()];
      if (typeof value !== "number") return [name, String(value)];
      // `PYTHON = 3.10` parses as 3.1, which is another version; the file still has what was meant.
      const [spelled = String(value), other] = floatSpellings(source.text, name, value);
      if (other === undefined) return [name, spelled];
      const problem = `is a number that the file spells both ${spelled} and ${other}`;
      throw invalid(source, `${key}.${name}`, problem, "Put each in quotes.");
    }),
  );
}

function withinVariableLimit(key: string, variables: Record<string, string>, source: Source): Record<string, string> {
  const [name] = Object.entries(variables).find((pair) => !fitsOneArgument(pair.join("="))) ?? [];
  if (name === undefined) return variables;
  throw invalid(source, `${key}.${name}`, TOO_LONG, "Put the value in a file, and mount that.");
}

function distinctPorts(ports: readonly Port[], source: Source): readonly Port[] {
  const again = ports.findIndex(({ host }, index) =>
    host !== undefined && ports.findIndex((port) => port.host === host) < index
  );
  if (again < 0) return ports;
  const problem = `uses the host's port ${ports[again]?.host} a second time`;
  throw invalid(source, `ports[${again}]`, problem, `The host's port comes first. Choose another, or "auto".`);
}

function byName<T>(entries: ReadonlyMap<string, T> | undefined): [string, T][] {
  return [...entries ?? []].sort(([a], [b]) => a < b ? -1 : 1);
}

function cleanPath(path: string): string {
  return posix.resolve("/", path);
}

/** Whether a path in a container is `root` or lies below it. */
export function isWithin(path: string, root: string): boolean {
  return path === root || path.startsWith(`${root}/`);
}
