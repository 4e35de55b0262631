// `bosn fork`, through the product's own use case.
import { tmpdir } from "node:os";
import { fork } from "../../src/app/snapshots.ts";
import { keyOf } from "../../src/scope/scope.ts";
import { actAs } from "./actor.ts";
import type { Thing } from "./model_engine.ts";
import type { Run } from "./oracle.ts";
import type { SimulatedDaemon } from "./simulated_daemon.ts";
import { stackOf, type Workspace } from "./world.ts";

/** The use case reads a real manifest before it first waits, so the file exists only for that moment. */
const MANIFEST = `${tmpdir()}/bosn-simulation-${crypto.randomUUID()}.toml`;

function manifestText(stack: string, workspace: Workspace) {
  const volumes = stackOf(stack, workspace).volumes.map(({ name, scope, destination, pinned }) => {
    const pin = pinned === undefined ? "" : `, pinned = ${pinned}`;
    return `volumes.${name} = { scope = "${scope}", destination = "${destination}"${pin} }`;
  });
  return [`[stack.${stack}]`, 'image = "unused"', 'family = "all"', ...volumes].join("\n");
}

export async function forkSandbox(daemon: SimulatedDaemon, workspace: Workspace, stack: string, count: number) {
  const { parts: { registry, app, caller, sender }, world: { oracle, journal, removedByUser } } = daemon;
  const [scope, settings] = [keyOf(workspace.path), { ...workspace }];
  const record = registry.sandboxes.get(scope, stack);
  if (!record) return;
  registry.sandboxes.update(record, { manifest: MANIFEST, borrowedBy: workspace.path });

  const runs: Run[] = [];
  const runOfLease = () => runs[runs.push(oracle.begin(workspace, stack, settings)) - 1]!;
  let originals: Thing[] = [];
  const commits = (parent: Thing) => {
    runs[0]?.holds.add(parent);
    originals = parent.mounts?.filter(({ id, content }) => /^bosn-[sg]-/.test(id) && content) ?? [];
  };
  Deno.writeTextFileSync(MANIFEST, manifestText(stack, workspace));
  const request = { caller, selector: { scope, stack }, count } as Parameters<typeof fork>[1];
  const forking = actAs({ runOfLease, commits }, () => fork(app, request, sender));
  Deno.removeSync(MANIFEST);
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
