import assert from "node:assert/strict";
import type { Pause, PausePoint } from "../../src/base/platform/pause_points.ts";
import { defaultPolicy } from "../../src/config/policy/policy_keys.ts";
import type { DockerClient } from "./docker_clients.ts";
import { SimulatedDaemon } from "./simulated_daemon.ts";
import { emptyDatabase } from "./wiring.ts";
import { ROOMY_POLICY, type Workspace, World } from "./world.ts";

const MOST_STEPS = 5000;

/** A world without faults or pressure, for a scripted history. Disposing of it asserts that no promise was broken. */
export async function stage() {
  const [world, database] = [new World(0, true), emptyDatabase()];
  Object.assign(world, { roomy: true, faultRate: 0, policy: { ...defaultPolicy(4), ...ROOMY_POLICY } });
  const [workspace, worktree = workspace] = world.workspaces;
  for (const one of world.workspaces) one.pinned = "nothing";
  const sandboxNames = new Map<string, string>();
  let daemon = new SimulatedDaemon(world, database, sandboxNames);
  /** Starts something, and goes on until every task has ended or is held. */
  const act = async (start: () => void) => {
    start();
    const { scheduler } = world;
    let steps = 0;
    for (await scheduler.settle(); !scheduler.idle; await scheduler.settle()) {
      assert.ok(++steps < MOST_STEPS, "a task goes on for ever");
      scheduler.take();
    }
  };
  await act(() => daemon.start());
  return {
    world,
    /** A main checkout, and a linked worktree. */
    workspace,
    worktree,
    get daemon() {
      return daemon;
    },
    act,
    /** Starts something and lets the daemon die after that many steps. False if it had ended by then. */
    async crashDuring(start: () => void, steps: number) {
      start();
      const { scheduler } = world;
      for (await scheduler.settle(); steps-- > 0; await scheduler.settle()) scheduler.take();
      const wasBusy = daemon.tasks > 0;
      daemon.crash();
      daemon = new SimulatedDaemon(world, database, sandboxNames);
      // What the dead daemon sent lands before the next one starts.
      await act(() => {});
      await act(() => daemon.start());
      return wasBusy;
    },
    run: (stack: string) => act(() => daemon.run(workspace, stack)),
    docker: (at: Workspace, command: (client: DockerClient) => Promise<unknown>) =>
      act(() => daemon.docker(at, command)),
    async passAfter(ms: number) {
      world.wallTime += ms;
      world.livedTime += ms;
      daemon.parts.livedThrough();
      await act(() => daemon.pass());
    },
    /** Holds back the answer to the next call of a method, until the returned function is called. */
    holdAnswer<K extends string>(owner: Record<K, (...args: never[]) => Promise<unknown>>, method: K) {
      const [original, gate] = [owner[method], Promise.withResolvers<void>()];
      owner[method] = (...args) => {
        owner[method] = original;
        return original.apply(owner, args).finally(() => gate.promise);
      };
      return () => act(gate.resolve);
    },
    /** Holds the next task that reaches the point, likewise. */
    holdAt(point: PausePoint) {
      const store = daemon.parts.store as { pause: Pause };
      const [{ pause }, gate] = [store, Promise.withResolvers<void>()];
      store.pause = (reached) => {
        if (reached === point) store.pause = pause;
        return pause(reached).then(() => reached === point ? gate.promise : undefined);
      };
      return () => act(gate.resolve);
    },
    [Symbol.dispose]() {
      database[Symbol.dispose]();
      world[Symbol.dispose]();
      assert.deepEqual(world.journal.violations, []);
    },
  };
}
