// The session is how BuildKit calls back to its client: for uploads, for logins, and to see that it is still there.
import { hasCode } from "../base/errors.ts";
import type { Host } from "../platform/host.ts";
import type { EngineApi } from "./api.ts";
import { type GrpcMethod, type IncomingCall, serveGrpc, UPGRADE_HEADERS } from "./buildkit_grpc.ts";
import { Fields, message } from "./buildkit_wire.ts";
import { findCredentials } from "./credentials.ts";

export interface SessionOptions {
  readonly id: string;
  /** By the URL that BuildKit is given. One that throws fails the build. */
  readonly uploads: ReadonlyMap<string, () => AsyncIterable<Uint8Array> | Iterable<Uint8Array>>;
  readonly host: Host;
  readonly signal: AbortSignal;
}

const SERVING = 1;
/** Well under gRPC's limit on one message. */
const UPLOAD_MESSAGE_BYTES = 1024 * 1024;

/** BuildKit fetches a URL on this host from the session, not from the network. */
export function uploadUrl(path: string): string {
  return `http://buildkit-session${path}`;
}

export async function openSession(api: EngineApi, options: SessionOptions): Promise<Disposable> {
  const methods = new Map<string, GrpcMethod>([
    ["/grpc.health.v1.Health/Check", () => [message({ 1: SERVING })]],
    ["/moby.upload.v1.Upload/Pull", (call) => upload(call, options)],
    ["/moby.filesync.v1.Auth/Credentials", (call) => credentials(call, options)],
  ]);
  const connection = await api.open({
    method: "POST",
    path: "/session",
    headers: { ...UPGRADE_HEADERS, "X-Docker-Expose-Session-Uuid": options.id, "X-Docker-Expose-Session-Name": "bosn" },
    signal: options.signal,
  });
  return serveGrpc(connection, methods);
}

async function* upload({ headers }: IncomingCall, { uploads }: SessionOptions): AsyncGenerator<Uint8Array> {
  const content = uploads.get(uploadUrl(String(headers.urlpath)));
  if (!content) throw new Error("no such upload");
  for await (const chunk of content()) {
    for (let start = 0; start < chunk.length; start += UPLOAD_MESSAGE_BYTES) {
      yield message({ 1: chunk.subarray(start, start + UPLOAD_MESSAGE_BYTES) });
    }
  }
}

async function* credentials(call: IncomingCall, { host, signal }: SessionOptions): AsyncGenerator<Uint8Array> {
  const registry = new Fields(await call.request()).text(1);
  // The images are already here, so a broken helper is no reason to fail.
  const login = await findCredentials({ registry, host, signal }).catch((error: unknown) => {
    if (!hasCode(error, "image.credentials")) throw error;
  });
  // No user name marks the secret as an identity token.
  yield message(
    login?.identitytoken ? { 2: login.identitytoken } : { 1: login?.username ?? "", 2: login?.password ?? "" },
  );
}
