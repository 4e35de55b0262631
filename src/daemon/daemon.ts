// Wiring: the parts of a running daemon, and who calls whom.
import { resumeRelabels } from "../adopt/resume.ts";
import { EngineLink } from "../app/engine_link.ts";
import { RunningWork } from "../app/running_work.ts";
import { type Clock, DAY, SECOND, systemClock } from "../base/clock.ts";
import { messageOf } from "../base/errors.ts";
import { formatDuration } from "../base/units.ts";
import { JobQueue } from "../build/job_queue.ts";
import { Digester } from "../digest/inputs.ts";
import { EngineStorage } from "../disk/disk.ts";
import { Doors } from "../door/doors.ts";
import { hasUnreadLabels, recoverClaims } from "../door/recovery.ts";
import type { Engine } from "../engine/engine.ts";
import { endOrphans } from "../exec/orphans.ts";
import { Spares } from "../exec/spares.ts";
import { Collector, type PassOptions, type PassReport } from "../gc/collector.ts";
import { DiskGuard } from "../gc/disk_guard.ts";
import type { EvictionGoal } from "../gc/pressure.ts";
import type { Host } from "../platform/host.ts";
import { pauseIn } from "../platform/pause_points.ts";
import { type ProcessProbe, processProbe } from "../platform/process.ts";
import type { StatePaths } from "../platform/state_paths.ts";
import type { LivePolicy } from "../policy/live_policy.ts";
import { NEXT_MAINTENANCE, type Registry } from "../registry/registry.ts";
import { restoreReserveFile } from "../registry/reserve_file.ts";
import { ResourceStore } from "../resources/store.ts";
import { lookAtWorkspaces } from "../resources/workspace_files.ts";
import type { Preparer } from "../sandbox/prepare.ts";
import { Sandboxes } from "../sandbox/sandboxes.ts";
import { ServiceKeeper } from "../sandbox/services.ts";
import { refreshWorkspaces } from "../scope/known_workspaces.ts";
import type { Log } from "./log.ts";
import { Maintenance } from "./maintenance.ts";
import { beginRest, circumstancesOf, isResting } from "./rest.ts";
import { noticingJumps } from "./steady_clock.ts";

export interface Services extends Preparer {
  readonly collector: Collector;
  /** Call when a command starts. */
  readonly watch: () => void;
  readonly isDiskTight: () => boolean;
}

const DIGEST_CACHE_KEPT_MS = 14 * DAY;

export class Daemon {
  readonly clock: Clock;
  readonly probe: ProcessProbe;
  readonly store: ResourceStore;
  readonly jobs: JobQueue;
  readonly serviceKeeper: ServiceKeeper;
  readonly work: RunningWork;
  readonly link: EngineLink<Services>;
  readonly maintenance: Maintenance;
  readonly doors: Doors;
  readonly #digester: Digester;
  #lastPass: { managedBytes: number; freeBytes: number } | undefined;
  #advice = "";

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
    // Each checkout that has no identity yet gets one before it can be moved or replaced.
    refreshWorkspaces(registry);
    this.probe = processProbe(host);
    this.store = new ResourceStore(registry, this.clock, pauseIn(host.env.BOSN_PAUSE_DIR));
    this.#digester = new Digester({
      directory: paths.digests,
      exclude: [paths.root],
      readOnly: false,
      clock: this.clock,
    });
    this.jobs = new JobQueue(this.clock, () => policy.current().max_builds, (job) => {
      log(`job ${job.id} ${job.state}: ${job.request.kind} ${job.request.product}`);
      // After a success the pass comes with the roll, when what was replaced is known.
      if (job.request.kind === "pack" || job.state === "failed" || job.state === "cancelled") {
        this.maintenance.request();
      }
    });
    this.serviceKeeper = new ServiceKeeper(registry, this.clock);
    this.work = new RunningWork(this.jobs, this.serviceKeeper);
    this.link = new EngineLink(
      registry,
      () => policy.current().engine_timeout * SECOND,
      (engine) => this.#assemble(engine),
    );
    this.doors = new Doors({
      paths,
      host,
      registry,
      probe: this.probe,
      log,
      policy: () => policy.current(),
      backend: async () => this.link.current ?? await this.link.forMaintenance(host),
      collect: () => this.maintenance.request(),
    });

    const intervalMs = (): number => policy.current().maintenance_interval * SECOND;
    const dueAt = catchUp ? registry.get(NEXT_MAINTENANCE) : undefined;
    this.maintenance = new Maintenance({
      clock: this.clock,
      intervalMs,
      pass: (requested) => this.#maintain(requested),
      scheduled: (at) => registry.ifWritable(() => registry.set(NEXT_MAINTENANCE, at)),
    }, dueAt === undefined ? this.clock.now() : dueAt - intervalMs());
  }

  async pass({ collector, storage }: Services, options: PassOptions): Promise<PassReport> {
    const report = await collector.pass(options);
    if (!options.apply) return report;
    for (const { kind, name, reason } of report.removed) this.log(`removed ${kind} ${name}: ${reason}`);
    for (const error of report.errors) this.log(`could not collect ${error}`);
    const advice = report.advisories.join(" ");
    if (advice && advice !== this.#advice) this.log(advice);
    this.#advice = advice;
    const space = await storage.space();
    this.#lastPass = space && { managedBytes: report.managedBytes, freeBytes: space.engine.freeBytes };
    return report;
  }

  async #maintain(requested: boolean): Promise<boolean> {
    try {
      await Promise.all([restoreReserveFile(this.paths), this.#digester.prune(DIGEST_CACHE_KEPT_MS)]);
      const { registry, clock } = this;
      const policy = this.policy.current();
      if (!requested && isResting(registry, policy, clock.now())) return true;
      const services = await this.link.forMaintenance(this.host);
      if (!services) return true;
      await endOrphans(this.store, services.engine.api);
      const before = await services.storage.isLocal() ? undefined : circumstancesOf(registry, policy);
      const { nextDueAt, errors } = await this.pass(services, { policy, apply: true });
      if (before) beginRest(registry, before, errors.length > 0 ? 0 : nextDueAt, clock.now());
      return true;
    } catch (error) {
      this.log(`maintenance failed: ${messageOf(error)}`);
      return false;
    }
  }

  async #assemble(engine: Engine): Promise<Services> {
    const { store, registry, clock, probe, host, work } = this;
    const storage = new EngineStorage({ engine, registry, host, clock });
    const collector = new Collector({
      store,
      objects: engine.objects,
      storage,
      probe,
      lookAtWorkspaces,
      afterReconciling: (listing) => {
        refreshWorkspaces(registry);
        recoverClaims(registry, listing, this.policy.current(), clock.now());
      },
    });
    const report = (error: unknown): void => this.log(`guarding the disk: ${messageOf(error)}`);
    const guard = new DiskGuard({
      clock,
      policy: () => this.policy.current(),
      space: (freshness) => storage.space(freshness),
      writers: () => work.writers(),
      othersWrite: () => this.doors.inUse,
      lastPass: () => this.#lastPass,
      collect: (goal: EvictionGoal) =>
        this.pass(services, { policy: this.policy.current(), apply: true, goal }).then(() => {}, report),
    });
    const watch = (): void => {
      guard.watch().catch(report);
      void work.watchEngine(engine.api, clock);
    };
    const dock = { objects: engine.objects, store, paths: this.paths };
    const services: Services = {
      dock,
      spares: new Spares(engine.api),
      services: this.serviceKeeper,
      retire: (workspace) =>
        collector.retireSandboxes(workspace).catch((error) => this.log(`retiring a sandbox: ${messageOf(error)}`)),
      engine,
      store,
      storage,
      collector,
      watch,
      isDiskTight: () => guard.isTight,
      jobs: this.jobs,
      digester: this.#digester,
      sandboxes: new Sandboxes(dock, engine.api),
      admit: () => guard.admit().then(watch),
      rolled: () => this.maintenance.request(),
    };
    await endOrphans(store, engine.api);
    await resumeRelabels(services, (text) => this.log(text));
    // A deleted or migrated database is completed from the labels before anything is decided on it.
    if (registry.resources.isEmpty() || hasUnreadLabels(registry)) await collector.reconcile();
    return services;
  }
}
