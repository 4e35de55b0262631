import { currentInstallation, selfCommand } from "../../platform/self.ts";
import type { Call } from "../call.ts";

/** What a later process needs to reach the state directory that this call was told to use. */
export function stateFlags(call: Call): string[] {
  return call.has("state-dir") ? ["--state-dir", call.paths.root] : [];
}

/** Starts this same bosn, whatever is on PATH by then. */
export function ownCommand(call: Call, ...args: readonly string[]): string[] {
  return selfCommand(currentInstallation(), [...stateFlags(call), ...args]);
}
