// The session is how BuildKit calls back to its client: for uploads, for logins, and to see that it is still there.
import { ignoring } from "../../base/errors.ts";
import type { Host } from "../../base/platform/host.ts";
import type { EngineApi } from "../api.ts";
import { findCredentials } from "../pull/credentials.ts";
import { type GrpcMethod, type IncomingCall, serveGrpc, UPGRADE_HEADERS } from "./grpc.ts";
import { Fields, message } from "./wire.ts";

export interface SessionOptions {
  readonly id: string;
  /** By the URL that BuildKit is given. One that throws fails the build. */
  readonly uploads: ReadonlyMap<string, () => AsyncIterable<Uint8Array> | Iterable<Uint8Array>>;
  readonly dockerfile: Uint8Array;
  readonly host: Host;
  readonly signal: AbortSignal;
}

const FILE_SYNC = "/moby.filesync.v1.FileSync/DiffCopy";
const PACKET = { stat: 0, request: 1, data: 2, finish: 3 } as const;
const SERVING = 1;
/** Well under gRPC's limit on one message. */
const PART_BYTES = 1024 * 1024;

/** BuildKit fetches a URL on this host from the session, not from the network. */
export function uploadUrl(path: string): string {
  return `http://buildkit-session${path}`;
}

export async function openSession(api: EngineApi, options: SessionOptions): Promise<Disposable> {
  const methods = new Map<string, GrpcMethod>([
    ["/grpc.health.v1.Health/Check", () => [message({ 1: SERVING })]],
    ["/moby.upload.v1.Upload/Pull", (call) => upload(call, options)],
    [FILE_SYNC, (call) => syncDockerfile(call, options.dockerfile)],
    ["/moby.filesync.v1.Auth/Credentials", (call) => credentials(call, options)],
  ]);
  const connection = await api.open({
    method: "POST",
    path: "/session",
    headers: {
      ...UPGRADE_HEADERS,
      "X-Docker-Expose-Session-Uuid": options.id,
      "X-Docker-Expose-Session-Name": "bosn",
      // BuildKit calls this method only if it is listed here. It tries the others regardless.
      "X-Docker-Expose-Session-Grpc-Method": FILE_SYNC,
    },
    signal: options.signal,
  });
  return serveGrpc(connection, methods);
}

async function* upload({ headers }: IncomingCall, { uploads }: SessionOptions): AsyncGenerator<Uint8Array> {
  const content = uploads.get(uploadUrl(String(headers.urlpath)));
  if (!content) throw new Error("no such upload");
  for await (const chunk of content()) {
    for (const part of partsOf(chunk)) yield message({ 1: part });
  }
}

/** BuildKit's file sync, for a directory that holds only the Dockerfile. */
async function* syncDockerfile({ requests }: IncomingCall, dockerfile: Uint8Array): AsyncGenerator<Uint8Array> {
  // Path, mode and size; then an empty entry to end the listing.
  yield message({ 1: PACKET.stat, 2: message({ 1: "Dockerfile", 2: 0o644, 5: dockerfile.length }) });
  yield message({ 1: PACKET.stat });
  for await (const request of requests) {
    if (new Fields(request).number(1) !== PACKET.request) break;
    for (const part of partsOf(dockerfile)) yield message({ 1: PACKET.data, 4: part });
    yield message({ 1: PACKET.data });
  }
  yield message({ 1: PACKET.finish });
}

async function* credentials({ requests }: IncomingCall, { host, signal }: SessionOptions): AsyncGenerator<Uint8Array> {
  for await (const request of requests) {
    // The images are already here, so a broken helper is no reason to fail.
    const registry = new Fields(request).text(1);
    const login = await findCredentials({ registry, host, signal }).catch(ignoring("image.credentials"));
    // No user name marks the secret as an identity token.
    yield message(
      login?.identitytoken ? { 2: login.identitytoken } : { 1: login?.username ?? "", 2: login?.password ?? "" },
    );
  }
}

function* partsOf(bytes: Uint8Array): Generator<Uint8Array> {
  for (let start = 0; start < bytes.length; start += PART_BYTES) yield bytes.subarray(start, start + PART_BYTES);
}
