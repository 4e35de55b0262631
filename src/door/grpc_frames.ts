// Reads the gRPC messages out of one direction of an HTTP/2 connection, without taking part in it.
import { concat } from "../base/byte_stream.ts";
import { MIB } from "../base/units.ts";

export interface StreamEvent {
  readonly stream: number;
  /** Absent at the stream's end. */
  readonly message?: Uint8Array;
}

const FRAME_HEADER_BYTES = 9;
const MESSAGE_HEADER_BYTES = 5;
const LARGEST_MESSAGE_BYTES = 16 * MIB;
const [DATA, HEADERS, RST_STREAM] = [0, 1, 3];
const [END_STREAM, PADDED] = [1, 8];

function uint32(bytes: Uint8Array, offset: number): number {
  return new DataView(bytes.buffer, bytes.byteOffset).getUint32(offset);
}

export class GrpcReader {
  readonly #opening: string;
  readonly #partial = new Map<number, Uint8Array>();
  #unread: Uint8Array = new Uint8Array();
  #opened = false;

  /** Frames begin after the first `opening`. */
  constructor(opening: string) {
    this.#opening = opening;
  }

  /** Throws on what it cannot follow. */
  read(chunk: Uint8Array): StreamEvent[] {
    this.#unread = concat([this.#unread, chunk]);
    if (this.#unread.length > LARGEST_MESSAGE_BYTES) throw new Error("the stream is not HTTP/2");
    if (!this.#opened) {
      const at = new TextDecoder("latin1").decode(this.#unread).indexOf(this.#opening);
      if (at < 0) return [];
      [this.#opened, this.#unread] = [true, this.#unread.subarray(at + this.#opening.length)];
    }
    const events: StreamEvent[] = [];
    while (this.#unread.length >= FRAME_HEADER_BYTES) {
      const frame = this.#unread;
      const end = FRAME_HEADER_BYTES + (uint32(frame, 0) >>> 8);
      if (frame.length < end) break;
      this.#unread = frame.subarray(end);
      const [type, flags = 0, stream] = [frame[3], frame[4], uint32(frame, 5) & 0x7fffffff];
      if (type === DATA) {
        const payload = frame.subarray(FRAME_HEADER_BYTES, end);
        const data = flags & PADDED ? payload.subarray(1, payload.length - (payload[0] ?? 0)) : payload;
        events.push(...this.#messages(stream, data));
      }
      if (type === RST_STREAM || ((type === DATA || type === HEADERS) && flags & END_STREAM)) {
        this.#partial.delete(stream);
        events.push({ stream });
      }
    }
    return events;
  }

  *#messages(stream: number, data: Uint8Array): Generator<StreamEvent> {
    let unread = concat([this.#partial.get(stream) ?? new Uint8Array(), data]);
    while (unread.length >= MESSAGE_HEADER_BYTES) {
      const end = MESSAGE_HEADER_BYTES + uint32(unread, 1);
      if (end > LARGEST_MESSAGE_BYTES) throw new Error("a message is too large");
      if (unread.length < end) break;
      const compressed = unread[0] !== 0;
      if (!compressed) yield { stream, message: unread.subarray(MESSAGE_HEADER_BYTES, end) };
      unread = unread.subarray(end);
    }
    if (unread.length > 0) this.#partial.set(stream, unread);
    else this.#partial.delete(stream);
  }
}
