// Gives a restored object its row in the registry again.

import { type EngineObject, nameOf } from "../../engine/objects.ts";
import { decodeResource } from "../../model/decode.ts";
import { ownLabels } from "../../model/labels.ts";
import { isUsedWithoutLease, resourceKey } from "../../model/resource.ts";
import { isWorktree } from "../registry/workspaces.ts";
import { describedBy, keepFor, subjectOf } from "../keeping.ts";
import { registerSavedRow, type SavedRow } from "../saved_row.ts";
import type { ResourceStore } from "../store.ts";
import { recordUseInLabels } from "../workspace_labels.ts";

/** What was ours comes back as data of the workspaces that had it, whatever they have declared since. */
export function registerRestored(
  store: ResourceStore,
  object: EngineObject,
  { row }: { readonly row?: SavedRow },
): void {
  const { registry, registry: { resources, leases }, clock } = store;
  const metadata = ownLabels(object);
  const labelled = metadata?.registry === registry.id ? decodeResource(object, metadata) : undefined;
  const key = resourceKey(object.kind, object.id);
  const files = store.lookAtWorkspaces();
  registry.transaction(() => {
    resources.forget(key);
    if (row) {
      const { purpose, proof, generation } = labelled ?? row;
      const since = object.kind === "volume" && proof === "created" ? object.createdAt ?? "" : generation;
      const name = object.kind === "image" ? row.name : nameOf(object);
      registerSavedRow(registry, {
        ...row,
        key,
        kind: object.kind,
        name,
        purpose,
        proof,
        generation: since,
        engineId: object.id,
      }, clock.now());
    } else if (labelled && metadata) {
      resources.intend(labelled, clock.now());
      resources.markLive(key, object.id);
      recordUseInLabels(registry, key, metadata, leases.newRequestId(clock.now()));
    }
    if (labelled) resources.describe(key, describedBy(object));
    const users = store.classifier().usersOf(key);
    resources.endDisposable(key);
    resources.note(key, {
      outlived: users.every((user) => files.whereIs(user).state === "gone") || undefined,
      wasPinned: (resources.get(key)?.purpose === "volume" && row?.evidence.devContainerSource === undefined) ||
        undefined,
      ...{ oneShot: undefined, replaced: undefined, unfit: undefined, stoppingUntil: undefined, markReadAt: undefined },
    });
    const restored = resources.get(key);
    if (restored && isUsedWithoutLease(restored)) {
      for (const { id } of users.filter((user) => !isWorktree(user))) {
        keepFor(registry, subjectOf(restored), id, leases.newRequestId(clock.now()), clock.now());
      }
    }
  });
}

/** Moving files in or out changes the creation time by which an adopted volume is known, so its row is renewed. */
export async function renewProof(
  store: ResourceStore,
  entry: { readonly row?: SavedRow },
  name: string,
): Promise<void> {
  const volume = entry.row?.proof === "created" ? await store.engine.objects.volume(name) : undefined;
  if (volume) registerRestored(store, volume, entry);
}
