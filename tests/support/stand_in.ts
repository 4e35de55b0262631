import { resolve } from "node:path";
import { unpackStandIn } from "../../tools/release/stand_in.ts";

let script: Promise<string> | undefined;

/** Writes an executable that believes it was compiled, and returns its path. */
export async function writeStandIn(directory: string, name = "bosn") {
  const text = await (script ??= unpackStandIn(Deno.makeTempDirSync()));
  const path = resolve(directory, name);
  Deno.mkdirSync(directory, { recursive: true });
  Deno.writeTextFileSync(path, text, { mode: 0o755 });
  return path;
}
