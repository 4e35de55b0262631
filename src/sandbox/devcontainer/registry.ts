// Downloads a feature from an OCI registry. The engine cannot, since a feature is not an image.
import { createHash } from "node:crypto";
import * as v from "valibot";
import { MINUTE } from "../../base/clock.ts";
import { decode, encode } from "../../base/text.ts";
import { MIB } from "../../base/units.ts";
import { findCredentials } from "../../engine/pull/credentials.ts";
import { parseReference } from "../../engine/pull/reference.ts";
import type { Host } from "../../base/platform/host.ts";

const LARGEST_BYTES = 64 * MIB;
const MANIFEST = v.object({
  layers: v.tuple([v.object({ digest: v.pipe(v.string(), v.regex(/^sha256:[0-9a-f]{64}$/)), size: v.number() })]),
});
const TOKEN = v.object({ token: v.optional(v.string()), access_token: v.optional(v.string()) });

function digestOf(bytes: Uint8Array): string {
  return `sha256:${createHash("sha256").update(bytes).digest("hex")}`;
}

/** Returns its archive, checked against its digest. */
export async function downloadFeature(written: string, host: Host): Promise<Uint8Array> {
  const reference = parseReference(written.toLowerCase());
  if (!reference || !/^[^/]*[.:][^/]*\/|^localhost\//.test(written)) {
    throw new Error("it names no registry, as ghcr.io/devcontainers/features/node:1 does");
  }
  const { registry, repository, digest, tag = "latest" } = reference;
  const base = `${/^(localhost|127\.0\.0\.1)(:|$)/.test(registry) ? "http" : "https"}://${registry}/v2/${repository}`;
  const signal = AbortSignal.timeout(2 * MINUTE);
  const headers = new Headers({ accept: "application/vnd.oci.image.manifest.v1+json" });

  const authorize = async (challenge: string): Promise<string> => {
    const { username, password } = await findCredentials({ registry, host, signal }) ?? {};
    const basic = username ? `Basic ${encode(`${username}:${password}`).toBase64()}` : "";
    const { realm, service = "" } = Object.fromEntries(
      challenge.matchAll(/(\w+)="([^"]*)"/g).map(([, name, value]) => [name, value]),
    );
    if (!/^bearer/i.test(challenge) || !realm) return basic;
    const url = `${realm}?${new URLSearchParams({ service, scope: `repository:${repository}:pull` })}`;
    const answer = await fetch(url, { signal, headers: basic ? { authorization: basic } : {} });
    const { token, access_token } = v.parse(TOKEN, await answer.json());
    return `Bearer ${token ?? access_token}`;
  };
  const get = async (path: string): Promise<Uint8Array> => {
    let answer = await fetch(`${base}/${path}`, { signal, headers });
    if (answer.status === 401) {
      await answer.body?.cancel();
      headers.set("authorization", await authorize(answer.headers.get("www-authenticate") ?? ""));
      answer = await fetch(`${base}/${path}`, { signal, headers });
    }
    const bytes = await answer.bytes();
    if (!answer.ok) throw new Error(`${registry} answered ${answer.status}`);
    const wanted = /sha256:.*/.exec(path)?.[0];
    if (wanted && digestOf(bytes) !== wanted) throw new Error("what arrived does not match its digest");
    return bytes;
  };

  const manifest = v.safeParse(
    v.pipe(v.string(), v.parseJson(), MANIFEST),
    decode(await get(`manifests/${digest ?? tag}`)),
  );
  if (!manifest.success) throw new Error("it is not a feature");
  const [layer] = manifest.output.layers;
  if (layer.size > LARGEST_BYTES) throw new Error(`it is over the limit of ${LARGEST_BYTES / MIB} MiB`);
  return await get(`blobs/${layer.digest}`);
}
