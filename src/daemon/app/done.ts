// `bosn done`: marks a workspace, a session or a scope as finished, and collects.
import { type BosnError, hasCode } from "../../base/errors.ts";
import type { Listing } from "../../engine/objects.ts";
import { pinLapsesAt } from "../../cleanup/gc/plan.ts";
import { isMarker, type Resource, resourceKey } from "../../model/resource.ts";
import type { Policy } from "../../config/policy/policy_keys.ts";
import type { Results } from "../protocol/replies.ts";
import type { RequestOf } from "../protocol/requests.ts";
import type { Registry } from "../../store/registry/registry.ts";
import type { SandboxRecord } from "../../store/registry/sandbox_records.ts";
import { type DoneReach, isWorktree } from "../../store/registry/workspaces.ts";
import { Classifier, rowsIn } from "../../store/classifier.ts";
import { Declarations, type Pin, unlistedSince } from "../../store/declarations.ts";
import { recordPins } from "../../store/markers.ts";
import { lookCloser } from "../../store/observations.ts";
import { matchObjects } from "../../store/proof.ts";
import { readRecords } from "../../store/records.ts";
import { listEntries } from "../../store/trash/entries.ts";
import { listSnapshots, trashSnapshot, workspaceOfSnapshot } from "../../store/trash/snapshot_entries.ts";
import type { Disposal } from "../../store/trash/trash.ts";
import { lookAtWorkspaces, type WorkspaceFiles } from "../../store/workspace_files.ts";
import { containersOf } from "../../sandbox/sandboxes.ts";
import { findScope } from "../../sandbox/target.ts";
import { refreshWorkspaces, removedWorktreeAround, workspacesEndedIn } from "../../store/scope/known_workspaces.ts";
import { pathBelow, workspaceInCheckout, workspaceOf } from "../../store/scope/workspace.ts";
import type { Needs, Sender } from "./app.ts";
import { awaitCreations, awaitedPass } from "./gc.ts";

interface Ended extends Omit<Results["done"], "report" | "deferred" | "disposals"> {
  /** The ids of the linked worktrees whose data it ended. */
  readonly worktrees: readonly string[];
  /** The volumes whose pins it ended. */
  readonly unpinned: readonly string[];
  /** The keys of the resources that may go. They are measured before the pass, and no other data goes to the trash in it. */
  readonly keys: readonly string[];
}

/** The mark is made even when the engine is away, since the workspace is about to be deleted either way. */
export async function done(
  app: Needs<"registry" | "clock" | "policy" | "link" | "doors">,
  request: RequestOf<"done">,
  sender: Pick<Sender, "show">,
): Promise<Results["done"]> {
  const { registry, clock } = app;
  const { caller, dryRun } = request;
  const policy = app.policy.forRequest(caller.overrides);
  let deferred: string | undefined;
  const unlessAway = <T>(work: Promise<T>): Promise<T | undefined> =>
    work.catch((error: BosnError) => {
      if (dryRun || !hasCode(error, "engine.unreachable", "engine.timeout", "gc.timeout")) throw error;
      return void (deferred = error.message);
    });
  const runtime = await unlessAway(app.link.forCaller(caller.host));
  if (runtime) await unlessAway(awaitCreations(app.doors, runtime));

  const listing = runtime && await unlessAway(runtime.collector.reconcile());
  if (runtime && listing) await unlessAway(lookCloser(runtime.store, listing, policy));
  const mark = (): Ended =>
    endScopes(registry, request) ?? endWorkspace(registry, listing, request, policy, clock.now());
  // A pass that is under way may do the work, and the data that it removes must be named too.
  using watch = runtime?.collector.watchRemovals();
  const { unpinned, keys, worktrees, ...ended } = dryRun ? registry.database.dryRun(mark) : registry.transaction(mark);
  const mayGo = new Set([...keys, ...unpinned.map((name) => resourceKey("volume", name))]);
  const wishes = { noTrash: request.noTrash, progress: (text: string) => sender.show({ type: "note", text }) };
  const options = {
    policy,
    apply: !dryRun,
    assuming: dryRun ? mark : undefined,
    measure: mayGo,
    trashOnly: mayGo,
    wishes,
  };
  const startedAt = clock.now();
  const pass = runtime && await unlessAway(awaitedPass(app.doors, runtime, options));
  if (!pass) return { ...ended, deferred, disposals: [] };

  // Another pass may have done part of the work, so the trash and the rows say what became of the data.
  const archived = listEntries(runtime.store.trash.directory).toReversed()
    .filter(({ removedAt, row }) => removedAt >= startedAt && row && mayGo.has(row.key))
    .map(({ kind, name }): Disposal => ({ kind, name, outcome: "archived" }));
  for (const snapshot of dryRun ? [] : listSnapshots(runtime.store.trash.snapshotDirectory)) {
    if (!worktrees.includes(workspaceOfSnapshot(registry, snapshot).id)) continue;
    await trashSnapshot(runtime.store, snapshot, "workspace-done");
    archived.push({ kind: "volume", name: snapshot.name, outcome: "archived" });
  }
  const remaining = [...mayGo].flatMap((key) => registry.resources.get(key) ?? []);
  const spared = remaining.flatMap(({ kind, name, evidence: { unfit } }): Disposal[] =>
    unfit && !dryRun ? [{ kind, name, outcome: "spared", cause: unfit.cause }] : []
  );
  const removed = dryRun ? pass.removed : watch?.removed ?? [];
  const isSettled = (name: string): boolean => [...removed, ...archived, ...spared].some((one) => one.name === name);
  const left = ended.left.filter((one) =>
    one.spared || (!isSettled(one.name) && remaining.some(({ name }) => name === one.name))
  );
  return { ...ended, left, report: { ...pass, removed }, disposals: [...archived, ...spared] };
}

function endRecords({ sandboxes }: Registry, records: readonly SandboxRecord[]): void {
  for (const record of records) sandboxes.update(record, { done: true, snapshot: record.parent && record.snapshot });
}

/** Ends the sandboxes of one session, in any workspace, or of one scope. The workspaces' caches stay. */
function endScopes(registry: Registry, { session, scope }: RequestOf<"done">): Ended | undefined {
  if (session === undefined && scope === undefined) return undefined;
  const all = registry.sandboxes.all();
  const records = scope === undefined ? all.filter((record) => record.session === session) : findScope(all, scope);
  endRecords(registry, records);
  const keys = records.flatMap((record) => containersOf(registry, record)).map(({ key }) => key);
  return { workspace: null, known: true, marked: keys.length, keys, pinned: [], unpinned: [], left: [], worktrees: [] };
}

/** A pin that is past its grace is kept data. */
function endsPin(pin: Pin, reach: DoneReach, policy: Policy, now: number): boolean {
  if (reach === "pins" || pin.statement === "unpinned") return true;
  const lapsesAt = pinLapsesAt({ unlistedAt: unlistedSince(pin, now) }, policy) ?? Infinity;
  return reach === "data" && pin.statement !== "perhaps" && now >= lapsesAt;
}

/** Returns the pins that it ended, and those that stay. */
export function markDone(
  registry: Registry,
  files: WorkspaceFiles,
  ids: readonly string[],
  reach: DoneReach,
  policy: Policy,
  now: number,
): { ended: Pin[]; spared: Pin[] } {
  const pins = new Declarations(readRecords(registry), files).pins().filter(({ use }) => ids.includes(use.workspace));
  const { ended = [], spared = [] } = Object.groupBy(
    pins,
    (pin) => endsPin(pin, reach, policy, now) ? "ended" : "spared",
  );
  for (const { marker, use } of ended) if (marker) registry.uses.end(marker.key, use.workspace);
  for (const { volume, statement } of ended) {
    if (statement !== "unpinned") registry.resources.note(resourceKey("volume", volume), { wasPinned: true });
  }
  recordPins(registry, spared, now);
  for (const id of ids) {
    registry.workspaces.markDone(id, reach);
    endRecords(registry, registry.sandboxes.of(id));
  }
  return { ended, spared };
}

function endWorkspace(
  registry: Registry,
  listing: Listing | undefined,
  request: RequestOf<"done">,
  policy: Policy,
  now: number,
): Ended {
  const { caller } = request;
  const { workspaces, uses, resources } = registry;
  refreshWorkspaces(registry);
  const leftover = caller.manifest === undefined ? removedWorktreeAround(registry, caller.cwd) : undefined;
  const workspace = leftover ?? workspaceInCheckout(caller.cwd, caller.manifest);
  const ending = workspacesEndedIn(registry, workspace, caller.manifest !== undefined);
  const ids = ending.map(({ id }) => id);
  const reach = request.reach ?? (ending.every(isWorktree) ? "data" : "caches");
  const used = [...new Set(ids.flatMap((id) => uses.of(id)).map(({ resource }) => resource))].flatMap((key) =>
    resources.get(key) ?? []
  );
  const { ended, spared } = markDone(registry, lookAtWorkspaces(), ids, reach, policy, now);
  const pinned = [...new Set(spared.map(({ volume }) => volume))];
  const classifier = new Classifier(rowsIn(registry), lookAtWorkspaces(), policy.door_data);
  const objects = listing && matchObjects(used, listing, registry.id);
  const data = new Set(
    used.filter((row) => !classifier.groundOf(resources.get(row.key) ?? row, objects?.get(row.key))),
  );
  const isSpared = (row: Resource): boolean => reach === "caches" && data.has(row);
  for (const row of data) if (!isSpared(row)) resources.note(row.key, { unfit: undefined });
  const own = used.filter((row) =>
    !isMarker(row) && !["pack", "snapshot"].includes(row.purpose) && row.scope !== "machine" && row.state === "live" &&
    !pinned.includes(row.name)
  );
  const otherUsers = ({ key }: Resource): string[] =>
    uses.on(key).flatMap((use) => {
      const other = ids.includes(use.workspace) ? undefined : workspaces.get(use.workspace);
      return other && use.requestId > (other.doneRequestId ?? -1) ? [other.directory] : [];
    });
  const above = caller.manifest === undefined && !leftover ? workspaceOf(caller.cwd, undefined) : workspace;
  return {
    workspace,
    known: used.length > 0,
    worktrees: reach === "caches" ? [] : ending.filter(isWorktree).map(({ id }) => id),
    marked: own.filter((row) => !isSpared(row)).length,
    keys: own.filter((row) => !isSpared(row)).map(({ key }) => key),
    pinned,
    unpinned: ended.map(({ volume }) => volume),
    left: own.filter((row) => data.has(row) && (!objects || objects.has(row.key)))
      .map((row) => ({ name: row.name, usedBy: [...new Set(otherUsers(row))], spared: isSpared(row) })),
    outside: pathBelow(workspace, above) === undefined ? above : undefined,
  };
}
