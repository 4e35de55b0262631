import { dirname, posix, resolve } from "node:path";
import * as v from "valibot";
import { SECOND } from "../base/clock.ts";
import { BosnError } from "../base/errors.ts";
import { sha256 } from "../base/hash.ts";
import { suggest } from "../base/nearest.ts";
import { floatSpellings, parseToml } from "../platform/toml_file.ts";
import { MANIFEST_FORMAT, type ManifestLocation, readManifestText } from "./manifest_file.ts";
import {
  fitsOneArgument,
  MANIFEST,
  type Scalar,
  TOO_LONG,
  type WrittenInside,
  type WrittenStack,
} from "./manifest_schema.ts";
import { explain } from "./schema_parts.ts";
import { DEFAULT_SCOPING, type Manifest, type Mount, type Port, type Stack, type Task, type Volume } from "./stack.ts";

export const HEARTBEAT_DESTINATION = "/bosn-daemon";
const VOLUME_ROOT = "/bosn";
const DEFAULT_READY_SECONDS = 60;
const SHORT_FORM_STACK = "default";
const SHORT_FORM_DESTINATION = "/workspace";

interface Source {
  readonly path: string;
  readonly text: string;
  readonly workspace: string;
  /** Goes before each key in a message, such as `stack.test.`. */
  readonly prefix: string;
}

export function loadManifest({ path, borrowedBy }: ManifestLocation): Manifest {
  return parseManifest(path, readManifestText(path), borrowedBy ?? Deno.realPathSync(dirname(path)));
}

export function parseManifest(path: string, text: string, workspace: string): Manifest {
  const source: Source = { path, text, workspace, prefix: "" };
  const parsed = v.safeParse(MANIFEST, parseToml(path, text, MANIFEST_FORMAT), { abortEarly: true });
  if (!parsed.success) {
    const { key, problem, remedy } = explain(parsed.issues[0]);
    throw invalid(source, key, problem, remedy);
  }
  const { stack: written, task, inside = {}, isolation, on_missing_id, compose, worktree_files, ...topLevel } =
    parsed.output;
  const [stray] = Object.keys(topLevel);
  if (written?.size && stray) {
    throw invalid(source, stray, "is at the top level beside [stack.*] tables", "Move it into one of them.");
  }
  const hasNoStack = !written?.size && !stray && (compose ?? worktree_files) !== undefined;
  const stacksWith = (added: WrittenInside): Map<string, Stack> =>
    new Map(
      written?.size || hasNoStack
        ? [...written ?? []].map((
          [name, keys],
        ) => [name, stackOf(name, withInside(keys, added), { ...source, prefix: `stack.${name}.` })])
        : [[SHORT_FORM_STACK, stackOf(SHORT_FORM_STACK, withInside(withWorkspaceMount(topLevel), added), source)]],
    );
  const stacks = stacksWith({});

  const tasks = [...task ?? []].map(([name, { cmd, stack = defaultStack(stacks)?.name }]): [string, Task] => {
    if (stack !== undefined && stacks.has(stack)) return [name, { name, stack, cmd }];
    const problem = stack === undefined ? "is missing, and no one stack is the default" : "names no declared stack";
    throw invalid(source, `task.${name}.stack`, problem, suggest(stack ?? "", stacks.keys()));
  });
  return {
    path,
    workspace,
    stacks,
    insideStacks: stacksWith(inside),
    tasks: new Map(tasks),
    isolation: isolation ?? DEFAULT_SCOPING.isolation,
    onMissingId: on_missing_id ?? DEFAULT_SCOPING.onMissingId,
  };
}

/** The stack of `run --image`. Each image has its own, so that switching between two keeps both warm. */
export function imageStack(image: string, workspace: string): Stack {
  const name = `${image.replace(/^.*\//, "").replace(/[^a-zA-Z0-9]+/g, "-").slice(0, 24)}-${sha256(image).slice(0, 6)}`;
  return stackOf(name, withWorkspaceMount({ image }), { path: "--image", text: "", workspace, prefix: "" });
}

export function defaultStack(stacks: ReadonlyMap<string, Stack>): Stack | undefined {
  const marked = [...stacks.values()].filter((stack) => stack.default || stacks.size === 1);
  return marked.length === 1 ? marked[0] : undefined;
}

export function selectStack({ path, stacks }: Manifest, name: string | undefined): Stack {
  const stack = name === undefined ? defaultStack(stacks) : stacks.get(name);
  if (stack) return stack;
  if (stacks.size === 0) {
    throw new BosnError(
      "manifest.missing",
      `${path} declares no stack.`,
      'Add `image = "alpine:3.20"` above its first table, or use `bosn run --image IMAGE -- CMD`.',
    );
  }
  if (name !== undefined) {
    throw new BosnError("stack.unknown", `${path} declares no stack "${name}".`, suggest(name, stacks.keys()));
  }
  throw new BosnError(
    "stack.ambiguous",
    `${path} has the stacks ${[...stacks.keys()].join(", ")}, and not exactly one is the default.`,
    "Pass --stack NAME, or set `default = true` on one stack.",
  );
}

export function selectTask({ path, tasks }: Manifest, name: string): Task {
  const task = tasks.get(name);
  if (task) return task;
  const remedy = tasks.size > 0
    ? suggest(name, tasks.keys())
    : "Add a [task.NAME] with a `cmd`, or use `bosn run -- CMD`.";
  throw new BosnError("task.unknown", `${path} declares no task "${name}".`, remedy);
}

function invalid({ path, prefix }: Source, key: string, problem: string, remedy: string): BosnError {
  return new BosnError("manifest.invalid", `${path}: ${prefix}${key} ${problem}.`, remedy);
}

function withWorkspaceMount(written: WrittenStack): WrittenStack {
  const mounts = [...written.mounts ?? []];
  if (mounts.some(([, { destination }]) => cleanPath(destination) === SHORT_FORM_DESTINATION)) return written;
  return { ...written, mounts: new Map([...mounts, ["", { source: ".", destination: SHORT_FORM_DESTINATION }]]) };
}

function withInside(
  written: WrittenStack,
  { image_setup = [], env_passthrough = [], mounts }: WrittenInside,
): WrittenStack {
  return {
    ...written,
    image_setup: [...written.image_setup ?? [], ...image_setup],
    env_passthrough: [...written.env_passthrough ?? [], ...env_passthrough],
    mounts: new Map([
      ...written.mounts ?? [],
      ...[...mounts ?? []].map(([name, mount]) => [`${name} (of [inside])`, mount] as const),
    ]),
  };
}

function stackOf(name: string, written: WrittenStack, source: Source): Stack {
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
    hostPath: resolve(source.workspace, path),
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
  return {
    name,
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
    ports: distinctPorts(written.ports ?? [], source),
  };
}

function imageSourceOf(written: WrittenStack, source: Source): Stack["source"] {
  const { image, dockerfile, context = ".", target } = written;
  if (image !== undefined) {
    const buildKey = (["context", "target", "build_args"] as const).find((key) => written[key] !== undefined);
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
  };
}

function asText(key: string, values: ReadonlyMap<string, Scalar> | undefined, source: Source): Record<string, string> {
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
