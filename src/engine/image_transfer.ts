// Saves and loads images, and asks how one could be had again.
import * as v from "valibot";
import { SECOND } from "../base/clock.ts";
import { encode } from "../base/text.ts";
import type { Host } from "../base/platform/host.ts";
import { BULK_TIMEOUT_MS, type EngineApi, EngineRefusal } from "./api.ts";
import { jsonLines } from "./json_lines.ts";
import type { Image } from "./objects.ts";
import { findCredentials } from "./pull/credentials.ts";
import { parseReference } from "./pull/reference.ts";

const ASK_REGISTRY_WITHIN_MS = 10 * SECOND;

/** Gives the image's tar to `consume`. The tar has no tags, so loading it takes none from another image. */
export async function saveImage(
  api: EngineApi,
  id: string,
  consume: (tar: AsyncIterable<Uint8Array>) => Promise<void>,
): Promise<void> {
  const headers = { "Accept-Encoding": "identity" };
  using reply = await api.open({
    method: "GET",
    path: "/images/get",
    query: { names: id },
    headers,
    timeoutMs: BULK_TIMEOUT_MS,
  });
  await consume(reply.chunks());
}

/** Returns the id of an untagged image that was loaded. */
export async function loadImage(
  api: EngineApi,
  tar: Uint8Array | AsyncIterable<Uint8Array>,
): Promise<string | undefined> {
  const headers = { "Content-Type": "application/x-tar" };
  const call = {
    method: "POST",
    path: "/images/load",
    query: { quiet: "1" },
    headers,
    body: tar,
    timeoutMs: Infinity,
  } as const;
  using reply = await api.open(call);
  let id: string | undefined;
  const line = v.object({
    stream: v.optional(v.string(), ""),
    errorDetail: v.optional(v.object({ message: v.string() })),
  });
  for await (const { stream, errorDetail } of jsonLines(reply.chunks(), line)) {
    if (errorDetail) throw new EngineRefusal(500, errorDetail.message, call);
    id = /sha256:[0-9a-f]{64}/.exec(stream)?.[0] ?? id;
  }
  return id;
}

/**
 * Whether pulling the image again would give this very image. A tag that the registry has moved would give another
 * version, which may not read the data that this one wrote. No answer counts as no.
 */
export async function isStillServed(api: EngineApi, host: Host, { names, digests = [] }: Image): Promise<boolean> {
  const isServedAs = async (name: string): Promise<boolean> => {
    const reference = parseReference(name);
    if (!reference) return false;
    const signal = AbortSignal.timeout(ASK_REGISTRY_WITHIN_MS);
    const login = await findCredentials({ registry: reference.registry, host, signal }).catch(() => undefined);
    const headers = login && { "X-Registry-Auth": encode(JSON.stringify(login)).toBase64({ alphabet: "base64url" }) };
    const call = { method: "GET", path: `/distribution/${name}/json`, headers, signal } as const;
    const served = await api.json(call, v.object({ Descriptor: v.object({ digest: v.string() }) })).catch(() =>
      undefined
    );
    return served !== undefined && digests.some((digest) => digest.endsWith(`@${served.Descriptor.digest}`));
  };
  const answers = await Promise.all((names.length > 0 ? names : digests).map(isServedAs));
  return names.length > 0 ? !answers.includes(false) : answers.includes(true);
}

async function lastStepOf(api: EngineApi, id: string): Promise<{ Comment: string; CreatedBy: string } | undefined> {
  const text = v.nullish(v.string(), "");
  return (await api.find(`/images/${id}/history`, v.array(v.object({ Comment: text, CreatedBy: text }))))?.[0];
}

/** Whether a Dockerfile's instruction made the image's last layer, and not `docker commit` or `import`. */
export async function isBuiltFromDockerfile(api: EngineApi, id: string): Promise<boolean> {
  const last = await lastStepOf(api, id);
  return last !== undefined && (last.Comment.startsWith("buildkit.") || last.CreatedBy.includes("#(nop)"));
}

/** Whether `docker import` made the image. */
export async function isImported(api: EngineApi, id: string): Promise<boolean> {
  return (await lastStepOf(api, id))?.Comment.startsWith("Imported from") ?? false;
}
