// Space held back in the state directory, so that the registry can still be written when the disk is full.
import { MIB } from "../base/units.ts";
import { ifExists } from "../platform/files.ts";
import type { StatePaths } from "../platform/state_paths.ts";

const BALLAST_BYTES = 4 * MIB;

/** Returns whether there was any to drop. */
export function dropBallast(paths: StatePaths): boolean {
  return ifExists(() => (Deno.removeSync(paths.ballast), true)) ?? false;
}

export async function restoreBallast(paths: StatePaths): Promise<void> {
  if (ifExists(() => Deno.statSync(paths.ballast))) return;
  await Deno.writeFile(paths.ballast, new Uint8Array(BALLAST_BYTES)).catch(() => dropBallast(paths));
}
