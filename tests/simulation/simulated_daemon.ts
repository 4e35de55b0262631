// One daemon's life. Its requests follow src/daemon/app/run.ts and gc.ts, less the sockets and the real timers.
import { adopt } from "../../src/daemon/app/adopt.ts";
import { markDone } from "../../src/daemon/app/done.ts";
import { recover } from "../../src/daemon/app/runtime.ts";
import { failureOf } from "../../src/base/errors.ts";
import { EngineRefusal } from "../../src/engine/api.ts";
import { endOrphans } from "../../src/sandbox/exec/orphans.ts";
import type { Stack } from "../../src/config/manifest/stack.ts";
import type { Database } from "../../src/store/registry/database.ts";
import type { Lease } from "../../src/store/lease.ts";
import { converge } from "../../src/sandbox/converge.ts";
import { keyOf } from "../../src/store/scope/scope.ts";
import { actAs, type Actor, currentActor } from "./actor.ts";
import { cleanUp, resetVolume } from "./consent.ts";
import { DockerClient } from "./docker_clients.ts";
import { forkSandbox } from "./forks.ts";
import type { Thing } from "./model_engine.ts";
import type { Run } from "./oracle.ts";
import { Wire } from "./wire.ts";
import { assemble } from "./wiring.ts";
import { placeOf, stackOf, type Workspace, type World } from "./world.ts";

const ATTEMPTS = 3;

export class SimulatedDaemon {
  readonly wire: Wire;
  readonly parts: ReturnType<typeof assemble>;
  ready = false;
  tasks = 0;
  passes = 0;

  /** `sandboxNames` outlives the daemon. */
  constructor(readonly world: World, database: Database, readonly sandboxNames: Map<string, string>) {
    this.wire = new Wire(world);
    this.parts = assemble(this.wire, database);
    const { store } = this.parts;
    const open = store.lease.bind(store);
    store.lease = (...args) => {
      const [lease, run] = [open(...args), currentActor().runOfLease?.()];
      if (!run) return lease;
      const release = lease[Symbol.dispose].bind(lease);
      lease[Symbol.dispose] = () => (world.oracle.runs.delete(run), release());
      this.#observe(lease, run);
      return lease;
    };
  }

  start() {
    this.#spawn("start", async () => {
      await recover(this.parts.unwatched, {
        paths: this.parts.sandbox.packs.paths,
        log: (text) => this.world.journal.trace(`  log: ${text}`),
      });
      this.ready = true;
    });
  }

  crash() {
    this.wire.cut();
    const { runs, door } = this.world.oracle;
    door.crashed();
    for (const run of runs) run.container ? run.orphaned = true : runs.delete(run);
  }

  /** The disk guard's passes do not end orphans first. */
  pass(endingOrphans = true) {
    const { store, collector } = this.parts;
    const { journal, policy, oracle } = this.world;
    const ended = oracle.passBegins();
    this.passes++;
    this.#spawn("pass", async () => {
      if (endingOrphans) await endOrphans(store);
      const { removed, stopped, unproven } = await collector.pass({ policy, apply: true });
      for (const { reason, name } of removed) journal.count(`removed: ${reason}`, name);
      for (const name of stopped) journal.count("stopped", name);
      if (unproven > 0) journal.count("unproven");
      ended();
    }).then(() => this.passes--);
  }

  docker(workspace: Workspace, command: (client: DockerClient) => Promise<unknown>) {
    this.#spawn("docker", async () => void await command(new DockerClient(this, workspace)));
  }

  /** Runs any use case. */
  request(name: string, useCase: () => Promise<unknown>) {
    this.#spawn(name, async () => void await useCase());
  }

  fork(workspace: Workspace, stack: string, count = 1) {
    this.#spawn("fork", () => forkSandbox(this, workspace, stack, count));
  }

  clean(names: readonly string[], orphans = false) {
    this.#spawn(`clean ${names.join(" ")}`, () => cleanUp(this, names, orphans));
  }

  reset(workspace: Workspace, stack: string, volume: string) {
    this.#spawn(`reset ${volume} of ${stack}`, () => resetVolume(this, workspace, stack, volume));
  }

  adopt(source: Thing) {
    const { app, caller } = this.parts;
    const request = { caller, transfers: [`volume:${source.id}`] } as Parameters<typeof adopt>[1];
    this.world.oracle.adopted.add(source);
    this.#spawn(`adopt ${source.id}`, async () => {
      const { failure } = await adopt(app, request);
      if (!failure) this.world.journal.count("adopted", source.id);
      if (failure) this.world.journal.trace(`  ${failure.message}`);
    });
  }

  done(workspace: Workspace, unpin: boolean) {
    const { registry, files, store } = this.parts;
    this.world.oracle.done(workspace, unpin);
    markDone(registry, files, [workspace.path], unpin ? "pins" : "data", this.world.policy, store.clock.now());
  }

  run(workspace: Workspace, stackName: string) {
    const { oracle, journal, processes } = this.world;
    const [run, stack] = [oracle.begin(workspace, stackName), stackOf(stackName, workspace)];
    journal.trace(`run ${run.serial}: ${stackName} in ${JSON.stringify(workspace)}`);
    this.#spawn(`run ${run.serial}`, async () => {
      try {
        const place = placeOf(workspace);
        this.parts.registry.workspaces.save(place);
        using lease = this.parts.store.lease(run.client, place, stackName, "a test");
        this.#observe(lease, run);
        await this.#launchAndWait(lease, run, stack).finally(() => {
          if (run.orphaned) return;
          oracle.runs.delete(run);
          processes.delete(run.client.pid);
        });
      } finally {
        await this.parts.collector.retireSandboxes(workspace.path);
      }
    });
  }

  async #launchAndWait(lease: Lease, run: Run, stack: Stack) {
    const { world, parts: { registry } } = this;
    const { random, oracle, journal, engine } = world;
    const containerId = await this.#sandbox(lease, run, stack);
    const container = run.container = engine.find("container", containerId);
    oracle.handed(run, container);
    for (const volume of container?.mounts ?? []) {
      oracle.handed(run, volume);
      oracle.untraceable.delete(volume);
      world.write(volume);
    }
    if (container) world.write(container);
    registry.leases.setCommand(lease.requestId, { containerId, marker: `run-${run.serial}`, user: "0" });
    run.unkillable = random.chance(0.4);
    journal.count("command", `of run ${run.serial}`);
    await this.wire.wait(random.pick([1, 0.05]));
    if (!random.chance(world.faultRate * 4)) return;
    journal.count("lease abandoned", `by run ${run.serial}`);
    run.orphaned = true;
    lease.abandon();
  }

  async #sandbox(lease: Lease, run: Run, stack: Stack) {
    const { sandbox: { converge: converger, sandboxes }, store, caller } = this.parts;
    const { engine, oracle, journal, policy } = this.world;
    for (let attempt = 1;; attempt++) {
      try {
        const converged = await converge(converger, { lease, host: caller.host, policy, watcher: () => {} }, stack);
        const image = engine.find("image", converged.image.id);
        if (!image && !oracle.cleanedUnrecorded(converged.image.id)) {
          journal.violation(`run ${run.serial} was given the deleted image ${converged.image.names[0]}`);
        }
        oracle.handed(run, image);
        if (image && oracle.untraceable.has(image) && store.registry.resources.get(`image:${image.id}`)) {
          oracle.untraceable.delete(image);
        }
        const names = converged.volumes.map(({ name }) => name);
        oracle.converged(run, [...run.holds].filter(({ id }) => names.includes(id)));
        const { path } = run.workspace;
        const scope = { key: keyOf(path), isolation: "workspace", workspace: path, workspaceId: path, inside: false };
        const order = {
          record: { ...scope, stack: stack.name, epoch: 0, shown: [] },
          stack: { ...stack, imageSetup: [], ports: [], options: {} },
          converged,
          imageId: converged.image.id,
          mountPlan: { binds: [], shape: [] },
          user: { id: "0" },
        };
        const claimed = await sandboxes.claim(lease, order);
        store.registry.sandboxes.update(order.record, { done: undefined });
        await sandboxes.start(lease, claimed, order);
        await store.pause("converged");
        return claimed.container.id;
      } catch (error) {
        if (attempt === ATTEMPTS || !(error instanceof EngineRefusal && [404, 409].includes(error.status))) throw error;
      }
    }
  }

  /** Tells the oracle of each object as soon as the lease has it. */
  #observe(lease: Lease, run: Run) {
    const { engine, oracle, journal } = this.world;
    const obtain = lease.obtain.bind(lease);
    lease.obtain = async (wanted) => {
      const { kind, name, purpose } = wanted.resource;
      // A sandbox's name hashes a real inode, which would make a seed run differently on another machine.
      if (purpose === "sandbox" && !this.sandboxNames.has(name)) {
        this.sandboxNames.set(name, `${name.slice(0, -8)}${this.sandboxNames.size}`);
      }
      const obtained = await obtain({
        ...wanted,
        resource: { ...wanted.resource, name: this.sandboxNames.get(name) ?? name },
      });
      this.parts.imageLabels.set(`${lease.requestId} ${obtained.key}`, obtained.labels);
      if (obtained.displacedBy) journal.count("name taken", name);
      if (!obtained.object) return obtained;
      const thing = engine.find(kind as Thing["kind"], obtained.object.id);
      if (!thing && !this.world.removedByUser.has(obtained.object.id)) {
        journal.violation(`run ${run.serial} was given the deleted ${kind} ${obtained.name}`);
      }
      // A request removes its own scratch container.
      if (purpose !== "scratch") oracle.handed(run, thing);
      return obtained;
    };
  }

  #spawn(name: string, task: () => Promise<void>, actor: Actor = {}) {
    const { journal } = this.world;
    this.tasks++;
    return actAs(actor, task).then(
      () => journal.trace(`${name} ended`),
      (error) => {
        const { code } = failureOf(error);
        if (code !== "internal.bug" && code !== "registry.unreadable") return journal.trace(`${name} failed: ${code}`);
        journal.violation(`${name} threw ${error instanceof Error ? error.stack : String(error)}`);
      },
    ).finally(() => this.tasks--);
  }
}
