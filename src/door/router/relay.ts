// Connects a caller to its service, and copies bytes between the two.
import { within } from "../../base/abort.ts";
import { writeAll } from "../../base/byte_stream.ts";
import { SECOND } from "../../base/clock.ts";
import { isOwnAddress } from "../../base/platform/ip_address.ts";
import { KIB } from "../../base/units.ts";
import type { EngineApi } from "../../engine/api.ts";
import { readSoleAddress } from "../../engine/networked.ts";
import type { Destination } from "./choose.ts";
import { PRIVATE_ADDRESS } from "../../compose/ports/routes_label.ts";

/** Each direction reads no more until this much has been written, so a slow reader costs no memory. */
const BUFFER_BYTES = 32 * KIB;
const SHORTCUT_WITHIN_MS = SECOND / 4;

export function dialPrivatePort({ privatePort }: Destination): Promise<Deno.TcpConn> {
  return Deno.connect({ hostname: PRIVATE_ADDRESS, port: privatePort });
}

/**
 * Dials the container's own address where this machine is the gateway of its network. That saves the hop through
 * Docker's proxy. The address is asked for each time, since the engine soon gives a free one to another container.
 */
async function dialContainer(api: EngineApi, { containerId, containerPort }: Destination): Promise<Deno.TcpConn> {
  const late = (): Error => new Error("the engine is slow");
  const found = await within(SHORTCUT_WITHIN_MS, readSoleAddress(api, containerId), late);
  if (!found || !isOwnAddress(found.gateway)) throw new Error("the container's network is not this machine's");
  const signal = AbortSignal.timeout(SHORTCUT_WITHIN_MS);
  return await Deno.connect({ hostname: found.address, port: containerPort, signal });
}

/** `localEngine` is absent if the engine is in a virtual machine. */
export function dial(destination: Destination, localEngine: EngineApi | undefined): Promise<Deno.TcpConn> {
  if (!localEngine) return dialPrivatePort(destination);
  return dialContainer(localEngine, destination).catch(() => dialPrivatePort(destination));
}

async function copy(from: Deno.TcpConn, to: Deno.TcpConn): Promise<void> {
  const buffer = new Uint8Array(BUFFER_BYTES);
  for (let count = await from.read(buffer); count !== null; count = await from.read(buffer)) {
    await writeAll(to, buffer.subarray(0, count));
  }
  await to.closeWrite();
}

/** Resolves when both sides have finished. Either side may end its output and go on reading. */
export async function relay(caller: Deno.TcpConn, service: Deno.TcpConn): Promise<void> {
  for (const connection of [caller, service]) connection.setNoDelay(true);
  // A service that stops reading may still have an answer on its way, so only the end of the answers ends the relay.
  const requests = copy(caller, service).catch(() => service.closeWrite()).catch(() => {});
  await copy(service, caller).then(() => requests, () => {});
}
