// Space held back in the state directory, so that the registry can still be written when the disk is full.
import { MIB } from "../../base/units.ts";
import { exists, ifExists } from "../../base/platform/files.ts";
import type { StatePaths } from "../../base/platform/state_paths.ts";

const RESERVE_FILE_BYTES = 4 * MIB;

/** Returns whether there was any to drop. */
export function dropReserveFile(paths: StatePaths): boolean {
  return ifExists(() => (Deno.removeSync(paths.reserveFile), true)) ?? false;
}

export async function restoreReserveFile(paths: StatePaths): Promise<void> {
  if (exists(paths.reserveFile)) return;
  await Deno.writeFile(paths.reserveFile, new Uint8Array(RESERVE_FILE_BYTES)).catch(() => dropReserveFile(paths));
}
