// One request on its way from a client to the engine. Each has a connection of its own on both sides, so whatever
// follows the head can be copied blindly: a body, an endless answer, or an upgraded stream.
import { unescape } from "node:querystring";
import { Batch, ByteReader, concat, writeAll } from "../base/byte_stream.ts";
import { SECOND } from "../base/clock.ts";
import { BosnError, type Failure } from "../base/errors.ts";
import { decode, encode } from "../base/text.ts";
import { MIB } from "../base/units.ts";
import { waitAtMost } from "../base/wait_at_most.ts";
import { MalformedHttp, readBody, readHead, readHeaders } from "../engine/http.ts";
import { type Address, connect, type Socket } from "../base/platform/socket.ts";

/** An answer that was read whole. */
export interface Answer {
  readonly status: number;
  readonly headers: ReadonlyMap<string, string>;
  readonly body: Uint8Array;
}

/** Gives what to pass on in place of each chunk, and at the end, for null, what is left. */
export type Filter = (chunk: Uint8Array | null) => Promise<Uint8Array>;

/** Linux passes a program 2 MiB of arguments and variables at most, so no create that could start is larger. */
const LARGEST_REQUEST_BYTES = 4 * MIB;
const LARGEST_ANSWER_BYTES = 32 * MIB;
const LONGEST_LINE_BYTES = MIB;
const GONE_POLL_MS = 50;
const DRAIN_MS = 2 * SECOND;
const FRAMING = ["content-length", "transfer-encoding", "expect"];
const CRLF = encode("\r\n");

export function jsonAnswer(status: number, value: unknown): Answer {
  const headers = new Map([["content-type", "application/json"]]);
  return { status, headers, body: encode(`${JSON.stringify(value)}\n`) };
}

export function failureText({ code, message, next }: Failure): string {
  return `bosn: [${code}] ${message} ${next}`;
}

export class Exchange implements Disposable {
  /** Decoded, and without the version. */
  path: string;
  /** As the client sent it, before any `redirect`. */
  readonly originalPath: string;
  readonly query: URLSearchParams;
  /** The N of API version 1.N, if the client named one. */
  readonly minor: number | undefined;
  readonly #client: Socket;
  readonly #reader: ByteReader;
  #target: string;
  readonly #headers: ReadonlyMap<string, string>;
  /** Writes to the client go out one after the other. */
  #sent: Promise<void> = Promise.resolve();
  #failure: BosnError | undefined;
  /** The head could not be read. */
  malformed: MalformedHttp | undefined;
  #engine: Socket | undefined;
  #probe: ReturnType<typeof setInterval> | undefined;
  /** For what is not HTTP/1, the bytes that were read to tell. */
  #opening: Uint8Array | undefined;
  #text: Promise<string> | undefined;
  #answered = false;
  #closed = false;

  private constructor(
    client: Socket,
    reader: ByteReader,
    readonly method: string,
    target: string,
    headers: Map<string, string>,
  ) {
    const url = URL.parse(target.startsWith("/") ? `http://docker${target}` : target);
    const [, minor, path = ""] = /^(?:\/v\d+\.?(\d+)?[\d.]*(?=\/))?(.*)$/s.exec(unescape(url?.pathname ?? "")) ?? [];
    [this.path, this.query, this.minor] = [
      path,
      url?.searchParams ?? new URLSearchParams(),
      minor ? Number(minor) : undefined,
    ];
    this.originalPath = path;
    // The engine must read no second request from this connection, since the door would not see it.
    // It is two headers, because Podman upgrades only if the first says nothing else.
    headers.set("connection", headers.has("upgrade") ? "Upgrade\nclose" : "close");
    [this.#client, this.#reader, this.#target, this.#headers] = [client, reader, target, headers];
  }

  /** What is not an HTTP/1 request has no path and can only be spliced. HTTP/2 has the method `PRI`. */
  static async begin(client: Socket): Promise<Exchange> {
    const reader = new ByteReader(client);
    const [first] = await reader.peek();
    if (first === undefined) throw new Error("the client sent nothing");
    const line = /[A-Z]/.test(String.fromCharCode(first)) ? await firstLine(reader) : new Uint8Array();
    const [, method = "", target = "", major] = /^([A-Z]+) (\S+) HTTP\/(\d)\.\d\r?\n$/.exec(decode(line)) ?? [];
    if (major === "1") {
      const headers = await readHeaders(reader).catch((error) =>
        error instanceof MalformedHttp ? error : Promise.reject(error)
      );
      if (headers instanceof Map) return new Exchange(client, reader, method, target, headers);
      return Object.assign(new Exchange(client, reader, method, target, new Map()), { malformed: headers });
    }
    const unknown = new Exchange(client, reader, method, "", new Map());
    unknown.#opening = line;
    return unknown;
  }

  /** Sends it to another path, or with the parameters that `query` has now. */
  redirect(path: string = this.path): void {
    this.path = path;
    const version = this.minor === undefined ? "" : `/v1.${this.minor}`;
    this.#target = `${version}${path.split("/").map(encodeURIComponent).join("/")}?${this.query}`;
  }

  get isFromCompose(): boolean {
    return /compose/i.test(this.userAgent);
  }

  /** A yes-or-no parameter, read as the engine reads it. */
  isSet(parameter: string): boolean {
    return !["", "0", "no", "false", "none"].includes(this.query.get(parameter)?.trim().toLowerCase() ?? "");
  }

  get userAgent(): string {
    return this.#headers.get("user-agent") ?? "";
  }

  /** Copies both ways until the engine has no more to say. */
  async splice(address: Address, filters: { up?: Filter; down?: Filter } = {}): Promise<void> {
    const engine = await this.#open(address, this.#headers);
    void this.#upload(engine, filters.up);
    this.#answered = true;
    const { down } = filters;
    await copy(new ByteReader(engine), (bytes) => down ? this.send(bytes) : writeAll(this.#client, bytes), down);
    await this.#client.closeWrite();
  }

  /** Adds bytes of our own to what `splice` passes down through a filter. */
  send(bytes: Uint8Array): Promise<void> {
    return this.#sent = this.#sent.then(() => writeAll(this.#client, bytes));
  }

  /** Hangs up on the engine, which cancels a build or a pull. `follow` tells the client the reason. */
  cancel(reason?: BosnError): void {
    this.#failure = reason;
    this.#engine?.close();
  }

  /** Relays an answer of JSON lines. The client sees its end only after `ended`, which is called however it ends. */
  async follow(address: Address, onLine: (line: string) => void, ended: () => Promise<void>): Promise<void> {
    try {
      const engine = await this.#open(address, this.#headers);
      void this.#upload(engine);
      const reader = new ByteReader(engine);
      let head = await readHead(reader);
      for (; head.status === 100; head = await readHead(reader)) await this.#sendHead(100, new Map());
      // Some clients take any chunked answer for a stream of progress, and would miss the error.
      if (head.status >= 400) {
        return await this.answer({ ...head, body: await whole(readBody(reader, head), LARGEST_ANSWER_BYTES) });
      }
      this.#answered = true;
      await this.#sendHead(head.status, reframed(head.headers, "transfer-encoding", "chunked"));
      const decoder = new TextDecoder();
      let unfinished = "";
      for await (const chunk of readBody(reader, head)) {
        const lines = (unfinished + decoder.decode(chunk, { stream: true })).split("\n");
        unfinished = lines.pop() ?? "";
        lines.forEach(onLine);
        await writeAll(this.#client, chunked(chunk));
      }
    } catch (error) {
      if (!this.#failure || !this.#answered) throw this.#failure ?? error;
      const message = failureText(this.#failure);
      await writeAll(
        this.#client,
        chunked(encode(`${JSON.stringify({ errorDetail: { message }, error: message })}\r\n`)),
      );
    } finally {
      await ended();
    }
    await writeAll(this.#client, encode("0\r\n\r\n"));
  }

  /** The request's body. It is read once, however often it is asked for. */
  text(): Promise<string> {
    return this.#text ??= this.#readText();
  }

  /** Passes the request on as it came. Returns false if the engine has had it already. */
  async passOn(address: Address): Promise<boolean> {
    if (this.#engine) return false;
    await (this.#text ? this.answer(await this.ask(address, await this.#text)) : this.splice(address));
    return true;
  }

  async #readText(): Promise<string> {
    const headers = this.#headers;
    if (!headers.has("content-length") && !headers.has("transfer-encoding")) return "";
    if (Number(headers.get("content-length")) > LARGEST_REQUEST_BYTES) throw tooLarge(LARGEST_REQUEST_BYTES);
    if (headers.has("expect")) await this.#sendHead(100, new Map());
    return decode(await whole(readBody(this.#reader, { status: 0, headers }), LARGEST_REQUEST_BYTES));
  }

  /** Sends the request with this body in place of its own, and keeps the answer from the client for now. */
  async ask(address: Address, text: string, limit: number = LARGEST_ANSWER_BYTES): Promise<Answer> {
    const body = encode(text);
    const engine = await this.#open(address, reframed(this.#headers, "content-length", String(body.length)));
    await writeAll(engine, body);
    const reader = new ByteReader(engine);
    const head = await readHead(reader);
    return { ...head, body: await whole(readBody(reader, head), limit) };
  }

  /** Aborts soon after the client has hung up. Call it only once the request has been read. */
  clientGone(): AbortSignal {
    const gone = new AbortController();
    const reason = new BosnError("run.interrupted", "The client went away.", "Run the command again.");
    clearInterval(this.#probe);
    this.#probe = setInterval(() => this.#client.write(new Uint8Array()).catch(() => gone.abort(reason)), GONE_POLL_MS);
    return gone.signal;
  }

  /** Does nothing once an answer has begun. */
  async answer({ status, headers, body }: Answer): Promise<void> {
    if (this.#answered) return;
    this.#answered = true;
    await this.#sendHead(status, reframed(headers, "content-length", String(body.length)).set("connection", "close"));
    await writeAll(this.#client, body);
  }

  /** Discards what the client is still sending, or it would fail on writing and never read the refusal. */
  async drain(): Promise<void> {
    await this.#client.closeWrite();
    await waitAtMost(copy(this.#reader, () => Promise.resolve()).catch(() => {}), DRAIN_MS);
  }

  [Symbol.dispose](): void {
    this.#closed = true;
    clearInterval(this.#probe);
    this.#engine?.close();
    this.#client.close();
  }

  async #open(address: Address, headers: ReadonlyMap<string, string>): Promise<Socket> {
    this.#engine?.close();
    const engine = this.#engine = await connect(address);
    await writeAll(engine, this.#opening ?? headOf(`${this.method} ${this.#target} HTTP/1.1`, headers));
    return engine;
  }

  #sendHead(status: number, headers: ReadonlyMap<string, string>): Promise<void> {
    return writeAll(this.#client, headOf(`HTTP/1.1 ${status} ${status < 400 ? "OK" : "Error"}`, headers));
  }

  async #upload(engine: Socket, filter?: Filter): Promise<void> {
    // The engine may answer without reading it all, and that answer must still get through.
    await copy(this.#reader, (bytes) => writeAll(engine, bytes), filter).catch(() => {});
    await engine.closeWrite().catch(() => {});
    if (this.#closed) return;
    // A client that has gone reads like one that has only ended its input. An empty write tells them apart.
    this.#probe = setInterval(() => this.#client.write(new Uint8Array()).catch(() => engine.close()), SECOND);
  }
}

/** With its ending, if it has one within the limit. */
async function firstLine(reader: ByteReader): Promise<Uint8Array> {
  const line = new Batch();
  for (let waiting = await reader.peek(); waiting.length > 0; waiting = await reader.peek()) {
    const end = waiting.indexOf(CRLF[1] ?? 0) + 1;
    line.add(await reader.some(end || waiting.length) ?? new Uint8Array());
    if (end > 0 || line.length > LONGEST_LINE_BYTES) break;
  }
  return line.take();
}

async function copy(from: ByteReader, write: (bytes: Uint8Array) => Promise<void>, filter?: Filter): Promise<void> {
  for (let chunk = await from.some(); chunk; chunk = await from.some()) {
    await write(filter ? await filter(chunk) : chunk);
  }
  if (filter) await write(await filter(null));
}

function chunked(bytes: Uint8Array): Uint8Array {
  return concat([encode(bytes.length.toString(16)), CRLF, bytes, CRLF]);
}

function tooLarge(limit: number): MalformedHttp {
  return new MalformedHttp(413, `the body is over the limit of ${limit / MIB} MiB`);
}

async function whole(chunks: AsyncIterable<Uint8Array>, limit: number): Promise<Uint8Array> {
  const body = new Batch();
  for await (const chunk of chunks) {
    if (body.length + chunk.length > limit) throw tooLarge(limit);
    body.add(chunk);
  }
  return body.take();
}

function reframed(headers: ReadonlyMap<string, string>, name: string, value: string): Map<string, string> {
  return new Map([...headers].filter(([one]) => !FRAMING.includes(one))).set(name, value);
}

function headOf(firstLine: string, headers: ReadonlyMap<string, string>): Uint8Array {
  // A BuildKit session lists its methods in a repeated header, and the engine would not split a joined one.
  const lines = [...headers].flatMap(([name, values]) => values.split("\n").map((value) => `${name}: ${value}\r\n`));
  return encode(`${firstLine}\r\n${lines.join("")}\r\n`);
}
