// Downloads a feature from an OCI registry or a URL. The engine cannot, since a feature is not an image.
import { createHash } from "node:crypto";
import * as v from "valibot";
import { concat } from "../../base/byte_stream.ts";
import { MINUTE } from "../../base/clock.ts";
import { BosnError, hasCode, messageOf } from "../../base/errors.ts";
import { decode } from "../../base/text.ts";
import { MIB } from "../../base/units.ts";
import { findCredentials } from "../../engine/pull/credentials.ts";
import type { Host } from "../../base/platform/host.ts";
import { extraAuthorities } from "./authorities.ts";
import { type InRegistry, isLoopback, type RemoteSource } from "./feature_source.ts";
import { DIGEST } from "./lockfile.ts";
import { authorizationFor, type Send } from "./registry_login.ts";

const LARGEST_BYTES = 64 * MIB;
const MANIFEST = v.pipe(v.string(), v.parseJson(), v.object({ layers: v.tuple([v.object({ digest: DIGEST })]) }));

/** Returns the feature's archive. `locked` is the digest that the lockfile gives it. */
export async function downloadFeature(
  source: RemoteSource,
  locked: string | undefined,
  host: Host,
): Promise<Uint8Array> {
  const server = source.from === "url" ? source.url.host : source.registry;
  const signal = AbortSignal.timeout(2 * MINUTE);
  using client = Deno.createHttpClient({ caCerts: extraAuthorities(server, host) });
  const send: Send = (url, init) =>
    fetch(url, { ...init, signal, client }).catch((error: unknown) => {
      // The cause says what went wrong. It may also quote the URL, with any secret in it.
      const cause = messageOf(error instanceof Error && error.cause || error).replace(/ for url \(\S*\)/, "");
      throw new Error(`${new URL(url).host} cannot be reached: ${cause}`);
    });
  if (source.from === "url") return await checkedBody(await send(source.url), server, locked);

  const get = registryReader(source, send, host, signal);
  const manifest = v.safeParse(MANIFEST, decode(await get("manifests", locked ?? source.version)));
  if (!manifest.success) throw new Error("it is not a feature");
  return await get("blobs", manifest.output.layers[0].digest);
}

/** Makes a function that reads from one repository, and logs in when the registry asks. */
function registryReader(
  { registry, repository }: InRegistry,
  send: Send,
  host: Host,
  signal: AbortSignal,
): (kind: "manifests" | "blobs", version: string) => Promise<Uint8Array> {
  const base = `${isLoopback(registry) ? "http" : "https"}://${registry}/v2/${repository}`;
  const headers = new Headers({ accept: "application/vnd.oci.image.manifest.v1+json" });
  return async (kind, version) => {
    const url = `${base}/${kind}/${version}`;
    let answer = await send(url, { headers });
    if (answer.status === 401) {
      const challenge = answer.headers.get("www-authenticate") ?? "";
      // Neither a broken credential helper nor an expired login may stand in the way of a public feature.
      const found = await findCredentials({ registry, host, signal }).catch((error: unknown) => {
        if (hasCode(error, "image.credentials")) return error;
        throw error;
      });
      const login = found instanceof BosnError ? undefined : found;
      for (const one of new Set([login, undefined])) {
        const authorization = isRefusal(answer) && await authorizationFor(challenge, repository, one, send);
        if (!authorization) continue;
        await answer.body?.cancel();
        headers.set("authorization", authorization);
        answer = await send(url, { headers });
      }
      if (isRefusal(answer)) {
        await answer.body?.cancel();
        const why = found instanceof BosnError ? ` ${found.message}` : "";
        throw new Error(`${registry} ${login ? "does not accept your login" : "wants a login"}.${why}`);
      }
    }
    return await checkedBody(answer, registry, version.startsWith("sha256:") ? version : undefined);
  };
}

function isRefusal({ status }: Response): boolean {
  return status === 401 || status === 403;
}

async function checkedBody(answer: Response, server: string, digest: string | undefined): Promise<Uint8Array> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of answer.body ?? []) {
    if ((size += chunk.length) > LARGEST_BYTES) throw new Error(`it is over the limit of ${LARGEST_BYTES / MIB} MiB`);
    chunks.push(chunk);
  }
  if (!answer.ok) throw new Error(`${server} answered ${answer.status}`);
  const bytes = concat(chunks);
  if (digest && `sha256:${createHash("sha256").update(bytes).digest("hex")}` !== digest) {
    throw new Error("what arrived does not match its digest");
  }
  return bytes;
}
