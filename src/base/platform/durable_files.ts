// Writes that survive a power cut.
import { writeFileSync } from "node:fs";
import { dirname } from "node:path";

/** As `replaceFile`, and the new content survives a power cut. */
export function replaceFileDurably(path: string, text: string): void {
  const partial = `${path}.${Deno.pid}.new`;
  writeFileSync(partial, text, { mode: 0o600, flush: true });
  Deno.renameSync(partial, path);
  syncDirectory(dirname(path));
}

/** Makes the renames in a directory survive a power cut. */
export function syncDirectory(path: string): void {
  // Windows cannot open a directory.
  if (Deno.build.os === "windows") return;
  using directory = Deno.openSync(path);
  directory.syncSync();
}
