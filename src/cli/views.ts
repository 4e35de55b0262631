import { processProbe } from "../base/platform/process.ts";
import { readEndpoint } from "../daemon/protocol/endpoint.ts";
import { Reader } from "../daemon/views/reader.ts";
import type { Call } from "./call.ts";

/** Opens the read model in this process, so that looking needs no daemon. A running daemon's policy is respected. */
export async function openReader(call: Call): Promise<Reader> {
  const endpoint = readEndpoint(call.paths);
  const isAlive = endpoint && (await processProbe(call.host)(endpoint.pid)).state !== "gone";
  return new Reader(call, isAlive ? endpoint.policy : undefined);
}
