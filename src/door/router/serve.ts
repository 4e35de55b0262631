// Runs the router's process. The router shares only files and the engine with the daemon, and outlives any daemon.
import { SECOND, systemClock } from "../../base/clock.ts";
import { messageOf } from "../../base/errors.ts";
import { ifExists } from "../../base/platform/files.ts";
import type { Host } from "../../base/platform/host.ts";
import { socketOf } from "../../base/platform/socket.ts";
import type { StatePaths } from "../../base/platform/state_paths.ts";
import { encode } from "../../base/text.ts";
import { EngineApi } from "../../engine/api.ts";
import { subscribe } from "../../engine/events.ts";
import { ROUTES_LABEL } from "../../model/labels.ts";
import { DoorSockets } from "../sockets.ts";
import { readOrder } from "./files.ts";
import { LsofFinder } from "../../base/platform/connections/lsof_finder.ts";
import { ProcFinder } from "../../base/platform/connections/proc_finder.ts";
import { Router } from "./router.ts";

const TICK_MS = SECOND / 4;
/** A command that only checks whether the router runs holds the lock for an instant. */
const LOCK_WAIT_MS = SECOND / 2;
const ENGINE_WITHIN_MS = 5 * SECOND;
/** `compose down` and `up` then need no new process in between. */
const LINGERS_MS = 15 * SECOND;
/** The engine may drop events, so the table is also read this often while a port is held. */
const REREAD_MS = 30 * SECOND;
const CHANGES = ["create", "start", "die", "died", "destroy", "remove"];

async function takeLock(paths: StatePaths): Promise<Deno.FsFile | undefined> {
  const lock = Deno.openSync(paths.routerLock, { create: true, write: true });
  for (let waited = 0; !lock.tryLockSync(true); waited += 20) {
    if (waited > LOCK_WAIT_MS) return void lock.close();
    await systemClock.sleep(20);
  }
  // For people and tests. On a full disk the router works without it.
  await lock.truncate().then(() => lock.write(encode(`${Deno.pid}\n`))).catch(() => {});
  return lock;
}

/** Sees the containers that are started and stopped past the door, as by an IDE or a restart policy. */
async function followEngine(engine: EngineApi, { table }: Router): Promise<never> {
  for (;; await systemClock.sleep(SECOND)) {
    try {
      using stream = await subscribe(engine, { type: ["container"], label: [ROUTES_LABEL], event: CHANGES });
      void table.refresh();
      for await (const _ of stream.events) void table.refresh();
    } catch {
      // The engine is away, which the reading below finds too.
    }
    await table.refresh();
  }
}

/** Calls `ready` once the ports are held, and resolves when the process should exit. */
export async function serveRouter(
  paths: StatePaths,
  host: Host,
  log: (text: string) => void,
  ready: () => void,
): Promise<void> {
  using lock = await takeLock(paths);
  const order = readOrder(paths);
  if (!lock || !order) return;
  const engine = new EngineApi({ transport: "unix", path: order.engineSocket }, 0, ENGINE_WITHIN_MS);
  const finder = host.os === "linux" ? new ProcFinder(host.uid) : new LsofFinder();
  const router = new Router({ finder, engine, paths }, order);
  // No mistake in one connection may drop the others.
  globalThis.addEventListener("unhandledrejection", (event) => {
    event.preventDefault();
    log(`router: unexpected: ${messageOf(event.reason)}`);
  });

  const sockets = new DoorSockets(paths, host);
  const control = sockets.listen(sockets.routerPath, engine.address);
  void (async () => {
    for (;;) await control.accept().then((one) => void router.control(socketOf(one)), () => systemClock.sleep(100));
  })();
  void followEngine(engine, router);
  await router.table.refresh();
  log(`router: started, PID ${Deno.pid}`);
  ready();

  const hasLock = (): boolean => ifExists(() => Deno.statSync(paths.routerLock))?.ino === lock.statSync().ino;
  let [neededAt, readAt] = [performance.now(), performance.now()];
  while (hasLock() && !(router.isReplaced && router.isIdle)) {
    await systemClock.sleep(TICK_MS);
    const { table, taken, holdsPorts, isIdle } = router;
    const now = performance.now();
    if (!isIdle || !table.isCurrent || table.entries.length > 0) neededAt = now;
    if (now - neededAt > LINGERS_MS) return ifExists(() => Deno.removeSync(paths.routerOrder));
    const isChanged = readOrder(paths)?.registryId !== order.registryId;
    if (isChanged && isIdle) return;
    if (now - readAt > (taken.length > 0 ? SECOND : holdsPorts ? REREAD_MS : Infinity)) {
      readAt = now;
      void table.refresh();
    }
  }
}
