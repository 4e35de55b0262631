// An entry's packed files: a tar, compressed with zstd. `zstd -d` reads it as any other.
//
// The tar is cut into blocks, each a zstd frame of its own behind a skippable frame that has its length and checksum.
// Damage is then found before it reaches the decompressor, and memory stays flat.
import { createReadStream } from "node:fs";
import { allFinished } from "../../base/abort.ts";
import { Batch, ByteReader, concat, writeAll } from "../../base/byte_stream.ts";
import { BosnError, messageOf } from "../../base/errors.ts";
import { KIB, MIB } from "../../base/units.ts";

export const ARCHIVE_FILE = "data.tar.zst";
/** What formats 1 and 2 wrote. */
export const GZIP_ARCHIVE_FILE = "data.tar.gz";

const BLOCK_BYTES = MIB;
const SKIPPABLE_FRAME = 0x184d2a50;
const HEADER_BYTES = 16;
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
  const { zstdCompressSync, crc32, constants } = await import("node:zlib");
  using file = await Deno.open(path, { create: true, write: true, truncate: true, mode: 0o600 });
  const block = new Batch();
  let tarBytes = 0;
  let fileBytes = 0;
  const flush = async (): Promise<void> => {
    const frame = zstdCompressSync(block.take(), {
      chunkSize: 2 * BLOCK_BYTES,
      params: { [constants.ZSTD_c_compressionLevel]: 1 },
    });
    await allow(fileBytes += HEADER_BYTES + frame.length);
    const header = Uint32Array.of(SKIPPABLE_FRAME, HEADER_BYTES - 8, frame.length, crc32(frame));
    await writeAll(file, concat([new Uint8Array(header.buffer), frame]));
  };
  for await (const chunk of tar) {
    tarBytes += chunk.length;
    block.add(chunk);
    if (block.length >= BLOCK_BYTES) await flush();
  }
  if (block.length > 0) await flush();
  await allFinished([file.sync(), verifyArchive({ path, tarBytes })]);
  return tarBytes;
}

async function* readZstd(path: string): AsyncGenerator<Uint8Array> {
  const { zstdDecompressSync, crc32 } = await import("node:zlib");
  using file = await Deno.open(path);
  const reader = new ByteReader(file);
  for (let header = await reader.exactly(HEADER_BYTES); header; header = await reader.exactly(HEADER_BYTES)) {
    const [magic, , length = 0, checksum] = new Uint32Array(header.buffer);
    const frame = magic === SKIPPABLE_FRAME && length <= 4 * BLOCK_BYTES ? await reader.exactly(length) : null;
    if (!frame || crc32(frame) !== checksum) throw new Error("a block is cut short or has changed");
    yield zstdDecompressSync(frame, { chunkSize: 2 * BLOCK_BYTES });
  }
}

async function* readGzip(path: string): AsyncGenerator<Uint8Array> {
  const { createGunzip } = await import("node:zlib");
  const file = createReadStream(path, { highWaterMark: BLOCK_BYTES });
  const gunzip = createGunzip({ chunkSize: BLOCK_BYTES });
  file.on("error", (error) => gunzip.destroy(error));
  try {
    yield* file.pipe(gunzip);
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
