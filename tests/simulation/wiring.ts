// The only file that calls the product's constructors. It follows src/daemon/daemon.ts.
import type { Clock } from "../../src/base/clock.ts";
import type { JobRequest } from "../../src/build/job.ts";
import { JobQueue } from "../../src/build/job_queue.ts";
import { noticingJumps } from "../../src/daemon/steady_clock.ts";
import type { WatchedBuild } from "../../src/disk/types.ts";
import type { Engine } from "../../src/engine/engine.ts";
import { Collector } from "../../src/gc/collector.ts";
import type { Labels } from "../../src/model/labels.ts";
import type { StatePaths } from "../../src/platform/state_paths.ts";
import { Database } from "../../src/registry/database.ts";
import { migrate } from "../../src/registry/migrations.ts";
import { Registry } from "../../src/registry/registry.ts";
import { ResourceStore } from "../../src/resources/store.ts";
import type { WorkspaceFiles } from "../../src/resources/workspace_files.ts";
import type { Converger } from "../../src/sandbox/converge.ts";
import { Sandboxes } from "../../src/sandbox/sandboxes.ts";
import { modelObjects } from "./model_objects.ts";
import { modelApi, modelDigester, modelStorage } from "./model_services.ts";
import type { Wire } from "./wire.ts";
import { stackOf } from "./world.ts";

export const REGISTRY_ID = "0b05b05b-0000-4000-8000-000000000000";
const BUILT = Symbol("built");

export function emptyDatabase() {
  const database = new Database(":memory:", false);
  migrate(database, 0);
  return database;
}

export function assemble(wire: Wire, database: Database) {
  const { world } = wire;
  const registry = new Registry(database, REGISTRY_ID);
  const wall: Clock = { now: () => world.wallTime, sleep: () => new Promise(() => {}) };
  const watchClock = () => noticingJumps(wall, (ms) => registry.shiftClocks(ms));
  let steady = watchClock();
  const clock: Clock = { ...wall, now: () => steady.now() };
  const store = new ResourceStore(registry, clock, () => wire.wait());
  const objects = modelObjects(world.engine, wire.send);
  const engine = { objects, api: modelApi(wire), info: { platform: "linux/amd64" } } as Engine;

  /** By turn and key, as `obtain` gave them. */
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
    await store.pause("built");
    registry.resources.markLive(imageKey, id);
    return Promise.reject(BUILT);
  };
  const storage = { ...modelStorage(wire, registry), watchBuild };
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
    whereIs: ({ directory, device }) => ({
      directory,
      state: device !== null && !world.exists(directory) ? "gone" : "present",
    }),
    manifests(directory) {
      const workspace = world.workspaces.find(({ path, exists }) => exists && path === directory);
      if (!workspace) return [{ state: "unreadable", mayPin: false }];
      return [{ state: "read", stacks: new Map(["built", "pulled"].map((name) => [name, stackOf(name, workspace)])) }];
    },
  };

  return {
    files,
    registry,
    store,
    engine,
    imageLabels,
    /** As if the daemon had read its clock all the while. */
    livedThrough: () => void (steady = watchClock()),
    sandboxes: new Sandboxes(
      { objects, store, paths: { root: "/bosn-simulation/state", heartbeatDirectory: "/" } as StatePaths },
      engine.api,
    ),
    collector: new Collector({
      store,
      objects,
      storage,
      probe: (pid) => wire.wait().then(() => world.sight(pid)),
      lookAtWorkspaces: () => files,
      afterReconciling: () => {
        for (const known of registry.workspaces.all()) {
          if (world.exists(known.id)) registry.workspaces.save({ ...known, device: "disk" });
        }
      },
    }),
    converger: {
      engine,
      store,
      storage,
      jobs: { submit },
      digester: modelDigester(wire),
      admit: () => Promise.resolve(),
      rolled: () => {},
    } as unknown as Converger,
  };
}
