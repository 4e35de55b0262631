// `bosn snapshot save`, `restore` and `rm`.

import { MINUTE } from "../../base/clock.ts";
import { BosnError } from "../../base/errors.ts";
import { CLIENTS } from "../../model/owner.ts";
import { resourceKey } from "../../model/resource.ts";
import type { Results } from "../protocol/replies.ts";
import type { Caller, RequestOf } from "../protocol/requests.ts";
import type { Workspace } from "../../store/registry/workspaces.ts";
import type { ResourceStore } from "../../store/store.ts";
import { restoreReturned } from "../../store/trash/returns.ts";
import { settleAbandoned } from "../../store/trash/settle.ts";
import { type Snapshot, trashSnapshot } from "../../store/trash/snapshot_entries.ts";
import type { Disposal } from "../../store/trash/trash.ts";
import { INEXACT_COPY_NOTE } from "../../store/volumes/copy.ts";
import { recordWorkspace } from "../../store/scope/known_workspaces.ts";
import { workspaceInCheckout } from "../../store/scope/workspace.ts";
import { type CheckoutContents, readCheckout } from "../../compose/snapshots/checkout_volumes.ts";
import { chooseSnapshot, placeSnapshots, type SnapshotPlace } from "../../compose/snapshots/choose.ts";
import { restoreSnapshot } from "../../compose/snapshots/restore.ts";
import { fingerprintOf, saveSnapshot } from "../../compose/snapshots/save.ts";
import type { Needs, Sender } from "./app.ts";
import { withServicesRestarted } from "./lifecycle.ts";
import type { SandboxNeeds } from "./open_request.ts";

const AUTOMATIC_SNAPSHOTS_KEPT = 5;

interface Opened extends Disposable {
  readonly store: ResourceStore;
  readonly workspace: Workspace;
  readonly contents: CheckoutContents;
  readonly snapshots: readonly SnapshotPlace[];
}

/** One snapshot command runs in a checkout at a time, and no pass takes the checkout's volumes meanwhile. */
async function openCheckout(app: Needs<"link">, caller: Caller): Promise<Opened> {
  const { store, collector } = await app.link.forCaller(caller.host);
  const { registry, locks, trash } = store;
  const workspace = recordWorkspace(registry, workspaceInCheckout(caller.cwd, caller.manifest));
  using held = new DisposableStack();
  held.use(await locks.acquire(`snapshots of ${workspace.checkout?.root ?? workspace.id}`));
  const lease = held.use(store.lease({ pid: Deno.pid, startedAt: null }, workspace, CLIENTS, "a snapshot"));
  await settleAbandoned(store);
  await restoreReturned(store, workspace.id);
  const contents = readCheckout(store, await collector.reconcile(), workspace, caller);
  lease.reserve(contents.volumes.map(({ volume }) => resourceKey("volume", volume.id)));
  const snapshots = placeSnapshots(trash.snapshotDirectory, registry, workspace);
  const kept = held.move();
  return { store, workspace, contents, snapshots, [Symbol.dispose]: () => kept.dispose() };
}

export async function save(
  app: Needs<"link" | "policy" | "clock">,
  { caller, name: chosen, isAutomatic, commit }: RequestOf<"snapshot-save">,
  sender: Sender,
): Promise<Results["snapshot-save"]> {
  const policy = app.policy.forRequest(caller.overrides);
  if (isAutomatic && !policy.auto_snapshots) return null;
  using opened = await openCheckout(app, caller);
  const { store, workspace, contents } = opened;
  const own = opened.snapshots.filter(({ isOwn }) => isOwn).map(({ snapshot }) => snapshot);
  const data = contents.volumes.filter(({ isData }) => isData);
  const volumes = data.filter(({ isExternal }) => !isExternal);
  if (volumes.length === 0 && isAutomatic) return null;
  if (volumes.length === 0) {
    throw new BosnError(
      "snapshot.empty",
      `${contents.root} has no data volume of its own.`,
      "Start its project with `docker compose up`. Caches and external volumes are left out of snapshots.",
    );
  }
  const fingerprint = await fingerprintOf(store, volumes.map(({ volume }) => volume));
  if (isAutomatic && fingerprint !== undefined && fingerprint === own[0]?.snapshot.fingerprint) return null;

  const name = chosen ?? unusedName(isAutomatic, app.clock.now(), own);
  // An automatic snapshot goes on when the session that asked for it stops waiting.
  const signal = isAutomatic ? undefined : sender.gone;
  const { saved, pausedMs } = await saveSnapshot(store, {
    name,
    isAutomatic,
    workspace,
    volumes,
    policy,
    commit,
    fingerprint,
    signal,
  });
  const replaced = own.filter(({ snapshot }) => snapshot.name === name);
  for (const earlier of replaced) await trashSnapshot(store, earlier, "replaced");
  if (isAutomatic) {
    const surplus = own.filter(({ snapshot }) => snapshot.isAutomatic).slice(AUTOMATIC_SNAPSHOTS_KEPT - 1);
    for (const entry of surplus) await store.trash.expire(entry);
    store.trash.onAdded();
  }
  return {
    id: saved.id,
    name,
    bytes: saved.bytes,
    pausedMs,
    volumes: volumes.map(({ volume, role }) => ({ name: volume.id, role })),
    notes: [
      ...data.filter(({ isExternal }) => isExternal).map(({ volume }) =>
        `the external volume ${volume.id} was left out`
      ),
      ...replaced.length > 0 ? [`the earlier snapshot named ${name} is in the trash`] : [],
      ...saved.isExact ? [] : [INEXACT_COPY_NOTE],
    ],
  };
}

/** Such as `2026-03-14-0926`, in local time. */
function unusedName(isAutomatic: boolean, now: number, taken: readonly Snapshot[]): string {
  const local = new Date(now - new Date(now).getTimezoneOffset() * MINUTE).toISOString();
  const usual = `${isAutomatic ? "auto-" : ""}${local.slice(0, 10)}-${local.slice(11, 16).replace(":", "")}`;
  let name = usual;
  for (let count = 2; taken.some(({ snapshot }) => snapshot.name === name); count++) name = `${usual}-${count}`;
  return name;
}

export async function restoreOne(
  app: SandboxNeeds & Needs<"services">,
  { caller, name }: RequestOf<"snapshot-restore">,
  sender: Sender,
): Promise<Results["snapshot-restore"]> {
  using opened = await openCheckout(app, caller);
  const { store, store: { trash }, contents } = opened;
  const chosen = chooseSnapshot(opened.snapshots, name);
  const { id } = chosen.snapshot;
  using _lock = await trash.lock([id]);
  // The snapshot may have been packed or removed while its lock was awaited.
  const place = chooseSnapshot(placeSnapshots(trash.snapshotDirectory, app.registry, opened.workspace), id);
  const disposals: Disposal[] = [];
  const how = {
    policy: app.policy.forRequest(caller.overrides),
    from: caller.cwd,
    by: "replaced",
    signal: sender.gone,
    tell: (disposal: Disposal) => void disposals.push(disposal),
    progress: (text: string) => sender.show({ type: "note", text }),
  };
  const restored = await withServicesRestarted(app, sender, caller, () => restoreSnapshot(store, place, contents, how));
  const { name: restoredName, takenAt } = place.snapshot.snapshot;
  return { id, name: restoredName, checkout: place.checkout, takenAt, disposals, ...restored };
}

export async function remove(
  app: Needs<"link">,
  { caller, names }: RequestOf<"snapshot-rm">,
): Promise<Results["snapshot-rm"]> {
  using opened = await openCheckout(app, caller);
  const chosen = names.map((name) => {
    const place = chooseSnapshot(opened.snapshots, name);
    if (place.isOwn || place.snapshot.id === name) return place.snapshot;
    throw new BosnError(
      "snapshot.unknown",
      `The snapshot ${name} belongs to ${place.checkout}.`,
      `Remove it there, or by its id: \`bosn snapshot rm ${place.snapshot.id}\`.`,
    );
  });
  for (const snapshot of chosen) await trashSnapshot(opened.store, snapshot, "removed");
  return chosen.map(({ id, snapshot: { name } }) => ({ id, name }));
}
