// Splits one direction of an HTTP/2 connection into frames, and makes the few frames with which the door answers a call.
import { Buffer } from "node:buffer";
import hpack from "hpack.js";
import { concat } from "../../base/byte_stream.ts";
import { MIB } from "../../base/units.ts";
import { framed } from "../../engine/buildkit/wire.ts";

export interface Frame {
  /** As it came. */
  readonly bytes: Uint8Array;
  /** 0 for what belongs to no call. */
  readonly stream: number;
  /** Of the call that it opens. */
  readonly path?: string;
  readonly data?: Uint8Array;
  readonly ends?: boolean;
}

interface Header {
  readonly name: string;
  readonly value: string;
}

/** The parts of hpack.js that are used here. It has no types of its own. */
interface Codec {
  write(input: Buffer | readonly (Header & { neverIndex: true })[]): void;
  execute(): void;
  read(): (Header & Buffer) | null;
}

const FRAME_HEADER_BYTES = 9;
const MESSAGE_HEADER_BYTES = 5;
const LARGEST_MESSAGE_BYTES = 16 * MIB;
const DATA = 0;
const HEADERS = 1;
const RST_STREAM = 3;
const CONTINUATION = 9;
const END_STREAM = 1;
const END_HEADERS = 4;
const PADDED = 8;
const PRIORITY = 32;
const PRIORITY_BYTES = 5;
const CANCEL = 8;
const HEADER_TABLE = { table: { size: 4096 } };

function uint32(bytes: Uint8Array, offset: number): number {
  return new DataView(bytes.buffer, bytes.byteOffset).getUint32(offset);
}

export class FrameReader {
  readonly #headers: Codec | undefined;
  #unread: Uint8Array = new Uint8Array();
  /** Nothing may come between the frames of one block of headers, so they are given as one. */
  #block: { frames: Uint8Array[]; fragments: Uint8Array[]; ends: boolean } | undefined;
  #opened = false;
  #lost = false;

  /** Frames begin after the first match of `opening`. */
  constructor(private readonly opening: RegExp, from: "client" | "engine") {
    this.#headers = from === "client" ? hpack.decompressor.create(HEADER_TABLE) as unknown as Codec : undefined;
  }

  /** Once it meets what it cannot follow, or at the end, all bytes are given as they are. */
  read(chunk: Uint8Array | null): Frame[] {
    this.#unread = concat([this.#unread, chunk ?? new Uint8Array()]);
    const frames: Frame[] = [];
    try {
      if (!this.#lost) { for (const frame of this.#frames()) frames.push(frame); }
    } catch {
      this.#lost = true;
    }
    if (chunk && !this.#lost) return frames;
    const rest = concat([...this.#block?.frames ?? [], this.#take(this.#unread.length)]);
    this.#block = undefined;
    return [...frames, { stream: 0, bytes: rest }];
  }

  #take(count: number): Uint8Array {
    const taken = this.#unread.subarray(0, count);
    this.#unread = this.#unread.subarray(count);
    return taken;
  }

  *#frames(): Generator<Frame> {
    if (!this.#opened) {
      const text = new TextDecoder("latin1").decode(this.#unread);
      const match = this.opening.exec(text);
      if (!match && text.split("\r\n\r\n").length > (this.#headers ? 2 : 1)) throw new Error("it is not HTTP/2");
      if (!match) return;
      this.#opened = true;
      yield { stream: 0, bytes: this.#take(match.index + match[0].length) };
    }
    while (this.#unread.length >= FRAME_HEADER_BYTES) {
      const length = FRAME_HEADER_BYTES + (uint32(this.#unread, 0) >>> 8);
      if (this.#unread.length < length) return;
      const bytes = this.#take(length);
      const type = bytes[3];
      const flags = bytes[4] ?? 0;
      const stream = uint32(bytes, 5) & 0x7fffffff;
      const whole = bytes.subarray(FRAME_HEADER_BYTES);
      const payload = flags & PADDED ? whole.subarray(1, whole.length - (whole[0] ?? 0)) : whole;
      const ends = Boolean(flags & END_STREAM);
      if (type === DATA) yield { bytes, stream, ends, data: payload };
      else if (type !== HEADERS && type !== CONTINUATION) yield { bytes, stream, ends: type === RST_STREAM };
      else {
        const block = this.#block ??= { frames: [], fragments: [], ends };
        block.frames.push(bytes);
        block.fragments.push(payload.subarray(flags & PRIORITY ? PRIORITY_BYTES : 0));
        if (!(flags & END_HEADERS)) continue;
        const path = this.#pathIn(concat(block.fragments));
        this.#block = undefined;
        yield { bytes: concat(block.frames), stream, path, ends: block.ends };
      }
    }
  }

  #pathIn(block: Uint8Array): string | undefined {
    this.#headers?.write(Buffer.from(block));
    this.#headers?.execute();
    let path: string | undefined;
    for (let header = this.#headers?.read(); header; header = this.#headers?.read()) {
      if (header.name === ":path") path = header.value;
    }
    return path;
  }
}

/** Gathers the gRPC messages of one direction of one call. A compressed or very large one is left out. */
export class MessageReader {
  #unread: Uint8Array = new Uint8Array();

  read(data: Uint8Array): Uint8Array[] {
    const messages: Uint8Array[] = [];
    if (this.#unread.length > LARGEST_MESSAGE_BYTES) return messages;
    this.#unread = concat([this.#unread, data]);
    while (this.#unread.length >= MESSAGE_HEADER_BYTES) {
      const end = MESSAGE_HEADER_BYTES + uint32(this.#unread, 1);
      if (this.#unread.length < end) break;
      if (this.#unread[0] === 0) messages.push(this.#unread.subarray(MESSAGE_HEADER_BYTES, end));
      this.#unread = this.#unread.subarray(end);
    }
    return messages;
  }
}

function frame(type: number, flags: number, stream: number, payload: Uint8Array): Uint8Array {
  const header = new DataView(new ArrayBuffer(FRAME_HEADER_BYTES));
  header.setUint32(0, payload.length << 8 | type);
  header.setUint8(4, flags);
  header.setUint32(5, stream);
  return concat([new Uint8Array(header.buffer), payload]);
}

/** Encodes header frames that leave the client's header table as the engine believes it to be. */
function headers(stream: number, flags: number, fields: Readonly<Record<string, string>>): Uint8Array {
  const codec = hpack.compressor.create(HEADER_TABLE) as unknown as Codec;
  codec.write(Object.entries(fields).map(([name, value]) => ({ name, value, neverIndex: true })));
  return frame(HEADERS, END_HEADERS | flags, stream, codec.read() ?? new Uint8Array());
}

const GRPC_HEAD = { ":status": "200", "content-type": "application/grpc" };
const RESOURCE_EXHAUSTED = "8";

const SMALLEST_FRAME_LIMIT = 16_384;

export function dataFrames(stream: number, data: Uint8Array, ends: boolean): Uint8Array {
  const count = Math.ceil(data.length / SMALLEST_FRAME_LIMIT);
  return concat(Array.from({ length: count }, (_, n) => {
    const part = data.subarray(n * SMALLEST_FRAME_LIMIT, (n + 1) * SMALLEST_FRAME_LIMIT);
    return frame(DATA, ends && n === count - 1 ? END_STREAM : 0, stream, part);
  }));
}

export function cancellation(stream: number): Uint8Array {
  return frame(RST_STREAM, 0, stream, Uint8Array.of(0, 0, 0, CANCEL));
}

export function grpcAnswer(stream: number, messages: readonly Uint8Array[]): Uint8Array {
  const data = messages.map((message) => frame(DATA, 0, stream, framed(message)));
  return concat([headers(stream, 0, GRPC_HEAD), ...data, headers(stream, END_STREAM, { "grpc-status": "0" })]);
}

/** Encodes a failure that ends a gRPC call, whether or not its answer has begun. */
export function grpcFailure(stream: number, text: string): Uint8Array {
  const status = { "grpc-status": RESOURCE_EXHAUSTED, "grpc-message": encodeURIComponent(text) };
  return headers(stream, END_STREAM, { ...GRPC_HEAD, ...status });
}

export function httpRefusal(stream: number): Uint8Array {
  return headers(stream, END_STREAM, { ":status": "501" });
}
