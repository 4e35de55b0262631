// Lists of records kept on disk. A file that is missing, damaged or unwritable is only a cache miss.

import { ByteReader, writeAll } from "../../base/byte_stream.ts";
import { type Clock, HOUR } from "../../base/clock.ts";
import { sha256 } from "../../base/hash.ts";
import { decode, encode, randomHex } from "../../base/text.ts";
import { MIB } from "../../base/units.ts";

/** Part of every file's name, so that a change of format reads as a miss. */
const FORMAT = "1";
const RECORDS_PER_BLOCK = 500;
const LARGEST_BLOCK_BYTES = 64 * MIB;
/** Use is noted on disk at most this often, so that it costs nothing on most commands. */
const TOUCH_INTERVAL_MS = HOUR;

/** A file is blocks of `<length> <checksum>\n<JSON array>`, ending with an empty one. */
function blockOf(records: readonly unknown[]): Uint8Array {
  const json = JSON.stringify(records);
  const bytes = encode(json);
  return encode(`${bytes.length} ${sha256(bytes)}\n${json}`);
}

export class CacheFiles {
  readonly #touchedAt = new Map<string, number>();

  constructor(readonly directory: string, readonly readOnly: boolean, readonly clock: Clock) {}

  /** Hands over each record in order. False means the file was not whole, and what was handed over must be dropped. */
  async read<T>(key: string, accept: (record: T) => void): Promise<boolean> {
    try {
      using file = await Deno.open(this.#pathOf(key));
      const reader = new ByteReader(file);
      for (;;) {
        const [length, checksum] = (await reader.line() ?? "").split(" ");
        const bytes = Number(length) <= LARGEST_BLOCK_BYTES ? await reader.exactly(Number(length)) : null;
        if (!bytes || sha256(bytes) !== checksum) return false;
        const records: T[] = JSON.parse(decode(bytes));
        if (records.length === 0) return true;
        for (const record of records) accept(record);
      }
    } catch {
      return false;
    }
  }

  /** Replaces the file atomically, and says whether it could. */
  async write(key: string, records: Iterable<unknown>): Promise<boolean> {
    if (this.readOnly) return false;
    const path = this.#pathOf(key);
    const draft = `${path}.${randomHex(4)}`;
    try {
      await Deno.mkdir(this.directory, { recursive: true, mode: 0o700 });
      {
        using file = await Deno.open(draft, { write: true, createNew: true, mode: 0o600 });
        const block: unknown[] = [];
        for (const record of records) {
          if (block.push(record) === RECORDS_PER_BLOCK) await writeAll(file, blockOf(block.splice(0)));
        }
        if (block.length > 0) await writeAll(file, blockOf(block));
        await writeAll(file, blockOf([]));
      }
      await Deno.rename(draft, path);
    } catch {
      await Deno.remove(draft).catch(() => {});
      return false;
    }
    this.#touchedAt.delete(path);
    await this.touch(key);
    return true;
  }

  /** Notes that the file is still in use. */
  async touch(key: string): Promise<void> {
    const path = this.#pathOf(key);
    const now = this.clock.now();
    if (this.readOnly || now - (this.#touchedAt.get(path) ?? -Infinity) < TOUCH_INTERVAL_MS) return;
    this.#touchedAt.set(path, now);
    await Deno.utime(path, new Date(now), new Date(now)).catch(() => {});
  }

  /** Removes the files last used before `cutoff`, other than those of the keys in `kept`. */
  async prune(cutoff: number, kept: readonly string[]): Promise<void> {
    if (this.readOnly) return;
    const keptPaths = new Set(kept.map((key) => this.#pathOf(key)));
    for (const path of this.#touchedAt.keys()) if (!keptPaths.has(path)) this.#touchedAt.delete(path);
    for (const { name } of await Array.fromAsync(Deno.readDir(this.directory)).catch(() => [])) {
      const path = `${this.directory}/${name}`;
      const usedAt = await Deno.lstat(path).then(({ mtime }) => mtime?.getTime() ?? 0, () => Infinity);
      if (usedAt <= cutoff && !keptPaths.has(path)) await Deno.remove(path).catch(() => {});
    }
  }

  #pathOf(key: string): string {
    return `${this.directory}/${sha256(`${FORMAT} ${key}`).slice(0, 32)}`;
  }
}
