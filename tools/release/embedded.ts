// Reads back what `deno compile` put in an executable. The layout is Deno's own, and that of the pinned version.
import { Buffer } from "node:buffer";
import * as v from "valibot";
import { decode } from "../../src/base/text.ts";

export interface EmbeddedFile {
  readonly bytes: Uint8Array;
  /** The runtime cannot compile TypeScript, so a module that was embedded as mere data would not load. */
  readonly transpiled: boolean;
  /** What the runtime loads. */
  readonly code: Uint8Array;
}

export interface Embedded {
  readonly entryPoint: string;
  /** By slash-separated path. */
  readonly files: ReadonlyMap<string, EmbeddedFile>;
}

type Span = [offset: number, length: number];
type Entry = { File: { n: string; o: Span; m?: Span } } | { Dir: { n: string; e: Entry[] } };

const span = v.tuple([v.number(), v.number()]);
const entry: v.GenericSchema<Entry> = v.union([
  v.object({ File: v.object({ n: v.string(), o: span, m: v.optional(span) }) }),
  v.object({ Dir: v.object({ n: v.string(), e: v.array(v.lazy(() => entry)) }) }),
]);

const MAGIC = "d3n0l4nd";
const METADATA_START = '{"argv":';
const LENGTH_BYTES = 8;
/** Three counts of things fetched from URLs, of which bosn has none. */
const REMOTE_TABLES_BYTES = 12;

export function readEmbedded(executable: Uint8Array): Embedded {
  const data = Buffer.from(executable.buffer, executable.byteOffset, executable.length);
  let at = startOfSection(data);
  const take = (count: number): Buffer => data.subarray(at, at += count);
  const block = (): Buffer => take(Number(take(LENGTH_BYTES).readBigUInt64LE()));

  const { entrypoint_key } = v.parse(v.object({ entrypoint_key: v.string() }), JSON.parse(decode(block())));
  block(); // How npm packages resolve.
  if (take(REMOTE_TABLES_BYTES).some((byte) => byte !== 0)) throw new Error("The program imports from a URL.");
  const tree = v.parse(v.array(entry), JSON.parse(decode(block())));
  const contents = block();

  const flatten = (entries: readonly Entry[], prefix: string): [string, EmbeddedFile][] =>
    entries.flatMap((each) => {
      if ("Dir" in each) return flatten(each.Dir.e, `${prefix}${each.Dir.n}/`);
      const { n: name, o: [offset, length], m: compiled } = each.File;
      const [start, count] = compiled ?? [offset, length];
      const code = contents.subarray(start, start + count);
      return [[prefix + name, { bytes: contents.subarray(offset, offset + length), transpiled: !!compiled, code }]];
    });
  return { entryPoint: entrypoint_key, files: new Map(flatten(tree, "")) };
}

/** The runtime's own code holds the magic word too. */
function startOfSection(data: Buffer): number {
  for (let at = data.indexOf(MAGIC); at >= 0; at = data.indexOf(MAGIC, at + 1)) {
    const metadata = at + MAGIC.length + LENGTH_BYTES;
    if (data.toString("latin1", metadata, metadata + METADATA_START.length) === METADATA_START) {
      return at + MAGIC.length;
    }
  }
  throw new Error("The executable holds no program, or this version of Deno lays it out differently.");
}
