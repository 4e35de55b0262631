// The answers to Claude Code's events. None decides a permission or rewrites a command.
import * as v from "valibot";
import { within } from "../../base/abort.ts";
import { SECOND } from "../../base/clock.ts";
import { attempt, failureOf } from "../../base/errors.ts";
import { shellWord } from "../../base/text.ts";
import { preamble, toAppend } from "../integrations/hook/preamble.ts";
import { exists, ifExists } from "../../base/platform/files.ts";
import { withoutInheritedFiles } from "../../base/platform/self.ts";
import { usageError } from "../arguments.ts";
import type { Call } from "../call.ts";
import { ownCommand } from "./own_command.ts";

const INPUT_WITHIN_MS = 5 * SECOND;

const id = v.pipe(v.string(), v.regex(/^[^\p{Cc}]{1,256}$/u));
const EVENT = v.object({
  hook_event_name: v.string(),
  session_id: id,
  cwd: v.optional(v.string()),
  agent_id: v.optional(id),
  reason: v.optional(v.string()),
});
type HookEvent = v.InferOutput<typeof EVENT>;

export interface Answer {
  /** Shown to the user. */
  readonly systemMessage?: string;
  readonly hookSpecificOutput?: {
    readonly hookEventName: "SessionStart" | "SubagentStart";
    readonly additionalContext: string;
  };
}

export async function readEvent(): Promise<HookEvent> {
  const unreadable = (): Error => usageError("stdin did not hold an event of Claude Code's.");
  const text = await within(INPUT_WITHIN_MS, new Response(Deno.stdin.readable).text(), unreadable);
  const parsed = v.safeParse(v.pipe(v.string(), v.parseJson(), EVENT), text);
  if (!parsed.success) throw unreadable();
  return parsed.output;
}

export async function answer(call: Call, event: HookEvent): Promise<Answer | undefined> {
  if (event.hook_event_name === "SessionStart") return await startSession(call, event);
  if (event.hook_event_name === "SubagentStart") return await startSubagent(call, event);
  if (event.hook_event_name === "SessionEnd") endSession(call, event);
}

async function startSession(call: Call, { session_id, cwd }: HookEvent): Promise<Answer | undefined> {
  const direct = (reason: string): Answer => ({ systemMessage: `bosn: Docker commands go direct for now. ${reason}` });
  const file = call.host.env.CLAUDE_ENV_FILE;
  if (!file) return direct("Claude Code did not set CLAUDE_ENV_FILE; start it with `bosn wrap -- claude`.");
  const line = preamble(session_id, call.paths.root, ownCommand(call, ":hook", "env"));
  Deno.writeTextFileSync(file, toAppend(ifExists(() => Deno.readTextFileSync(file)) ?? "", line), { append: true });
  // The preamble fails in silence, so this is when the user can be told. It also starts the daemon ahead of need.
  try {
    await (await import("../door.ts")).openDoor(call, { cwd });
    const problem = await (await import("../auto_snapshot.ts")).takeAutomaticSnapshot(call, cwd ?? call.cwd);
    const advice = await adviceOnPorts(call, cwd ?? call.cwd);
    return problem ? { ...advice, systemMessage: `bosn: ${problem}` } : advice;
  } catch (error) {
    const { code, message, next } = failureOf(error);
    return direct(`[${code}] ${message} ${next}`);
  }
}

/** Given in the main checkout too, since the agent may go on to a worktree. */
async function adviceOnPorts(call: Call, cwd: string): Promise<Answer | undefined> {
  const [{ composeSettings }, { loadPolicy, policyPath }] = await Promise.all([
    import("../../compose/checkouts.ts"),
    import("../../config/policy/policy.ts"),
  ]);
  const { values } = loadPolicy(call.absolute(policyPath(call.host)), call.overrides);
  const { isolation = "off", ports } = attempt(() => composeSettings(cwd, values)) ?? {};
  if (isolation === "off") return undefined;
  const additionalContext = ports === "moved"
    ? "In a linked git worktree, bosn moves the host ports of Docker Compose services. " +
      "The port in the Compose file may reach another checkout's service and data. " +
      "From the host, dial the port that `bosn :port SERVICE PORT` prints; `bosn :env` lists them all."
    : "Each git worktree has its own Docker Compose services and data. A TCP port in the Compose file reaches the " +
      "checkout that the calling program runs in. From elsewhere, dial the port that `bosn :port SERVICE PORT` prints.";
  return { hookSpecificOutput: { hookEventName: "SessionStart", additionalContext } };
}

/** A subagent has no variables of its own, and a rewritten command would match other permission rules. */
async function startSubagent(call: Call, { agent_id, cwd }: HookEvent): Promise<Answer | undefined> {
  const { findManifest } = await import("../../config/manifest/manifest_file.ts");
  const path = findManifest(cwd ?? call.cwd, undefined);
  if (agent_id === undefined || path === undefined) return undefined;
  const { loadManifest } = await import("../../config/manifest/manifest.ts");
  if (loadManifest({ path }).isolation !== "subagent") return undefined;
  const flag = `--agent ${shellWord(agent_id)}`;
  const additionalContext = `This project gives each subagent its own bosn sandbox. ` +
    `Yours is chosen by the flag ${flag} after the verb or task, as in: bosn run ${flag} -- CMD`;
  return { hookSpecificOutput: { hookEventName: "SubagentStart", additionalContext } };
}

/** Nothing here waits for the daemon, since Claude Code's exit waits for this. */
function endSession(call: Call, { session_id, reason }: HookEvent): void {
  const { paths, host } = call;
  // With /resume the user has only switched sessions, and may switch back to running services.
  if (reason === "resume" || !exists(paths.database)) return;
  const self = ownCommand(call, ":done", `--session=${session_id}`);
  const [program = "", ...args] = withoutInheritedFiles(host, self);
  new Deno.Command(program, {
    args,
    // The session's worktree may be deleted next, so relative paths are resolved first.
    cwd: paths.root,
    env: {
      BOSN_STATE_DIR: paths.root,
      ...host.env.BOSN_CONFIG ? { BOSN_CONFIG: call.absolute(host.env.BOSN_CONFIG) } : {},
    },
    detached: true,
    stdin: "null",
    stdout: "null",
    stderr: "null",
  }).spawn().unref();
}
