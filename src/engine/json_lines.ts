import type * as v from "valibot";
import { parseReply } from "./api.ts";

/** The frames of a progress stream, one to a line. */
export async function* jsonLines<T>(
  chunks: AsyncIterable<Uint8Array>,
  schema: v.GenericSchema<unknown, T>,
): AsyncGenerator<T> {
  const decoder = new TextDecoder();
  let unfinished = "";
  for await (const chunk of chunks) {
    const lines = (unfinished + decoder.decode(chunk, { stream: true })).split("\n");
    unfinished = lines.pop() ?? "";
    for (const line of lines) if (line.trim()) yield parseReply(line, schema);
  }
  if (unfinished.trim()) yield parseReply(unfinished, schema);
}
