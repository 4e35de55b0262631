import type { EngineApi } from "../../engine/api.ts";
import type { Activity } from "../../engine/container_activity.ts";
import type { Exec } from "../../engine/exec.ts";
import type { RunningCommand } from "../../store/registry/leases.ts";
import { Control, type ControlAction, killCommand } from "./control.ts";
import type { Feed } from "./input_feed.ts";
import {
  awaitLauncher,
  type CommandSpec,
  type Launcher,
  release,
  type ShellContext,
  startLauncher,
} from "./launcher.ts";
import { isRoot } from "./user.ts";

/** Shorter commands end before they could need a signal, so no control shell is opened for them. */
const ARM_AFTER_MS = 250;
const ARM_AT_LATEST_MS = 1500;

/** How many commands are starting. The engine is slow meanwhile, so control shells are opened later. */
let launching = 0;

/** One command in a sandbox, from the moment before it starts to its end. */
export class Command implements Disposable {
  readonly exec: Exec;
  readonly running: RunningCommand;
  /** Called once the command has been seen to end. */
  afterEnd: (() => void) | undefined;
  /** Where its input goes, if not to `exec`. It is closed with the command. */
  feed: Feed | undefined;
  readonly #api: EngineApi;
  readonly leader: number;
  /** Set before `arm`, for a service. */
  outlivesDaemon: boolean = false;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #control: Promise<Control | undefined> | undefined;
  #ended = false;
  #disposed = false;

  constructor(api: EngineApi, { exec, running }: Launcher, leader: number) {
    this.exec = exec;
    this.running = running;
    this.#api = api;
    this.leader = leader;
  }

  static async prepare(api: EngineApi, shell: ShellContext, spec: CommandSpec, stop: AbortSignal): Promise<Command> {
    launching++;
    try {
      const launcher = await startLauncher(api, shell, spec);
      return new Command(api, launcher, await awaitLauncher(launcher, spec, stop));
    } finally {
      launching--;
    }
  }

  /** Returns what the command had printed by the time its start was confirmed. */
  start(terminal: boolean): Promise<Uint8Array> {
    this.#armSoon(ARM_AT_LATEST_MS);
    return release(this, terminal);
  }

  #armSoon(atLatestMs: number): void {
    const wasBusy = launching > 0;
    this.#timer = setTimeout(() => {
      if ((wasBusy || launching > 0) && atLatestMs > ARM_AFTER_MS) this.#armSoon(atLatestMs - ARM_AFTER_MS);
      else void this.arm();
    }, ARM_AFTER_MS);
  }

  /** Opens the control shell, after which a signal takes a millisecond and the command cannot outlive the daemon. */
  arm(): Promise<Control | undefined> {
    return this.#control ??= Control.open(this.#api, this.running, this.leader, this.outlivesDaemon).catch(() =>
      undefined
    );
  }

  async signal(action: Exclude<ControlAction, "KILL" | "LOOK" | "MEASURE">): Promise<void> {
    if (await (await this.arm())?.send(action) || this.#disposed) return;
    // Something inside may have killed the control shell.
    this.#control = undefined;
    await (await this.arm())?.send(action);
  }

  async activity(): Promise<Activity | undefined> {
    const reply = await (await this.arm())?.send("MEASURE");
    return reply && { ...reply, cachedBytes: 0 };
  }

  /** Whether anything that it started still runs. */
  async hasProcesses(): Promise<boolean> {
    return (await (await this.arm())?.send("LOOK"))?.found ?? false;
  }

  /** Kills the command and its children. Throws unless they are known to be gone. */
  async kill(): Promise<void> {
    const killed = await (await this.#control)?.send("KILL");
    if (!killed || !isRoot({ id: this.running.user })) await killCommand(this.#api, this.running, this.leader);
  }

  /** What it left running in the background stays, as it would locally. */
  async exitCode(stop: AbortSignal): Promise<number | undefined> {
    const exitCode = await this.exec.exitCode(stop);
    this.#ended = true;
    if (exitCode !== undefined) this.afterEnd?.();
    return exitCode;
  }

  /** If the command has not been seen to end, its control shell kills it. */
  [Symbol.dispose](): void {
    clearTimeout(this.#timer);
    this.exec[Symbol.dispose]();
    this.feed?.[Symbol.dispose]();
    void this.#control?.then((control) => this.#ended ? control?.dismiss() : control?.[Symbol.dispose]());
    this.#control = Promise.resolve(undefined);
    this.#disposed = true;
  }
}
