import { messageOf } from "../../base/errors.ts";
import { callShimVariables } from "../../integrations/shims/call_shims.ts";
import { usageError } from "../arguments.ts";
import { takeAutomaticSnapshot } from "../auto_snapshot.ts";
import type { Call } from "../call.ts";
import { askDaemon } from "../client.ts";
import { openDoor, runThroughDoor } from "../door.ts";
import { warn } from "../output.ts";

export async function main(call: Call): Promise<number> {
  if (call.positionals.length === 0) throw usageError("wrap needs a command.", call.verb);
  // The command may delete the directory that it ran in.
  const { caller } = call;
  const { env, socket } = await openDoor(call, { cache: call.has("done") });
  const problem = call.has("done") ? undefined : await takeAutomaticSnapshot(call, caller.cwd);
  if (problem) warn(problem);
  const status = await runThroughDoor(call, call.positionals, { ...env, ...callShimVariables(call, caller.cwd) });
  if (!call.has("done")) return status;
  try {
    (await askDaemon(call, { verb: "door-done", caller, socket })).errors.forEach((error) => warn(error));
  } catch (error) {
    warn(`What the command made goes at the next collection. ${messageOf(error)}`);
  }
  return status;
}
