// What each pass does for the registry itself.
import { isAbsolute } from "node:path";
import { MINUTE } from "../../base/clock.ts";
import type { ProcessProbe } from "../../base/platform/process.ts";
import type { Policy } from "../../config/policy/policy_keys.ts";
import { HELD_DOORS } from "../../store/registry/doors.ts";
import { Claims } from "../../store/claims.ts";
import { readRecords } from "../../store/records.ts";
import type { ResourceStore } from "../../store/store.ts";
import { awaitedWorkspaces } from "../../store/trash/returns.ts";
import { listSnapshots, workspaceOfSnapshot } from "../../store/trash/snapshot_entries.ts";
import { type Whereabouts, whereIs } from "../../store/scope/known_workspaces.ts";
import { locate } from "../../store/scope/workspace.ts";
import { lapsedLeases } from "./inventory.ts";

/** Keeps the registry bounded on a host where workspaces and sessions come and go. */
export function forgetFinished(store: ResourceStore, policy: Policy): void {
  const { registry } = store;
  const awaited = awaitedWorkspaces(store.trash.directory);
  const records = readRecords(registry);
  const claims = new Claims(records, store.lookAtWorkspaces(), policy.door_data);
  const withObjects = new Set(records.resources.map((resource) => claims.recordOf(resource)));
  for (const record of records.sandboxes) {
    // Compose services are built and started before the container, and may outlast it, as the choice of a pack does.
    const { compose, snapshot } = record;
    const hasServices = compose && (compose.state === "" || registry.resources.ofProject(compose.project).length > 0);
    if (!withObjects.has(record) && (!(snapshot || hasServices) || claims.isOver(record))) {
      registry.sandboxes.forget(record);
    }
  }
  registry.sandboxes.forgetSetups((worktree) => !locate(worktree)?.exists);
  const groups = records.measurement?.cacheGroups ?? [];
  registry.uses.forget(records.resources.flatMap((resource) => claims.needlessUses(resource)));
  // A worktree keeps its ports for as long as it exists, even while it has nothing in the engine.
  const recorded = registry.isolation.worktrees();
  const withMoves = registry.workspaces.all()
    .filter(({ checkout }) => checkout?.token && recorded.includes(checkout.token))
    .filter((workspace) => awaited.includes(workspace.id) || mayReturn(whereIs(workspace)));
  // A main checkout keeps its private ports for as long as its project has anything in the engine.
  const withProject = registry.isolation.ports()
    .filter(({ worktree, project }) => isAbsolute(worktree) && registry.resources.ofProject(project).length > 0);
  registry.isolation.forgetAllBut([
    ...withMoves.flatMap(({ checkout }) => checkout?.token ?? []),
    ...withProject.map(({ worktree }) => worktree),
  ]);
  registry.workspaces.forgetUnused([
    ...withMoves.map(({ id }) => id),
    ...awaited,
    ...listSnapshots(store.trash.snapshotDirectory).map((snapshot) => workspaceOfSnapshot(registry, snapshot).id),
    ...groups.flatMap(({ builder }) => builder?.workspace ?? []),
    ...(registry.get(HELD_DOORS) ?? []).map(({ owner }) => owner.workspace),
  ]);
}

function mayReturn({ state, listing }: Whereabouts): boolean {
  return state !== "gone" || listing === "listed";
}

export async function releaseLapsedLeases(store: ResourceStore, probe: ProcessProbe): Promise<void> {
  const { registry, clock } = store;
  const leases = registry.leases.all();
  const lapsed = await lapsedLeases(leases.filter(({ requestId }) => !store.isOpen(requestId)), probe, clock.now());
  registry.ifWritable(() => {
    for (const { requestId } of leases) if (store.isOpen(requestId)) registry.leases.renew(requestId, clock.now());
    for (const { requestId } of lapsed) registry.leases.release(requestId, clock.now());
  });
}

/** The engine takes no longer than this over a create. */
const CREATION_WITHIN_MS = 10 * MINUTE;

/** Call after reconciling: a create that has not shown up by now never reached the engine. */
export function forgetLostCreations(store: ResourceStore): void {
  for (const { id, at } of store.abandonedCreations()) {
    if (store.clock.now() - at > CREATION_WITHIN_MS) store.registry.creations.end(id);
  }
}
