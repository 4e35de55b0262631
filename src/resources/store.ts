import type { Clock } from "../base/clock.ts";
import { BosnError } from "../base/errors.ts";
import { KeyedLock } from "../base/keyed_lock.ts";
import type { EngineObject, Removal } from "../engine/objects.ts";
import { bosnLabelsOf, createdLabel, isOwnedBy, type Labels, labelsOf } from "../model/labels.ts";
import type { Pause } from "../platform/pause_points.ts";
import type { ProcessIdentity } from "../platform/process.ts";
import type { Registry } from "../registry/registry.ts";
import { type NewResource, resourceKey } from "../registry/resources.ts";
import { type Owner, stackOf } from "../registry/uses.ts";
import type { Workspace } from "../registry/workspaces.ts";
import { workspaceLabels } from "./workspace_labels.ts";

/**
 * Where taking a resource and removing it meet. Both hold the resource's lock while they talk to the engine, so a
 * request that arrives during a removal waits for it and then makes a new object.
 */
export class ResourceStore {
  readonly locks: KeyedLock = new KeyedLock();
  readonly #open = new Set<number>();

  constructor(readonly registry: Registry, readonly clock: Clock, readonly pause: Pause) {}

  lease(holder: ProcessIdentity, workspace: Workspace, ownerName: string, purpose: string): Lease {
    this.registry.workspaces.ensure(workspace);
    const requestId = this.registry.leases.open(holder, purpose, this.clock.now());
    this.#open.add(requestId);
    return new Lease(this, requestId, workspace, ownerName, () => this.#open.delete(requestId));
  }

  /** Whether this daemon is still working under that lease. */
  isOpen(requestId: number): boolean {
    return this.#open.has(requestId);
  }
}

export function halfRemovedVolume(name: string): BosnError {
  return new BosnError(
    "volume.half_removed",
    `The removal of the volume ${name} was cut short, so files may be missing, and a container keeps it from going.`,
    `Remove the containers that \`docker ps --all --filter volume=${name}\` lists, then try again.`,
  );
}

/** A labelled object that a request needs, and how to find, make and discard it. */
export interface Wanted<T extends EngineObject> {
  readonly resource: Omit<NewResource, "key">;
  find(name: string): Promise<T | undefined>;
  /** Undefined if the name was taken meanwhile. Left out, a missing object is only claimed. */
  create?(name: string, labels: Labels): Promise<T | undefined>;
  discard(found: T): Promise<Removal>;
}

export interface Obtained<T> {
  readonly key: string;
  readonly name: string;
  readonly labels: Labels;
  readonly object: T | undefined;
  readonly created: boolean;
  /** The registry whose object has the name that we wanted. */
  readonly displacedBy?: string;
}

/** Nothing that a lease has claimed is removed until the lease ends. */
export class Lease implements Disposable {
  readonly owner: Owner;
  readonly #store: ResourceStore;
  readonly #closed: () => void;
  #abandoned = false;

  constructor(
    store: ResourceStore,
    readonly requestId: number,
    readonly workspace: Workspace,
    ownerName: string,
    closed: () => void,
  ) {
    this.owner = { workspace: workspace.id, stack: ownerName };
    this.#store = store;
    this.#closed = closed;
  }

  /** The caller holds the resource's lock. The claim is recorded before the object exists. */
  claim(resource: NewResource): void {
    const { registry, clock } = this.#store;
    registry.transaction(() => {
      registry.resources.intend(resource, clock.now());
      registry.leases.hold(this.requestId, resource.key, clock.now());
      registry.uses.record(resource.key, this.owner, this.requestId);
    });
  }

  /** Keeps those that exist until the request claims them or drops them. That is not yet a use. */
  reserve(keys: readonly string[]): void {
    const { registry, clock } = this.#store;
    registry.transaction(() => {
      for (const key of keys) if (registry.resources.get(key)) registry.leases.hold(this.requestId, key, clock.now());
    });
  }

  drop(key: string): void {
    this.#store.registry.leases.drop(this.requestId, key);
  }

  /** Claims the object under its usual name or, if someone else has that, under one with our registry's id. */
  async obtain<T extends EngineObject>(wanted: Wanted<T>): Promise<Obtained<T>> {
    const { registry } = this.#store;
    const { kind, name: usual } = wanted.resource;
    const own = `${usual}-${registry.id.slice(0, 8)}`;
    // Once the second name is in use it stays so, or a cache would go cold when the first came free.
    const names = registry.resources.get(resourceKey(kind, own)) ? [own, usual] : [usual, own];
    let displacedBy: string | undefined;
    for (const name of names) {
      const result = await this.#obtainAs(name, wanted);
      if ("key" in result) return { ...result, displacedBy };
      displacedBy = result.heldBy;
    }
    throw new BosnError(
      "name.taken",
      `The ${kind} names ${usual} and ${own} both belong to something that is not bosn's.`,
      `Remove or rename the ${kind} ${own}.`,
    );
  }

  /** Leaves the lease to lapse in its own time, for a command that was not seen to end. */
  abandon(): void {
    this.#abandoned = true;
  }

  [Symbol.dispose](): void {
    const { registry, clock } = this.#store;
    this.#closed();
    if (!this.#abandoned) registry.ifWritable(() => registry.leases.release(this.requestId, clock.now()));
  }

  async #obtainAs<T extends EngineObject>(name: string, wanted: Wanted<T>): Promise<Obtained<T> | { heldBy?: string }> {
    const { registry, locks, pause, clock } = this.#store;
    const resource: NewResource = { ...wanted.resource, name, key: resourceKey(wanted.resource.kind, name) };
    const { key, kind, scope, generation, sandbox } = resource;
    const isOurs = (object: T): boolean => isOwnedBy(registry.id, object);
    using _lock = await locks.acquire(key);

    let object = await wanted.find(name);
    if (object && !isOurs(object)) return { heldBy: bosnLabelsOf(object.labels)?.registry };
    // A removal that was cut short may have taken half the files.
    const halfRemoved = registry.resources.get(key)?.state === "removing" ||
      (object?.kind === "container" && object.state === "broken");
    if (object && halfRemoved && await wanted.discard(object) === "removed") object = undefined;
    if (object && halfRemoved && kind === "volume") throw halfRemovedVolume(name);
    this.claim(resource);
    if (!object) registry.resources.setState(key, "creating");
    await pause("claimed");

    const created = !object && wanted.create !== undefined;
    const metadata = { registry: registry.id, kind, scope, generation, name, sandbox: sandbox ?? undefined };
    const labels = labelsOf({
      ...metadata,
      ...workspaceLabels(this.workspace),
      stack: stackOf(this.owner.stack),
      created: createdLabel(clock.now()),
    });
    if (created) {
      object = await wanted.create?.(name, labels) ?? await wanted.find(name);
      await pause("created");
      if (!object || !isOurs(object)) {
        registry.resources.forget(key);
        return {};
      }
    }
    if (object) registry.resources.markLive(key, object.id);
    return { key, name, labels, object, created };
  }
}
