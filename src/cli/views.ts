// `status`, `tasks` and `ls` read the registry and the engine for themselves, so they work without the daemon. Loading
// the code for that takes several times as long as running it, so a daemon that is awake is asked to run it instead.
import { within } from "../base/abort.ts";
import { VERSION } from "../base/version.ts";
import type { Call } from "./call.ts";
import { ask, dial } from "./client.ts";

const AWAKE_WITHIN_MS = 250;
const ANSWER_WITHIN_MS = 3000;

/** What the verb prints. Undefined if the daemon is absent, slow or failing, which the verb then finds for itself. */
export async function reportFromDaemon(call: Call, argv: readonly string[]): Promise<string | undefined> {
  try {
    using connection = await dial(call.paths, AWAKE_WITHIN_MS);
    if (connection?.version !== VERSION) return undefined;
    const answer = ask(connection, { verb: "report", caller: call.caller, argv: [...argv] });
    return await within(ANSWER_WITHIN_MS, answer, () => new Error("the daemon is slow"));
  } catch {
    return undefined;
  }
}
