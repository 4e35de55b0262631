import { failureOf, messageOf } from "../../base/errors.ts";
import { exportLine } from "../integrations/hook/preamble.ts";
import { load } from "../../base/platform/load.ts";
import { usageError } from "../arguments.ts";
import type { Call } from "../call.ts";
import { printFailure, printJson, warn, writeTo } from "../output.ts";

export async function main(call: Call): Promise<number> {
  try {
    return await dispatch(call);
  } catch (error) {
    // Even a usage error gives 1: to Claude Code, 2 means "block".
    printFailure(failureOf(error), call.has("json"));
    return 1;
  }
}

async function dispatch(call: Call): Promise<number> {
  const [action, ...rest] = call.positionals;
  if (action === undefined && !Deno.stdin.isTerminal()) return await answerEvent(call);
  if (action === "env" && /^[1-9]\d*$/.test(rest[0] ?? "") && (rest[1] ?? "docker") === "docker") {
    return await printDoor(call, Number(rest[0]), rest.length > 1 ? rest.slice(2) : undefined);
  }
  if ((action !== "install" && action !== "remove") || rest.length > 0) {
    throw usageError("hook takes install or remove, or else an event of Claude Code's on stdin.", call.verb);
  }
  const { installHook, removeHook } = await load<typeof import("../hook/install.ts")>("cli/hook/install.ts");
  return action === "install" ? installHook(call) : removeHook(call);
}

/** Whatever goes wrong, the session goes on as if there were no hook. */
async function answerEvent(call: Call): Promise<number> {
  const { answer, readEvent } = await load<typeof import("../hook/events.ts")>("cli/hook/events.ts");
  try {
    const reply = await answer(call, await readEvent());
    if (reply || call.has("json")) printJson({ ...call.has("json") ? { ok: true } : {}, ...reply });
  } catch (error) {
    if (call.has("json")) printFailure(failureOf(error), true);
    else warn(`the hook did nothing: ${messageOf(error)}`);
  }
  return 0;
}

/**
 * What the preamble evaluates or, with `dockerArgs`, what one call of Docker does. A failure prints nothing on stdout,
 * and so leaves the variables as they were.
 */
async function printDoor(call: Call, holderPid: number, dockerArgs: readonly string[] | undefined): Promise<number> {
  const { answerForCall, variablesForShell } = await load<typeof import("../hook/shell_answers.ts")>(
    "cli/hook/shell_answers.ts",
  );
  if (dockerArgs) writeTo(Deno.stdout, `${await answerForCall(call, holderPid, dockerArgs)}\n`);
  else if (call.has("json")) printJson({ ok: true, env: await variablesForShell(call, holderPid) });
  else writeTo(Deno.stdout, `${exportLine(await variablesForShell(call, holderPid))}\n`);
  return 0;
}
