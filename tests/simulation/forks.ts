// `bosn fork`, through the product's own use case.
import { fork } from "../../src/daemon/app/packs.ts";
import { keyOf } from "../../src/store/scope/scope.ts";
import { actAs } from "./actor.ts";
import { withManifest } from "./manifest.ts";
import type { Thing } from "./model_engine.ts";
import type { Run } from "./oracle.ts";
import type { SimulatedDaemon } from "./simulated_daemon.ts";
import type { Workspace } from "./world.ts";

export async function forkSandbox(daemon: SimulatedDaemon, workspace: Workspace, stack: string, count: number) {
  const { parts: { registry, app, caller, sender }, world: { oracle, journal, removedByUser } } = daemon;
  const [scope, settings] = [keyOf(workspace.path), { ...workspace }];
  const runs: Run[] = [];
  const runOfLease = () => runs[runs.push(oracle.begin(workspace, stack, settings)) - 1]!;
  let originals: Thing[] = [];
  const commits = (parent: Thing) => {
    runs[0]?.holds.add(parent);
    originals = parent.mounts?.filter(({ id, content }) => /^bosn-[sg]-/.test(id) && content) ?? [];
  };
  const forking = withManifest(registry, workspace, stack, (selector) => {
    const request = { caller, selector, count } as Parameters<typeof fork>[1];
    return actAs({ runOfLease, commits }, () => fork(app, request, sender));
  });
  if (!forking) return;
  await forking;

  journal.count("forked", scope);
  const copies = new Set(runs.flatMap(({ holds }) => [...holds].filter(({ id }) => id.startsWith("bosn-f-"))));
  for (const original of originals.filter(({ id }) => !removedByUser.has(id))) {
    const suffix = original.id.includes("-data") ? "-data" : "-target";
    const own = [...copies].filter(({ id }) => id.includes(suffix));
    if (own.some(({ id }) => removedByUser.has(id))) continue;
    if (own.filter(({ content }) => content === original.content).length !== count) {
      journal.violation(`a fork lacks the content of ${original.id}`);
    }
  }
}
