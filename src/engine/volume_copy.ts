// Reads and writes volumes through containers that are never started, so no image has to be pulled or run.
import { createHash } from "node:crypto";
import { packTar, unpackTar } from "modern-tar";
import { MINUTE } from "../base/clock.ts";
import { BosnError, type Failure } from "../base/errors.ts";
import { decode, encode } from "../base/text.ts";
import { formatDuration, KIB } from "../base/units.ts";
import type { Labels } from "../model/labels.ts";
import { bodyOf, type Call, type EngineApi, type OpenReply, type Reply } from "./api.ts";

/** A path in a container. */
export interface ContainerPath {
  readonly container: string;
  readonly path: string;
}

export interface Tree {
  /** Of its archive: names, content, owners, modes, links and times. */
  readonly digest: string;
  /** About what a copy takes on disk. */
  readonly bytes: number;
}

export interface HolderSpec {
  readonly name: string;
  readonly imageId: string;
  readonly volume: string;
  /** For the volume, which the engine makes unasked if it is missing. */
  readonly labels: Labels;
  readonly path: string;
}

const STALLED_AFTER_MS = 5 * MINUTE;
const TAR_BLOCK_BYTES = 512;
const EMPTY_TAR = new Uint8Array(2 * TAR_BLOCK_BYTES);
const TAR_MAGIC = encode("ustar");
const TAR_MAGIC_OFFSET = 257;
const DISK_BLOCK_BYTES = 4 * KIB;
const TAR_HEADERS = { "Content-Type": "application/x-tar" };

/** Podman's archives give every file to root, so a copy would be wrong and would still compare equal. */
export function podmanObstacle(volume: string): Failure {
  return {
    code: "engine.unsupported",
    message: `Relabelling ${volume} means copying it, and Podman's API does not keep the owners of its files.`,
    next: "Copy what you need with `podman volume export` and `podman volume import`. The volume is unchanged.",
  };
}

/** Containers made from it inherit the labels. */
export async function importEmptyImage(api: EngineApi, repository: string, labels: Labels): Promise<void> {
  const pairs = Object.entries(labels).map(([name, value]) => `${name}=${JSON.stringify(value)}`);
  await api.call({
    method: "POST",
    path: "/images/create",
    query: { fromSrc: "-", repo: repository, changes: `LABEL ${pairs.join(" ")}` },
    headers: TAR_HEADERS,
    body: EMPTY_TAR,
  });
}

/** While it exists, the engine lets nobody remove or prune the volume. */
export async function createHolder(api: EngineApi, { name, imageId, volume, labels, path }: HolderSpec): Promise<void> {
  const mount = { Type: "volume", Source: volume, Target: path, VolumeOptions: { NoCopy: true, Labels: labels } };
  await api.call({
    method: "POST",
    path: "/containers/create",
    query: { name },
    json: { Image: imageId, Cmd: ["never-started"], HostConfig: { NetworkMode: "none", Mounts: [mount] } },
  });
}

export async function readTree(api: EngineApi, place: ContainerPath, signal?: AbortSignal): Promise<Tree> {
  using watchdog = new Watchdog(signal);
  using reply = await openArchive(api, place, watchdog.signal);
  const hash = createHash("sha256");
  let [length, entries] = [0, 0];
  for await (const chunk of watchdog.following(reply.chunks())) {
    hash.update(chunk);
    entries += countHeaders(chunk, length);
    length += chunk.length;
  }
  return { digest: hash.digest("hex"), bytes: length + entries * DISK_BLOCK_BYTES };
}

/** Copies the directory itself into `into`. Copying only its content would lose its own owner and mode. */
export async function copyTree(
  api: EngineApi,
  from: ContainerPath,
  into: ContainerPath,
  signal?: AbortSignal,
): Promise<void> {
  await exportTree(api, from, (tar) => importTree(api, into, tar), signal);
}

/**
 * Gives the tar of a directory to `consume`. With Podman, `place` is a volume by name, since only its own export keeps
 * the owners; that tar has the content without the directory itself.
 */
export async function exportTree(
  api: EngineApi,
  place: ContainerPath | string,
  consume: (tar: AsyncIterable<Uint8Array>) => Promise<void>,
  stop?: AbortSignal,
): Promise<void> {
  using watchdog = new Watchdog(stop);
  const { signal } = watchdog;
  using reply = typeof place === "string"
    ? await api.open({ method: "GET", path: `/libpod/volumes/${encodeURIComponent(place)}/export`, signal })
    : await openArchive(api, place, signal);
  await consume(watchdog.following(reply.chunks()));
}

/** The reverse of `exportTree`. A `place` in a container is the parent of the directory. */
export async function importTree(
  api: EngineApi,
  place: ContainerPath | string,
  tar: AsyncIterable<Uint8Array>,
): Promise<void> {
  using watchdog = new Watchdog();
  const upload = { body: watchdog.following(tar), timeoutMs: Infinity, signal: watchdog.signal };
  if (typeof place !== "string") return void await putArchive(api, place, upload);
  const path = `/libpod/volumes/${encodeURIComponent(place)}/import`;
  await api.call({ ...upload, method: "POST", path, headers: TAR_HEADERS });
}

/** Empty if there is no such file. */
export async function readNote(api: EngineApi, directory: ContainerPath, name: string): Promise<string> {
  const file = { ...directory, path: `${directory.path}/${name}` };
  using watchdog = new Watchdog();
  using reply = await openArchive(api, file, watchdog.signal, [404]);
  if (reply.status === 404) {
    // A container that has gone gives 404 too, and says nothing about the file.
    await api.call({ method: "GET", path: `/containers/${file.container}/json` });
    return "";
  }
  const [entry] = await unpackTar(await bodyOf(reply));
  return entry?.data ? decode(entry.data) : "";
}

export async function writeNote(api: EngineApi, directory: ContainerPath, name: string, text: string): Promise<void> {
  const body = encode(text);
  await putArchive(api, directory, { body: await packTar([{ header: { name, size: body.length }, body }]) });
}

function putArchive(api: EngineApi, { container, path }: ContainerPath, upload: Partial<Call>): Promise<Reply> {
  const archive = `/containers/${container}/archive`;
  return api.call({ ...upload, method: "PUT", path: archive, query: { path }, headers: TAR_HEADERS });
}

function openArchive(
  api: EngineApi,
  place: ContainerPath,
  signal: AbortSignal,
  tolerate?: number[],
): Promise<OpenReply> {
  return api.open({
    method: "GET",
    path: `/containers/${place.container}/archive`,
    query: { path: place.path },
    headers: { "Accept-Encoding": "identity" },
    tolerate,
    signal,
  });
}

/** For an estimate: it misses a header that two chunks share, and counts those of an archive in the tree. */
function countHeaders(chunk: Uint8Array, offset: number): number {
  let count = 0;
  const first = (TAR_BLOCK_BYTES + TAR_MAGIC_OFFSET - offset % TAR_BLOCK_BYTES) % TAR_BLOCK_BYTES;
  for (let at = first; at < chunk.length; at += TAR_BLOCK_BYTES) {
    if (chunk[at] === TAR_MAGIC[0] && TAR_MAGIC.every((byte, index) => chunk[at + index] === byte)) count++;
  }
  return count;
}

/** Aborts a copy that stops moving data. There is no overall limit, since a copy may take hours. */
class Watchdog implements Disposable {
  readonly signal: AbortSignal;
  readonly #timer: ReturnType<typeof setInterval>;
  #moved = true;

  constructor(outer?: AbortSignal) {
    const stalled = new AbortController();
    this.signal = outer ? AbortSignal.any([outer, stalled.signal]) : stalled.signal;
    this.#timer = setInterval(() => {
      if (!this.#moved) stalled.abort(stalledCopy());
      this.#moved = false;
    }, STALLED_AFTER_MS);
  }

  async *following(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
    for await (const chunk of chunks) {
      this.#moved = true;
      yield chunk;
    }
  }

  [Symbol.dispose](): void {
    clearInterval(this.#timer);
  }
}

function stalledCopy(): BosnError {
  return new BosnError(
    "engine.timeout",
    `The engine moved no data of the volume for ${formatDuration(STALLED_AFTER_MS)}.`,
    "Check it with `docker info`, restart it if it hangs, then try again.",
  );
}
