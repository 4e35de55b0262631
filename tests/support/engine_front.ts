// A stand-in for an engine that passes every call to a real one, except those that a test answers or changes.
import { createServer, type IncomingMessage, request, type ServerResponse } from "node:http";
import { Buffer } from "node:buffer";
import { connect, createServer as createRawServer, type Socket } from "node:net";
import { Readable } from "node:stream";
import { json } from "node:stream/consumers";
import type { DevEngine } from "./engine.ts";

/** Returns true if it has answered. It may also change the call's `url`, or return what to change on the way. */
export type Intercept = (call: IncomingMessage, answer: ServerResponse) => boolean | Changes | undefined;

export interface Changes {
  headers?: Record<string, string>;
  /** Each changes a JSON body in place. */
  request?(body): void;
  reply?(body): void;
}

async function changedJson(message: IncomingMessage, change: (body) => void) {
  const body = await json(message);
  change(body);
  delete message.headers["transfer-encoding"];
  const bytes = Buffer.from(JSON.stringify(body));
  message.headers["content-length"] = String(bytes.length);
  return Readable.from([bytes]);
}

/** Like Docker 29, it also takes HTTP/2 with no upgrade, which it passes on to `/grpc`. */
export async function startEngineFront(engine: DevEngine, intercept: Intercept) {
  const socketPath = `${Deno.makeTempDirSync()}/front.sock`;
  const calls: string[] = [];
  const sockets = new Set<Socket>();
  const server = createServer({ requestTimeout: 0 }, async (call, answer) => {
    calls.push(`${call.method} ${call.url}`);
    const changes = intercept(call, answer) || {};
    if (changes === true) return;
    const body = changes.request ? await changedJson(call, changes.request) : call;
    const { method, url: path, headers } = call;
    const onward = request({ socketPath: engine.socketPath, method, path, headers, agent: false }, async (reply) => {
      const content = changes.reply && reply.statusCode === 200 ? await changedJson(reply, changes.reply) : reply;
      answer.writeHead(reply.statusCode!, { ...reply.headers, ...changes.headers }).flushHeaders();
      content.pipe(answer);
    });
    onward.on("error", () => answer.destroy());
    answer.on("close", () => onward.destroy());
    body.pipe(onward);
  });
  server.on("connection", (socket) => sockets.add(socket));
  const raw = createRawServer({ allowHalfOpen: true }, (client) => {
    client.on("error", () => {}).once("data", (first) => {
      client.pause();
      const isHttp2 = first.toString("latin1").startsWith("PRI ");
      const onward = connect({ path: isHttp2 ? engine.socketPath : `${socketPath}.1`, allowHalfOpen: true });
      for (const socket of [client, onward]) {
        sockets.add(socket.on("error", () => [client, onward].forEach((one) => one.destroy())));
      }
      const join = () => (onward.write(first), client.pipe(onward).pipe(client));
      if (!isHttp2) return join();
      calls.push("PRI");
      onward.write("POST /grpc HTTP/1.1\r\nHost: docker\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n");
      onward.once("data", (head) => {
        client.write(head.subarray(head.indexOf("\r\n\r\n") + 4));
        join();
      });
    });
  });
  server.on("upgrade", (call, client: Socket, head) => {
    calls.push(`${call.method} ${call.url}`);
    const onward = connect({ path: engine.socketPath, allowHalfOpen: true });
    sockets.add(onward);
    const headers = call.rawHeaders.map((word, index) => index % 2 ? `${word}\r\n` : `${word}: `).join("");
    onward.write(`${call.method} ${call.url} HTTP/1.1\r\n${headers}\r\n`);
    call.on("data", (body) => onward.write(body)).on("end", () => {
      onward.write(head);
      client.pipe(onward).pipe(client);
    });
    for (const socket of [client, onward]) socket.on("error", () => [client, onward].forEach((one) => one.destroy()));
  });
  await new Promise<void>((resolve) => server.listen(`${socketPath}.1`, resolve));
  await new Promise<void>((resolve) => raw.listen(socketPath, resolve));
  return {
    host: `unix://${socketPath}`,
    calls,
    async [Symbol.asyncDispose]() {
      for (const socket of sockets) socket.destroy();
      await Promise.all([server, raw].map((one) => new Promise((resolve) => one.close(resolve))));
    },
  };
}

export function answerJson(answer: ServerResponse, status: number, value: unknown) {
  answer.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(value));
  return true;
}
