// Over a named pipe an exec never hears that its input has ended, short of our hanging up and losing its output. So
// there a command reads from a second exec, the feed, which has no output to lose.
import { onAbort } from "../../base/abort.ts";
import { decode } from "../../base/text.ts";
import type { EngineApi } from "../../engine/api.ts";
import { Exec, scriptArgv, throwIfUnmounted } from "../../engine/exec.ts";
import { canHalfClose } from "../../base/platform/socket.ts";
import { LaunchFailure, type ShellContext } from "./launcher.ts";

// The sleeper keeps the pipe, and what is in it, until the command has opened it. The feed must then stay silent: the
// engine drops input that it has not passed on when it fails to deliver output.
const FEED = `
command -v cat >/dev/null || { echo "the image has no cat"; exit; }
exec 2>/dev/null
cat | sh -c 'echo "feed $$"; exec sleep 600 >/dev/null'`;

const READ_FEED = `exec <"/proc/$1/fd/0"; kill "$1"; shift; exec "$@"`;

export interface Feed extends Disposable {
  /** Makes a command read from this feed. */
  wrap(argv: readonly string[]): readonly string[];
  write(bytes: Uint8Array): Promise<void>;
  endInput(): Promise<void>;
}

/**
 * Opens a second process in the sandbox, through which a command gets its input. Undefined where a command's own
 * connection will do.
 */
export async function openFeed(
  api: EngineApi,
  { containerId, user }: ShellContext,
  stop: AbortSignal,
): Promise<Feed | undefined> {
  if (canHalfClose(api.address)) return undefined;
  const exec = await Exec.start(api, containerId, { argv: scriptArgv(FEED), user });
  const hangUp = (): void => exec[Symbol.dispose]();
  using _ = onAbort(stop, hangUp);
  let output = "";
  for (let part = await exec.read(); part; part = await exec.read()) {
    const sleeper = /^feed (\d+)\n/m.exec(output += decode(part.bytes))?.[1];
    if (sleeper === undefined) continue;
    return {
      wrap: (argv) => scriptArgv(READ_FEED, sleeper, ...argv),
      write: (bytes) => exec.write(bytes),
      endInput: () => Promise.resolve(hangUp()),
      [Symbol.dispose]: hangUp,
    };
  }
  hangUp();
  throwIfUnmounted(containerId, output);
  throw stop.reason ?? new LaunchFailure(output);
}

/** For a command that is given no input, and so needs no feed. */
export function withoutInput(api: EngineApi, argv: readonly string[]): readonly string[] {
  return canHalfClose(api.address) ? argv : scriptArgv('exec "$@" </dev/null', ...argv);
}
