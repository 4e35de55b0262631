// HTTP/1.1 with one connection per request. fetch can neither upgrade a connection nor half-close it, and commands
// need both, so one small client serves every call.
import { type ByteReader, concat, writeAll } from "../base/byte_stream.ts";
import { encode } from "../base/text.ts";
import { MIB } from "../base/units.ts";
import type { Socket } from "../base/platform/socket.ts";

export interface HttpRequest {
  readonly method: string;
  readonly target: string;
  readonly headers: Readonly<Record<string, string>>;
  readonly body?: Uint8Array | AsyncIterable<Uint8Array>;
}

export interface HttpHead {
  readonly status: number;
  /** Names are in lower case. */
  readonly headers: ReadonlyMap<string, string>;
}

const CRLF = encode("\r\n");

export async function writeRequest(socket: Socket, { method, target, headers, body }: HttpRequest): Promise<void> {
  const whole = body === undefined ? new Uint8Array() : body instanceof Uint8Array ? body : undefined;
  const framing = whole ? { "Content-Length": String(whole.length) } : { "Transfer-Encoding": "chunked" };
  const lines = Object.entries({ Host: "docker", ...framing, ...headers }).map(([name, text]) =>
    `${name}: ${text}\r\n`
  );
  const head = encode(`${method} ${target} HTTP/1.1\r\n${lines.join("")}\r\n`);
  await writeAll(socket, whole ? concat([head, whole]) : head);
  if (body === undefined || body instanceof Uint8Array) return;
  for await (const chunk of body) {
    if (chunk.length > 0) await writeAll(socket, concat([encode(chunk.length.toString(16)), CRLF, chunk, CRLF]));
  }
  await writeAll(socket, encode("0\r\n\r\n"));
}

export async function readHead(reader: ByteReader): Promise<HttpHead> {
  const status = /^HTTP\/1\.[01] (\d{3})/.exec(await requiredLine(reader))?.[1];
  if (!status) throw new Error("the answer is not HTTP");
  return { status: Number(status), headers: await readHeaders(reader) };
}

/** What Docker itself accepts. */
const LARGEST_HEAD_BYTES = MIB;
const MOST_HEADERS = 1000;

/** The other side does not speak HTTP, or exceeds a limit. `status` is the answer that a request would get. */
export class MalformedHttp extends Error {
  constructor(readonly status: number, message: string) {
    super(message);
  }
}

/** Names are in lower case. The values of a repeated one are joined by line feeds. */
export async function readHeaders(reader: ByteReader): Promise<Map<string, string>> {
  const headers = new Map<string, string>();
  for (let count = 0, left = LARGEST_HEAD_BYTES;; count++) {
    const line = await reader.line(left);
    if (line === "") return headers;
    if (line === null && (await reader.peek()).length === 0) throw cutShort();
    if (line === null || count === MOST_HEADERS) {
      throw new MalformedHttp(431, `the headers are over the limit of 1 MiB or ${MOST_HEADERS} lines`);
    }
    left -= line.length;
    const colon = line.indexOf(":");
    const name = line.slice(0, colon).toLowerCase();
    const value = line.slice(colon + 1).trim();
    headers.set(name, headers.has(name) ? `${headers.get(name)}\n${value}` : value);
  }
}

/** Each chunk is valid only until the next. A body cut short throws: half a list must never pass for a whole one. */
export async function* readBody(reader: ByteReader, { status, headers }: HttpHead): AsyncGenerator<Uint8Array> {
  if (status === 204 || status === 304) return;
  const length = headers.get("content-length");
  const encoding = headers.get("transfer-encoding")?.toLowerCase();
  if (encoding !== undefined && encoding !== "chunked") throw new MalformedHttp(400, "unknown Transfer-Encoding");
  if (length !== undefined && !/^\d+$/.test(length)) throw new MalformedHttp(400, "Content-Length is not a length");
  if (encoding === undefined) {
    if (length !== undefined) return yield* counted(reader, Number(length));
    for (let chunk = await reader.some(); chunk; chunk = await reader.some()) yield chunk;
    return;
  }
  for (;;) {
    const size = parseInt(await requiredLine(reader), 16);
    if (size === 0) return;
    if (!(size > 0)) throw new MalformedHttp(400, "a chunk has no size");
    yield* counted(reader, size);
    await requiredLine(reader);
  }
}

async function* counted(reader: ByteReader, size: number): AsyncGenerator<Uint8Array> {
  for (let left = size; left > 0;) {
    const chunk = await reader.some(left);
    if (chunk === null) throw cutShort();
    left -= chunk.length;
    yield chunk;
  }
}

async function requiredLine(reader: ByteReader): Promise<string> {
  const line = await reader.line();
  if (line === null) throw cutShort();
  return line;
}

function cutShort(): Error {
  return new Error("the connection closed before the answer was complete");
}
