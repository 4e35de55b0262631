import { within } from "../../base/abort.ts";
import { SECOND } from "../../base/clock.ts";
import { BosnError } from "../../base/errors.ts";
import { readDockerCall } from "../../integrations/docker_arguments.ts";
import { callShimVariables } from "../../integrations/shims/call_shims.ts";
import type { Environment } from "../../platform/host.ts";
import type { Call } from "../call.ts";
import { dial } from "../client.ts";
import { type DoorOptions, leavingDoor, openDoor } from "../door.ts";

/** Every command of the agent waits this long for a daemon that has frozen. */
const GREETING_WITHIN_MS = 2 * SECOND;
/** Enough to start a daemon. */
const DOOR_WITHIN_MS = 15 * SECOND;

async function doorVariables(call: Call, options: DoorOptions): Promise<Environment> {
  (await dial(call.paths, GREETING_WITHIN_MS))?.[Symbol.dispose]();
  const late = (): Error =>
    new BosnError("daemon.unreachable", "The daemon did not open the door in time.", "Run `bosn doctor`.");
  return (await within(DOOR_WITHIN_MS, openDoor(call, options), late)).env;
}

export async function variablesForShell(call: Call, options: DoorOptions): Promise<Environment> {
  return { ...await doorVariables(call, options), ...callShimVariables(call, options.cwd ?? call.cwd) };
}

export async function variablesForCall(call: Call, holderPid: number, args: readonly string[]): Promise<Environment> {
  const { needsDoor, compose, builds } = readDockerCall(args);
  return needsDoor ? await doorVariables(call, { holderPid, compose, builds, inherit: true }) : leavingDoor(call.host);
}
