import { currentInstallation, selfCommand } from "../../base/platform/self.ts";
import type { Call } from "../call.ts";

/** What a later process needs to reach the state directory and the engine that this call was told to use. */
export function stateFlags(call: Call): string[] {
  const engine = call.value("engine");
  return [...call.has("state-dir") ? ["--state-dir", call.paths.root] : [], ...engine ? ["--engine", engine] : []];
}

/** Starts this same bosn, whatever is on PATH by then. */
export function ownCommand(call: Call, ...args: readonly string[]): string[] {
  return selfCommand(currentInstallation(), [...stateFlags(call), ...args]);
}
