import { onAbort } from "../base/abort.ts";
import { BosnError } from "../base/errors.ts";
import { decode, encode } from "../base/text.ts";
import type { EngineApi } from "../engine/api.ts";
import { Exec, scriptArgv, type TerminalSize } from "../engine/exec.ts";
import type { RunningCommand } from "../registry/leases.ts";
import { Control, killCommand, MARKER_VARIABLE, type Order } from "./control.ts";
import { isRoot } from "./user.ts";
import type { StartDirectory } from "./workdir.ts";

export interface CommandSpec {
  readonly argv: readonly string[];
  readonly env: Readonly<Record<string, string>>;
  readonly directory: StartDirectory;
  readonly terminal?: TerminalSize;
}

// Reports its PID, waits for a line, and becomes the command. So nothing of the user's runs until we can signal it
// and its terminal has a size, and a launch that fails earlier can be tried again without running anything twice.
const LAUNCHER = `
[ "$2" = create ] && mkdir -p -- "$1" 2>/dev/null
cd -- "$1" 2>/dev/null || { echo "$${MARKER_VARIABLE} no-directory"; exit; }
unset OLDPWD; shift 2
echo "$${MARKER_VARIABLE} $$"
read -r BOSN_GO || exit
[ -t 0 ] && echo "$${MARKER_VARIABLE} go"
exec "$@"`;

/** Shorter commands end before they could need a signal, and are spared the second exec. */
const ARM_AFTER_MS = 250;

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

/** One command in a sandbox, from its launch to its end. */
export class Command implements Disposable {
  readonly #api: EngineApi;
  readonly #running: RunningCommand;
  readonly #leader: number;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #control: Promise<Control | undefined> | undefined;
  #ended = false;
  #disposed = false;

  private constructor(api: EngineApi, running: RunningCommand, readonly exec: Exec, leader: number) {
    this.#api = api;
    this.#running = running;
    this.#leader = leader;
  }

  /** Gets as far as the moment before the user's command. */
  static async prepare(
    api: EngineApi,
    running: RunningCommand,
    spec: CommandSpec,
    stop: AbortSignal,
  ): Promise<Command> {
    const { directory: { path, create }, terminal } = spec;
    const exec = await Exec.start(api, running.containerId, {
      argv: scriptArgv(LAUNCHER, path, create ? "create" : "", ...spec.argv),
      user: running.user,
      env: { ...spec.env, [MARKER_VARIABLE]: running.marker },
      terminal,
    });
    try {
      using _ = onAbort(stop, () => exec[Symbol.dispose]());
      const report = await readReport(exec, running.marker);
      if (report === "no-directory") {
        throw new BosnError(
          "workdir.missing",
          `The command cannot start in ${path}: the sandbox has no such directory.`,
          "Correct --workdir, or the stack's `workdir`.",
        );
      }
      if (terminal) await exec.resize(terminal);
      return new Command(api, running, exec, Number(report));
    } catch (error) {
      exec[Symbol.dispose]();
      throw stop.reason ?? error;
    }
  }

  /** Returns what the command had printed by the time its start was confirmed. */
  async start(terminal: boolean): Promise<Uint8Array> {
    this.#timer = setTimeout(() => this.arm(), ARM_AFTER_MS);
    await this.exec.write(encode("\n"));
    return terminal ? await skipPast(this.exec, `${this.#running.marker} go\r\n`) : new Uint8Array();
  }

  /** Opens the control shell, after which a signal takes a millisecond and the command cannot outlive the daemon. */
  arm(): Promise<Control | undefined> {
    return this.#control ??= Control.open(this.#api, this.#running, this.#leader).catch(() => undefined);
  }

  async signal(order: Exclude<Order, "KILL" | "LOOK">): Promise<void> {
    if (await (await this.arm())?.give(order) || this.#disposed) return;
    // Something inside may have killed the control shell.
    this.#control = undefined;
    await (await this.arm())?.give(order);
  }

  /** Whether anything that it started still runs. */
  async hasProcesses(): Promise<boolean> {
    return (await (await this.arm())?.give("LOOK"))?.found ?? false;
  }

  /** Children too. Throws unless they are known to be gone. */
  async kill(): Promise<void> {
    const killed = await (await this.#control)?.give("KILL");
    if (!killed || !isRoot({ id: this.#running.user })) await killCommand(this.#api, this.#running, this.#leader);
  }

  /** What it left running in the background stays, as it would locally. */
  async exitCode(stop: AbortSignal): Promise<number | undefined> {
    const exitCode = await this.exec.exitCode(stop);
    this.#ended = true;
    return exitCode;
  }

  /** If the command has not been seen to end, its control shell kills it. */
  [Symbol.dispose](): void {
    clearTimeout(this.#timer);
    this.exec[Symbol.dispose]();
    void this.#control?.then((control) => this.#ended ? control?.dismiss() : control?.[Symbol.dispose]());
    this.#control = Promise.resolve(undefined);
    this.#disposed = true;
  }
}

async function readReport(exec: Exec, marker: string): Promise<string> {
  let output = "";
  for (let part = await exec.read(); part; part = await exec.read()) {
    output += decode(part.bytes);
    const report = new RegExp(`${marker} (\\S+)\\r?\\n`).exec(output)?.[1];
    if (report) return report;
  }
  throw new LaunchFailure(output);
}

/** A terminal echoes the line that starts the command, which the user must not see. */
async function skipPast(exec: Exec, ending: string): Promise<Uint8Array> {
  let seen = "";
  for (let part = await exec.read(); part; part = await exec.read()) {
    for (const [index, byte] of part.bytes.entries()) {
      seen = (seen + String.fromCharCode(byte)).slice(-ending.length);
      if (seen === ending) return part.bytes.slice(index + 1);
    }
  }
  return new Uint8Array();
}
