// Windows named pipes, which only node:net can open. It is slow to load, so this file is loaded on demand.
import { connect, type Socket as NodeSocket } from "node:net";
import type { Socket } from "./socket.ts";

/** Callers explain a failure by its class, whatever the transport. */
const ERROR_BY_CODE: Readonly<Record<string, new (message: string) => Error>> = {
  ENOENT: Deno.errors.NotFound,
  EACCES: Deno.errors.PermissionDenied,
  EPERM: Deno.errors.PermissionDenied,
  ECONNREFUSED: Deno.errors.ConnectionRefused,
};

/** Elsewhere than on Windows, the path is that of a Unix socket, which then behaves as a pipe does. */
export function connectPipe(path: string): Promise<Socket> {
  return new Promise((resolve, reject) => {
    const pipe: NodeSocket = connect({ path }, () => resolve(socketOver(pipe)));
    // This stays on, since an error that nobody hears would end the process.
    pipe.on("error", (error: NodeJS.ErrnoException) => {
      const Known = ERROR_BY_CODE[error.code ?? ""];
      reject(Known ? new Known(error.message) : error);
    });
  });
}

function socketOver(pipe: NodeSocket): Socket {
  const chunks: AsyncIterator<Uint8Array> = pipe[Symbol.asyncIterator]();
  let unread: Uint8Array = new Uint8Array();
  return {
    async read(into) {
      if (unread.length === 0) {
        const next = await chunks.next();
        if (next.done) return null;
        unread = next.value;
      }
      const count = Math.min(into.length, unread.length);
      into.set(unread.subarray(0, count));
      unread = unread.subarray(count);
      return count;
    },
    write: (bytes) =>
      new Promise((resolve, reject) => pipe.write(bytes, (error) => error ? reject(error) : resolve(bytes.length))),
    // Ending our side would tell the other nothing, and may cut off what it has yet to send.
    closeWrite: () => Promise.resolve(),
    close: () => void pipe.destroy(),
  };
}
