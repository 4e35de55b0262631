// An entry's packed files: a tar, compressed with zstd. `zstd -d` reads it as any other.
//
// The file ends with a skippable frame that has a checksum of all before it. That is checked first, since the runtime's
// decompressor overlooks a file that is cut short, and ends the process over one that is damaged.
import { createReadStream, type ReadStream } from "node:fs";
import type { Transform } from "node:stream";
import { pipeline } from "node:stream/promises";
import { allFinished } from "../../base/abort.ts";
import { Batch, concat, writeAll } from "../../base/byte_stream.ts";
import { BosnError, messageOf } from "../../base/errors.ts";
import { KIB } from "../../base/units.ts";

export const ARCHIVE_FILE = "data.tar.zst";
/** What formats 1 and 2 wrote. */
export const GZIP_ARCHIVE_FILE = "data.tar.gz";

const BLOCK_BYTES = 256 * KIB;
const SKIPPABLE_FRAME = 0x184d2a50;
const TRAILER_BYTES = 12;
const TAR_END_BYTES = KIB;

export interface ArchiveFile {
  readonly path: string;
  /** The length of the tar before compression. */
  readonly tarBytes: number;
}

/**
 * Writes the file, and reads it back. Returns the length of the tar.
 * `allow` is told how large the file is about to be, and throws to give up.
 */
export async function writeArchive(
  path: string,
  tar: AsyncIterable<Uint8Array>,
  allow: (bytes: number) => Promise<void>,
): Promise<number> {
  const { createZstdCompress, crc32, constants } = await import("node:zlib");
  using file = await Deno.open(path, { create: true, write: true, truncate: true, mode: 0o600 });
  let tarBytes = 0;
  let fileBytes = 0;
  let checksum = 0;
  // The tar's chunks are small, and each is valid only until the next.
  async function* blocks(): AsyncGenerator<Uint8Array> {
    const block = new Batch();
    for await (const chunk of tar) {
      tarBytes += chunk.length;
      block.add(chunk);
      if (block.length >= BLOCK_BYTES) yield block.take().slice();
    }
    yield block.take().slice();
  }
  const params = {
    [constants.ZSTD_c_compressionLevel]: 1,
    [constants.ZSTD_c_windowLog]: 22,
    [constants.ZSTD_c_hashLog]: 18,
  };
  await pipeline(
    blocks,
    createZstdCompress({ chunkSize: BLOCK_BYTES, params }),
    async (compressed: AsyncIterable<Uint8Array>) => {
      for await (const chunk of compressed) {
        await allow(fileBytes += chunk.length);
        checksum = crc32(chunk, checksum);
        await writeAll(file, chunk);
      }
    },
  );
  await writeAll(file, new Uint8Array(Uint32Array.of(SKIPPABLE_FRAME, 4, checksum).buffer));
  await allFinished([file.sync(), verifyArchive({ path, tarBytes })]);
  return tarBytes;
}

async function* readZstd(path: string): AsyncGenerator<Uint8Array> {
  const { createZstdDecompress, crc32 } = await import("node:zlib");
  const end = (await Deno.stat(path)).size - TRAILER_BYTES;
  if (end <= 0) throw new Error("it is cut short");
  const options = { highWaterMark: BLOCK_BYTES, end: end - 1 };
  let checksum = 0;
  for await (const chunk of createReadStream(path, options)) checksum = crc32(chunk, checksum);
  const trailer = concat(await Array.fromAsync(createReadStream(path, { start: end })));
  if (String(new Uint32Array(trailer.buffer)) !== String([SKIPPABLE_FRAME, 4, checksum])) {
    throw new Error("it is cut short or has changed");
  }
  yield* decompressed(createReadStream(path, options), createZstdDecompress({ chunkSize: BLOCK_BYTES }));
}

async function* readGzip(path: string): AsyncGenerator<Uint8Array> {
  const { createGunzip } = await import("node:zlib");
  yield* decompressed(createReadStream(path, { highWaterMark: BLOCK_BYTES }), createGunzip({ chunkSize: BLOCK_BYTES }));
}

async function* decompressed(file: ReadStream, decompressor: Transform): AsyncGenerator<Uint8Array> {
  file.on("error", (error) => decompressor.destroy(error));
  try {
    yield* file.pipe(decompressor);
  } finally {
    file.destroy();
  }
}

/** Yields the tar. Throws `restore.failed` if the file is damaged, which also ends an upload to the engine. */
export async function* readArchive({ path, tarBytes }: ArchiveFile): AsyncGenerator<Uint8Array> {
  let bytes = 0;
  try {
    for await (const chunk of path.endsWith(GZIP_ARCHIVE_FILE) ? readGzip(path) : readZstd(path)) {
      bytes += chunk.length;
      yield chunk;
    }
    if (bytes !== tarBytes) throw new Error(`it has ${bytes} bytes of ${tarBytes}`);
  } catch (error) {
    throw damaged(path, messageOf(error));
  }
}

/** Reads the whole file, and checks that the tar has its ending. */
export async function verifyArchive(file: ArchiveFile): Promise<void> {
  let end: Uint8Array = new Uint8Array();
  for await (const chunk of readArchive(file)) {
    end = concat([end, chunk.subarray(-TAR_END_BYTES)]).slice(-TAR_END_BYTES);
  }
  if (end.length < TAR_END_BYTES || end.some((byte) => byte !== 0)) throw damaged(file.path, "the tar has no ending");
}

function damaged(path: string, cause: string): BosnError {
  return new BosnError(
    "restore.failed",
    `The archive ${path} is damaged: ${cause}.`,
    "It stays in the trash. Save what `tar -xf` can read of it.",
  );
}
