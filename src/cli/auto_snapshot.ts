// The snapshot that `auto_snapshots` asks for at the start of an agent's session.

import { within } from "../base/abort.ts";
import { SECOND } from "../base/clock.ts";
import { messageOf } from "../base/errors.ts";
import { decode } from "../base/text.ts";
import { loadPolicy, policyPath } from "../config/policy/policy.ts";
import type { Call } from "./call.ts";
import { askDaemon } from "./client.ts";

/** Claude Code ends a hook after a minute. A snapshot that takes longer goes on in the daemon. */
const WAIT_MS = 40 * SECOND;

/** Undefined outside git, before the first commit, and without git. */
export async function headCommit(cwd: string): Promise<string | undefined> {
  try {
    const args = ["rev-parse", "--verify", "--quiet", "HEAD"];
    const { success, stdout } = await new Deno.Command("git", { args, cwd, stdin: "null" }).output();
    return success ? decode(stdout).trim() : undefined;
  } catch {
    return undefined;
  }
}

/** Never throws, since a session must start without its snapshot too. Returns what went wrong, if anything. */
export async function takeAutomaticSnapshot(call: Call, cwd: string): Promise<string | undefined> {
  try {
    if (!loadPolicy(call.absolute(policyPath(call.host)), call.overrides).values.auto_snapshots) return undefined;
    const caller = { ...call.caller, cwd };
    const saving = askDaemon(call, { verb: "snapshot-save", caller, isAutomatic: true, commit: await headCommit(cwd) });
    await within(
      WAIT_MS,
      saving,
      () => new Error("it is still being taken, and may include this session's first changes"),
    );
  } catch (error) {
    return `this session has no snapshot yet: ${messageOf(error)}`;
  }
}
