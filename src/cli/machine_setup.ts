// The parts of `enable`, and the record of which ones it changed, so that `disable` undoes those and no others.
import { basename, dirname, join } from "node:path";
import * as v from "valibot";
import { attempt, BosnError } from "../base/errors.ts";
import { shellWord } from "../base/text.ts";
import { removeService } from "./ci_host.ts";
import { autostartOn } from "./integrations/autostart.ts";
import { COMMAND_ENDING, withHook, withoutHook } from "./integrations/hook/settings.ts";
import { editSettings } from "./integrations/hook/settings_file.ts";
import { addMarkedLine, hasMarkedLine, removeMarkedLines } from "./integrations/marked_lines.ts";
import { programsOnPath } from "./integrations/shims/lookup.ts";
import { FORGET_REMOVED_SHIMS, pathLine, shimDirectory } from "./integrations/shims/shim_text.ts";
import { inspectShims, installShims, removeShims } from "./integrations/shims/shims.ts";
import { upFrom } from "../config/manifest/manifest_file.ts";
import { exists, replaceFile } from "../base/platform/files.ts";
import { homeDirectory } from "../base/platform/host.ts";
import { loadPolicy, policyPath } from "../config/policy/policy.ts";
import { autostartFinding, installLauncher, removeLauncher } from "./autostart.ts";
import type { Call } from "./call.ts";
import { hookCommand, settingsPath } from "./hook/install.ts";

const PART_NAMES = ["launcher", "shims", "path", "hook", "isolation", "policy", "metrics", "service"] as const;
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

/** The record is kept twice, so that it outlives the state directory. */
function recordsOf(call: Call): string[] {
  return [call.paths.enabled, join(call.absolute(shimDirectory(call.host)), ".enabled.json")];
}

export function readChanges(call: Call): Change[] {
  const read = (path: string): Change[] | undefined =>
    attempt(() => v.parse(v.array(change), JSON.parse(Deno.readTextFileSync(path))));
  return recordsOf(call).map(read).find(Boolean) ?? [];
}

export function writeChanges(call: Call, changes: readonly Change[]): void {
  for (const path of recordsOf(call)) {
    if (changes.length === 0) attempt(() => Deno.removeSync(path));
    else {
      attempt(() => Deno.mkdirSync(dirname(path), { recursive: true }));
      if (exists(dirname(path))) replaceFile(path, JSON.stringify(changes));
    }
  }
}

/** The recorded changes, and any marked line that the record lacks. */
export function findChanges(call: Call): Change[] {
  const recorded = readChanges(call);
  const strays = ["bash", "zsh", "fish"].flatMap((shell) => profilesOf(call, shell, "").map(({ file }) => file))
    .filter((file) => hasMarkedLine(file) && !recorded.some(({ files }) => files.includes(file)));
  return [
    ...recorded,
    ...strays.length > 0 ? [{ name: "path" as const, files: [...new Set(strays)], created: [] }] : [],
  ];
}

export function changeFor({ name, files }: Part): Change {
  const missing = files.flatMap((file) => [...upFrom(file)]).filter((path) => !exists(path));
  return { name, files: [...files], created: [...new Set(missing)].sort((a, b) => b.length - a.length) };
}

export async function undo(call: Call, { name, files }: Change): Promise<void> {
  const [file = ""] = files;
  if (name === "launcher") await removeLauncher(call);
  else if (name === "service") await removeService(call);
  else if (name === "metrics") {
    files.slice(1).forEach(removeMarkedLines);
    attempt(() => Deno.removeSync(file));
  } else if (name === "shims") {
    removeShims({
      host: { ...call.host, env: { ...call.host.env, BOSN_SHIM_DIR: dirname(file) } },
      absolute: (path) => path,
    });
  } else if (name === "hook") editSettings(file, withoutHook);
  else files.forEach(removeMarkedLines);
}

/** Removes the files and directories that a change created, unless the user has put something there since. */
export function removeCreated({ created }: Change): void {
  const isEmpty = (path: string): boolean =>
    Deno.statSync(path).isDirectory || /^\s*(\{\})?\s*$/.test(Deno.readTextFileSync(path));
  for (const path of created) attempt(() => isEmpty(path) && Deno.removeSync(path));
}

/** The start-up files in which PATH is set. Agents run `bash -lc` or `zsh -lc`, which read only the login files. */
function profilesOf({ host, host: { env } }: Call, shell: string, directory: string): { file: string; line: string }[] {
  const home = homeDirectory(host);
  const login = [".bash_profile", ".bash_login"].map((name) => join(home, name)).find(exists) ?? join(home, ".profile");
  const zsh = (name: string): string =>
    join((env.ZDOTDIR?.endsWith("/bosn-zsh") ? env.BOSN_OUTER_ZDOTDIR : env.ZDOTDIR) || home, name);
  const files = [
    ...shell === "bash" ? [join(home, ".bashrc")] : shell === "zsh" ? [zsh(".zshrc")] : [],
    login,
    ...shell === "zsh" || programsOnPath(host, "zsh").length > 0 ? [zsh(".zprofile")] : [],
  ];
  const fish = join(env.XDG_CONFIG_HOME || join(home, ".config"), "fish", "conf.d", "bosn.fish");
  return [
    ...shell === "fish" ? [{ file: fish, line: `set -gx PATH ${shellWord(directory)} $PATH` }] : [],
    ...files.map((file) => ({ file, line: `${pathLine(directory)}; ${FORGET_REMOVED_SHIMS}` })),
  ];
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
  const settings = settingsPath(call);
  const profiles = profilesOf(call, basename(call.host.env.SHELL ?? ""), directory);
  const hasClaude = exists(dirname(settings)) || programsOnPath(call.host, "claude").length > 0;
  const hasHook = attempt(() => Deno.readTextFileSync(settings).includes(COMMAND_ENDING));
  const lacking = profiles.filter(({ file, line }) =>
    !hasMarkedLine(file) && !attempt(() => Deno.readTextFileSync(file).includes(line))
  );
  return [launcher, {
    name: "shims",
    summary: "send `docker` through bosn",
    files: shims.map(({ path }) => path),
    state: shims.every(({ state }) => state === "installed") ? "on" : undefined,
    turnOn: () => installShims(call),
  }, {
    name: "path",
    summary: "puts the shims first in new shells",
    files: (lacking.length > 0 ? lacking : profiles).map(({ file }) => file),
    state: lacking.length === 0 ? "on" : undefined,
    turnOn: () => lacking.forEach(({ file, line }) => addMarkedLine(file, line)),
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
    summary: "gives each worktree its own Compose ports, names and data",
    files: [file],
    state: isOn ? "on" : undefined,
    turnOn(): void {
      if (!isSet) return addMarkedLine(file, 'compose_isolation = "always"');
      throw new BosnError("policy.invalid", `${file} sets compose_isolation already.`, 'Change it to "always" there.');
    },
  };
}
