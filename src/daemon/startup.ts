// Start-up: lock the state directory, open the socket, write the heartbeat.
import { dirname } from "node:path";
import { SECOND, systemClock } from "../base/clock.ts";
import { BosnError, messageOf } from "../base/errors.ts";
import { encode } from "../base/text.ts";
import { ifExists } from "../base/platform/files.ts";
import type { Address } from "../base/platform/socket.ts";
import type { StatePaths } from "../base/platform/state_paths.ts";
import { readEndpoint } from "./protocol/endpoint.ts";

/** Long enough for a daemon that is shutting down to exit. */
const LOCK_WAIT_MS = SECOND;
/** macOS allows 103 bytes and Linux 107. */
const LONGEST_SOCKET_PATH = 100;

/** The lock lasts as long as the file stays open, and ends with the process however that dies. */
export async function lockStateDirectory(paths: StatePaths): Promise<Deno.FsFile> {
  const lock = Deno.openSync(paths.daemonLock, { create: true, write: true });
  for (let waited = 0; waited < LOCK_WAIT_MS; waited += 20) {
    if (lock.tryLockSync(true)) return lock;
    await systemClock.sleep(20);
  }
  lock.close();
  const pid = readEndpoint(paths)?.pid;
  throw new BosnError(
    "daemon.running",
    `A daemon${pid ? ` (PID ${pid})` : ""} already serves ${paths.root}.`,
    "Use it, or stop it with `bosn daemon stop`.",
  );
}

/** Whether the state directory was deleted or replaced under us, which lets a second daemon in. */
export function hasLostLock(lock: Deno.FsFile, paths: StatePaths): boolean {
  return ifExists(() => Deno.statSync(paths.daemonLock))?.ino !== lock.statSync().ino;
}

export interface BoundSocket extends Disposable {
  readonly listener: Deno.Listener;
  readonly address: Address;
  /** Whether the socket is in a temporary directory, because the state directory's path is too long for one. */
  readonly borrowed?: boolean;
}

/** Opens the socket on which the daemon takes requests. With a port, loopback TCP; 0 picks a free one. */
export function listen(paths: StatePaths, port: number | undefined): BoundSocket {
  try {
    if (port !== undefined) {
      const listener = Deno.listen({ hostname: "127.0.0.1", port });
      return {
        listener,
        address: { transport: "tcp", hostname: "127.0.0.1", port: listener.addr.port },
        [Symbol.dispose]: () => listener.close(),
      };
    }
    const fits = encode(paths.socket).length <= LONGEST_SOCKET_PATH;
    const path = fits ? paths.socket : `${Deno.makeTempDirSync({ dir: "/tmp", prefix: "bosn-" })}/bosn.sock`;
    ifExists(() => Deno.removeSync(path));
    const listener = Deno.listen({ transport: "unix", path });
    const close = (): void => {
      listener.close();
      if (!fits) ifExists(() => Deno.removeSync(dirname(path), { recursive: true }));
    };
    return { listener, address: { transport: "unix", path }, borrowed: !fits, [Symbol.dispose]: close };
  } catch (error) {
    throw new BosnError(
      "daemon.start_failed",
      `The daemon cannot listen on ${port === undefined ? paths.socket : `port ${port}`}: ${messageOf(error)}`,
      "Set BOSN_PORT to a free port, or unset it to use a socket in the state directory.",
    );
  }
}

/** Containers watch this file's time and stop when it stands still. Touching it needs no free space. */
export function touchHeartbeat(paths: StatePaths): void {
  const now = new Date();
  if (ifExists(() => (Deno.utimeSync(paths.heartbeat, now, now), true))) return;
  Deno.mkdirSync(paths.heartbeatDirectory, { recursive: true });
  Deno.writeTextFileSync(paths.heartbeat, "");
}
