// The parts of `enable`, and the record of which ones it changed, so that `disable` undoes those and no others.
import { basename, dirname, join } from "node:path";
import * as v from "valibot";
import { attempt, BosnError } from "../base/errors.ts";
import { shellWord } from "../base/text.ts";
import { autostartOn } from "../integrations/autostart.ts";
import { COMMAND_ENDING, withHook, withoutHook } from "../integrations/hook/settings.ts";
import { editSettings } from "../integrations/hook/settings_file.ts";
import { addMarkedLine, hasMarkedLine, removeMarkedLines } from "../integrations/marked_lines.ts";
import { programsOnPath } from "../integrations/shims/lookup.ts";
import { pathLine } from "../integrations/shims/shim_text.ts";
import { inspectShims, installShims, removeShims } from "../integrations/shims/shims.ts";
import { upFrom } from "../manifest/manifest_file.ts";
import { exists, replaceFile } from "../platform/files.ts";
import { homeDirectory } from "../platform/host.ts";
import { loadPolicy, policyPath } from "../policy/policy.ts";
import { autostartFinding, installLauncher, removeLauncher } from "./autostart.ts";
import type { Call } from "./call.ts";
import { hookCommand, settingsPath } from "./hook/install.ts";

const PART_NAMES = ["launcher", "shims", "path", "hook", "isolation"] as const;
export type PartName = typeof PART_NAMES[number];

export interface Part {
  readonly name: PartName;
  /** What it does for the user. */
  readonly summary: string;
  readonly files: readonly string[];
  /** `on`, or why it cannot be turned on here. Undefined if it can. */
  readonly state?: "on" | { readonly skipped: string };
  turnOn(): void | Promise<void>;
}

const change = v.object({
  name: v.picklist(PART_NAMES),
  files: v.array(v.string()),
  /** The files and directories that did not exist, deepest first. */
  created: v.array(v.string()),
});
export type Change = v.InferOutput<typeof change>;

export function readChanges({ paths }: Call): Change[] {
  return attempt(() => v.parse(v.array(change), JSON.parse(Deno.readTextFileSync(paths.enabled)))) ?? [];
}

export function writeChanges({ paths }: Call, changes: readonly Change[]): void {
  if (changes.length > 0) replaceFile(paths.enabled, JSON.stringify(changes));
  else attempt(() => Deno.removeSync(paths.enabled));
}

export function changeFor({ name, files }: Part): Change {
  const missing = files.flatMap((file) => [...upFrom(file)]).filter((path) => !exists(path));
  return { name, files: [...files], created: [...new Set(missing)].sort((a, b) => b.length - a.length) };
}

export async function undo(call: Call, { name, files, created }: Change): Promise<void> {
  const [file = ""] = files;
  if (name === "launcher") await removeLauncher(call);
  else if (name === "shims") {
    removeShims({
      host: { ...call.host, env: { ...call.host.env, BOSN_SHIM_DIR: dirname(file) } },
      absolute: (path) => path,
    });
  } else if (name === "hook") editSettings(file, withoutHook);
  else removeMarkedLines(file);
  // What the user has put there since stays.
  const isEmpty = (path: string): boolean =>
    Deno.statSync(path).isDirectory || /^\s*(\{\})?\s*$/.test(Deno.readTextFileSync(path));
  for (const path of created) attempt(() => isEmpty(path) && Deno.removeSync(path));
}

function profileOf({ host, host: { env } }: Call, directory: string): { file: string; line: string } {
  const [home, shell] = [homeDirectory(host), basename(env.SHELL ?? "")];
  if (shell === "fish") {
    const file = join(env.XDG_CONFIG_HOME || join(home, ".config"), "fish", "conf.d", "bosn.fish");
    return { file, line: `set -gx PATH ${shellWord(directory)} $PATH` };
  }
  // Terminals on macOS start login shells, which do not read .bashrc.
  const bash = host.os === "darwin"
    ? [".bash_profile", ".profile"].find((name) => exists(join(home, name))) ?? ".bash_profile"
    : ".bashrc";
  const file = shell === "zsh" ? join(env.ZDOTDIR || home, ".zshrc") : join(home, shell === "bash" ? bash : ".profile");
  return { file, line: pathLine(directory) };
}

export function partsOf(call: Call): Part[] {
  const launcher: Part = {
    name: "launcher",
    summary: "collects while nobody calls bosn",
    files: autostartOn(call.host).files.map(({ path }) => path),
    state: autostartFinding(call).level === "ok" ? "on" : undefined,
    turnOn: () => installLauncher(call),
  };
  if (call.host.os === "windows") return [launcher];
  const { directory, shims } = inspectShims(call);
  const [profile, settings] = [profileOf(call, directory), settingsPath(call)];
  const hasClaude = exists(dirname(settings)) || programsOnPath(call.host, "claude").length > 0;
  const hasHook = attempt(() => Deno.readTextFileSync(settings).includes(COMMAND_ENDING));
  const isOnPath = shims.every(({ active }) => active) || hasMarkedLine(profile.file) ||
    attempt(() => Deno.readTextFileSync(profile.file).includes(profile.line));
  return [launcher, {
    name: "shims",
    summary: "send `docker` through bosn",
    files: shims.map(({ path }) => path),
    state: shims.every(({ state }) => state === "installed") ? "on" : undefined,
    turnOn: () => installShims(call),
  }, {
    name: "path",
    summary: "puts the shims first in new shells",
    files: [profile.file],
    state: isOnPath ? "on" : undefined,
    turnOn: () => addMarkedLine(profile.file, profile.line),
  }, {
    name: "hook",
    summary: "sends Claude Code's Docker commands through bosn",
    files: [settings],
    state: hasHook ? "on" : hasClaude ? undefined : { skipped: "Claude Code is not installed" },
    turnOn: () => void editSettings(settings, (before) => withHook(before, hookCommand(call))),
  }, ...call.has("isolate") ? [isolationPart(call)] : []];
}

function isolationPart(call: Call): Part {
  const file = call.absolute(policyPath(call.host));
  const isSet = attempt(() => /^\s*compose_isolation\s*=/m.test(Deno.readTextFileSync(file)));
  const isOn = loadPolicy(file, []).values.compose_isolation === "always";
  return {
    name: "isolation",
    summary: "gives each linked worktree its own Compose ports, names and data",
    files: [file],
    state: isOn ? "on" : undefined,
    turnOn(): void {
      if (!isSet) return addMarkedLine(file, 'compose_isolation = "always"');
      throw new BosnError("policy.invalid", `${file} sets compose_isolation already.`, 'Change it to "always" there.');
    },
  };
}
