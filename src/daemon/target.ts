import { imageStack, loadManifest, selectStack, selectTask } from "../config/manifest.ts";
import { requireManifest } from "../config/manifest_file.ts";
import type { Stack, Task } from "../config/stack.ts";
import type { RequestOf } from "../protocol/requests.ts";
import { workspaceOf } from "../scope/workspace.ts";

export interface Target {
  readonly workspace: string;
  readonly stack: Stack;
  readonly task?: Task;
}

/** The manifest is read for every request, so an edit always counts. */
export function resolveTarget(
  { caller: { cwd, manifest: named }, image, stack, task: taskName }: RequestOf<"run" | "ensure">,
): Target {
  if (image !== undefined) {
    const workspace = workspaceOf(cwd, named);
    return { workspace, stack: imageStack(image, workspace) };
  }
  const manifest = loadManifest(requireManifest(cwd, named));
  const task = taskName === undefined ? undefined : selectTask(manifest, taskName);
  return { workspace: manifest.workspace, stack: selectStack(manifest, task?.stack ?? stack), task };
}

/** The shell gets a task's arguments as parameters, so they can never be read as syntax. */
export function taskArgv({ name, cmd }: Task, args: readonly string[]): string[] {
  return ["sh", "-c", args.length === 0 ? cmd : `${cmd.trimEnd()} "$@"`, name, ...args];
}
