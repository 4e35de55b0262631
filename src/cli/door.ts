// Asks the daemon for a door, and returns the variables that send a Docker client there.
import { within } from "../base/abort.ts";
import { SECOND } from "../base/clock.ts";
import { BosnError, messageOf } from "../base/errors.ts";
import { isDoorAddress, outerEngineVariables } from "../engine/client_variables.ts";
import type { DockerCall } from "./integrations/docker_arguments.ts";
import { ifExists } from "../base/platform/files.ts";
import type { Environment, Host } from "../base/platform/host.ts";
import { whenKilled } from "../base/platform/when_killed.ts";
import { readEndpoint } from "../daemon/protocol/endpoint.ts";
import type { Results } from "../daemon/protocol/replies.ts";
import type { Call } from "./call.ts";
import { ask, connectDaemon, dial } from "./client.ts";
import { warn } from "./output.ts";

export interface DoorOptions {
  /** A directory of the workspace; left out, ours. */
  readonly cwd?: string;
  /** The door stays up while this process lives; left out, ours. */
  readonly holderPid?: number;
  /** A door of the holder's own, through which everything is made as a cache. */
  readonly cache?: boolean;
  /** Keep the door that the environment has, unless `cwd` is in another checkout. */
  readonly inherit?: boolean;
  /** For one call of Docker: the arguments after `compose`, or false if it is not Compose. */
  readonly compose?: readonly string[] | false;
  readonly builds?: DockerCall["builds"];
  /** What the call's own flags say about the engine. */
  readonly engineVariables?: Environment;
  /** The call gets a door of its own, whose report is asked for afterwards. */
  readonly reports?: boolean;
}

export type OpenedDoor = Results["door"];

const DAEMON_CHECK_MS = SECOND;
/** A call of Docker waits this long for a daemon that may have frozen, and this long for one to start. */
const GREETING_WITHIN_MS = 2 * SECOND;
const DOOR_WITHIN_MS = 20 * SECOND;

/** A loopback port would give every user the engine, and a named pipe cannot end the input of `docker run -i`. */
export function requireDoor({ os }: Pick<Host, "os">): void {
  if (os !== "windows") return;
  throw new BosnError(
    "door.unsupported",
    "On Windows, bosn cannot account for what Docker's own clients make.",
    "Use `bosn run` and tasks, call docker directly, or run bosn inside WSL.",
  );
}

/** Compose names a project after the path in PWD, which may lead through a link. */
export function asShellNamesIt(cwd: string, { env: { PWD } }: Host): string {
  return PWD?.startsWith("/") && ifExists(() => Deno.realPathSync(PWD)) === cwd ? PWD : cwd;
}

/** The variables that lead to the engine itself, for a call that is made under a door and should not use it. */
export function leavingDoor(host: Host): Environment {
  return isDoorAddress(host.env.DOCKER_HOST) ? outerEngineVariables(host) : {};
}

/** `env` holds the variables that send a program through the workspace's door. */
export async function openDoor(
  call: Call,
  { cwd = call.cwd, holderPid = Deno.pid, cache = false, inherit = false, ...options }: DoorOptions,
): Promise<OpenedDoor> {
  const { compose, builds, reports, engineVariables } = options;
  requireDoor(call.host);
  const caller = { ...call.caller, cwd };
  const logicalCwd = asShellNamesIt(cwd, call.host);
  const request = {
    verb: "door",
    caller,
    holderPid,
    cache,
    inherit,
    compose: compose && [...compose],
    builds,
    reports,
    logicalCwd,
    engineVariables,
  } as const;
  const late = (): Error =>
    new BosnError("daemon.unreachable", "The daemon did not answer in time.", "Run `bosn doctor`.");
  using connection = await within(DOOR_WITHIN_MS, connectDaemon(call, GREETING_WITHIN_MS), late);
  // A worktree that has turned up again gets its data back first, which may take long.
  return await ask(connection, request);
}

/** Runs a program on our own streams, with `added` in its environment, and returns its exit status. */
export async function runThroughDoor(
  call: Call,
  [program = "", ...args]: readonly string[],
  added: Readonly<Record<string, string>>,
  fate?: "ends with us",
): Promise<number> {
  let child: Deno.ChildProcess;
  try {
    const env = { ...call.host.env, ...added };
    child = new Deno.Command(program, { args, env, clearEnv: true, stdin: "inherit" }).spawn();
  } catch (error) {
    const missing = error instanceof Deno.errors.NotFound;
    warn(`${program}: ${missing ? "not found" : messageOf(error)}`);
    return missing ? 127 : 126;
  }
  using cleanup = new DisposableStack();
  // A timeout kills this process outright, and Docker would then run on and keep the caller's pipes open.
  if (fate) cleanup.use(whenKilled('kill -KILL "$1"', [String(child.pid)]));
  const atTerminal = [Deno.stdin, Deno.stdout, Deno.stderr].some((stream) => stream.isTerminal());
  for (const signal of ["SIGINT", "SIGQUIT", "SIGTERM", "SIGHUP"] as const) {
    // A terminal sends its keys' signals to both of us already.
    const heardToo = atTerminal && (signal === "SIGINT" || signal === "SIGQUIT");
    const forward = (): void => void (heardToo || child.kill(signal));
    Deno.addSignalListener(signal, forward);
    cleanup.defer(() => Deno.removeSignalListener(signal, forward));
  }
  if (isDoorAddress(added.DOCKER_HOST)) {
    cleanup.adopt(setInterval(() => reviveDaemon(call), DAEMON_CHECK_MS), clearInterval);
  }
  return (await child.status).code;
}

let reviving = false;

/** Restarts a crashed daemon, which reopens the doors. One that was stopped left no endpoint, and stays stopped. */
function reviveDaemon(call: Call): void {
  if (reviving || !readEndpoint(call.paths)) return;
  reviving = true;
  dial(call.paths).then((alive) => alive ?? connectDaemon(call)).then((connection) => connection[Symbol.dispose]())
    .catch(() => {}).finally(() => reviving = false);
}
