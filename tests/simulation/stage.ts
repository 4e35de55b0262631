import assert from "node:assert/strict";
import { defaultPolicy } from "../../src/policy/policy_keys.ts";
import { SimulatedDaemon } from "./simulated_daemon.ts";
import { emptyDatabase } from "./wiring.ts";
import { ROOMY_POLICY, World } from "./world.ts";

/** A world without faults or pressure, for a scripted history. Disposing of it asserts that no promise was broken. */
export async function stage() {
  const [world, database] = [new World(0), emptyDatabase()];
  Object.assign(world, { roomy: true, faultRate: 0, policy: { ...defaultPolicy(4), ...ROOMY_POLICY } });
  const [workspace] = world.workspaces;
  workspace.pinned = "nothing";
  const daemon = new SimulatedDaemon(world, database, new Map());
  /** Starts something, and goes on until every task has ended or is held. */
  const act = async (start: () => void) => {
    start();
    const { scheduler } = world;
    for (await scheduler.settle(); !scheduler.idle; await scheduler.settle()) scheduler.take();
  };
  await act(() => daemon.start());
  return {
    world,
    workspace,
    daemon,
    act,
    run: (stack: string) => act(() => daemon.run(workspace, stack)),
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
    [Symbol.dispose]() {
      database[Symbol.dispose]();
      assert.deepEqual(world.journal.violations, []);
    },
  };
}
