// The error that users see, and the table of its codes and exit statuses.
import { messageLines } from "./text.ts";

/** Every failure's stable code, with the exit status it gives. Codes are added, never renamed. */
export const EXIT_BY_CODE = {
  "parse.invalid": 2,
  "manifest.missing": 1,
  "manifest.invalid": 1,
  "manifest.digest_failed": 1,
  "policy.invalid": 1,
  "stack.unknown": 1,
  "stack.ambiguous": 1,
  "task.unknown": 1,
  "mount.missing": 1,
  "workdir.missing": 1,
  "dockerfile.missing": 1,
  "dockerfile.invalid": 1,
  "dockerfile.unpinned": 1,
  "dockerignore.invalid": 1,
  "context.missing_source": 1,
  "context.unreadable": 1,
  "context.too_large": 1,
  "context.changed": 1,
  "image.not_found": 1,
  "image.denied": 1,
  "image.pull_failed": 1,
  "image.credentials": 1,
  "image.no_shell": 1,
  "secret.missing": 1,
  "build.failed": 1,
  "build.superseded": 4,
  "build.cancelled": 5,
  "build.stalled": 5,
  "job.unknown": 1,
  "job.finished": 1,
  "name.taken": 1,
  "volume.half_removed": 1,
  "sandbox.start_failed": 1,
  "sandbox.lost": 1,
  "sandbox.missing": 1,
  "sandbox.busy": 1,
  "scope.missing_id": 1,
  "scope.unknown": 1,
  "scope.ambiguous": 1,
  "image_setup.failed": 1,
  "setup.failed": 1,
  "prep.failed": 1,
  "after_ready.failed": 1,
  "lifecycle.failed": 1,
  "feature.failed": 1,
  "env_file.invalid": 1,
  "trust.required": 1,
  "volume.unknown": 1,
  "volume.shared": 1,
  "volume.in_use": 1,
  "copy.failed": 1,
  "start.failed": 1,
  "start.conflict": 1,
  "ready.timeout": 1,
  "port.taken": 1,
  "name.ambiguous": 1,
  "port.unknown": 1,
  "port.unrouted": 1,
  "seed.failed": 1,
  "seed.no_space": 1,
  "pack.unknown": 1,
  "fork.failed": 1,
  "run.timeout": 124,
  "run.interrupted": 130,
  "run.output_failed": 1,
  "result.unwritable": 1,
  "disk.exhausted": 1,
  "engine.unreachable": 1,
  "engine.timeout": 1,
  "engine.unsupported": 1,
  "engine.mismatch": 1,
  "engine.paths_invisible": 1,
  "engine.refused": 1,
  "daemon.unreachable": 1,
  "daemon.start_failed": 1,
  "daemon.running": 1,
  "daemon.unauthorized": 1,
  "daemon.busy": 1,
  "daemon.blocked": 1,
  "daemon.out_of_files": 1,
  "daemon.lost": 1,
  "daemon.stopped": 1,
  "state.unwritable": 1,
  "registry.unreadable": 1,
  "registry.too_new": 1,
  "gc.timeout": 1,
  "gc.failed": 1,
  "adopt.failed": 1,
  "adopt.ambiguous": 1,
  "adopt.unknown_legacy_family": 1,
  "adopt.legacy_relabel_failed": 1,
  "adopt.confirmation_required": 1,
  "adopt.in_use": 1,

  "trash.unknown": 1,
  "trash.overflow": 1,
  "restore.taken": 1,
  "restore.failed": 1,
  "snapshot.unknown": 1,
  "snapshot.ambiguous": 1,
  "snapshot.empty": 1,
  "snapshot.no_space": 1,
  "snapshot.failed": 1,
  "clean.failed": 1,
  "enable.failed": 1,
  "enable.unconfirmed": 1,
  "enable.unsafe": 1,
  "autostart.failed": 1,
  "docker.recursion": 1,
  "docker.unserved": 1,
  "docker.no-engine": 1,
  "door.failed": 1,
  "compose.ambiguous": 1,
  "compose.failed": 1,
  "compose.shared": 1,
  "door.unsupported": 1,
  "shims.conflict": 1,
  "hook.settings_invalid": 1,
  "init.failed": 1,
  "object.unknown": 1,
  "doctor.unhealthy": 1,
  "cwd.missing": 1,
  "internal.bug": 70,
} as const;

export type Code = keyof typeof EXIT_BY_CODE;

/** A failure as `--json` prints it, and as it crosses from the daemon to the CLI. */
export interface Failure {
  readonly code: Code;
  readonly message: string;
  readonly next: string;
}

/** Programs branch on `code`; people act on `next`. */
export class BosnError extends Error implements Failure {
  readonly next: string;

  /** Indent any further line of `message` and `next`. Other line breaks are spelled out. */
  constructor(readonly code: Code, message: string, next: string, cause?: unknown) {
    super(messageLines(message), { cause });
    this.next = messageLines(next);
  }

  static from({ code, message, next }: Failure): BosnError {
    return new BosnError(code, message, next);
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function hasCode(error: unknown, ...codes: readonly Code[]): error is BosnError {
  return error instanceof BosnError && codes.includes(error.code);
}

/** A `catch` handler that turns failures with these codes into undefined, and rethrows the rest. */
export function ignoring(...codes: readonly Code[]): (error: unknown) => undefined {
  return (error) => {
    if (!hasCode(error, ...codes)) throw error;
  };
}

/** Undefined if `read` throws. For input that the caller can do without. */
export function attempt<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

/** Any error other than a BosnError was not foreseen, so it is reported as a bug. */
export function failureOf(error: unknown): Failure {
  if (error instanceof SuppressedError) return failureOf(error.suppressed);
  // Whatever ran into this limit would blame the file or the socket that it was opening.
  if (/Too many open files/.test(messageOf(error))) {
    const next =
      "Close some `docker logs -f` or other streams, or raise the hard limit (`ulimit -Hn`) and run `bosn daemon stop`.";
    return { code: "daemon.out_of_files", message: "bosn has as many files open as the system allows it.", next };
  }
  if (error instanceof BosnError) return { code: error.code, message: error.message, next: error.next };
  return {
    code: "internal.bug",
    message: `bosn met something it does not handle: ${messageLines(messageOf(error))}`,
    next: "Try again. If it recurs, report it with bosn.log from the state directory.",
  };
}
