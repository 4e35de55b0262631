// Containers that are never started and have an empty image. Through one, the engine's archive calls reach a volume or
// a directory of the engine without any image being pulled or run.
import { packTar, unpackTar } from "modern-tar";
import * as v from "valibot";
import { sha256 } from "../base/hash.ts";
import { decode, encode } from "../base/text.ts";
import { KIB } from "../base/units.ts";
import type { Labels } from "../model/labels.ts";
import { bodyOf, type EngineApi, parseReply } from "./api.ts";
import type { Engine } from "./engine.ts";
import { hostAccess } from "./host_access.ts";
import { loadImage } from "./image_transfer.ts";
import type { ContainerPath } from "./volume_copy.ts";

const LONGEST_FILE_BYTES = 64 * KIB;

/** Creates a container from an empty image, with the engine's directory of volumes at `/volumes`, read-only. */
export async function createVolumesReader({ api, info }: Engine, name: string): Promise<void> {
  const mount = { Type: "bind", Source: `${info.dataRoot}/volumes`, Target: "/volumes", ReadOnly: true };
  await api.call({
    method: "POST",
    path: "/containers/create",
    query: { name },
    json: {
      Image: name,
      Cmd: ["never-started"],
      HostConfig: { ...hostAccess(info, true), NetworkMode: "none", Mounts: [mount] },
    },
  });
}

/** The text of a small regular file. Undefined if there is none. */
export async function readSmallFile(api: EngineApi, { container, path }: ContainerPath): Promise<string | undefined> {
  const headers = { "Accept-Encoding": "identity" };
  using reply = await api.open({
    method: "GET",
    path: `/containers/${container}/archive`,
    query: { path },
    headers,
    tolerate: [404],
  });
  const stat = reply.headers.get("x-docker-container-path-stat");
  if (reply.status === 404 || stat === undefined) return undefined;
  const { size, mode } = parseReply(
    decode(Uint8Array.fromBase64(stat)),
    v.object({ size: v.number(), mode: v.number() }),
  );
  // Go keeps a file's type in the high bits of its mode.
  if (size > LONGEST_FILE_BYTES || mode > 0o777) return undefined;
  const [entry] = await unpackTar(await bodyOf(reply));
  return entry?.data && decode(entry.data);
}

/** Whether `daemon.json` has `log-opts`. The engine shows them only in a container that it has created. */
export async function hasDefaultLogOptions(api: EngineApi, container: string): Promise<boolean> {
  const options = v.nullish(v.record(v.string(), v.unknown()), {});
  const inspected = v.object({ HostConfig: v.object({ LogConfig: v.object({ Config: options }) }) });
  const found = await api.find(`/containers/${container}/json`, inspected);
  return Object.keys(found?.HostConfig.LogConfig.Config ?? {}).length > 0;
}

/** Loads an image that has no files, and holds `note` as its comment. */
export async function loadNoteImage(api: EngineApi, tag: string, labels: Labels, note: string): Promise<void> {
  const layer = new Uint8Array(2 * 512);
  const config = encode(JSON.stringify({
    os: "linux",
    architecture: Deno.build.arch === "aarch64" ? "arm64" : "amd64",
    created: new Date().toISOString(),
    comment: note,
    history: [{ comment: note }],
    config: { Labels: labels },
    rootfs: { type: "layers", diff_ids: [`sha256:${sha256(layer)}`] },
  }));
  const configName = `${sha256(config)}.json`;
  const manifest = encode(JSON.stringify([{ Config: configName, RepoTags: [tag], Layers: ["layer.tar"] }]));
  const files = Object.entries({ "layer.tar": layer, [configName]: config, "manifest.json": manifest });
  await loadImage(api, await packTar(files.map(([name, body]) => ({ header: { name, size: body.length }, body }))));
}

export async function readNoteImage(api: EngineApi, tag: string): Promise<string | undefined> {
  return (await api.find(`/images/${encodeURIComponent(tag)}/json`, v.object({ Comment: v.optional(v.string()) })))
    ?.Comment;
}
