// From what a caller typed, and where, to one sandbox. The manifest is read every time, so an edit always counts.
import * as v from "valibot";
import { BosnError } from "../base/errors.ts";
import { suggest } from "../base/nearest.ts";
import type { ImageDetails } from "../engine/objects.ts";
import { defaultStack, imageStack, loadManifest, selectStack, selectTask } from "../config/manifest/manifest.ts";
import { DEFAULT_SCOPING, type Scoping, type Stack, type Task } from "../config/manifest/stack.ts";
import { nameOfRole } from "../model/owner.ts";
import type { Environment } from "../base/platform/host.ts";
import type { Registry } from "../store/registry/registry.ts";
import type { SandboxRecord } from "../store/registry/sandbox_records.ts";
import type { Workspace } from "../store/registry/workspaces.ts";
import { lookUpWorkspace } from "../store/scope/known_workspaces.ts";
import { agentIds, type Resolution, resolveScope } from "../store/scope/scope.ts";
import { scopeName } from "../store/scope/scope_name.ts";
import { requireManifest, workspaceOf } from "../store/scope/workspace.ts";

const text = v.optional(v.string());

/** The flags that choose a sandbox. */
export const SELECTOR = v.object({
  stack: text,
  image: text,
  task: text,
  scope: text,
  session: text,
  agent: text,
  inside: v.optional(v.boolean()),
});
export type Selector = Readonly<v.InferOutput<typeof SELECTOR>>;

export interface Origin {
  readonly cwd: string;
  readonly manifest?: string;
  readonly host: { readonly env: Environment };
}

export interface Target extends Omit<Resolution, "scope"> {
  /** The stored record, or a new one that is not stored yet. */
  readonly record: SandboxRecord;
  /** The workspace whose files the caller means. Only under `repo` isolation can it differ from the record's. */
  readonly worktree: string;
  /** As declared, which is what the digest covers. */
  readonly stack: Stack;
  /** With the `[inside]` additions, where they apply. */
  readonly effectiveStack: Stack;
  readonly task?: Task;
  /** Shell commands for the host. */
  readonly prep: readonly string[];
  /** Skip `setup`, the services and all that waits for them. */
  readonly bare?: boolean;
  /** Completes the stack with what its image says. */
  readonly withImage?: (stack: Stack, image: ImageDetails) => Stack;
  /** The directory that holds its workspace's door. */
  readonly doorDirectory?: string;
  /** The ids of its Compose project's containers. */
  readonly serviceIds?: readonly string[];
}

export function ownerNameOf({ record: { stack, key, snapshot } }: Target): string {
  return snapshot ? nameOfRole({ kind: "stack", stack, scope: key }) : stack;
}

/**
 * Reads the manifest, and chooses the stack and the scope that the caller means. `registry` is undefined while there is
 * none.
 */
export function resolveTarget(
  origin: Origin,
  selector: Selector,
  registry: Registry | undefined,
  workspaceIn: (directory: string) => Workspace = (directory) => lookUpWorkspace(registry, directory),
): Target {
  const records = registry?.sandboxes;
  if (selector.scope !== undefined) {
    const target = withRefetch(knownTarget(selector, findScope(records?.all() ?? [], selector.scope), origin.host.env));
    const { workspaceId: id, workspace: directory } = target.record;
    return { ...target, workspace: registry?.workspaces.get(id) ?? { id, directory, device: null, checkout: null } };
  }
  const { cwd, manifest: named, host } = origin;
  const { image, inside = false } = selector;
  const location = image === undefined ? requireManifest(cwd, named) : undefined;
  const source = location
    ? { manifest: location.path, borrowedBy: location.borrowedBy }
    : { image, workspace: workspaceOf(cwd, named) };
  const { scoping, ...declared } = readDeclared(source, selector, inside, host.env);
  const { scope, ...explanation } = resolveScope(
    declared.worktree,
    scoping,
    agentIds(selector, host.env),
    inside,
    workspaceIn,
  );
  const fresh = { ...source, ...scope, stack: declared.stack.name, epoch: 0, shown: [] };
  return withRefetch({
    ...declared,
    ...explanation,
    record: { ...records?.get(scope.key, fresh.stack) ?? fresh, ...source, workspace: scope.workspace },
  });
}

export function withRefetch<T extends Pick<Target, "record" | "stack">>(target: T): T {
  const { stack, stack: { source }, record: { refetchedAt } } = target;
  return source.from === "dockerfile" && source.allowUnpinned
    ? { ...target, stack: { ...stack, source: { ...source, refetchedAt } } }
    : target;
}

/** The records of the one scope that has this key or name. */
export function findScope(records: readonly SandboxRecord[], keyOrName: string): [SandboxRecord, ...SandboxRecord[]] {
  const [first, ...rest] = records.filter(({ key }) => key === keyOrName || scopeName(key) === keyOrName);
  if (!first) {
    const close = suggest(keyOrName, new Set(records.flatMap(({ key }) => [key, scopeName(key)])));
    throw new BosnError(
      "scope.unknown",
      `There is no scope ${keyOrName}.`,
      close.startsWith("Did") ? close : "`bosn ls` lists them.",
    );
  }
  const keys = [...new Set([first, ...rest].map(({ key }) => key))];
  if (keys.length === 1) return [first, ...rest];
  throw new BosnError(
    "scope.ambiguous",
    `${keyOrName} is the name of ${keys.join(" and ")}.`,
    "Pass one of those keys to --scope.",
  );
}

function knownTarget(
  selector: Selector,
  records: readonly [SandboxRecord, ...SandboxRecord[]],
  env: Environment,
): Omit<Target, "workspace"> {
  const named = records.find(({ stack }) => stack === selector.stack);
  const usual = (record: SandboxRecord): boolean =>
    record.manifest !== undefined &&
    record.stack === defaultStack(loadManifest({ path: record.manifest }).stacks)?.name;
  const known = named ?? (records.length > 1 ? records.find(usual) : undefined) ?? records[0];
  const { scoping: _, ...declared } = readDeclared(
    known,
    { ...selector, stack: selector.stack ?? known.stack },
    known.inside,
    env,
  );
  const stack = declared.stack.name;
  const stored = records.find((record) => record.stack === stack);
  if (!stored && known.parent) {
    throw new BosnError(
      "sandbox.missing",
      `The fork ${known.key} is of the stack "${known.stack}", not "${stack}".`,
      `Fork that stack with \`bosn fork --stack ${stack}\`.`,
    );
  }
  const record = stored ?? { ...known, stack, snapshot: undefined, servingIn: undefined, epoch: 0 };
  return withFreePorts({ ...declared, record, reason: "--scope" });
}

/** A fork's parent has the fixed ports already. */
export function withFreePorts<T extends Pick<Target, "record" | "effectiveStack">>(target: T): T {
  const { record, effectiveStack } = target;
  return record.parent
    ? {
      ...target,
      effectiveStack: { ...effectiveStack, ports: effectiveStack.ports.map(({ container }) => ({ container })) },
    }
    : target;
}

function readDeclared(
  source: Partial<Pick<SandboxRecord, "manifest" | "borrowedBy" | "image" | "workspace">>,
  { stack: stackName, task: taskName }: Selector,
  inside: boolean,
  env: Environment,
): Pick<Target, "worktree" | "stack" | "effectiveStack" | "task" | "prep"> & { scoping: Scoping } {
  if (source.manifest === undefined) {
    const { image = "", workspace = "" } = source;
    if (taskName !== undefined) {
      throw new BosnError(
        "task.unknown",
        `That sandbox has no manifest, and so no task "${taskName}".`,
        "Use `bosn run`.",
      );
    }
    const stack = imageStack(image, workspace);
    return { worktree: workspace, stack, effectiveStack: stack, prep: [], scoping: DEFAULT_SCOPING };
  }
  const manifest = loadManifest({ path: source.manifest, borrowedBy: source.borrowedBy }, env);
  const task = taskName === undefined ? undefined : selectTask(manifest, taskName);
  const stack = selectStack(manifest, task?.stack ?? stackName);
  return {
    worktree: manifest.workspace,
    stack,
    effectiveStack: (inside && manifest.insideStacks.get(stack.name)) || stack,
    task,
    prep: manifest.prep,
    scoping: manifest,
  };
}

/** The shell gets a task's arguments as parameters, so they can never be read as syntax. */
export function taskArgv({ name, cmd }: Task, args: readonly string[]): string[] {
  return ["sh", "-c", args.length === 0 ? cmd : `${cmd.trimEnd()} "$@"`, name, ...args];
}
