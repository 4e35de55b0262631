// Host ports for a worktree's containers.
import { createSocket } from "node:dgram";

export interface HostPort {
  /** Empty for every address. */
  readonly address: string;
  readonly port: number;
  readonly protocol: string;
}

/** Below the ports that Linux and macOS give to outgoing connections. */
const FIRST_PORT = 20_000;
const PORT_COUNT = 12_000;
/** The step shares no factor with the number of ports, so stepping reaches every port. */
const STEP = 1009;

export function portText({ address, port, protocol }: HostPort): string {
  return `${address ? `${address}:` : ""}${port}/${protocol}`;
}

export function parsePort(text: string): HostPort {
  const [, address = "", port, protocol = "tcp"] = /^(?:(.*):)?(\d+)(?:\/(\w+))?$/.exec(text) ?? [];
  return { address, port: Number(port), protocol };
}

export function overlap(a: HostPort, b: HostPort): boolean {
  const isAny = ({ address }: HostPort): boolean => ["", "0.0.0.0", "::"].includes(address);
  return a.port === b.port && a.protocol === b.protocol && (isAny(a) || isAny(b) || a.address === b.address);
}

/**
 * The ports to try, best first. They are computed from the worktree's suffix and the original port. So a worktree gets
 * the same ports again if the registry is lost, and neighbouring ports normally stay neighbours.
 */
export function* candidatePorts(original: number, suffix: string, remembered?: number): Generator<number> {
  if (remembered !== undefined && remembered !== original) yield remembered;
  for (let step = 0; step < PORT_COUNT; step++) {
    const port = FIRST_PORT + (parseInt(suffix, 16) + original + step * STEP) % PORT_COUNT;
    if (port !== original) yield port;
  }
}

/** Whether binding the port fails with "address in use". Any other failure, as for a low port, is left to the engine. */
export async function isBound({ address, port, protocol }: HostPort): Promise<boolean> {
  if (protocol === "udp") {
    const socket = createSocket(address.includes(":") ? "udp6" : "udp4");
    return await new Promise<boolean>((resolve) => {
      socket.once("error", (error: Error & { code?: string }) => resolve(error.code === "EADDRINUSE"));
      socket.bind(port, address || undefined, () => resolve(false));
    }).finally(() => new Promise<void>((closed) => socket.close(closed)));
  }
  // On macOS a listener on every address does not clash with one on loopback, which would then get the connections.
  return (address ? [address] : ["0.0.0.0", "127.0.0.1", "::1"]).some((hostname) => {
    try {
      Deno.listen({ hostname, port }).close();
      return false;
    } catch (error) {
      return error instanceof Deno.errors.AddrInUse;
    }
  });
}
