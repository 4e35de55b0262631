// Claude Code runs the file CLAUDE_ENV_FILE in the shell of each Bash command, just before the command.
import { shellWord } from "../../../base/text.ts";
import type { Environment } from "../../../base/platform/host.ts";
import { READ_TICKET } from "../shims/tickets.ts";

const OPENING = ": bosn hook;";
const MAIN_AGENT = "main";

export function exportLine(env: Environment): string {
  const words = Object.entries(env).filter(([name]) => /^[A-Za-z_]\w*$/.test(name))
    .map(([name, value]) => `${name}=${shellWord(value)}`);
  return words.length === 0 ? "" : `export ${words.join(" ")}`;
}

/** The door is looked up anew each time: the agent may have moved to another worktree, and if bosn has died since, no
 * variable must point at its socket. Claude Code's own process holds the door.
 */
export function preamble(session: string, stateRoot: string, askForDoor: readonly string[]): string {
  const ids = exportLine({ BOSN_SESSION_ID: session, BOSN_AGENT_ID: MAIN_AGENT });
  const holder = "${CLAUDE_PID:-$PPID}";
  return `${OPENING} ${ids}; _bosn_state=${shellWord(stateRoot)}
${READ_TICKET}
_bosn_ticket "shell-${holder}" || eval "$(${
    askForDoor.map(shellWord).join(" ")
  } "${holder}" </dev/null 2>/dev/null)" || true
`;
}

/** SessionStart recurs at each compaction, and other hooks may share the file. */
export function toAppend(existing: string, line: string): string {
  if (existing.startsWith(line, existing.lastIndexOf(OPENING))) return "";
  return existing === "" || existing.endsWith("\n") ? line : `\n${line}`;
}
