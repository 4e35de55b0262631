// Frames between the CLI and the daemon: a type byte, a 32-bit length, and a JSON message or raw bytes.
import { Batch, ByteReader, writeAll } from "../../base/byte_stream.ts";
import { decode, encode } from "../../base/text.ts";
import type { Socket } from "../../base/platform/socket.ts";

const TYPES = ["message", "stdin", "stdout", "stderr"] as const;
export type Stream = Exclude<typeof TYPES[number], "message">;

export type Frame =
  | { readonly type: "message"; readonly message: unknown }
  /** `bytes` is valid only until the next frame is received. */
  | { readonly type: Stream; readonly bytes: Uint8Array };

const HEADER_BYTES = 5;
/** Above any argument list and environment that a kernel allows, and any report on ten thousand objects. */
const LARGEST_MESSAGE_BYTES = 16 * 1024 * 1024;

export class Channel<Outgoing> implements Disposable {
  readonly #socket: Socket;
  readonly #reader: ByteReader;
  readonly #frame = new Batch();
  #written: Promise<void> = Promise.resolve();
  #backlog = 0;
  #stream: Stream = "stdout";
  #leftInFrame = 0;

  constructor(socket: Socket) {
    this.#socket = socket;
    this.#reader = new ByteReader(socket);
  }

  /** Bytes that were sent and not yet taken by the other side. */
  get backlog(): number {
    return this.#backlog;
  }

  /** Resolves once written. A peer that has gone shows in `receive`, not here. */
  send(message: Outgoing): Promise<void> {
    return this.#write("message", encode(JSON.stringify(message)));
  }

  /** `bytes` must stay as they are until this resolves, which is what holds a fast writer back. */
  sendBytes(stream: Stream, bytes: Uint8Array): Promise<void> {
    return this.#write(stream, bytes);
  }

  /** Null once the peer has gone or has sent nonsense. Raw bytes may arrive in smaller parts than they were sent. */
  async receive(largestMessage: number = LARGEST_MESSAGE_BYTES): Promise<Frame | null> {
    try {
      while (this.#leftInFrame === 0) {
        const header = await this.#reader.exactly(HEADER_BYTES);
        const type = header && TYPES[header[0] ?? -1];
        if (!header || !type) return null;
        const length = new DataView(header.buffer).getUint32(1);
        if (type === "message") {
          const body = length <= largestMessage ? await this.#reader.exactly(length) : null;
          return body && { type, message: JSON.parse(decode(body)) };
        }
        [this.#stream, this.#leftInFrame] = [type, length];
      }
      const bytes = await this.#reader.some(this.#leftInFrame);
      this.#leftInFrame -= bytes?.length ?? 0;
      return bytes && { type: this.#stream, bytes };
    } catch {
      return null;
    }
  }

  [Symbol.dispose](): void {
    this.#socket.close();
  }

  #write(type: typeof TYPES[number], payload: Uint8Array): Promise<void> {
    this.#backlog += payload.length;
    return this.#written = this.#written
      .then(() => writeAll(this.#socket, this.#framed(type, payload)))
      .catch(() => {})
      .finally(() => this.#backlog -= payload.length);
  }

  /** Valid until the next. Copying is cheaper than a write of the header alone, which would wake the reader twice. */
  #framed(type: typeof TYPES[number], payload: Uint8Array): Uint8Array {
    const header = new Uint8Array(HEADER_BYTES);
    header[0] = TYPES.indexOf(type);
    new DataView(header.buffer).setUint32(1, payload.length);
    this.#frame.add(header);
    this.#frame.add(payload);
    return this.#frame.take();
  }
}
