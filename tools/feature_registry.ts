// Serves one dev container feature on loopback: as an OCI registry that asks for tokens, and as an archive at a URL.
import { createHash } from "node:crypto";
import { gzipSync } from "node:zlib";
import { packTar } from "modern-tar";
import { encode } from "../src/base/text.ts";
import { run } from "./engine/run.ts";

/** The only login that the registry takes. Anyone may read `features/remote`; `private/remote` needs this. */
export const IDENTITY_TOKEN = "s3cret-identity-token";

export interface FeatureRegistry extends AsyncDisposable {
  /** As `localhost:PORT`. Every tag names the `newer` release. */
  readonly host: string;
  /** The digest of the `older` release's manifest. */
  readonly olderDigest: string;
  /** The `newer` release over HTTPS, and the file of the authority that signed the server's certificate. */
  readonly archiveUrl: string;
  readonly archiveDigest: string;
  readonly authority: string;
}

function digestOf(bytes: Uint8Array): string {
  return `sha256:${createHash("sha256").update(bytes).digest("hex")}`;
}

/** Its install.sh adds `remote RELEASE VERSION` to /installed, and writes a random /stamp. */
async function release(name: string): Promise<{ layer: Uint8Array; manifest: Uint8Array }> {
  const files = {
    "./devcontainer-feature.json": JSON.stringify({
      id: "remote",
      version: "1.0.0",
      options: { version: { type: "string", default: "0" } },
    }),
    "./install.sh": `#!/bin/sh\necho remote ${name} $VERSION >>/installed; cat /proc/sys/kernel/random/uuid >/stamp\n`,
  };
  const layer = await packTar(
    Object.entries(files).map(([name, body]) => ({ header: { name, size: body.length }, body })),
  );
  const manifest = {
    schemaVersion: 2,
    config: { mediaType: "application/vnd.devcontainers" },
    layers: [{ mediaType: "application/vnd.devcontainers.layer.v1+tar", digest: digestOf(layer), size: layer.length }],
  };
  return { layer, manifest: encode(JSON.stringify(manifest)) };
}

async function makeCertificate(directory: string): Promise<{ cert: string; key: string }> {
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1";
  for (
    const rest of [
      "-subj /CN=authority -keyout ca.key -out ca.crt",
      "-subj /CN=server -keyout key -out cert -CA ca.crt -CAkey ca.key " +
      "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    ]
  ) await run("openssl", `${request} ${rest}`.split(" "), { cwd: directory });
  return { cert: Deno.readTextFileSync(`${directory}/cert`), key: Deno.readTextFileSync(`${directory}/key`) };
}

export async function startFeatureRegistry(): Promise<FeatureRegistry> {
  const [older, newer] = [await release("older"), await release("newer")];
  const byDigest = new Map([older, newer].flatMap(Object.values).map((bytes) => [digestOf(bytes), bytes]));
  const listening = { hostname: "127.0.0.1", port: 0, onListen: (): void => {} };
  const registry = Deno.serve(listening, async (request) => {
    const { origin, pathname } = new URL(request.url);
    const authorization = request.headers.get("authorization");
    if (pathname === "/token") {
      const isKnown = new URLSearchParams(await request.text()).get("refresh_token") === IDENTITY_TOKEN;
      if (isKnown) return Response.json({ access_token: "private" });
      return authorization ? Response.json({ errors: [] }, { status: 401 }) : Response.json({ token: "public" });
    }
    if (authorization !== "Bearer private" && (authorization !== "Bearer public" || pathname.includes("/private/"))) {
      const challenge = `Bearer realm="${origin}/token",service="s",scope="repository:remote:pull"`;
      return new Response("", { status: 401, headers: { "www-authenticate": challenge } });
    }
    const digest = /sha256:.*/.exec(pathname)?.[0];
    const bytes = digest ? byDigest.get(digest) : newer.manifest;
    return bytes ? new Response(bytes.slice()) : new Response("", { status: 404 });
  });
  const directory = Deno.makeTempDirSync();
  const archive = new Uint8Array(gzipSync(newer.layer));
  const web = Deno.serve({ ...listening, ...await makeCertificate(directory) }, () => new Response(archive));
  return {
    host: `localhost:${registry.addr.port}`,
    olderDigest: digestOf(older.manifest),
    archiveUrl: `https://127.0.0.1:${web.addr.port}/devcontainer-feature-remote.tgz`,
    archiveDigest: digestOf(archive),
    authority: `${directory}/ca.crt`,
    async [Symbol.asyncDispose](): Promise<void> {
      await Promise.all([registry.shutdown(), web.shutdown()]);
      Deno.removeSync(directory, { recursive: true });
    },
  };
}
