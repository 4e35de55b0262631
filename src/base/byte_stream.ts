// Buffered reading and writing of bytes.
import { decode } from "./text.ts";

export interface Source {
  read(into: Uint8Array): Promise<number | null>;
}

export interface Sink {
  write(bytes: Uint8Array): Promise<number>;
}

export function sourceOf(chunks: AsyncIterable<Uint8Array>): Source {
  const iterator = chunks[Symbol.asyncIterator]();
  let unread: Uint8Array = new Uint8Array();
  return {
    async read(into) {
      if (unread.length === 0) {
        const next = await iterator.next();
        if (next.done) return null;
        unread = next.value;
      }
      const part = unread.subarray(0, into.length);
      into.set(part);
      unread = unread.subarray(part.length);
      return part.length;
    },
  };
}

export async function writeAll(sink: Sink, bytes: Uint8Array): Promise<void> {
  for (let written = 0; written < bytes.length;) written += await sink.write(bytes.subarray(written));
}

export function concat(parts: readonly Uint8Array[]): Uint8Array {
  const whole = new Uint8Array(parts.reduce((sum, part) => sum + part.length, 0));
  let offset = 0;
  for (const part of parts) {
    whole.set(part, offset);
    offset += part.length;
  }
  return whole;
}

/** Joins bytes in a buffer that is reused. */
export class Batch {
  #buffer: Uint8Array = new Uint8Array();
  #length = 0;

  get length(): number {
    return this.#length;
  }

  add(bytes: Uint8Array): void {
    const length = this.#length + bytes.length;
    if (length > this.#buffer.length) this.#buffer = concat([this.#buffer, new Uint8Array(length)]);
    this.#buffer.set(bytes, this.#length);
    this.#length = length;
  }

  /** Empties it. The result is valid until the next `add`. */
  take(): Uint8Array {
    const whole = this.#buffer.subarray(0, this.#length);
    this.#length = 0;
    return whole;
  }
}

const FIRST_BUFFER_BYTES = 8 * 1024;
const BUFFER_BYTES = 256 * 1024;
const NEWLINE = 10;

/** Reads framed protocols through one reused buffer, so that relaying gigabytes allocates next to nothing. */
export class ByteReader {
  #buffer = new Uint8Array(FIRST_BUFFER_BYTES);
  #unread = this.#buffer.subarray(0, 0);

  constructor(private readonly source: Source) {}

  /** What has arrived and is not yet read. Reading no more than this leaves earlier results valid. */
  get waiting(): Uint8Array {
    return this.#unread;
  }

  /** Waits for something to arrive, and leaves it unread. Empty at the end. */
  async peek(): Promise<Uint8Array> {
    await this.#fill();
    return this.#unread;
  }

  /** Between 1 and `most` bytes, valid only until the next call; null at the end. */
  async some(most: number = BUFFER_BYTES): Promise<Uint8Array | null> {
    return await this.#fill() ? this.#take(most) : null;
  }

  /** A copy of the next `count` bytes; null if the source ends first. */
  async exactly(count: number): Promise<Uint8Array | null> {
    const whole = new Uint8Array(count);
    for (let filled = 0; filled < count;) {
      const part = await this.some(count - filled);
      if (part === null) return null;
      whole.set(part, filled);
      filled += part.length;
    }
    return whole;
  }

  /** The next line without its ending; null if the source ends first or the line outgrows the buffer. */
  async line(most: number = BUFFER_BYTES): Promise<string | null> {
    const parts: Uint8Array[] = [];
    for (let length = 0; length < most && await this.#fill();) {
      const end = this.#unread.indexOf(NEWLINE);
      const part = this.#take(end < 0 ? this.#unread.length : end + 1).slice();
      parts.push(part);
      if (end >= 0) return decode(concat(parts)).replace(/\r?\n$/, "");
      length += part.length;
    }
    return null;
  }

  async #fill(): Promise<boolean> {
    while (this.#unread.length === 0) {
      const count = await this.source.read(this.#buffer);
      if (count === null) return false;
      this.#unread = this.#buffer.subarray(0, count);
      // Most connections carry one small answer, so the buffer grows only when a read fills it.
      if (count === this.#buffer.length && count < BUFFER_BYTES) this.#buffer = new Uint8Array(2 * count);
    }
    return true;
  }

  #take(most: number): Uint8Array {
    const taken = this.#unread.subarray(0, most);
    this.#unread = this.#unread.subarray(taken.length);
    return taken;
  }
}
