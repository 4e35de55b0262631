// Adds bosn's hook to Claude Code's settings, and takes it out again.
import { join } from "node:path";
import { shellWord } from "../../base/text.ts";
import { COMMAND_ENDING, withHook, withoutHook } from "../integrations/hook/settings.ts";
import { editSettings } from "../integrations/hook/settings_file.ts";
import { homeDirectory } from "../../base/platform/host.ts";
import { checkoutAround } from "../../store/scope/git.ts";
import { usageError } from "../arguments.ts";
import type { Call } from "../call.ts";
import { ownCommand, stateFlags } from "./own_command.ts";

export function settingsPath(call: Call): string {
  const named = call.value("settings");
  if (named !== undefined && call.has("project")) {
    throw usageError("--settings and --project each name the file; give one.", call.verb);
  }
  if (named !== undefined) return call.absolute(named);
  const directory = call.has("project")
    ? join(checkoutAround(call.cwd)?.root ?? call.cwd, ".claude")
    : call.host.env.CLAUDE_CONFIG_DIR || join(homeDirectory(call.host), ".claude");
  return join(call.absolute(directory), "settings.json");
}

export function hookCommand(call: Call): string {
  // A project's settings are committed, so they must not name this machine's paths.
  const argv = call.has("project") ? ["bosn", ...stateFlags(call)] : ownCommand(call);
  return argv.map(shellWord).join(" ") + COMMAND_ENDING;
}

export function installHook(call: Call): number {
  const path = settingsPath(call);
  const command = hookCommand(call);
  const changed = editSettings(path, (settings) => withHook(settings, command));
  return call.report(
    { path, changed, command },
    () => changed ? `Added the hook to ${path}. It applies to new sessions.` : `${path} has the hook already.`,
  );
}

export function removeHook(call: Call): number {
  const path = settingsPath(call);
  const changed = editSettings(path, withoutHook);
  return call.report({ path, changed }, () => changed ? `Removed the hook from ${path}.` : `${path} has no bosn hook.`);
}
