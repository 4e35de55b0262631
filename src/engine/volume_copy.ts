// Reads and writes volumes through containers that are never started, so no image has to be pulled or run.
import { createHash } from "node:crypto";
import { packTar, unpackTar } from "modern-tar";
import * as v from "valibot";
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

export interface Backing {
  readonly driver: string;
  readonly options: Readonly<Record<string, string>>;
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

export function readBacking(api: EngineApi, volume: string): Promise<Backing | undefined> {
  const backing = v.pipe(
    v.object({ Driver: v.string(), Options: v.nullish(v.record(v.string(), v.string()), {}) }),
    v.transform(({ Driver, Options }): Backing => ({ driver: Driver, options: Options })),
  );
  return api.find(`/volumes/${encodeURIComponent(volume)}`, backing);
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
  using watchdog = new Watchdog(signal);
  using reply = await openArchive(api, from, watchdog.signal);
  const body = watchdog.following(reply.chunks());
  await putArchive(api, into, { body, timeoutMs: Infinity, signal: watchdog.signal });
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
