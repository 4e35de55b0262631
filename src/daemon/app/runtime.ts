// All that works on the engine, built once for the daemon's life. The simulation builds it too.

import { type Clock, MINUTE, SECOND } from "../../base/clock.ts";
import { messageOf } from "../../base/errors.ts";
import { totalBytes } from "../../base/units.ts";
import type { BuildDeps } from "../../sandbox/build/images.ts";
import type { BuildCache } from "../../cleanup/buildcache/build_cache.ts";
import { adoptUnder } from "../../compose/adoption.ts";
import type { Disk } from "../../cleanup/disk/disk.ts";
import type { ClientWriters } from "../../cleanup/guard/client_writers.ts";
import { hasUnreadLabels, noteOutsideUses, readLabels } from "../../door/recovery.ts";
import type { Engine } from "../../engine/engine.ts";
import type { Listing } from "../../engine/objects.ts";
import { endOrphans } from "../../sandbox/exec/orphans.ts";
import { Spares } from "../../sandbox/exec/spares.ts";
import { Collector, type PassOptions } from "../../cleanup/gc/collector.ts";
import { DiskGuard } from "../../cleanup/guard/disk_guard.ts";
import type { PassReport } from "../../cleanup/gc/report.ts";
import { exists } from "../../base/platform/files.ts";
import type { Pause } from "../../base/platform/pause_points.ts";
import type { ProcessProbe } from "../../base/platform/process.ts";
import type { StatePaths } from "../../base/platform/state_paths.ts";
import type { Policy } from "../../config/policy/policy_keys.ts";
import { countPass, countStoppedWriter } from "../../store/registry/counters.ts";
import type { Registry } from "../../store/registry/registry.ts";
import { removeLeftHelpers } from "../../store/helpers.ts";
import { noteMounts } from "../../store/observations.ts";
import { restoreRecordedIds } from "../../store/recorded_ids.ts";
import { ResourceStore, type StoreParts } from "../../store/store.ts";
import type { Archiver } from "../../store/trash/archiver.ts";
import { removeStoredSecrets } from "../../store/trash/entries.ts";
import { settleAbandoned } from "../../store/trash/settle.ts";
import { TrashUpkeep, type UpkeepParts } from "../../store/trash/upkeep.ts";
import { Seeder } from "../../store/volumes/seeder.ts";
import type { WorkspaceFiles } from "../../store/workspace_files.ts";
import { resolveOpaqueWorkspaces } from "../../store/workspace_labels.ts";
import type { ConvergeDeps } from "../../sandbox/converge.ts";
import { Hooks } from "../../sandbox/hooks.ts";
import type { PrepareDeps } from "../../sandbox/prepare.ts";
import { Sandboxes } from "../../sandbox/sandboxes.ts";
import type { ServiceKeeper } from "../../sandbox/services.ts";
import type { RunningWork } from "./running_work.ts";

export interface RuntimeDeps {
  readonly registry: Registry;
  readonly clock: Clock;
  readonly pause: Pause;
  readonly paths: StatePaths;
  /** What `~` means in the policy. */
  readonly home: string;
  readonly log: (text: string) => void;
  readonly policy: () => Policy;
  readonly archiver: Archiver;
  readonly spaceAt?: UpkeepParts["spaceAt"];
  readonly probe: ProcessProbe;
  readonly jobs: BuildDeps["jobs"];
  readonly services: ServiceKeeper;
  readonly work: RunningWork;
  readonly digester: ConvergeDeps["digester"];
  readonly lookAtWorkspaces: () => WorkspaceFiles;
  readonly refreshWorkspaces: () => void;
  readonly lookups: StoreParts["lookups"];
  readonly volumes: StoreParts["volumes"];
  readonly isOpenElsewhere?: StoreParts["isOpenElsewhere"];
  readonly restartIfKilled: StoreParts["restartIfKilled"];
  /** Whether `bosn disable` has turned off all that the daemon does unasked. */
  readonly isDisabled: () => boolean;
  readonly hasDoorClients: () => boolean;
  readonly collectSoon: () => void;
  /** Called after a pass that has removed something. */
  readonly onRemoval?: () => void;
  /** The parts that a model engine cannot serve. */
  readonly adapters: (store: ResourceStore) => Pick<EngineRuntime, "disk" | "buildCache" | "writers">;
}

export interface EngineRuntime {
  readonly store: ResourceStore;
  readonly disk: Pick<Disk, keyof Disk>;
  readonly buildCache: Pick<BuildCache, "watch" | "remove" | "removeSpent">;
  readonly writers: Pick<ClientWriters, keyof ClientWriters>;
  readonly collector: Collector;
  readonly guard: DiskGuard;
  readonly sandbox: PrepareDeps;
  readonly seeder: Seeder;
  readonly upkeep: TrashUpkeep;
  readonly spares: Spares;
  readonly lookAtWorkspaces: RuntimeDeps["lookAtWorkspaces"];
  /** A collection, with its outcome in the log. */
  pass(options: PassOptions): Promise<PassReport>;
  /** Watches the disk and the engine for as long as anything runs. Call it when something starts. */
  watch(): void;
  /** Follows the engine's events where that is wanted, and records the use that they show. Call it at each tick. */
  tickEvents(): Promise<void>;
  /** Registers what abandoned creates have made. Returns whether all of them are accounted for. */
  settle(): Promise<boolean>;
}

export function createRuntime(engine: Engine, deps: RuntimeDeps): EngineRuntime {
  const { registry, clock, paths, log, policy, probe, jobs, services, work, digester, lookAtWorkspaces } = deps;
  const store: ResourceStore = new ResourceStore(registry, engine, clock, deps.pause, {
    paths,
    volumes: deps.volumes,
    isOpenElsewhere: deps.isOpenElsewhere,
    restartIfKilled: deps.restartIfKilled,
    space: async () => (await disk.space("now"))?.engine,
    policy,
    lookAtWorkspaces,
    lookups: deps.lookups,
    archiver: deps.archiver,
  });
  const { disk, buildCache, writers } = deps.adapters(store);
  store.pauses.beforePause = (id) => disk.leave(id);
  const afterReconciling = (listing: Listing): void => {
    deps.refreshWorkspaces();
    resolveOpaqueWorkspaces(registry);
    readLabels(registry, listing, policy(), clock.now());
    adoptUnder(registry, listing, policy(), deps.home, clock.now());
    noteOutsideUses(registry, listing, clock.now());
    writers.notice(listing.containers);
    if (writers.all().length > 0) watch();
  };
  const upkeep = new TrashUpkeep({ ...deps, store });
  store.trash.onAdded = () => upkeep.request();
  // An open stream of events could keep a virtual machine awake, so there each pass reads the events since the last.
  const followsEvents = async (): Promise<boolean> =>
    !deps.isDisabled() && (policy().manage === "engine" || await disk.isLocal());
  const catchUpOnEvents = async (): Promise<void> =>
    await (await followsEvents() ? store.outsideUses.settle() : store.outsideUses.catchUp());
  const tickEvents = async (): Promise<void> => {
    if (!await followsEvents()) return store.outsideUses.stop();
    store.outsideUses.follow();
    if (policy().manage === "engine") watch();
    await store.outsideUses.settle();
  };
  const collector = new Collector({
    store,
    upkeep,
    disk,
    buildCache,
    probe,
    lookAtWorkspaces,
    afterReconciling,
    catchUpOnEvents,
  });

  let lastPass: { managedBytes: number; freeBytes: number } | undefined;
  let lastAdvice = "";
  let retry: Promise<void> | undefined;
  const pass = async (options: PassOptions): Promise<PassReport> => {
    const freeBefore = (await disk.space())?.engine.freeBytes ?? 0;
    const report = await collector.pass(options);
    if (!options.apply) return report;
    if (report.removed.some(({ kind }) => kind === "container" || kind === "volume")) deps.onRemoval?.();
    countPass(registry, clock.now(), report.removed, report.errors.length);
    for (const { kind, name, reason } of report.removed) log(`removed ${kind} ${name}: ${reason}`);
    for (const error of report.errors) log(`could not collect ${error}`);
    // What is too young to evict now will be old enough soon, whether or not anything more is written.
    if (options.policy.manage === "engine" && report.managedBytes > options.policy.shared_cache_ceiling && !retry) {
      retry = clock.sleep(Math.min(MINUTE, Math.max(SECOND, options.policy.min_age * SECOND / 4))).then(() => {
        retry = undefined;
        deps.collectSoon();
      });
    }
    const advice = report.advisories.join(" ");
    if (advice && advice !== lastAdvice) log(advice);
    lastAdvice = advice;
    const space = await disk.space();
    // What was written during the pass may have been missed by it, so it counts as written since.
    const freeBytes = Math.max(space?.engine.freeBytes ?? 0, freeBefore + totalBytes(report.removed));
    lastPass = space && { managedBytes: report.managedBytes, freeBytes };
    return report;
  };

  const failed = (doing: string) => (error: unknown): void => log(`${doing}: ${messageOf(error)}`);
  const guardPass = (options: Partial<PassOptions>): Promise<void> =>
    deps.isDisabled()
      ? Promise.resolve()
      : pass({ ...options, policy: policy(), apply: true }).then(() => {}, failed("guarding the disk"));
  const guard = new DiskGuard({
    clock,
    policy,
    space: (freshness) => disk.space(freshness),
    writers: () =>
      deps.isDisabled() ? [] : [...work.writers(), ...writers.all()].sort((a, b) => a.startedAt - b.startedAt),
    onStop: () => countStoppedWriter(registry),
    // Under `manage = "engine"`, anyone's job may write at any moment.
    hasClients: () => deps.hasDoorClients() || (policy().manage === "engine" && !deps.isDisabled()),
    lastPass: () => lastPass,
    evict: (goal) => guardPass({ goal, measure: "urgent" }),
    collect: () => guardPass({ unattended: true }),
    rest: () => disk.rest(),
  });
  const watch = (): void => {
    guard.watch().catch(failed("guarding the disk"));
    void work.watchEngine(engine.api, clock);
  };

  const builds = { jobs, buildCache, requireFreeSpace: () => guard.requireFreeSpace().then(watch) };
  const seeder = new Seeder(store);
  const sandbox: PrepareDeps = {
    converge: { builds, seeder, digester, onNewGeneration: deps.collectSoon },
    packs: { builds, disk, paths },
    sandboxes: new Sandboxes(paths),
    hooks: new Hooks(),
    services,
    retire: (workspace) => collector.retireSandboxes(workspace).catch(failed("retiring a sandbox")),
  };
  const settle = async (): Promise<boolean> => {
    await store.pauses.resumeForgotten();
    if (store.abandonedCreations().length > 0) await collector.reconcile();
    return store.abandonedCreations().length === 0;
  };
  const spares = new Spares(engine.api);
  return {
    store,
    disk,
    buildCache,
    writers,
    collector,
    guard,
    sandbox,
    seeder,
    upkeep,
    spares,
    lookAtWorkspaces,
    pass,
    watch,
    tickEvents,
    settle,
  };
}

/** Finishes what the last daemon left half done. Nothing else may use the runtime until this has succeeded. */
export async function recover(
  { store, collector, writers, sandbox: { services }, watch, settle }: EngineRuntime,
  { paths, log }: Pick<RuntimeDeps, "paths" | "log">,
): Promise<void> {
  const { registry, engine, clock } = store;
  store.outsideUses.noteWatched(false);
  await store.pauses.resumeAll();
  writers.forgetHeld();
  await settleAbandoned(store).catch((error) => log(`finishing a move: ${messageOf(error)}`));
  await endOrphans(store);
  await services.takeOver(engine);
  const isEmpty = registry.resources.isEmpty();
  if (isEmpty && registry.leases.latestRequestId() === 0 && exists(paths.recordedIds)) {
    restoreRecordedIds(registry, paths.recordedIds, await engine.objects.list(), clock.now());
  }
  // A deleted or migrated database is completed from the labels before anything is decided on it.
  await (isEmpty || hasUnreadLabels(registry) ? collector.reconcile() : settle());
  const listing = await engine.objects.list();
  registry.ifWritable(() => listing.containers.forEach((container) => noteMounts(registry, container)));
  writers.notice(listing.containers);
  if (writers.all().length + services.running().length > 0) watch();
  await removeLeftHelpers(store, listing);
  removeStoredSecrets(store.trash.directory);
}
