// Reads and writes volumes through containers that are never started, so no image has to be pulled or run.

import { MINUTE } from "../base/clock.ts";
import { BosnError } from "../base/errors.ts";
import { formatDuration } from "../base/units.ts";
import type { Labels } from "../model/labels.ts";
import type { Call, EngineApi, OpenReply, Reply } from "./api.ts";

/** A path in a container. */
export interface ContainerPath {
  readonly container: string;
  readonly path: string;
}

const STALLED_AFTER_MS = 5 * MINUTE;
const TAR_BLOCK_BYTES = 512;
const EMPTY_TAR = new Uint8Array(2 * TAR_BLOCK_BYTES);

const TAR_HEADERS = { "Content-Type": "application/x-tar" };

/** Creates an image with no files. Containers made from it inherit the labels. */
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

function putArchive(api: EngineApi, { container, path }: ContainerPath, upload: Partial<Call>): Promise<Reply> {
  const archive = `/containers/${container}/archive`;
  return api.call({ ...upload, method: "PUT", path: archive, query: { path }, headers: TAR_HEADERS });
}

function openArchive(
  api: EngineApi,
  place: ContainerPath,
  signal: AbortSignal,
): Promise<OpenReply> {
  return api.open({
    method: "GET",
    path: `/containers/${place.container}/archive`,
    query: { path: place.path },
    headers: { "Accept-Encoding": "identity" },

    signal,
  });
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
