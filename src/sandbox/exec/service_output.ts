// Nobody can attach to an exec a second time. So a service writes to a named pipe, which the next daemon can read too.
import type { EngineApi } from "../../engine/api.ts";
import { Exec, scriptArgv } from "../../engine/exec.ts";
import type { RunningCommand } from "../../store/registry/leases.ts";
import { Command } from "./command.ts";
import { Control, MARKER_VARIABLE } from "./control.ts";

const FIFO = "/dev/shm/.bosn-";

// The reader ignores the signals that end the service, or the service's last words would raise SIGPIPE.
const THROUGH_FIFO = `
fifo=${FIFO}$${MARKER_VARIABLE}
if command -v cat >/dev/null && mkfifo -m 600 "$fifo" 2>/dev/null; then
  (trap '' TERM INT HUP; cat "$fifo" & echo $! >"$fifo.pid"; wait $! && rm -f "$fifo" "$fifo.pid") &
  exec >"$fifo" 2>&1
fi
exec "$@"`;

// Opening it for writing first keeps the second open from waiting. The old reader goes only once the new one is there.
const TAKE_OVER = `
[ -p "$1" ] || exit
exec 3<>"$1" 4<"$1" 3>&-
read -r old <"$1.pid" && kill -9 "$old"
echo $$ >"$1.pid"
exec cat <&4`;

export function throughFifo(argv: readonly string[]): string[] {
  return ["sh", "-c", THROUGH_FIFO, "bosn", ...argv];
}

/** A service that an earlier daemon started. Undefined if it has ended. */
export async function takeOver(api: EngineApi, running: RunningCommand, leader: number): Promise<Command | undefined> {
  const { containerId, user, marker } = running;
  // After a restart of the container its PID could be anyone's, so it is first looked for by its marker alone.
  using control = await Control.open(api, running, undefined, true);
  const found = (await control?.send("LOOK"))?.found;
  await control?.dismiss();
  if (!found) return undefined;
  const exec = await Exec.start(api, containerId, { argv: scriptArgv(TAKE_OVER, FIFO + marker), user });
  return Object.assign(new Command(api, { exec, running }, leader), { outlivesDaemon: true });
}
