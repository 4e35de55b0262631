// The shell that becomes a command. It is started on demand, or ahead of time as a spare.
import { onAbort } from "../../base/abort.ts";
import { BosnError } from "../../base/errors.ts";
import { decode, encode, randomHex, shellWord } from "../../base/text.ts";
import type { EngineApi } from "../../engine/api.ts";
import { Exec, scriptArgv, type TerminalSize, throwIfUnmounted } from "../../engine/exec.ts";
import type { Environment } from "../../base/platform/host.ts";
import type { RunningCommand } from "../../store/registry/leases.ts";
import { MARKER_VARIABLE } from "./control.ts";
import type { StartDirectory } from "./workdir.ts";

/** Where a launcher runs, and with what. */
export interface ShellContext {
  readonly containerId: string;
  readonly user: string;
  readonly env: Environment;
}

export interface CommandSpec {
  readonly argv: readonly string[];
  /** The caller's own variables, on top of those in the `ShellContext`. */
  readonly passed?: Environment;
  readonly directory: StartDirectory;
  readonly terminal?: TerminalSize;
}

/** A shell that has been started, and has not yet run anything of the user's. */
export interface Launcher {
  readonly exec: Exec;
  readonly running: RunningCommand;
}

// Reports its PID, waits for a line, and becomes the command. So nothing of the user's runs until we can signal it
// and its terminal has a size, and a launch that fails earlier can be tried again without running anything twice.
const LAUNCH = `
[ "$2" = create ] && mkdir -p -- "$1" 2>/dev/null
cd -- "$1" 2>/dev/null || { echo "$${MARKER_VARIABLE} no-directory"; exit; }
unset OLDPWD; shift 2
echo "$${MARKER_VARIABLE} $$"
read -r BOSN_GO || exit
[ -t 0 ] && echo "$${MARKER_VARIABLE} go"
exec "$@"`;

/** A spare differs only in how it gets its parameters. */
const AWAIT_PARAMETERS = `BOSN_NEWLINE='
'
IFS= read -r BOSN_GO || exit
eval "$BOSN_GO"`;

/** The launcher did not get as far as the user's command. */
export class LaunchFailure extends BosnError {
  constructor(output: string) {
    super(
      "sandbox.start_failed",
      `The command could not be started: ${output.trim() || "the sandbox stopped"}`,
      "Check the stack's `user` and image.",
    );
  }
}

function parametersOf({ directory: { path, create }, argv }: CommandSpec): string[] {
  return [path, create ? "create" : "", ...argv];
}

async function start(
  api: EngineApi,
  { containerId, user, env }: ShellContext,
  argv: string[],
  terminal?: TerminalSize,
): Promise<Launcher> {
  const marker = randomHex(12);
  const exec = await Exec.start(api, containerId, { argv, user, env: { ...env, [MARKER_VARIABLE]: marker }, terminal });
  return { exec, running: { containerId, user, marker } };
}

export function startLauncher(api: EngineApi, shell: ShellContext, spec: CommandSpec): Promise<Launcher> {
  return start(
    api,
    { ...shell, env: { ...shell.env, ...spec.passed } },
    scriptArgv(LAUNCH, ...parametersOf(spec)),
    spec.terminal,
  );
}

export function startSpare(api: EngineApi, shell: ShellContext): Promise<Launcher> {
  return start(api, shell, scriptArgv(AWAIT_PARAMETERS + LAUNCH));
}

/** A shell reads its line a byte at a time, so past this a new exec is quicker. */
const LONGEST_SPARE_INPUT = 8192;
/** A shell treats these specially when it starts, or refuses to set them later. */
const SHELL_VARIABLE =
  /^(PATH|IFS|E?UID|PPID|(OLD)?PWD|CDPATH|SHLVL|SHELLOPTS|ENV|OPT(IND|ARG)|PS\d|RANDOM|LINENO|SECONDS|GROUPS|LANG|_|(BASH|BOSN_|LC_|LD_|EPOCH).*)$/;

/** The line that gives a spare its command. Undefined if only a new exec would behave exactly the same. */
export function spareInputFor(spec: CommandSpec): Uint8Array | undefined {
  const passed = Object.entries(spec.passed ?? {});
  if (spec.terminal || passed.some(([name]) => SHELL_VARIABLE.test(name) || !/^[A-Za-z_]\w*$/.test(name))) {
    return undefined;
  }
  const word = (text: string): string => shellWord(text).replaceAll("\n", `'"$BOSN_NEWLINE"'`);
  const exports = passed.map(([name, value]) => `export ${name}=${word(value)}; `).join("");
  const line = encode(`${exports}set -- ${parametersOf(spec).map(word).join(" ")}\n`);
  return line.length <= LONGEST_SPARE_INPUT ? line : undefined;
}

/** Waits until the launcher is about to start the command, and returns its PID. On failure it is closed. */
export async function awaitLauncher(
  { exec, running }: Launcher,
  { directory, terminal }: CommandSpec,
  stop: AbortSignal,
): Promise<number> {
  try {
    using _ = onAbort(stop, () => exec[Symbol.dispose]());
    const report = await readReport(exec, running);
    if (report === "no-directory") {
      throw new BosnError(
        "workdir.missing",
        `The command cannot start in ${directory.path}: the sandbox has no such directory.`,
        "Correct --workdir, or the stack's `workdir`.",
      );
    }
    if (terminal) await exec.resize(terminal);
    return Number(report);
  } catch (error) {
    exec[Symbol.dispose]();
    throw stop.reason ?? error;
  }
}

/** Lets the command start. Returns what it had printed by the time that was confirmed. */
export async function release({ exec, running: { marker } }: Launcher, terminal: boolean): Promise<Uint8Array> {
  await exec.write(encode("\n"));
  // A terminal echoes that line, which the user must not see.
  const ending = `${marker} go\r\n`;
  let seen = "";
  for (let part = terminal ? await exec.read() : null; part; part = await exec.read()) {
    for (const [index, byte] of part.bytes.entries()) {
      seen = (seen + String.fromCharCode(byte)).slice(-ending.length);
      if (seen === ending) return part.bytes.slice(index + 1);
    }
  }
  return new Uint8Array();
}

async function readReport(exec: Exec, { containerId, marker }: RunningCommand): Promise<string> {
  let output = "";
  for (let part = await exec.read(); part; part = await exec.read()) {
    output += decode(part.bytes);
    const report = new RegExp(`${marker} (\\S+)\\r?\\n`).exec(output)?.[1];
    if (report) return report;
  }
  throwIfUnmounted(containerId, output);
  throw new LaunchFailure(output);
}
