// The files of the trash. Each archive is a directory with a description and a tar, and needs nothing else to be read.
// It is written under another name and then renamed, so one that is there is whole.
import { createReadStream, createWriteStream } from "node:fs";
import { join } from "node:path";
import * as v from "valibot";
import { Batch } from "../../base/byte_stream.ts";
import { attempt, BosnError } from "../../base/errors.ts";
import { nearest } from "../../base/nearest.ts";
import { randomHex } from "../../base/text.ts";
import { KIB } from "../../base/units.ts";
import { NETWORK_SETTINGS } from "../../engine/container_copy.ts";
import { RESOURCE } from "../../model/resource.ts";
import { ifExists, replaceFile } from "../../platform/files.ts";
import { SAVED_ROW } from "../saved_row.ts";
import { withoutSecrets } from "./volume_options.ts";

const texts = v.record(v.string(), v.string());
/** What is known of a container without its settings, which may hold secrets. */
const OUTLINE = v.object({
  id: v.string(),
  name: v.string(),
  imageId: v.string(),
  createdAt: v.optional(v.number()),
  /** Only bosn's and Compose's. */
  labels: texts,
  mounts: v.array(v.object({ volume: v.string(), path: v.string() })),
});
export type Outline = v.InferOutput<typeof OUTLINE>;

const DESCRIPTION = v.object({
  format: v.literal(1),
  kind: v.optional(RESOURCE.entries.kind, "volume"),
  name: v.string(),
  labels: texts,
  driver: v.optional(v.string(), "local"),
  options: v.optional(texts, {}),
  /** The names of the driver options that were left out, since they may hold secrets. */
  withheld: v.optional(v.array(v.string()), []),
  removedAt: v.number(),
  /** The directory from which it was removed, or that of its workspace. */
  from: v.string(),
  /** `docker` for the user's own Docker command, and otherwise bosn's reason. */
  by: v.optional(v.string(), "docker"),
  /** Its row, if it was bosn's. */
  row: v.optional(SAVED_ROW),
  /** The container itself or, for an anonymous volume, the Compose container that was removed with the volume. */
  container: v.optional(OUTLINE),
  /** How many of its image's files the container had deleted. */
  deletedFiles: v.optional(v.number(), 0),
  image: v.optional(v.object({ id: v.string(), tags: v.array(v.string()) })),
  network: v.optional(NETWORK_SETTINGS),
  /** `directory`: the tar has the volume as `data/`. `content`: it has only the files, or the image. `none`: there is no tar. */
  layout: v.picklist(["directory", "content", "none"]),
  tarBytes: v.number(),
});

export type Description = Readonly<v.InferOutput<typeof DESCRIPTION>>;

export type NewDescription = Omit<v.InferInput<typeof DESCRIPTION>, "format" | "tarBytes">;

export interface Archive extends Description {
  readonly id: string;
  readonly path: string;
  /** On disk. */
  readonly bytes: number;
}

/** It has this name whatever the kind of object. */
const DESCRIPTION_FILE = "volume.json";
const TAR_FILE = "data.tar.gz";
const UNFINISHED = ".partial";
const STREAM_OPTIONS = { chunkSize: 256 * KIB, highWaterMark: 256 * KIB };
const TAR_END_BYTES = KIB;

function entriesOf(trash: string): string[] {
  return ifExists(() => [...Deno.readDirSync(trash)].map(({ name }) => name)) ?? [];
}

function archiveAt(trash: string, id: string): Archive | undefined {
  const path = join(trash, id);
  const text = attempt(() => Deno.readTextFileSync(join(path, DESCRIPTION_FILE)));
  const parsed = v.safeParse(v.pipe(v.string(), v.parseJson(), DESCRIPTION), text);
  const bytes = attempt(() => Deno.statSync(join(path, TAR_FILE)).size) ?? 0;
  return parsed.success ? { ...parsed.output, id, path, bytes } : undefined;
}

/** Newest first. */
export function listArchives(trash: string): Archive[] {
  return entriesOf(trash).filter((id) => !id.endsWith(UNFINISHED)).flatMap((id) => archiveAt(trash, id) ?? [])
    .sort((a, b) => b.removedAt - a.removedAt);
}

/** The tag of the image that holds the settings of the container in that archive. */
export function settingsTag(archiveId: string): string {
  return `bosn-trash:${archiveId}`;
}

/** Takes secrets out of the descriptions that format 2 wrote. */
export function removeStoredSecrets(trash: string): void {
  for (const archive of listArchives(trash)) {
    const { options, withheld } = withoutSecrets(archive.options);
    const cleaned = v.parse(DESCRIPTION, { ...archive, options, withheld });
    if (withheld.length > 0) replaceFile(join(archive.path, DESCRIPTION_FILE), `${JSON.stringify(cleaned, null, 2)}\n`);
  }
}

/** Those with that name, newest first, or the one with that id. */
export function findArchives(trash: string, nameOrId: string): [Archive, ...Archive[]] {
  const all = listArchives(trash);
  const [first, ...rest] = all.filter(({ name, id }) => name === nameOrId || id === nameOrId);
  if (first) return [first, ...rest];
  const names = all.map(({ name }) => name);
  const close = names.find((name) => name.endsWith(nameOrId)) ?? nearest(nameOrId, names);
  throw new BosnError(
    "trash.unknown",
    `The trash has nothing named ${nameOrId}.`,
    close ? `Did you mean "${close}"?` : "`bosn trash` lists what it has. Caches are never archived.",
  );
}

export function deleteArchive({ path }: Pick<Archive, "path">): void {
  // Half of one must not pass for a whole one.
  ifExists(() => Deno.renameSync(path, path + UNFINISHED));
  ifExists(() => Deno.removeSync(path + UNFINISHED, { recursive: true }));
}

export function deleteUnfinished(trash: string): void {
  for (const name of entriesOf(trash)) {
    if (name.endsWith(UNFINISHED)) Deno.removeSync(join(trash, name), { recursive: true });
  }
}

/** It throws at the end if the file is damaged. */
export async function* readTar({ path, tarBytes }: Pick<Archive, "path" | "tarBytes">): AsyncGenerator<Uint8Array> {
  const { createGunzip } = await import("node:zlib");
  const [file, gunzip] = [createReadStream(join(path, TAR_FILE), STREAM_OPTIONS), createGunzip(STREAM_OPTIONS)];
  file.on("error", (error) => gunzip.destroy(error));
  let bytes = 0;
  try {
    for await (const chunk of file.pipe(gunzip)) {
      bytes += chunk.length;
      yield chunk;
    }
  } finally {
    file.destroy();
  }
  if (bytes !== tarBytes) throw new Error(`it has ${bytes} bytes of ${tarBytes}`);
}

/** Reads it back against gzip's checksum, and checks that the tar has its ending. */
export async function verifyTar(archive: Pick<Archive, "path" | "tarBytes">): Promise<void> {
  let end: number[] = [];
  for await (const chunk of readTar(archive)) end = [...end, ...chunk.subarray(-TAR_END_BYTES)].slice(-TAR_END_BYTES);
  if (end.length < TAR_END_BYTES || end.some((byte) => byte !== 0)) throw new Error("the engine's tar was cut short");
}

function sync(path: string): Promise<void> {
  // Windows cannot open a directory.
  return Deno.open(path).then((file) => file.sync().finally(() => file.close()), () => {});
}

/** An archive that is being written. Unless it is finished, disposing of it removes it. */
export class NewArchive implements Disposable {
  readonly id: string = randomHex(4);
  readonly #path: string;
  #tarBytes = 0;

  constructor(private readonly trash: string) {
    this.#path = join(trash, this.id + UNFINISHED);
    Deno.mkdirSync(this.#path, { recursive: true, mode: 0o700 });
  }

  /** `allow` is told how large the file is about to be, and throws to give up. */
  async writeTar(tar: AsyncIterable<Uint8Array>, allow: (bytes: number) => Promise<void>): Promise<void> {
    const [{ createGzip }, { pipeline }] = await Promise.all([import("node:zlib"), import("node:stream/promises")]);
    const file = join(this.#path, TAR_FILE);
    const metered = async function* (chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
      let bytes = 0;
      for await (const chunk of chunks) {
        await allow(bytes += chunk.length);
        yield chunk;
      }
    };
    const gzip = createGzip({ ...STREAM_OPTIONS, level: 1 });
    await pipeline(this.#copies(tar), gzip, metered, createWriteStream(file, { mode: 0o600 }));
    await sync(file);
    await verifyTar({ path: this.#path, tarBytes: this.#tarBytes });
  }

  async finish(description: NewDescription): Promise<Archive> {
    const file = join(this.#path, DESCRIPTION_FILE);
    const whole = { format: 1, ...description, tarBytes: this.#tarBytes };
    await Deno.writeTextFile(file, `${JSON.stringify(whole, null, 2)}\n`, { mode: 0o600 });
    await sync(file).then(() => sync(this.#path));
    await Deno.rename(this.#path, join(this.trash, this.id));
    await sync(this.trash);
    const archive = archiveAt(this.trash, this.id);
    if (!archive) throw new Error("its description cannot be read back");
    return archive;
  }

  [Symbol.dispose](): void {
    ifExists(() => Deno.removeSync(this.#path, { recursive: true }));
  }

  /** The engine's chunks are valid only until the next. */
  async *#copies(tar: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
    const batch = new Batch();
    for await (const chunk of tar) {
      this.#tarBytes += chunk.length;
      batch.add(chunk);
      if (batch.length >= STREAM_OPTIONS.chunkSize) yield batch.take().slice();
    }
    yield batch.take().slice();
  }
}
