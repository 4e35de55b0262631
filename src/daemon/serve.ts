// Runs the daemon: locks the state directory, serves clients, and shuts down.
import { SECOND } from "../base/clock.ts";
import { attempt, BosnError, messageOf } from "../base/errors.ts";
import { randomHex } from "../base/text.ts";
import { VERSION } from "../base/version.ts";
import { exists, ifExists } from "../base/platform/files.ts";
import type { Host } from "../base/platform/host.ts";
import { socketOf } from "../base/platform/socket.ts";
import { prepareStateDirectory, type StatePaths, statePaths, unwritableState } from "../base/platform/state_paths.ts";
import { LivePolicy } from "../config/policy/live_policy.ts";
import type { Override } from "../config/policy/policy_keys.ts";
import { reviveRouter } from "../door/router/presence.ts";
import { writeEndpoint } from "./protocol/endpoint.ts";
import { Registry } from "../store/registry/registry.ts";
import { dropReserveFile, restoreReserveFile } from "../store/registry/reserve_file.ts";
import { hasOperations } from "../store/operations.ts";
import { PAUSED } from "../store/pauses.ts";
import { Daemon } from "./daemon.ts";
import { logTo } from "./log.ts";
import { restartIfKilled } from "./restarter.ts";
import { Server } from "./server.ts";
import { type BoundSocket, hasLostLock, listen, lockStateDirectory, touchHeartbeat } from "./startup.ts";

export interface DaemonOptions {
  readonly paths: StatePaths;
  readonly host: Host;
  readonly port?: number;
  readonly policyPath: string;
  readonly overrides: readonly Override[];
  /** Whether to make a pass at once if one fell due while no daemon ran. */
  readonly catchUp: boolean;
  readonly isFromLauncher: boolean;
}

const TICK_MS = SECOND;
const SUCCESSOR_STARTS_MS = 3 * SECOND;
const DRAIN_MS = 10 * SECOND;

/** Calls `ready` once clients can connect, and resolves when the process should exit. */
export async function serve(options: DaemonOptions, ready: () => void): Promise<void> {
  const { host, port, policyPath, overrides, catchUp } = options;
  prepareStateDirectory(host, options.paths);
  const paths = statePaths(host, Deno.realPathSync(options.paths.root));
  const log = logTo(paths.log);
  const policy = new LivePolicy(policyPath, overrides, log);
  const lock = await lockStateDirectory(paths);
  const registry = retryIfDiskFull(paths, () => Registry.openForWriting(paths));
  const daemon = new Daemon(paths, host, registry, policy, log, catchUp);
  const bound = listen(paths, port);

  const secrets = { token: randomHex(32), proof: randomHex(32) };
  const publish = (): void =>
    retryIfDiskFull(
      paths,
      () =>
        writeEndpoint(paths, {
          pid: Deno.pid,
          version: VERSION,
          isFromLauncher: options.isFromLauncher,
          address: bound.address,
          ...secrets,
          policy: { path: policy.path, overrides: policy.overrides },
        }),
    );
  const finished = Promise.withResolvers<void>();
  let restarter: Disposable | undefined;
  const shutDown = async (why: string): Promise<void> => {
    if (server.closing) return await finished.promise;
    server.closing = true;
    log(`stopping: ${why}`);
    daemon.doors.tickets.revoke();
    restarter?.[Symbol.dispose]();
    const stopped = new BosnError("daemon.stopped", `The daemon stopped (${why}).`, "Run the command again.");
    const cancelled = new BosnError(
      "build.cancelled",
      `The build was cancelled, because the daemon stopped (${why}).`,
      "Run the command again.",
    );
    await Promise.race([
      daemon.work.stopAll(stopped, cancelled).then(() =>
        Promise.all([
          server.drained(),
          daemon.operationsEnded(),
          daemon.stopFollowing(),
          daemon.link.current?.store.pauses.resumeAll().catch(() => {}),
          daemon.link.current?.disk.releaseImages().catch(() => {}),
        ])
      ),
      daemon.clock.sleep(DRAIN_MS),
    ]);
    // Once the lock is lost, what is at these paths is the next daemon's.
    if (!hasLostLock(lock, paths)) {
      daemon.doors.closeAll();
      attempt(() => daemon.saveRecordedIds());
      releaseState(paths, bound, registry);
    } else if (bound.borrowed) bound[Symbol.dispose]();
    lock.close();
    finished.resolve();
  };
  const handOver = async (): Promise<void> => {
    if (server.closing) return;
    server.closing = true;
    log("handing over to another daemon");
    restarter?.[Symbol.dispose]();
    await daemon.supersede();
    attempt(() => daemon.saveRecordedIds());
    ifExists(() => Deno.removeSync(paths.endpoint));
    bound[Symbol.dispose]();
    lock.close();
    void streamsEnded(daemon, server).then(finished.resolve);
  };
  const server = new Server(daemon, secrets, { shutDown, handOver });

  retryIfDiskFull(paths, () => touchHeartbeat(paths));
  daemon.doors.tickets.revoke();
  daemon.doors.reopen();
  publish();
  log(`started: version ${VERSION}, PID ${Deno.pid}, registry ${registry.id}`);
  ready();

  globalThis.addEventListener("unhandledrejection", (event) => {
    event.preventDefault();
    if (!server.closing) log(`unexpected: ${event.reason instanceof Error ? event.reason.stack : event.reason}`);
  });
  for (const signal of ["SIGINT", "SIGTERM"] as const) {
    Deno.addSignalListener(signal, () => void shutDown(signal));
  }
  void accept(bound, server, daemon);
  void restoreReserveFile(paths);
  // Services that run must be taken over at once, or nobody would restart them or guard the disk.
  const isServing = registry.sandboxes.all().some(({ servingIn }) => servingIn);
  if (isServing || registry.get(PAUSED)?.length || hasOperations(paths.operations)) {
    daemon.link.forMaintenance(host).catch((error) => log(`taking over from the last daemon: ${messageOf(error)}`));
  }
  while (!server.closing) {
    await Promise.race([daemon.clock.sleep(TICK_MS), finished.promise]);
    const why = server.closing ? undefined : tick(daemon, server, lock);
    if (why) await shutDown(why);
    // A client with a ticket has no bosn beside it that could start the daemon again.
    if (daemon.doors.inUse && !server.closing) restarter ??= restartIfKilled(paths);
    else restarter = void restarter?.[Symbol.dispose]();
  }
  await finished.promise;
  // Lets the answer to whoever asked us to stop go out.
  await daemon.clock.sleep(20);
}

/** For a daemon that has handed over. Clients that connect before its successor listens are passed on, so it waits a little. */
async function streamsEnded({ clock, doors, jobs }: Daemon, server: Server): Promise<void> {
  await clock.sleep(SUCCESSOR_STARTS_MS);
  await server.drained();
  while (doors.inUse || jobs.unfinished().length > 0) await clock.sleep(TICK_MS);
  await doors.settled();
}

/** Returns why the daemon should stop, if it should. */
function tick(daemon: Daemon, server: Server, lock: Deno.FsFile): string | undefined {
  const { paths, clock, policy, maintenance, jobs } = daemon;
  try {
    if (hasLostLock(lock, paths)) return "its state directory was deleted";
    touchHeartbeat(paths);
    daemon.saveRecordedIds();
  } catch (error) {
    daemon.log(`heartbeat: ${messageOf(error)}`);
  }
  const busy = !server.idle || maintenance.running || jobs.unfinished().length > 0 ||
    daemon.services.running().length > 0 || daemon.doors.busy || daemon.link.current?.upkeep.isBusy;
  void daemon.doors.tick();
  void reviveRouter(paths, daemon.host);
  void daemon.settleNowAndThen();
  void daemon.followEngine();
  void daemon.predecessors.refresh();
  // Until then it works on in the unlinked file. The next daemon rebuilds the registry from the labels.
  if (!busy && !exists(paths.database)) return "its database was deleted";
  // A container that runs can fill the disk, with or without a client.
  const isGuarding = daemon.link.current?.writers.all().length ||
    (policy.current().manage === "engine" && !exists(paths.disabled));
  if (
    !busy && !isGuarding &&
    clock.now() - Math.max(server.lastServedAt, daemon.doors.lastUsedAt) >=
      policy.current().idle_retire_seconds * SECOND
  ) {
    return "idle";
  }
  void maintenance.tick();
}

async function accept({ listener }: BoundSocket, server: Server, { log, clock }: Daemon): Promise<void> {
  while (!server.closing) {
    try {
      void server.serve(socketOf(await listener.accept()));
    } catch (error) {
      if (server.closing) return;
      // Most likely out of descriptors, which passes as clients leave.
      log(`accepting: ${messageOf(error)}`);
      await clock.sleep(100);
    }
  }
}

function releaseState(paths: StatePaths, bound: BoundSocket, registry: Registry): void {
  ifExists(() => Deno.removeSync(paths.endpoint));
  bound[Symbol.dispose]();
  registry[Symbol.dispose]();
}

/** A full disk must not keep the daemon from starting, since it is the daemon that makes room. */
function retryIfDiskFull<T>(paths: StatePaths, write: () => T): T {
  try {
    return write();
  } catch (error) {
    if (error instanceof BosnError && error.code !== "state.unwritable") throw error;
    if (dropReserveFile(paths)) return retryIfDiskFull(paths, write);
    throw error instanceof BosnError ? error : unwritableState(paths, error);
  }
}
