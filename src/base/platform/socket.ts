// One interface over Unix sockets, TCP, TLS and named pipes.
import type { Sink, Source } from "../byte_stream.ts";
import { load } from "./load.ts";

export interface Socket extends Source, Sink {
  /** The other side hears of it only if `canHalfClose`. */
  closeWrite(): Promise<void>;
  /** May be called twice. A pending read or write rejects. */
  close(): void;
}

export interface TlsFiles {
  readonly ca: string;
  readonly cert: string;
  readonly key: string;
}

export type Address =
  | { readonly transport: "unix"; readonly path: string }
  | { readonly transport: "pipe"; readonly path: string }
  | { readonly transport: "tcp"; readonly hostname: string; readonly port: number; readonly tls?: TlsFiles };

export function socketOf(connection: Deno.Conn): Socket {
  // Small frames would otherwise wait tens of milliseconds for each other.
  if ("setNoDelay" in connection && connection.remoteAddr.transport === "tcp") {
    (connection as Deno.TcpConn).setNoDelay(true);
  }
  return {
    read: (into) => connection.read(into),
    write: (bytes) => connection.write(bytes),
    closeWrite: () => connection.closeWrite(),
    close: () => connection[Symbol.dispose](),
  };
}

export async function connect(address: Address): Promise<Socket> {
  if (address.transport === "unix") return socketOf(await Deno.connect({ transport: "unix", path: address.path }));
  if (address.transport === "pipe") {
    return await (await load<typeof import("./pipe.ts")>("base/platform/pipe.ts")).connectPipe(address.path);
  }
  const { hostname, port, tls } = address;
  if (!tls) return socketOf(await Deno.connect({ hostname, port }));
  const [ca, cert, key] = await Promise.all([
    Deno.readTextFile(tls.ca),
    Deno.readTextFile(tls.cert),
    Deno.readTextFile(tls.key),
  ]);
  return socketOf(await Deno.connectTls({ hostname, port, caCerts: [ca], cert, key }));
}

export function canHalfClose({ transport }: Address): boolean {
  return transport !== "pipe";
}

export function describeAddress(address: Address): string {
  if (address.transport === "pipe") return `npipe://${address.path.replaceAll("\\", "/")}`;
  return address.transport === "unix" ? `unix://${address.path}` : `tcp://${address.hostname}:${address.port}`;
}
