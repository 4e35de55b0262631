// Picks entries out of a tar without rewriting them. A library would decode each header and write it anew, which loses
// extended attributes and names that are not UTF-8.
import { ByteReader, concat, sourceOf } from "../base/byte_stream.ts";
import { decode } from "../base/text.ts";

const BLOCK_BYTES = 512;
const PAX_HEADER = "x";
const GNU_LONG_NAME = "L";
const GNU_LONG_LINK = "K";

function field(block: Uint8Array, start: number, length: number): string {
  return decode(block.subarray(start, start + length)).replace(/\0.*/s, "");
}

function padded(bytes: number): number {
  return Math.ceil(bytes / BLOCK_BYTES) * BLOCK_BYTES;
}

/** Yields a tar of the entries that `isWanted` accepts by path. A path has no slash at either end. */
export async function* filterTar(
  tar: AsyncIterable<Uint8Array>,
  isWanted: (path: string) => boolean,
): AsyncGenerator<Uint8Array> {
  const reader = new ByteReader(sourceOf(tar));
  const take = async (count: number): Promise<Uint8Array> => {
    const bytes = await reader.exactly(count);
    if (!bytes) throw new Error("the engine's tar was cut short");
    return bytes;
  };
  let extensions: Uint8Array[] = [];
  let overrides: Record<string, string | undefined> = {};

  for (let header = await take(BLOCK_BYTES); header.some((byte) => byte !== 0); header = await take(BLOCK_BYTES)) {
    const type = field(header, 156, 1);
    const statedSize = parseInt(field(header, 124, 12), 8) || 0;
    if ([PAX_HEADER, GNU_LONG_NAME, GNU_LONG_LINK].includes(type)) {
      const body = await take(padded(statedSize));
      const text = decode(body.subarray(0, statedSize));
      extensions.push(header, body);
      if (type === GNU_LONG_NAME) overrides.path = text.replace(/\0.*/s, "");
      for (const [, key = "", value] of type === PAX_HEADER ? text.matchAll(/^\d+ (path|size)=(.*)$/gm) : []) {
        overrides[key] = value;
      }
      continue;
    }
    const path = overrides.path ?? [field(header, 345, 155), field(header, 0, 100)].filter(Boolean).join("/");
    const keeps = isWanted(path.replace(/^\.?\/|\/$/g, ""));
    if (keeps) yield concat([...extensions, header]);
    for (let left = padded(Number(overrides.size ?? statedSize)); left > 0;) {
      const part = await reader.some(left);
      if (!part) throw new Error("the engine's tar was cut short");
      left -= part.length;
      if (keeps) yield part;
    }
    extensions = [];
    overrides = {};
  }
  yield new Uint8Array(2 * BLOCK_BYTES);
}
