// How the door talks to the router. Each connection has one request and one answer, as lines of JSON. A router may be
// of an earlier release than the daemon, so fields can be added here and none can change.
import * as v from "valibot";
import { within } from "../../base/abort.ts";
import { ByteReader, writeAll } from "../../base/byte_stream.ts";
import { SECOND } from "../../base/clock.ts";
import { BosnError } from "../../base/errors.ts";
import type { Host } from "../../base/platform/host.ts";
import { connect, type Socket } from "../../base/platform/socket.ts";
import type { StatePaths } from "../../base/platform/state_paths.ts";
import { encode } from "../../base/text.ts";
import { VERSION } from "../../base/version.ts";
import { DoorSockets } from "../sockets.ts";
import { type Order, writeOrder } from "./files.ts";
import { startRouter } from "./start.ts";

/** `starting` is a container whose ports the router is to hold for as long as the connection stays open. */
export const REQUEST = v.object({ version: v.string(), starting: v.optional(v.string()) });

const ANSWER = v.object({
  /** A port of that container which the router cannot hold. */
  taken: v.optional(v.number()),
});
export type RouterAnswer = Readonly<v.InferOutput<typeof ANSWER>>;

const ATTEMPTS = 4;
const ANSWERS_WITHIN_MS = 20 * SECOND;

export async function readMessage<T>(reader: ByteReader, schema: v.GenericSchema<unknown, T>): Promise<T> {
  return v.parse(v.pipe(v.string(), v.parseJson(), schema), await reader.line());
}

export function writeMessage(socket: Socket, message: object): Promise<void> {
  return writeAll(socket, encode(`${JSON.stringify(message)}\n`));
}

export class RouterControl {
  constructor(private readonly paths: StatePaths, private readonly host: Host) {}

  /** Starts the router if need be, and has it look at the engine. Dispose of the answer once `starting` has started. */
  async ask(order: Order, starting?: string): Promise<RouterAnswer & Disposable> {
    const { paths, host } = this;
    const path = new DoorSockets(paths, host).routerPath;
    const unreachable = (): BosnError =>
      new BosnError("port.unrouted", "bosn's port router does not answer.", `Try again, or read ${paths.log}.`);
    // The router may be exiting just now, because it saw no container or because it is of another release.
    for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
      writeOrder(paths, order);
      const socket = await connect({ transport: "unix", path }).catch(() => undefined);
      try {
        if (!socket) throw unreachable();
        await writeMessage(socket, { version: VERSION, starting });
        const answer = await within(ANSWERS_WITHIN_MS, readMessage(new ByteReader(socket), ANSWER), unreachable);
        return { ...answer, [Symbol.dispose]: () => socket.close() };
      } catch {
        socket?.close();
        writeOrder(paths, order);
        await startRouter(paths, host).catch(() => {});
      }
    }
    throw unreachable();
  }
}
