import { createHash } from "node:crypto";
import { createTarPacker, type TarHeader, type TarPackController } from "modern-tar";
import { concat } from "../../base/byte_stream.ts";
import { SECOND } from "../../base/clock.ts";
import { BosnError, messageOf } from "../../base/errors.ts";
import type { BuildInputs } from "../digest/inputs.ts";
import { Pacer } from "../digest/pacer.ts";
import type { BuildContext } from "../../engine/build.ts";

type Entry = BuildInputs["entries"][number];

const CHUNK_BYTES = 256 * 1024;
/** Always first: the builder takes an archive with no entries for a plain file, and guesses compression from a name. */
const ROOT: TarHeader = { name: "./", type: "directory", size: 0, mode: 0o755, mtime: new Date(0) };

/**
 * The inputs as a tar, made afresh each time `chunks` is iterated. It throws `context.changed`, short of the archive's
 * end, if a file is no longer what was hashed.
 */
export function contextTar(inputs: BuildInputs): BuildContext {
  const { dockerfile, linesToTarget, baseImageIds } = inputs;
  return { dockerfile, linesToTarget, baseImageIds, chunks: { [Symbol.asyncIterator]: () => chunksOf(inputs) } };
}

async function* chunksOf(inputs: BuildInputs): AsyncGenerator<Uint8Array> {
  const { readable, controller } = createTarPacker();
  const packing = pack(inputs, controller).catch((error: unknown) => controller.error(error));
  let batch: Uint8Array[] = [];
  let size = 0;
  try {
    for await (const part of readable) {
      batch.push(part);
      size += part.length;
      if (size < CHUNK_BYTES) continue;
      yield concat(batch);
      [batch, size] = [[], 0];
    }
    yield concat(batch);
  } finally {
    await packing;
  }
}

async function pack({ contextPath, entries }: BuildInputs, tar: TarPackController): Promise<void> {
  const pacer = new Pacer();
  await tar.add(ROOT).close();
  for (const entry of entries) {
    const path = `${contextPath}/${entry.path}`;
    const info = reading(entry, () => Deno.lstatSync(path));
    if (entry.type === "file" && !(info.isFile && info.size === entry.size)) throw changed(entry);
    const body = tar.add(headerOf(entry, info)).getWriter();
    for (const chunk of entry.type === "file" ? verifiedContent(path, entry) : []) {
      await body.write(chunk);
      await pacer.pace();
    }
    await body.close();
    if (pacer.due()) await pacer.pace();
  }
  tar.finalize();
}

function headerOf({ path, type, mode, size, content }: Entry, info: Deno.FileInfo): TarHeader {
  const common = { mode, mtime: lastChange(info), uid: 0, gid: 0 };
  if (type === "file") return { ...common, name: path, type: "file", size };
  if (type === "link") return { ...common, name: path, type: "symlink", size: 0, linkname: content };
  return { ...common, name: `${path}/`, type: "directory", size: 0 };
}

/**
 * make and cargo trust what a cache mount holds if it is newer than its source, so a time must never be too early.
 * ctime also moves when an edit keeps the mtime. Deno and tar give it in whole seconds, so the next one is taken.
 */
function lastChange({ mtime, ctime }: Deno.FileInfo): Date {
  const seconds = Math.floor(Math.max(mtime?.getTime() ?? 0, ctime?.getTime() ?? 0) / SECOND);
  return new Date((seconds + 1) * SECOND);
}

/** Reads synchronously, which is many times faster for small files. */
function* verifiedContent(path: string, entry: Entry): Generator<Uint8Array> {
  using file = reading(entry, () => Deno.openSync(path));
  const hash = createHash("sha256");
  for (let left = entry.size; left > 0;) {
    const buffer = new Uint8Array(Math.min(left, CHUNK_BYTES));
    const count = reading(entry, () => file.readSync(buffer));
    if (count === null) throw changed(entry);
    const chunk = buffer.subarray(0, count);
    hash.update(chunk);
    left -= count;
    yield chunk;
  }
  if (hash.digest("hex") !== entry.content) throw changed(entry);
}

function reading<T>(entry: Entry, read: () => T): T {
  try {
    return read();
  } catch (error) {
    if (error instanceof Deno.errors.NotFound || error instanceof Deno.errors.NotADirectory) throw changed(entry);
    throw new BosnError(
      "context.unreadable",
      `Cannot read ${entry.path} in the build context: ${messageOf(error)}`,
      "Make it readable, or list it in .dockerignore.",
      error,
    );
  }
}

function changed({ path }: Entry): BosnError {
  return new BosnError(
    "context.changed",
    `${path} changed between being hashed and being sent to the builder.`,
    "Run the command again. If something keeps writing that file, list it in .dockerignore.",
  );
}
