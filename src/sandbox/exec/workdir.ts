// Decides in which directory of the sandbox a command starts.
import { posix } from "node:path";
import { isWithin } from "../../config/manifest/written_stack.ts";
import { pathBelow } from "../../store/scope/workspace.ts";

export interface WorkdirInputs {
  readonly workspace: string;
  /** The caller's directory. Undefined for a task, which starts in the same place from anywhere. */
  readonly cwd?: string;
  readonly flag?: string;
  readonly stackWorkdir?: string;
  readonly imageWorkdir: string;
  readonly binds: readonly { readonly source: string; readonly target: string }[];
  /** Volumes and tmpfs, which hide what a bind has at their paths. */
  readonly covers: readonly string[];
}

export interface StartDirectory {
  readonly path: string;
  /** The stack's own `workdir` is made if missing, as Docker does, unless that would write to the host. */
  readonly create: boolean;
}

export function startDirectory(workdirInputs: WorkdirInputs): StartDirectory {
  const { workspace, cwd, flag, stackWorkdir, imageWorkdir, binds } = workdirInputs;
  const matching = cwd !== undefined && pathBelow(workspace, cwd) ? shownAt(cwd, workdirInputs) : undefined;
  // Many base images state "/", which says no more than stating nothing.
  const usual = matching ?? stackWorkdir ?? (imageWorkdir === "/" ? undefined : imageWorkdir || undefined) ??
    shownAt(workspace, workdirInputs) ?? "/";
  const path = posix.resolve("/", usual, flag ?? ".");
  return { path, create: path === stackWorkdir && !binds.some(({ target }) => isWithin(path, target)) };
}

/** Where a host directory appears inside, through the bind that is closest to it. */
export function shownAt(
  directory: string,
  { binds, covers }: Pick<WorkdirInputs, "binds" | "covers">,
): string | undefined {
  const everyTarget = [...covers, ...binds.map(({ target }) => target)];
  return binds.toSorted((a, b) => b.source.length - a.source.length).flatMap(({ source, target }) => {
    const subpath = pathBelow(source, directory);
    if (subpath === undefined) return [];
    const path = posix.join(target, subpath);
    return everyTarget.some((other) => other.length > target.length && isWithin(path, other)) ? [] : [path];
  })[0];
}
