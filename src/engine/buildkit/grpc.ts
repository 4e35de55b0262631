// gRPC, as client and as server, over a connection that the engine has upgraded to HTTP/2.
import { connect, createServer, type IncomingHttpHeaders, type ServerHttp2Stream } from "node:http2";
import { Duplex } from "node:stream";
import { concat, writeAll } from "../../base/byte_stream.ts";
import { attempt } from "../../base/errors.ts";
import type { OpenReply } from "../api.ts";
import { framed } from "./wire.ts";

export const UPGRADE_HEADERS: Readonly<Record<string, string>> = { Connection: "Upgrade", Upgrade: "h2c" };

const OK = "0";
const UNKNOWN = "2";
const UNIMPLEMENTED = "12";
const CONTENT_TYPE = "application/grpc";
const PREFIX_BYTES = 5;

/** The other side ended a call with an error status, as opposed to the connection failing. */
export class GrpcError extends Error {}

export interface GrpcClient extends Disposable {
  /** Sends one message and yields those that come back. */
  call(method: string, request: Uint8Array): AsyncGenerator<Uint8Array>;
}

export interface IncomingCall {
  readonly headers: IncomingHttpHeaders;
  readonly requests: AsyncIterable<Uint8Array>;
}

/** Yields the messages of the answer. If it throws, the call ends with an error status. */
export type GrpcMethod = (call: IncomingCall) => AsyncIterable<Uint8Array> | Iterable<Uint8Array>;

/** The parts of an upgraded connection that gRPC needs. */
interface Transport extends Disposable {
  readonly reader: Pick<OpenReply["reader"], "some">;
  readonly socket: Pick<OpenReply["socket"], "write">;
}

export function grpcClient(connection: Transport): GrpcClient {
  const transport = duplexOf(connection);
  const session = connect("http://docker", { createConnection: () => transport });
  // Each open call fails too, and reports it.
  session.on("error", () => {});
  return {
    async *call(method: string, request: Uint8Array): AsyncGenerator<Uint8Array> {
      const stream = session.request({
        ":method": "POST",
        ":path": method,
        "content-type": CONTENT_TYPE,
        te: "trailers",
      });
      // A call that fails at once has its status in the head and no trailers.
      let ending: IncomingHttpHeaders = {};
      for (const part of ["response", "trailers"]) stream.on(part, (headers: IncomingHttpHeaders) => ending = headers);
      transport.once("close", () => stream.destroy());
      stream.end(framed(request));
      yield* unframed(stream);
      if (ending["grpc-status"] === undefined) throw new Error("the builder broke off its answer");
      const detail = String(ending["grpc-message"] ?? "");
      if (ending["grpc-status"] !== OK) throw new GrpcError(attempt(() => decodeURIComponent(detail)) ?? detail);
    },
    [Symbol.dispose](): void {
      session.destroy();
      transport.destroy();
    },
  };
}

export function serveGrpc(connection: OpenReply, methods: ReadonlyMap<string, GrpcMethod>): Disposable {
  const transport = duplexOf(connection);
  const server = createServer();
  server.on("stream", (stream: ServerHttp2Stream, headers: IncomingHttpHeaders) => {
    // A call that the engine drops is the engine's to report.
    stream.on("error", () => {});
    answer(stream, headers, methods.get(String(headers[":path"]))).catch(() => stream.destroy());
  });
  server.emit("connection", transport);
  return { [Symbol.dispose]: () => void transport.destroy() };
}

async function answer(stream: ServerHttp2Stream, headers: IncomingHttpHeaders, method?: GrpcMethod): Promise<void> {
  let status = method ? OK : UNIMPLEMENTED;
  stream.respond({ ":status": 200, "content-type": CONTENT_TYPE }, { waitForTrailers: true });
  stream.once("wantTrailers", () => stream.sendTrailers({ "grpc-status": status }));
  const requests = unframed(stream.iterator({ destroyOnReturn: false }));
  try {
    for await (const reply of method?.({ headers, requests }) ?? []) await send(stream, framed(reply));
  } catch {
    status = UNKNOWN;
  }
  stream.resume().end();
}

/** Waits until the bytes are out, which keeps memory flat when the engine reads slowly. */
function send(stream: ServerHttp2Stream, bytes: Uint8Array): Promise<void> {
  return new Promise((resolve, reject) => {
    const closed = (): void => reject(new Error("the call was dropped"));
    stream.once("close", closed);
    stream.write(bytes, (error) => {
      stream.off("close", closed);
      if (error) reject(error);
      else resolve();
    });
  });
}

async function* unframed(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  let unread: Uint8Array = new Uint8Array();
  for await (const chunk of chunks) {
    unread = concat([unread, chunk]);
    while (unread.length >= PREFIX_BYTES) {
      const end = PREFIX_BYTES + new DataView(unread.buffer, unread.byteOffset).getUint32(1);
      if (unread.length < end) break;
      yield unread.subarray(PREFIX_BYTES, end);
      unread = unread.subarray(end);
    }
  }
}

function duplexOf(connection: Transport): Duplex {
  const duplex: Duplex = new Duplex({
    read(): void {
      // node:http2 keeps its calls open for ever on a transport that has merely ended.
      const close = (): void => void duplex.destroy();
      connection.reader.some().then((chunk) => chunk ? duplex.push(chunk.slice()) : close(), close);
    },
    write(chunk: Uint8Array, _encoding: string, done: (error?: Error) => void): void {
      writeAll(connection.socket, chunk).then(() => done(), done);
    },
    destroy(error: Error | null, done: (error: Error | null) => void): void {
      connection[Symbol.dispose]();
      done(error);
    },
  });
  return duplex.on("error", () => {});
}
