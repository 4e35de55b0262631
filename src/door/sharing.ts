// What a client's call uses, and whose data it becomes by that.
import type { Container } from "../engine/objects.ts";
import { decodeResource } from "../model/decode.ts";
import { COMPOSE_DIRECTORY, COMPOSE_PROJECT, CREATION_LABEL, ownLabels } from "../model/labels.ts";
import { isUsedWithoutLease, type ObjectKind, type Resource, resourceKey } from "../model/resource.ts";
import {
  describedBy,
  keepFor,
  keepMarkerKey,
  membersOf,
  projectSubject,
  type Subject,
  subjectOf,
} from "../store/keeping.ts";
import type { Lease } from "../store/lease.ts";
import { writeMarkers } from "../store/markers.ts";
import { noteMounts } from "../store/observations.ts";
import { heldBy } from "../store/proof.ts";
import { reconcile } from "../store/reconcile.ts";
import { replaceRow } from "../store/rows.ts";
import { type Client, isKeeping } from "./owners.ts";

/** A client can use a stack's volume or a pulled image too, but a sandbox is used only through its commands. */
async function use(lease: Lease, kind: ObjectKind, id: string): Promise<Resource | undefined> {
  if (kind === "volume" || kind === "container") await registerIfNew(lease, kind, id);
  return await lease.use(
    kind,
    id,
    (row) => isUsedWithoutLease(row) || row.purpose === "pulled" || row.purpose === "volume",
  );
}

/** Another call may have made it and not yet recorded that. Without a row, this use would be lost. */
async function registerIfNew({ store, requestId }: Lease, kind: ObjectKind, id: string): Promise<void> {
  const { registry, registry: { resources, creations }, engine, clock } = store;
  const pending = creations.all().filter((creation) => creation.requestId !== requestId);
  const object = pending.length > 0 && id ? await engine.objects[kind](id) : undefined;
  const metadata = object && ownLabels(object);
  if (!object || !metadata || !pending.some((creation) => creation.id === object.labels[CREATION_LABEL])) return;
  const resource = decodeResource(object, metadata);
  const known = resources.get(resource.key);
  if (known?.generation === resource.generation && known.state !== "creating") return;
  replaceRow(registry, resource.key, clock.now(), () => {
    reconcile(registry, { unregistered: [{ object, metadata, resource }] }, clock.now());
    resources.describe(resource.key, describedBy(object));
  });
}

/** Returns the rows of the container and of its volumes. */
async function useContainer(
  lease: Lease,
  { id, imageId, volumes, networks = [] }: Container,
): Promise<Resource[]> {
  const rows = [await use(lease, "container", id)];
  await use(lease, "image", imageId);
  for (const name of volumes) rows.push(await use(lease, "volume", name));
  for (const name of networks) {
    for (const network of lease.store.registry.resources.idsNamed("network", name)) {
      await use(lease, "network", network);
    }
  }
  return rows.filter((row) => row !== undefined);
}

/** For a call that creates, starts or enters it, after which the clients may have data in it or in its volumes. */
export async function shareContainer(lease: Lease, clients: readonly Client[], container: Container): Promise<void> {
  const { labels } = container;
  const project = COMPOSE_DIRECTORY in labels ? labels[COMPOSE_PROJECT] : undefined;
  const rows = (await useContainer(lease, container)).filter(({ purpose }) =>
    ["data", "service", "unnamed-data"].includes(purpose)
  );
  noteMounts(lease.store.registry, container);
  await share(lease, clients, [...project ? [projectSubject(project)] : [], ...rows.map(subjectOf)]);
}

/** Restarts the clocks of a container and of all that it has, without making the caller one of their users. */
export function touchContainer(lease: Lease, container: Container): void {
  const { resources } = lease.store.registry;
  const networks = (container.networks ?? []).flatMap((name) => resources.idsNamed("network", name));
  lease.reserve([
    resourceKey("container", container.id),
    ...heldBy(container),
    ...networks.map((id) => resourceKey("network", id)),
  ]);
}

/** For a call that mounts a volume, or asks for one by name. */
export async function shareVolume(lease: Lease, clients: readonly Client[], name: string): Promise<void> {
  const row = await use(lease, "volume", name);
  if (row?.purpose === "data") await share(lease, clients, [subjectOf(row)]);
}

/** Records a use of all that belongs to each subject. A client that keeps its data keeps these from now on. */
export async function share(lease: Lease, clients: readonly Client[], subjects: readonly Subject[]): Promise<void> {
  const { store, store: { registry, locks, clock }, requestId } = lease;
  const keepers = [...new Set(clients)].filter(isKeeping);
  for (const subject of new Set(subjects)) {
    for (const { kind, engineId } of membersOf(registry, subject)) {
      if (engineId !== null) await use(lease, kind, engineId);
    }
    if (keepers.some(({ workspace }) => workspace.id === lease.workspace.id)) {
      for (const { key } of membersOf(registry, subject)) registry.resources.note(key, { heldForMain: undefined });
    }
    for (const { workspace: { id } } of keepers) {
      using _lock = await locks.acquire(keepMarkerKey(subject, id));
      registry.transaction(() => {
        const marker = keepFor(registry, subject, id, requestId, clock.now());
        if (marker) registry.leases.hold(requestId, marker, clock.now());
      });
    }
  }
  if (subjects.length > 0) await writeMarkers(store);
}
