// Collects the evidence on which "cache or data" is decided, from listings and inspections of the engine.
import { DAY } from "../base/clock.ts";
import { type Container, type EngineObject, isRunning, type Listing } from "../engine/objects.ts";
import type { CacheGround } from "../model/cache_or_data.ts";
import { bosnLabelsOf, COMPOSE_DIRECTORY, isHelper } from "../model/labels.ts";
import { type Resource, resourceKey } from "../model/resource.ts";
import type { Policy } from "../config/policy/policy_keys.ts";
import type { Registry } from "./registry/registry.ts";
import { isWorktree } from "./registry/workspaces.ts";
import { Claims } from "./claims.ts";
import { heldBy } from "./proof.ts";
import { readRecords } from "./records.ts";
import type { ResourceStore } from "./store.ts";
import type { WorkspaceFiles } from "./workspace_files.ts";

/** The registry is asked again about an image that it did not confirm after this long. */
const ASK_REGISTRY_AGAIN_MS = DAY;

/** Adds the container's mounts to the places at which its volumes have been. */
export function noteMounts(registry: Registry, container: Container): void {
  if (!isHelper(container)) container.mounts.forEach(({ volume, path }) => noteMount(registry, volume, path));
}

export function noteMount({ resources }: Registry, volume: string, path: string): void {
  const row = resources.get(resourceKey("volume", volume));
  const known = row?.evidence.mountedAt ?? [];
  if (row && !known.includes(path)) resources.note(row.key, { mountedAt: [...known, path] });
}

/** What an inspection shows of a client's container. Returns whether that voids earlier plans. */
export function noteInspection(
  { resources }: Registry,
  { key, name, evidence }: Resource,
  container: Container,
): boolean {
  const { details } = container;
  if (!details) return false;
  const startedAgain = evidence.oneShot === "started" && evidence.firstStartedAt !== details.startedAt;
  // Compose renames a container too, but only to take off a prefix.
  const wasRenamed = !container.names.some((now) => name.endsWith(now));
  const isPlain = startedAgain || details.hasRestartPolicy || wasRenamed;
  return resources.note(key, {
    restarts: details.hasRestartPolicy,
    oneShot: isPlain ? undefined : evidence.oneShot,
    worktreeProject: wasRenamed ? undefined : evidence.worktreeProject,
  });
}

/** Records what a listing and the workspaces' own files show. The registry must agree with that listing. */
export function noteListing(
  registry: Registry,
  listing: Listing,
  files: WorkspaceFiles,
  policy: Policy,
  now: number,
): void {
  const { resources, workspaces } = registry;
  for (const workspace of workspaces.all().filter(isWorktree)) {
    const isGone = files.whereIs(workspace).state === "gone";
    workspaces.setMissingSince(workspace.id, isGone ? workspace.missingSince ?? now : null);
  }
  for (const container of listing.containers) noteMounts(registry, container);

  const records = readRecords(registry);
  const claims = new Claims(records, files, policy.door_data);
  const { classifier } = claims;
  for (const row of records.resources) {
    const { key, evidence: { composeKey, devContainerSource, unservedAt } } = row;
    if (composeKey !== undefined) {
      const declaring = classifier.usersOf(key).filter((user) => classifier.declares(user, row)).map(({ id }) => id)
        .sort();
      resources.note(key, { declaredCacheBy: declaring.length > 0 ? declaring : undefined });
    }
    // Formats 1 and 2 did not record the source.
    if (devContainerSource === undefined && classifier.isOfDevContainer(row)) {
      resources.note(key, { devContainerSource: "" });
    }
    if (now - (unservedAt ?? now) >= ASK_REGISTRY_AGAIN_MS) resources.note(key, { unservedAt: undefined });
  }

  const byId = new Map(records.resources.map((row) => [`${row.kind}:${row.engineId}`, row]));
  for (const container of listing.containers.filter((one) => !isHelper(one))) {
    const row = byId.get(`container:${container.id}`);
    const { worktreeProject, oneShot, restarts, disposable } = row?.evidence ?? {};
    const endsWithWorktree = row && (row.purpose !== "service" || worktreeProject || oneShot || disposable);
    if (endsWithWorktree || (row && !isRunning(container) && !restarts)) continue;
    // Nothing shows which checkout made a container that bypassed both the door and Compose.
    const hasUnknownUser = !row && !(COMPOSE_DIRECTORY in container.labels) && !bosnLabelsOf(container.labels);
    // What such a container has must not go the moment that the container is stopped or made anew.
    for (
      const handle of [
        `container:${container.id}`,
        ...heldBy(container).filter((held) => held.startsWith("volume:")),
      ]
    ) {
      const held = byId.get(handle);
      if (held && (hasUnknownUser || claims.abandonmentOf(held, true, now))) {
        resources.note(held.key, { outlived: true });
      }
    }
  }
}

/** Inspects the containers, and looks into the volumes, whose class or fate may depend on what a listing leaves out. */
export async function lookCloser(store: ResourceStore, listing: Listing, policy: Policy): Promise<void> {
  const { registry, registry: { resources }, engine: { objects }, lookups } = store;
  const inspected = resources.withPurpose("service").filter(({ evidence }) => evidence.restarts !== false);
  for (const row of inspected) {
    const container = await objects.container(row.engineId ?? row.name);
    if (container) registry.ifWritable(() => noteInspection(registry, row, container));
  }

  const classifier = store.classifier(policy);
  const written = new Set(listing.containers.filter(isRunning).flatMap(({ volumes }) => volumes));
  const unread = resources.all().filter((row) => {
    const { kind, name, state, revision, evidence } = row;
    if (kind !== "volume" || state !== "live" || written.has(name) || evidence.markReadAt === revision) return false;
    const groundIf = (markedAsCache: boolean): CacheGround | undefined =>
      classifier.groundOf({ ...row, evidence: { ...evidence, markedAsCache } }, undefined);
    return groundIf(true) !== groundIf(false);
  });
  const marked = await lookups.findCacheMarks(unread);
  registry.ifWritable(() => {
    for (const { key, revision } of unread) {
      const voided = resources.note(key, { markedAsCache: marked.has(key) || undefined });
      resources.note(key, { markReadAt: revision + Number(voided) });
    }
  });
}

/** Checks, just before a removal, the evidence that may have gone stale. Returns whether any of it had. */
export async function lookOnceMore(store: ResourceStore, row: Resource, object: EngineObject): Promise<boolean> {
  const { registry, registry: { resources }, lookups, clock } = store;
  const { key, purpose, evidence } = row;
  if (object.kind === "container") return purpose === "service" && noteInspection(registry, row, object);
  if (object.kind === "image" && purpose === "pulled" && !evidence.disposable && evidence.unservedAt === undefined) {
    return !await lookups.isStillServed(object) && resources.note(key, { unservedAt: clock.now() });
  }
  const hasLostMark = evidence.markedAsCache === true && !(await lookups.findCacheMarks([row])).has(key);
  return hasLostMark && resources.note(key, { markedAsCache: undefined });
}
