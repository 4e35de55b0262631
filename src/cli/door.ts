import type { Call } from "./call.ts";
import { askDaemon } from "./client.ts";

export interface DoorOptions {
  /** A directory of the workspace; left out, ours. */
  readonly cwd?: string;
  /** The door stays up while this process lives; left out, ours. */
  readonly holderPid?: number;
  /** A door of the holder's own, through which everything is made as a cache. */
  readonly cache?: boolean;
}

/** Returns the variables that send a program through the workspace's door. */
export async function openDoor(call: Call, options: DoorOptions): Promise<{ env: Record<string, string> }> {
  const { cwd = call.cwd, holderPid = Deno.pid, cache = false } = options;
  const { env } = await askDaemon(call, { verb: "door", caller: { ...call.caller, cwd }, holderPid, cache });
  return { env: { ...env } };
}
