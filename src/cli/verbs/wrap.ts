import { SECOND, systemClock } from "../../base/clock.ts";
import { attempt, failureOf, messageOf } from "../../base/errors.ts";
import { callShimVariables } from "../integrations/shims/call_shims.ts";
import { usageError } from "../arguments.ts";
import { takeAutomaticSnapshot } from "../auto_snapshot.ts";
import type { Call } from "../call.ts";
import { ask, askDaemon, dial } from "../client.ts";
import { openDoor, runThroughDoor } from "../door.ts";
import { warn } from "../output.ts";

export async function main(call: Call): Promise<number> {
  if (call.positionals.length === 0) throw usageError("wrap needs a command.", call.verb);
  // The command may delete the directory that it ran in.
  const { caller } = call;
  const door = await openDoor(call, { cache: call.has("done") }).catch((error) => {
    // With --done the user counts on bosn to clean up, so the command must not run without bosn.
    if (call.has("done")) throw error;
    const { code, message, next } = failureOf(error);
    warn(`Docker's libraries go straight to the engine: [${code}] ${message} ${next}`);
  });
  const shims = attempt(() => callShimVariables(call));
  if (!door) return await runThroughDoor(call, call.positionals, { ...shims });
  const { env, socket, notes, isHeld } = door;
  notes.forEach((note) => warn(note));
  if (!isHeld) void holdByConnection(call, socket);
  const problem = call.has("done") ? undefined : await takeAutomaticSnapshot(call, caller.cwd);
  if (problem) warn(problem);
  const status = await runThroughDoor(call, call.positionals, { ...env, ...shims });
  if (!call.has("done")) return status;
  try {
    (await askDaemon(call, { verb: "door-done", caller, socket })).errors.forEach((error) => warn(error));
  } catch (error) {
    warn(`What the command made goes at the next collection. ${messageOf(error)}`);
  }
  return status;
}

/** The daemon cannot watch a process in another PID namespace, so an open connection keeps the door open. */
async function holdByConnection(call: Call, socket: string): Promise<void> {
  for (;; await systemClock.sleep(SECOND)) {
    using connection = await dial(call.paths).catch(() => undefined);
    if (connection) await ask(connection, { verb: "door-hold", socket }).catch(() => {});
  }
}
