// The engine cannot signal an exec, and hanging up does not stop one. A second exec does it from inside.
import { within } from "../../base/abort.ts";
import { BosnError } from "../../base/errors.ts";
import { decode, encode } from "../../base/text.ts";
import { type EngineApi, EngineRefusal } from "../../engine/api.ts";
import { Exec, scriptArgv } from "../../engine/exec.ts";
import type { RunningCommand } from "../../store/registry/leases.ts";
import { isRoot } from "./user.ts";

export const MARKER_VARIABLE = "BOSN_RUN";

/** Signals that the caller forwards to the command's process group. */
export const GROUP_SIGNALS = ["INT", "TERM", "HUP", "QUIT"] as const;
export type GroupSignal = typeof GROUP_SIGNALS[number];
export type ControlAction = GroupSignal | "STOP" | "CONT" | "KILL" | "LOOK" | "MEASURE";

// Each exec leads a session. A child that left it is found by the marker in its environment, and one that cleared
// that too by its parent. Only builtins are used, so this works when the disk is full or no process can fork.
// If stdin closes without the word `done`, the daemon has died. A command dies with it, and a service goes on.
const CONTROL = `
marker=$1 leader=$2 last=$3
belongs() {
  read -r stat <"$1/stat" || return
  set -- "$1" \${stat##*) }
  [ "$2" = Z ] && return 1
  [ "$5" = "$leader" ] && return
  case $found in *" $3 "*) return 0;; esac
  while IFS= read -r line || [ -n "$line" ]; do
    case $line in *"${MARKER_VARIABLE}=$marker"*) return 0;; esac
  done <"$1/environ"
  return 1
}
collect() {
  found=' ' before=
  until [ "$found" = "$before" ]; do
    before=$found
    for process in /proc/[0-9]*; do
      pid=\${process#/proc/}
      case $found in *" $pid "*) continue;; esac
      belongs "$process" && found="$found$pid " && kill -s "$1" "$pid"
    done
  done
}
measure() {
  written=0 ticks=0
  for pid in $found; do
    while read -r name value; do [ "$name" = write_bytes: ] && written=$((written + value)); done <"/proc/$pid/io"
    read -r stat <"/proc/$pid/stat" && set -- \${stat##*) } && ticks=$((ticks + \${12} + \${13} + \${14} + \${15}))
  done
}
perform() {
  case $1 in
    LOOK) collect 0;;
    MEASURE) collect 0; measure;;
    KILL) collect STOP; kill -s KILL $found;;
    STOP|CONT) kill "-$1" "-$leader"; collect "$1";;
    *) kill "-$1" "-$leader";;
  esac
}
exec 2>&-
while read -r action; do
  [ "$action" = done ] && exit
  perform "$action"
  [ "$found" = ' ' ] && any=0 || any=1
  echo "$any \${written:-0} \${ticks:-0}"
done
perform $last`;

const TICK_MS = 10;

/** The counters are those of the last `MEASURE`, and include the children that have ended. */
interface ControlReply {
  readonly found: boolean;
  readonly writtenBytes: number;
  readonly cpuMs: number;
}

/** A shell beside a command, which signals the command's processes on request. */
export class Control implements Disposable {
  #last: Promise<unknown> = Promise.resolve();

  private constructor(private readonly api: EngineApi, private readonly exec: Exec) {}

  /** Undefined if the container has stopped, and the command with it. */
  static async open(
    api: EngineApi,
    { containerId, marker, user }: RunningCommand,
    leader?: number,
    outlivesDaemon: boolean = false,
  ): Promise<Control | undefined> {
    try {
      const argv = scriptArgv(CONTROL, marker, String(leader ?? "none"), outlivesDaemon ? "CONT" : "KILL");
      return new Control(api, await Exec.start(api, containerId, { argv, user }));
    } catch (error) {
      if (error instanceof EngineRefusal && /no such container|is not running/i.test(error.detail)) return undefined;
      throw error;
    }
  }

  /** Resolves once it is carried out, with undefined if the shell is gone. `LOOK` only finds whether any is left. */
  send(action: ControlAction): Promise<ControlReply | undefined> {
    const performed = this.#last.then(async () => {
      await this.exec.write(encode(`${action}\n`));
      const reply = await this.exec.read();
      const [, any, written, ticks] = /^([01]) (\d+) (\d+)\n$/.exec(reply ? decode(reply.bytes) : "") ?? [];
      return any ? { found: any === "1", writtenBytes: Number(written), cpuMs: Number(ticks) * TICK_MS } : undefined;
    });
    this.#last = performed;
    return within(
      this.api.timeoutMs,
      performed,
      () =>
        new BosnError(
          "engine.timeout",
          "The engine did not pass a signal on in time.",
          "Restart the engine if it hangs.",
        ),
    );
  }

  /** Ends the shell and leaves the command's processes alone. */
  async dismiss(): Promise<void> {
    await this.exec.write(encode("done\n"));
    this.exec[Symbol.dispose]();
  }

  /** Unless it was dismissed, the shell kills the command as soon as the engine lets it. */
  [Symbol.dispose](): void {
    this.exec[Symbol.dispose]();
  }
}

/** Ends every process of a command. `leader` is left out when it is old enough to have been reused. */
export async function killCommand(api: EngineApi, command: RunningCommand, leader?: number): Promise<void> {
  // Only their own user may read the processes' environment, and only root may kill what they ran through sudo.
  const users = isRoot({ id: command.user }) ? [command.user] : [command.user, "0"];
  await Promise.all(users.map(async (user) => {
    using control = await Control.open(api, { ...command, user }, leader);
    await control?.send("KILL");
    await control?.dismiss();
  }));
}
