// Turns a bosn.toml or a devcontainer.json into stacks and tasks, and selects among them.
import { dirname, posix } from "node:path";
import * as v from "valibot";
import { BosnError } from "../../base/errors.ts";
import { sha256 } from "../../base/hash.ts";
import { suggest } from "../../base/nearest.ts";
import type { Environment } from "../../base/platform/host.ts";
import { parseToml } from "../../base/platform/toml_file.ts";
import { devContainerStack, readDevContainer } from "./devcontainer/translate.ts";
import {
  devContainerIn,
  folderOfDevContainer,
  isDevContainerFile,
  MANIFEST_FORMAT,
  type ManifestLocation,
  readManifestText,
} from "./manifest_file.ts";
import { MANIFEST, type WrittenInside, type WrittenStack } from "./manifest_schema.ts";
import { explain } from "./schema_parts.ts";
import { DEFAULT_SCOPING, type Manifest, type Stack, type Task } from "./stack.ts";
import { asText, invalid, type Source, stackOf } from "./written_stack.ts";

const SHORT_FORM_STACK = "default";
const SHORT_FORM_DESTINATION = "/workspace";

/** `env` is the caller's. */
export function loadManifest({ path, borrowedBy }: ManifestLocation, env?: Environment): Manifest {
  const directory = isDevContainerFile(path) ? folderOfDevContainer(path) : dirname(path);
  return parseManifest(path, readManifestText(path), borrowedBy ?? Deno.realPathSync(directory), env);
}

export function parseManifest(
  path: string,
  text: string,
  workspace: string,
  env: Environment = Deno.env.toObject(),
): Manifest {
  const source: Source = { path, text, workspace, prefix: "", home: env.HOME ?? env.USERPROFILE ?? "/" };
  const table = isDevContainerFile(path) ? {} : parseToml(path, text, MANIFEST_FORMAT);
  const parsed = v.safeParse(MANIFEST, table, { abortEarly: true });
  if (!parsed.success) {
    const { key, problem, remedy } = explain(parsed.issues[0]);
    throw invalid(source, key, problem, remedy);
  }
  const { stack: written, task, inside = {}, isolation, on_missing_id, compose, worktree_files, prep, ...topLevel } =
    parsed.output;
  const [stray] = Object.keys(topLevel);
  if (written?.size && stray) {
    throw invalid(source, stray, "is at the top level beside [stack.*] tables", "Move it into one of them.");
  }
  const declaresNone = !written?.size && !stray;
  const devFile = isDevContainerFile(path) ? path : declaresNone ? devContainerIn(workspace) : undefined;
  const dev = devFile === undefined ? undefined : readDevContainer({ ...source, path: devFile }, env);
  const stacksWith = (added: WrittenInside): Map<string, Stack> => {
    if (dev) {
      return new Map([[SHORT_FORM_STACK, devContainerStack({ ...dev, written: withInside(dev.written, added) })]]);
    }
    if (!written?.size && !(declaresNone && (compose ?? worktree_files))) {
      return new Map([[
        SHORT_FORM_STACK,
        stackOf(SHORT_FORM_STACK, withInside(withWorkspaceMount(topLevel), added), source),
      ]]);
    }
    return new Map(
      [...written ?? []].map((
        [name, keys],
      ) => [name, stackOf(name, withInside(keys, added), { ...source, prefix: `stack.${name}.` })]),
    );
  };
  const stacks = stacksWith({});

  const tasks = [...task ?? []].map(([name, { env, stack = defaultStack(stacks)?.name, ...rest }]): [string, Task] => {
    if (stack !== undefined && stacks.has(stack)) {
      return [name, { name, stack, ...rest, ...env && { env: asText(`task.${name}.env`, env, source) } }];
    }
    const problem = stack === undefined ? "is missing, and no one stack is the default" : "names no declared stack";
    throw invalid(source, `task.${name}.stack`, problem, suggest(stack ?? "", stacks.keys()));
  });
  return {
    path,
    workspace,
    stacks,
    insideStacks: parsed.output.inside ? stacksWith(inside) : stacks,
    tasks: new Map(tasks),
    prep: [...prep?.commands ?? [], ...dev?.initialize ?? []],
    isolation: isolation ?? DEFAULT_SCOPING.isolation,
    onMissingId: on_missing_id ?? DEFAULT_SCOPING.onMissingId,
  };
}

/** The stack of `run --image`. Each image has its own, so that switching between two keeps both warm. */
export function imageStack(image: string, workspace: string): Stack {
  const name = `${image.replace(/^.*\//, "").replace(/[^a-zA-Z0-9]+/g, "-").slice(0, 24)}-${sha256(image).slice(0, 6)}`;
  return stackOf(name, withWorkspaceMount({ image }), { path: "--image", text: "", workspace, prefix: "", home: "" });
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

function withWorkspaceMount(written: WrittenStack): WrittenStack {
  const mounts = [...written.mounts ?? []];
  if (mounts.some(([, { destination }]) => posix.resolve(destination) === SHORT_FORM_DESTINATION)) return written;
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
