// A stand-in for an engine that passes every call to a real one, except those that a test answers or changes.
import { createServer, type IncomingMessage, request, type ServerResponse } from "node:http";
import { connect, type Socket } from "node:net";
import type { DevEngine } from "./engine.ts";

/** Returns true if it has answered. */
export type Intercept = (call: IncomingMessage, answer: ServerResponse) => boolean | Promise<boolean>;

export async function startEngineFront(engine: DevEngine, intercept: Intercept) {
  const socketPath = `${Deno.makeTempDirSync()}/front.sock`;
  const calls: string[] = [];
  const sockets = new Set<Socket>();
  const server = createServer({ requestTimeout: 0 }, async (call, answer) => {
    calls.push(`${call.method} ${call.url}`);
    if (await intercept(call, answer)) return;
    const { method, url: path, headers } = call;
    const onward = request({ socketPath: engine.socketPath, method, path, headers, agent: false }, (reply) => {
      answer.writeHead(reply.statusCode!, { ...reply.headers, ...answer.getHeaders() }).flushHeaders();
      reply.pipe(answer);
    });
    onward.on("error", () => answer.destroy());
    answer.on("close", () => onward.destroy());
    call.pipe(onward);
  });
  server.on("connection", (socket) => sockets.add(socket));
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
  await new Promise<void>((resolve) => server.listen(socketPath, resolve));
  return {
    host: `unix://${socketPath}`,
    calls,
    async [Symbol.asyncDispose]() {
      for (const socket of sockets) socket.destroy();
      await new Promise((resolve) => server.close(resolve));
    },
  };
}

export function answerJson(answer: ServerResponse, status: number, value: unknown) {
  answer.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(value));
  return true;
}
