// Builds the product's own runtime on the model engine.
import type { Needs, Sender } from "../../src/daemon/app/app.ts";
import { RunningWork } from "../../src/daemon/app/running_work.ts";
import { createRuntime, type EngineRuntime, type RuntimeDeps } from "../../src/daemon/app/runtime.ts";
import type { Clock } from "../../src/base/clock.ts";
import type { JobRequest } from "../../src/sandbox/build/job.ts";
import { JobQueue } from "../../src/sandbox/build/job_queue.ts";
import type { WatchedBuild } from "../../src/cleanup/buildcache/build_cache.ts";
import { noticingJumps } from "../../src/daemon/steady_clock.ts";
import { DELETER } from "../../src/engine/deleter.ts";
import type { Engine } from "../../src/engine/engine.ts";
import type { Labels } from "../../src/model/labels.ts";
import type { Host } from "../../src/base/platform/host.ts";
import type { StatePaths } from "../../src/base/platform/state_paths.ts";
import type { Caller } from "../../src/daemon/protocol/requests.ts";
import { Database } from "../../src/store/registry/database.ts";
import { migrate } from "../../src/store/registry/migrations.ts";
import { Registry } from "../../src/store/registry/registry.ts";
import type { WorkspaceFiles } from "../../src/store/workspace_files.ts";
import { ServiceKeeper } from "../../src/sandbox/services.ts";
import { currentActor } from "./actor.ts";
import { modelObjects } from "./model_objects.ts";
import {
  modelApi,
  modelArchiver,
  modelDigester,
  modelDisk,
  modelVolumeAccess,
  unwatchedWriters,
} from "./model_services.ts";
import type { Wire } from "./wire.ts";
import { REGISTRY_ID, stackOf } from "./world.ts";

const HOST = { os: "linux", env: { DOCKER_CONFIG: "/bosn-simulation/docker" } } as unknown as Host;
const TIB = 2 ** 40;
const BUILT = Symbol("built");

export function emptyDatabase() {
  const database = new Database(":memory:", false);
  migrate(database, 0);
  return database;
}

export function assemble(wire: Wire, database: Database) {
  const { world, world: { moves } } = wire;
  const state = moves?.stateDirectory ?? "/bosn-simulation";
  const registry = new Registry(database, REGISTRY_ID);
  const wall: Clock = { now: () => world.wallTime, sleep: () => new Promise(() => {}) };
  const watchClock = () => noticingJumps(wall, (ms) => registry.shiftClocks(ms));
  let steady = watchClock();
  const clock: Clock = { ...wall, now: () => steady.now() };
  const objects = modelObjects(world.engine, wire.send);
  const engine = {
    objects,
    [DELETER]: objects,
    api: modelApi(wire),
    info: { platform: "linux/amd64", copiesVolumesExactly: true, ...moves?.info },
  } as unknown as Engine;

  /** By request and key, as `obtain` gave them. */
  const imageLabels = new Map<string, Labels>();
  // BuildKit cannot be modelled at the wire. The real job runs up to this hook, which builds, records and ends it.
  const watchBuild = async ({ imageKey, builder }: WatchedBuild) => {
    const [handle, labels] = [
      imageKey.slice("image:".length),
      imageLabels.get(`${builder.requestId} ${imageKey}`) ?? {},
    ];
    const effect = () => {
      const image = world.engine.build("bosn", handle, labels, 1);
      world.write(image);
      return image;
    };
    const { id } = await wire.send({ verb: "create", kind: "image", handle, effect });
    await runtime.store.pause("built");
    registry.resources.markLive(imageKey, id);
    return Promise.reject(BUILT);
  };
  const buildCache = {
    watch: watchBuild,
    removeSpent: () => wire.wait().then(() => 0),
    remove: () => Promise.resolve("removed" as const),
  };
  const queue = new JobQueue(clock, () => 2, () => {});
  const submit = (request: JobRequest) =>
    queue.submit({
      ...request,
      work: async (job) => {
        // A pull looks for logins on disk between this event and its call.
        using _ = job.listen((event) =>
          event.type === "step" && event.state === "started" && world.scheduler.realReads++
        );
        await request.work(job).catch((error) => error === BUILT || Promise.reject(error));
      },
    });

  const files: WorkspaceFiles = {
    whereIs({ directory, device, checkout }) {
      if (device === null || world.exists(directory)) return { directory, state: "present" };
      return { directory, state: "gone", listing: checkout?.kind === "linked" ? "unlisted" : undefined };
    },
    declaredCaches: () => [],
    manifests(directory) {
      const workspace = world.workspaces.find(({ path, exists }) => exists && path === directory);
      if (!workspace) return [{ state: "unreadable", mayPin: false }];
      return [{ state: "read", stacks: new Map(["built", "pulled"].map((name) => [name, stackOf(name, workspace)])) }];
    },
  };

  const deps: RuntimeDeps = {
    registry,
    clock,
    pause(point) {
      if (point === "condemned") world.oracle.removalBegins(currentActor().lastInspected, currentActor());
      return wire.wait();
    },
    paths: {
      root: "/bosn-simulation/state",
      heartbeatDirectory: "/",
      trash: `${state}/trash`,
      snapshots: `${state}/snapshots`,
      operations: `${state}/operations`,
      recordedIds: "/bosn-simulation/ids",
    } as StatePaths,
    home: "/",
    archiver: moves?.archiver(wire) ?? modelArchiver(wire),
    volumes: () => moves?.access(wire) ?? modelVolumeAccess(wire),
    spaceAt: () => Promise.resolve({ freeBytes: TIB, totalBytes: TIB }),
    restartIfKilled: () => ({ [Symbol.dispose]() {} }),
    log: () => {},
    policy: () => world.policy,
    probe: (pid) => wire.wait().then(() => world.sight(pid)),
    jobs: { submit },
    services: new ServiceKeeper(registry, clock),
    work: new RunningWork(queue, new ServiceKeeper(registry, clock)),
    digester: modelDigester(wire) as unknown as RuntimeDeps["digester"],
    lookAtWorkspaces: () => files,
    refreshWorkspaces() {
      for (const known of registry.workspaces.all()) {
        if (world.exists(known.id)) registry.workspaces.save({ ...known, device: "disk" });
      }
    },
    lookups: () => ({
      findCacheMarks: () => Promise.resolve(new Set()),
      isStillServed: () => wire.wait().then(() => true),
      imageChangedAt: () => Promise.resolve(undefined),
      hasDefaultLogOptions: () => Promise.resolve(true),
    }),
    isDisabled: () => false,
    hasDoorClients: () => false,
    collectSoon: () => {},
    adapters: () => ({ disk: modelDisk(wire, registry), buildCache, writers: unwatchedWriters() }),
  };
  const runtime: EngineRuntime = createRuntime(engine, deps);
  // A retry takes its turn like any other step. The guard's own timer never fires, since its passes are events.
  Object.assign(runtime.store, { clock: { ...clock, sleep: () => wire.wait(0.2) } });

  const unwatched = { ...runtime, watch() {} };

  const appOn = (linked: EngineRuntime) =>
    ({
      ...deps,
      policy: { current: deps.policy, forRequest: deps.policy },
      link: { current: linked, forCaller: () => Promise.resolve(linked) },
    }) as unknown as Needs;

  return {
    ...runtime,
    unwatched,
    /** What use cases are given. */
    app: appOn(unwatched),

    caller: { host: HOST, pid: 0, cwd: "/", overrides: [] } as unknown as Caller,
    sender: { gone: new AbortController().signal, show() {} } as unknown as Sender,
    files,
    registry,
    engine,
    imageLabels,
    /** As if the daemon had read its clock all the while. */
    livedThrough: () => void (steady = watchClock()),
  };
}
