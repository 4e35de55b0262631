// On Linux one process can open another's pipe through /proc. The daemon does so for a long stream, which then need
// not cross the CLI as well.
import { attempt } from "../base/errors.ts";

/** A standard stream of a process, and the name that /proc has for the pipe there. */
export interface PipeAddress {
  readonly pid: number;
  readonly fd: number;
  readonly name: string;
}

export interface ClientPipe extends Disposable {
  readonly file: Deno.FsFile;
}

/** A read or write that waits holds one of Deno's few threads, and cannot be cancelled. */
const MOST_OPEN = 4;
let open = 0;

/** Undefined for a file, socket, terminal or named pipe, which would not behave the same if opened again. */
export function pipeAt(pid: number, fd: number): PipeAddress | undefined {
  const name = attempt(() => Deno.readLinkSync(`/proc/${pid}/fd/${fd}`));
  return name?.startsWith("pipe:[") ? { pid, fd, name } : undefined;
}

/** Undefined if it cannot be had, as from another user or PID namespace. Dispose of it once nothing waits on it. */
export function openClientPipe({ pid, fd, name }: PipeAddress, mode: "read" | "write"): ClientPipe | undefined {
  if (open >= MOST_OPEN || pipeAt(pid, fd)?.name !== name) return undefined;
  const file = attempt(() => Deno.openSync(`/proc/${pid}/fd/${fd}`, { [mode]: true }));
  if (!file) return undefined;
  open++;
  return {
    file,
    [Symbol.dispose](): void {
      open--;
      file.close();
    },
  };
}
