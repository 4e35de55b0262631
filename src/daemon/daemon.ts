// Creates the parts of a running daemon and connects them.
import { EngineLink } from "./app/engine_link.ts";
import { RunningWork } from "./app/running_work.ts";
import { createRuntime, recover, type RuntimeDeps } from "./app/runtime.ts";
import { type Clock, DAY, MINUTE, SECOND, systemClock } from "../base/clock.ts";
import { attempt, messageOf } from "../base/errors.ts";
import { formatDuration } from "../base/units.ts";
import { JobQueue } from "../sandbox/build/job_queue.ts";
import { BuildCache } from "../cleanup/buildcache/build_cache.ts";
import { forgetOwnNames } from "../door/isolation/own_name_marks.ts";
import { Digester } from "../sandbox/digest/inputs.ts";
import { Disk } from "../cleanup/disk/disk.ts";
import { findLocation } from "../cleanup/disk/location.ts";
import { ClientWriters } from "../cleanup/guard/client_writers.ts";
import { Doors } from "../door/doors.ts";
import { endOrphans } from "../sandbox/exec/orphans.ts";
import { exists, replaceFile } from "../base/platform/files.ts";
import { homeDirectory, type Host } from "../base/platform/host.ts";
import { pauseIn } from "../base/platform/pause_points.ts";
import { type ProcessProbe, processProbe } from "../base/platform/process.ts";
import type { StatePaths } from "../base/platform/state_paths.ts";
import type { LivePolicy } from "../config/policy/live_policy.ts";
import { countPass } from "../store/registry/counters.ts";
import { NEXT_MAINTENANCE, type Registry } from "../store/registry/registry.ts";
import { restoreReserveFile } from "../store/registry/reserve_file.ts";
import { engineLookups } from "../store/engine_lookups.ts";
import { recordedIds } from "../store/recorded_ids.ts";
import type { ResourceStore } from "../store/store.ts";
import { FILE_ARCHIVER } from "../store/trash/archiver.ts";
import { restoreAllReturned } from "../store/trash/returns.ts";
import { settleAbandoned } from "../store/trash/settle.ts";
import { HelperAccess } from "../store/volumes/access.ts";
import { lookAtWorkspaces } from "../store/workspace_files.ts";
import { ServiceKeeper } from "../sandbox/services.ts";
import { refreshWorkspaces } from "../store/scope/known_workspaces.ts";
import type { Log } from "./log.ts";
import { Maintenance } from "./maintenance.ts";
import { MetricsFile } from "./metrics_file.ts";
import { Predecessors } from "./predecessors.ts";
import { canSkipPass, passInputsHash, skipPassesUntil } from "./rest.ts";
import { restartIfKilled } from "./restarter.ts";
import { noticingJumps } from "./steady_clock.ts";

const DIGEST_CACHE_KEPT_MS = 14 * DAY;

export class Daemon {
  readonly clock: Clock;
  readonly probe: ProcessProbe;
  readonly jobs: JobQueue;
  readonly services: ServiceKeeper;
  readonly work: RunningWork;
  readonly link: EngineLink;
  readonly maintenance: Maintenance;
  readonly doors: Doors;
  readonly predecessors: Predecessors;
  #isSuperseded = false;
  readonly #digester: Digester;
  readonly #metrics: MetricsFile;
  #catchUp: boolean;
  #saved = { state: "", text: "" };
  #settleAt = 0;
  #settleWaitMs = SECOND;
  readonly collectSoon = (): void => this.maintenance.request();

  /** With `catchUp`, a pass that fell due while no daemon ran is made at once. */
  constructor(
    readonly paths: StatePaths,
    readonly host: Host,
    readonly registry: Registry,
    readonly policy: LivePolicy,
    readonly log: Log,
    catchUp: boolean,
  ) {
    this.clock = noticingJumps(systemClock, (ms) => {
      log(
        `the clock jumped ${ms < 0 ? "back" : "ahead"} by ${
          formatDuration(Math.abs(ms))
        }; that is not counted as idle time`,
      );
      registry.ifWritable(() => registry.shiftClocks(ms));
    });
    this.#catchUp = catchUp;
    // Each checkout that has no identity yet gets one before it can be moved or replaced.
    refreshWorkspaces(registry);
    this.probe = processProbe(host);
    this.predecessors = new Predecessors(registry, this.probe);
    this.#digester = new Digester({
      directory: paths.digests,
      exclude: [paths.root],
      readOnly: false,
      clock: this.clock,
    });
    this.jobs = new JobQueue(this.clock, () => policy.current().max_builds, (job) => {
      log(`job ${job.id} ${job.state}: ${job.request.kind} ${job.request.product}`);
      // After a success the pass comes with the new generation, when what was replaced is known.
      if (job.request.kind === "pack" || job.state === "failed" || job.state === "cancelled") {
        this.maintenance.request();
      }
    });
    this.services = new ServiceKeeper(registry, this.clock);
    this.work = new RunningWork(this.jobs, this.services);
    this.link = new EngineLink({
      registry,
      timeoutMs: () => policy.current().engine_timeout * SECOND,
      create: (engine) => createRuntime(engine, this.#runtimeDeps()),
      recover: (runtime) => this.predecessors.refresh().then(() => recover(runtime, this)),
      onReached: () => this.maintenance.engineIsBack(),
    });
    this.doors = new Doors({
      paths,
      host,
      registry,
      probe: this.probe,
      log,
      policy: (overrides) => overrides.length > 0 ? policy.forRequest(overrides) : policy.current(),
      backend: async () => this.link.current ?? await this.link.forMaintenance(host),
      collect: this.collectSoon,
    });

    const intervalMs = (): number => policy.current().maintenance_interval * SECOND;
    this.#metrics = new MetricsFile(this);
    const dueAt = catchUp ? registry.get(NEXT_MAINTENANCE) : undefined;
    this.maintenance = new Maintenance({
      clock: this.clock,
      intervalMs,
      pass: (requested) => this.#maintain(requested).finally(() => this.#metrics.write()),
      scheduled: (at) => registry.ifWritable(() => registry.set(NEXT_MAINTENANCE, at)),
    }, dueAt === undefined ? this.clock.now() : dueAt - intervalMs());
  }

  /** Keeps the copy of the recorded ids up to date. Until the engine has been reached, it may be newer than the database. */
  saveRecordedIds(): void {
    const { registry, paths, link } = this;
    const state =
      `${registry.leases.latestRequestId()} ${registry.leases.all().length} ${registry.resources.forgotten}`;
    if (!link.current || state === this.#saved.state) return;
    const text = recordedIds(registry);
    if (text !== this.#saved.text) replaceFile(paths.recordedIds, text);
    this.#saved = { state, text };
  }

  /** Follows the engine's events. Call it at each tick. */
  async followEngine(): Promise<void> {
    if (this.#isSuperseded) return;
    // Nothing else may ever ask for the engine on a CI host, and a pass reaches it.
    if (this.#catchUp && this.policy.current().manage === "engine") {
      this.#catchUp = false;
      this.maintenance.request();
    }
    await this.link.current?.tickEvents().catch(() => {});
  }

  /** Records the last events, and that a gap begins. */
  async stopFollowing(): Promise<void> {
    const uses = this.link.current?.store.outsideUses;
    await uses?.settle().catch(() => {});
    uses?.stop();
  }

  /** Tries again to finish the moves that the engine's absence has cut short. Call it at each tick. */
  async settleNowAndThen(): Promise<void> {
    const store = this.link.current?.store;
    if (!store || this.clock.now() < this.#settleAt) return;
    this.#settleAt = Infinity;
    await store.pauses.resumeForgotten();
    await settleAbandoned(store).catch(() => {});
    // An operation that a container keeps from being settled may wait for days.
    this.#settleWaitMs = store.operations.abandoned().length > 0 ? Math.min(2 * this.#settleWaitMs, MINUTE) : SECOND;
    this.#settleAt = this.clock.now() + this.#settleWaitMs;
  }

  /** Leaves all but its open streams, commands and builds to the next daemon. */
  async supersede(): Promise<void> {
    const store = this.link.current?.store;
    this.#isSuperseded = true;
    this.doors.handOver();
    this.services.release();
    await store?.trash.interruptPacking();
    await store?.pauses.resumeAll().catch(() => {});
    await this.link.current?.disk.releaseImages().catch(() => {});
    await this.predecessors.join(() => store?.supersede() ?? []);
  }

  async operationsEnded(): Promise<void> {
    while (this.link.current?.store.operations.isBusy) await this.clock.sleep(SECOND / 20);
  }

  async #maintain(requested: boolean): Promise<boolean> {
    try {
      await Promise.all([restoreReserveFile(this.paths), this.#digester.prune(DIGEST_CACHE_KEPT_MS)]);
      const { registry, clock } = this;
      const policy = this.policy.current();
      if (exists(this.paths.disabled) || this.#isSuperseded) return true;
      forgetOwnNames(this.paths);
      if (!requested && policy.manage !== "engine" && canSkipPass(registry, policy, clock.now())) return true;
      const runtime = await this.link.forMaintenance(
        this.host,
        policy.adopt_under.length > 0 || policy.manage === "engine",
      );
      if (!runtime) return true;
      await endOrphans(runtime.store);
      await restoreAllReturned(runtime.store).catch((error) =>
        this.log(`restoring a worktree's data: ${messageOf(error)}`)
      );
      const before = await runtime.disk.isLocal() ? undefined : passInputsHash(registry, policy);
      const { nextDueAt, errors } = await runtime.pass({ policy, apply: true, unattended: true });
      if (before) skipPassesUntil(registry, before, errors.length > 0 ? 0 : nextDueAt, clock.now());
      return true;
    } catch (error) {
      this.log(`maintenance failed: ${messageOf(error)}`);
      attempt(() => countPass(this.registry, this.clock.now(), [], 1));
      return false;
    }
  }

  #runtimeDeps(): RuntimeDeps {
    const { registry, host } = this;
    const isLocal = async ({ engine }: ResourceStore): Promise<boolean> =>
      (await findLocation(engine, host)).reason === "local";
    return {
      ...this,
      pause: pauseIn(host.env.BOSN_PAUSE_DIR),
      policy: () => this.policy.current(),
      archiver: FILE_ARCHIVER,
      home: homeDirectory(host),
      digester: this.#digester,
      lookAtWorkspaces,
      refreshWorkspaces: () => refreshWorkspaces(registry),
      hasDoorClients: () => this.doors.inUse,
      lookups: (store) => engineLookups(store, host, () => isLocal(store)),
      volumes: (store) => new HelperAccess(store, host, () => isLocal(store)),
      restartIfKilled: () => restartIfKilled(this.paths),
      isOpenElsewhere: (requestId) => this.predecessors.holdLease(requestId),
      onRemoval: () => this.doors.tickets.revoke(),
      isDisabled: () => this.#isSuperseded || exists(this.paths.disabled),
      adapters(store) {
        const buildCache = new BuildCache(store);
        const disk = new Disk(store, buildCache, host);
        return { buildCache, disk, writers: new ClientWriters(store, disk) };
      },
    };
  }
}
