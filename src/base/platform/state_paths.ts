// Where each file of the state directory is.
import { BosnError, messageOf } from "../errors.ts";
import { below, homeDirectory, type Host } from "./host.ts";

/** Everything in a state directory. No name is shared with Python bosn's files, so both can use one directory. */
export interface StatePaths {
  readonly root: string;
  readonly database: string;
  readonly registryId: string;
  /** A copy of the ids that are the only proof of some resources. */
  readonly recordedIds: string;
  /** Space held back so that the registry can still be written on a full disk. */
  readonly reserveFile: string;
  readonly log: string;
  readonly digests: string;
  readonly trash: string;
  readonly snapshots: string;
  /** The journal of moves and copies that are under way. */
  readonly operations: string;
  /** What `bosn trust` recorded. */
  readonly trust: string;
  /** The downloaded features of dev containers. */
  readonly features: string;
  /** What `enable` changed. */
  readonly enabled: string;
  /** Exists from `disable` until `enable`. Meanwhile the daemon removes and stops nothing by itself. */
  readonly disabled: string;
  /** The only part that containers see. */
  readonly heartbeatDirectory: string;
  readonly heartbeat: string;
  /** Private to the user: holds the rest. */
  readonly run: string;
  readonly daemonLock: string;
  readonly spawnLock: string;
  readonly endpoint: string;
  readonly socket: string;
  /** The tickets of the shims, and the file whose time shows them that the daemon is alive. */
  readonly tickets: string;
  readonly alive: string;
  /** Marks the directories whose Compose project has another name than plain Docker would give it. */
  readonly ownNames: string;
  /** The port router's files. `door/router/files.ts` describes them. */
  readonly routerLock: string;
  readonly routerOrder: string;
  readonly routerFocus: string;
  readonly routerRefusals: string;
  readonly routerConnections: string;
}

export function defaultStateDirectory(host: Host): string {
  const home = homeDirectory(host);
  if (host.os === "windows") return below(host, host.env.LOCALAPPDATA || below(host, home, "AppData", "Local"), "bosn");
  return below(host, host.env.XDG_STATE_HOME || below(host, home, ".local", "state"), "bosn");
}

export function statePaths(host: Pick<Host, "os">, root: string): StatePaths {
  const at = (...parts: string[]): string => below(host, root, ...parts);
  return {
    root,
    database: at("bosn.sqlite3"),
    registryId: at("bosn.id"),
    disabled: at("disabled"),
    recordedIds: at("recorded-ids.json"),
    reserveFile: at("bosn.ballast"),
    log: at("bosn.log"),
    digests: at("digests"),
    trash: at("trash"),
    snapshots: at("snapshots"),
    operations: at("operations"),
    trust: at("trust"),
    features: at("features"),
    enabled: at("enabled.json"),
    heartbeatDirectory: at("pulse"),
    heartbeat: at("pulse", "heartbeat"),
    run: at("run"),
    daemonLock: at("run", "daemon.lock"),
    spawnLock: at("run", "spawn.lock"),
    endpoint: at("run", "endpoint.json"),
    socket: at("run", "bosn.sock"),
    tickets: at("run", "tickets"),
    alive: at("run", "alive"),
    ownNames: at("own-names"),
    routerLock: at("run", "router.lock"),
    routerOrder: at("run", "router.json"),
    routerFocus: at("focus.json"),
    routerRefusals: at("run", "refusals.json"),
    routerConnections: at("run", "connections.json"),
  };
}

/** Makes the directory, with its private part closed to other users. */
export function prepareStateDirectory(host: Pick<Host, "os">, paths: StatePaths): void {
  try {
    Deno.mkdirSync(paths.run, { recursive: true, mode: 0o700 });
    if (host.os !== "windows") Deno.chmodSync(paths.run, 0o700);
  } catch (error) {
    throw unwritableState(paths, error);
  }
}

export const SANDBOX_ADVICE =
  'Let bosn and Docker run outside the sandbox. In Claude Code\'s settings: "sandbox": { "excludedCommands": ["bosn *", "docker *"] }.';

export function unwritableState({ root }: StatePaths, cause: unknown): BosnError {
  // Another state directory would be a second registry, which knows nothing of what the first has made.
  if (/os error (1|30)\)/.test(messageOf(cause))) {
    const message = `The state directory ${root} is read-only for this process, as in an agent's sandbox.`;
    return new BosnError("state.unwritable", message, SANDBOX_ADVICE);
  }
  return new BosnError(
    "state.unwritable",
    `Cannot write to the state directory ${root}: ${messageOf(cause)}`,
    "Check its permissions and free space, or choose another with --state-dir.",
  );
}
