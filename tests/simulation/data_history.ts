// A history of commands that remove, replace and bring back data, each judged once the daemon has come to rest.
import assert from "node:assert/strict";
import { MINUTE, SECOND } from "../../src/base/clock.ts";
import { restore } from "../../src/daemon/app/restore.ts";
import * as snapshots from "../../src/daemon/app/snapshots.ts";
import {
  COMPOSE_DIRECTORY,
  COMPOSE_NUMBER,
  COMPOSE_PROJECT,
  COMPOSE_SERVICE,
  COMPOSE_VOLUME,
  isVault,
} from "../../src/model/labels.ts";
import { type Entry, listEntries } from "../../src/store/trash/entries.ts";
import { settleAbandoned } from "../../src/store/trash/settle.ts";
import { listSnapshots, type Snapshot } from "../../src/store/trash/snapshot_entries.ts";
import { vaultName } from "../../src/store/volumes/vaults.ts";
import { type Contents, type Role, ROLES } from "./data_oracle.ts";
import { type Checkout, DataWorld, SERVICES } from "./data_world.ts";
import { DockerClient } from "./docker_clients.ts";
import type { Thing } from "./model_engine.ts";
import { SimulatedDaemon } from "./simulated_daemon.ts";
import { emptyDatabase } from "./wiring.ts";

const MOST_STEPS = 5000;
const LINES_SHOWN = 150;

/** What goes wrong during the next command. */
export interface Trouble {
  readonly faultRate?: number;
  /** The daemon dies after the first number of steps, and each of its successors after the next. */
  readonly crashes?: readonly number[];
  /** While no daemon runs, the user starts the checkout's containers past the door. */
  readonly startsMeanwhile?: boolean;
  readonly withPass?: boolean;
}

interface Command {
  readonly name: string;
  /** The changes to the checkout's volumes of which it may make one. */
  readonly may?: readonly Contents[];
  /** Those of `may` that count as success, if not all do. */
  readonly promises?: readonly Contents[];
  /** It is asked to start or stop containers. */
  readonly changesContainers?: boolean;
  /** Throws or gives false if the user is told of a failure. */
  run(): Promise<unknown>;
}

interface Saved {
  readonly at: Checkout;
  /** The snapshot is of one of these. */
  readonly instants: readonly Contents[];
  /** When the user removed it, or saved another under its name. */
  droppedAt?: number;
}

export class DataHistory {
  readonly world: DataWorld;
  trouble: Trouble = {};
  readonly #database = emptyDatabase();
  readonly #saved = new Map<string, Saved>();
  readonly #pausedByUser = new Set<Thing>();
  #daemon: SimulatedDaemon;

  constructor(seed: number) {
    this.world = new DataWorld(seed);
    this.#daemon = this.#newDaemon();
  }

  /** Plays a history, and returns its journal. A failure shows what led to it. */
  static async play(seed: number, history: (it: DataHistory) => Promise<void>) {
    const it = new DataHistory(seed);
    const { journal } = it.world;
    try {
      await it.#steps();
      await history(it);
      return journal;
    } catch (cause) {
      throw new Error(`seed ${seed} failed after:\n${journal.lines.slice(-LINES_SHOWN).join("\n")}`, { cause });
    } finally {
      it.#database[Symbol.dispose]();
      it.world[Symbol.dispose]();
    }
  }

  /** As `bosn trash` lists it. */
  trash() {
    return listEntries(this.#daemon.parts.store.trash.directory);
  }

  /** As `bosn snapshot ls` lists them. */
  snapshots(at?: Checkout) {
    return listSnapshots(this.#daemon.parts.store.trash.snapshotDirectory)
      .filter(({ from }) => !at || from === at.workspace.path);
  }

  async up(at: Checkout) {
    const { engine } = this.world;
    const project = { [COMPOSE_PROJECT]: at.project };
    const run = async () => {
      const docker = this.#docker(at);
      for (const role of ROLES) {
        const volume = { Name: at.volume(role), Labels: { ...project, [COMPOSE_VOLUME]: role } };
        if (!await docker.call("POST /volumes/create", volume)) return false;
      }
      for (const [service, roles] of Object.entries(SERVICES)) {
        const name = at.containerName(service);
        const labels = { [COMPOSE_DIRECTORY]: at.workspace.path, [COMPOSE_SERVICE]: service, [COMPOSE_NUMBER]: "1" };
        const Binds = roles.map((role) => `${at.volume(role)}:/${role}`);
        if (!engine.find("container", name)) await docker.create(name, { Binds }, { ...project, ...labels });
        if (engine.find("container", name)?.state !== "paused" && !await docker.start(name)) return false;
      }
    };
    return await this.#perform(at, { name: "compose up", changesContainers: true, run });
  }

  down(at: Checkout, withVolumes: boolean) {
    const run = async () => {
      const docker = this.#docker(at);
      for (const { id } of at.containers()) {
        await docker.call(`POST /containers/${id}/stop`);
        await docker.call(`DELETE /containers/${id}${withVolumes ? "?v=1" : ""}`);
      }
      const removals = (withVolumes ? ROLES : []).map((role) => docker.call(`DELETE /volumes/${at.volume(role)}`));
      return (await Promise.all(removals)).every(Boolean);
    };
    const both = { rows: "", index: "" };
    const changes = withVolumes ? { may: [both, { rows: "" }, { index: "" }], promises: [both] } : {};
    return this.#perform(at, {
      name: `compose down${withVolumes ? " -v" : ""}`,
      changesContainers: true,
      ...changes,
      run,
    });
  }

  removeVolume(at: Checkout, role: Role) {
    const run = () => this.#docker(at).call(`DELETE /volumes/${at.volume(role)}`);
    return this.#perform(at, { name: "volume rm", may: [{ [role]: "" }], run });
  }

  /** The user pauses a running container past the door, or ends such a pause. */
  togglePause(container: Thing) {
    if (container.state !== "running" && container.state !== "paused") return;
    container.state = container.state === "running" ? "paused" : "running";
    this.#pausedByUser[container.state === "paused" ? "add" : "delete"](container);
    this.world.journal.trace(`the user leaves ${container.names[0]} ${container.state}`);
  }

  restore({ id, name, snapshot }: Entry, replace: boolean) {
    const { engine, checkouts } = this.world;
    const at = this.#saved.get(id)?.at ?? checkouts.find(({ project }) => name.startsWith(project))!;
    const role = ROLES.find((one) => at.volume(one) === name);
    // A replacement that is cut short may have taken the present volume to the trash, and no more.
    const promises = role && [{ [role]: engine.contentOf(vaultName(id)) }];
    const may = promises && [...promises, ...replace ? [{ [role]: "" }] : []];
    const run = () => this.#useCase(restore, at, { names: [id], replace });
    return this.#perform(at, { name: snapshot ? "restore of a snapshot" : "restore", may, promises, run });
  }

  async save(at: Checkout, name: string) {
    const roles = ROLES.filter((role) => this.world.engine.find("volume", at.volume(role)));
    const namesakes = this.snapshots(at).filter(({ snapshot }) => snapshot.name === name);
    const run = () => this.#useCase(snapshots.save, at, { name, isAutomatic: false });
    return await this.#perform(at, { name: "snapshot save", run }, (succeeded) => {
      const made = this.snapshots(at).find(({ id }) => !this.#saved.has(id));
      assert.ok(made || !succeeded, "the new snapshot is not listed");
      if (!made) return;
      const instants = at.oracle.instants.map((all) => Object.fromEntries(roles.map((role) => [role, all[role]])));
      this.#saved.set(made.id, { at, instants });
      for (const { id } of namesakes) this.#saved.get(id)!.droppedAt = this.world.wallTime;
    });
  }

  /** The snapshot may be another checkout's. */
  restoreSnapshot(at: Checkout, { id }: Snapshot) {
    const run = () => this.#useCase(snapshots.restoreOne, at, { name: id });
    return this.#perform(at, { name: "snapshot restore", may: this.#saved.get(id)!.instants, run });
  }

  removeSnapshot({ id }: Snapshot) {
    const saved = this.#saved.get(id)!;
    saved.droppedAt = this.world.wallTime;
    const run = () => this.#useCase(snapshots.remove, saved.at, { names: [id] });
    return this.#perform(saved.at, { name: "snapshot rm", run });
  }

  passAfter(ms: number) {
    this.#wait(ms);
    const run = () => Promise.resolve(this.#daemon.pass());
    return this.#perform(this.world.checkouts[0], { name: "pass", changesContainers: true, run });
  }

  /** With no trouble, each restore must succeed. Once all is removed and has expired, no vault may be left. */
  async getEverythingBack() {
    this.trouble = {};
    const { engine, policy } = this.world;
    for (const entry of this.#owedEntries()) {
      assert.ok(await this.restore(entry, true), `${entry.id} did not come back`);
    }
    for (const entry of this.trash().filter(({ snapshot }) => snapshot)) assert.ok(await this.restore(entry, false));
    for (const snapshot of this.snapshots()) {
      const { at } = this.#saved.get(snapshot.id)!;
      assert.ok(await this.restoreSnapshot(at, snapshot), `the snapshot ${snapshot.id} was not restored`);
      assert.ok(await this.removeSnapshot(snapshot));
    }
    await this.passAfter(policy.trash_ttl * SECOND);
    assert.deepEqual(engine.all("volume").filter(isVault).map(({ id }) => id), []);
    assert.deepEqual(this.trash(), []);
  }

  #docker({ workspace }: Checkout) {
    return new DockerClient(this.#daemon, workspace);
  }

  #useCase(useCase: (...args: never[]) => Promise<unknown>, at: Checkout, request: object) {
    const { app, caller, sender } = this.#daemon.parts;
    return useCase(...[app, { ...request, caller: { ...caller, cwd: at.workspace.path } }, sender] as never[]);
  }

  #newDaemon() {
    const daemon = new SimulatedDaemon(this.world, this.#database, new Map());
    daemon.start();
    return daemon;
  }

  #wait(ms: number) {
    this.world.wallTime += ms;
    this.world.livedTime += ms;
    this.#daemon.parts.livedThrough();
  }

  /** Goes on until every task has ended, or for that many steps. Services write all the while. */
  async #steps(limit = Infinity) {
    const { world, world: { scheduler, random, checkouts, journal } } = this;
    for (let step = 0; step < limit; step++) {
      await scheduler.settle();
      if (scheduler.idle) break;
      assert.ok(step < MOST_STEPS, "a task goes on for ever");
      journal.step++;
      scheduler.take();
      for (const { oracle } of checkouts) oracle.watch(world.wallTime);
      const at = random.pick(checkouts);
      const container = random.chance(0.2) && random.pick(at.containers());
      if (container) world.serve(at, container);
    }
    await scheduler.settle();
  }

  /** Returns whether the user was told of success. `learn` is called at rest, before the judgement. */
  async #perform(at: Checkout, command: Command, learn?: (succeeded: boolean) => void) {
    const { world, world: { journal, engine, checkouts }, trouble: { faultRate = 0, crashes = [], ...trouble } } = this;
    journal.trace(`${command.name} in ${at.project}, with ${JSON.stringify(this.trouble)}`);
    this.trouble = {};
    const firstLine = journal.lines.length;
    const running = engine.all("container").filter(({ state }) => state === "running");
    at.oracle.allow(command.may ?? []);
    world.faultRate = faultRate;
    let succeeded = false;
    this.#daemon.request(command.name, async () => void (succeeded = await command.run() !== false));
    if (trouble.withPass) this.#daemon.pass();
    for (const steps of crashes) {
      await this.#steps(steps);
      if (this.#daemon.tasks > 0) journal.count("crash");
      this.#daemon.crash();
      if (trouble.startsMeanwhile) this.#startPastTheDoor(at);
      this.#daemon = this.#newDaemon();
    }
    await this.#steps();
    await this.#comeToRest();
    journal.count(`${command.name} ${succeeded ? "succeeded" : "failed"}`);

    learn?.(succeeded);
    for (const one of checkouts) {
      one.oracle.conclude(one === at && succeeded ? command.promises ?? command.may : undefined);
    }
    this.#checkKept();
    // A container that the engine refuses to start, pause or unpause stays as it is.
    const wasRefused = (verb: string, { id }: Thing) =>
      journal.lines.slice(firstLine).some((line) =>
        new RegExp(`fault (refused|halfway) ${verb} container ${id}`).test(line)
      );
    for (const container of engine.all("container")) {
      const { state, names: [name] } = container;
      const mayChange = command.changesContainers || trouble.withPass || wasRefused("start", container);
      if (state === "paused") {
        assert.ok(this.#pausedByUser.has(container) || wasRefused("start", container), `${name} stays paused`);
        this.#pausedByUser.add(container);
      } else if (this.#pausedByUser.delete(container)) {
        assert.ok(
          state === "running" ? wasRefused("pause", container) : mayChange,
          `${name} was paused, and is ${state}`,
        );
      } else if (running.includes(container)) assert.ok(state === "running" || mayChange, `${name} no longer runs`);
    }
    assert.deepEqual(journal.violations, []);
    return succeeded;
  }

  #startPastTheDoor(at: Checkout) {
    const { world, world: { engine } } = this;
    for (const container of at.containers()) {
      if (container.state !== "stopped" || !container.mounts?.every((one) => engine.directories.has(one))) continue;
      if (this.#pausedByUser.has(container)) continue;
      engine.start(container.id);
      world.serve(at, container);
    }
  }

  /** The engine works again, and the daemon's timer fires. */
  async #comeToRest() {
    this.world.faultRate = 0;
    const { ready, parts: { store } } = this.#daemon;
    if (!ready) this.#daemon.start();
    await this.#steps();
    this.#wait(2 * MINUTE);
    this.#daemon.request("tick", () => store.pauses.resumeForgotten().then(() => settleAbandoned(store)));
    await this.#steps();
    assert.equal(this.#daemon.tasks, 0, "a task waits for ever");
  }

  #isDue(since: number) {
    // The user's command began a little before the oracle saw its effect.
    return this.world.wallTime < since + this.world.policy.trash_ttl * SECOND - 5 * MINUTE;
  }

  /** The entries that have what the user is owed, apart from what is back in its volume. */
  #owedEntries() {
    const { engine, checkouts } = this.world;
    const trash = this.trash();
    return checkouts.flatMap((at) =>
      [...at.oracle.owed].flatMap(([content, { role, since }]) => {
        if (!this.#isDue(since) || engine.contentOf(at.volume(role)) === content) return [];
        const entry = trash.find(({ id, name }) =>
          name === at.volume(role) && engine.contentOf(vaultName(id)) === content
        );
        assert.ok(entry, `"${content}" is neither in its volume nor in the trash`);
        return [entry];
      })
    );
  }

  #checkKept() {
    const { engine } = this.world;
    this.#owedEntries();
    const [listed, trashed] = [this.snapshots(), this.trash()].map((all) => all.map(({ id }) => id));
    for (const [id, { droppedAt }] of this.#saved) {
      const mayBeGone = droppedAt !== undefined && (trashed!.includes(id) || !this.#isDue(droppedAt));
      assert.ok(listed!.includes(id) || mayBeGone, `the snapshot ${id} is lost`);
    }
    const hollow = this.trash().find(({ id }) => {
      const vault = engine.find("volume", vaultName(id));
      return !vault || engine.spent.has(vault) || !engine.directories.has(vault);
    });
    assert.ok(!hollow, `the trash lists ${hollow?.id}, which has lost its files`);
    const unusable = engine.all("volume").find((one) => !isVault(one) && !engine.directories.has(one));
    assert.ok(!unusable, `${unusable?.id} has no directory`);
  }
}
