// How a request takes resources: each is claimed under its lock, and stays until the request ends.
import { BosnError } from "../base/errors.ts";
import type { EngineObject } from "../engine/objects.ts";
import { bosnLabelsOf, isOwnedBy, type Labels } from "../model/labels.ts";
import { secondName } from "../model/names.ts";
import type { Owner } from "../model/owner.ts";
import { isIncomplete, type NewResource, type ObjectKind, type Resource, resourceKey } from "../model/resource.ts";
import type { Workspace } from "./registry/workspaces.ts";
import { isProven } from "./proof.ts";
import { replaceRow } from "./rows.ts";
import type { ResourceStore } from "./store.ts";
import { settleAbandoned } from "./trash/settle.ts";

export function halfRemovedVolume(name: string): BosnError {
  return new BosnError(
    "volume.half_removed",
    `The removal or the filling of the volume ${name} was cut short, so files may be missing, and a container keeps it from going.`,
    `Remove the containers that \`docker ps --all --filter volume=${name}\` lists, then try again.`,
  );
}

/** A labelled object that a request needs, and how to find and create it. */
export interface Wanted<T extends EngineObject> {
  readonly resource: NewResource;
  find(name: string): Promise<T | undefined>;
  /** Undefined if the name was taken meanwhile. Left out, a missing object is only claimed. */
  create?(name: string, labels: Labels): Promise<T | undefined>;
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

/** One request's hold on resources. Nothing that it has claimed is removed until it ends. */
export class Lease implements Disposable {
  readonly owner: Owner;
  /** Another workspace for which each claim counts as a use, such as the one that holds a Compose project. */
  alsoFor?: { readonly workspace: Workspace; readonly ownerName: string };
  /** Whether the request's work is disposable. A claim by any other request ends that state of a resource. */
  disposable: boolean = false;
  readonly #closed: () => void;
  #abandoned = false;

  constructor(
    readonly store: ResourceStore,
    readonly requestId: number,
    readonly workspace: Workspace,
    ownerName: string,
    closed: () => void,
  ) {
    this.owner = { workspace: workspace.id, stack: ownerName };
    this.#closed = closed;
  }

  /** The caller holds the resource's lock. The claim is recorded before the object exists. */
  claim(resource: NewResource): void {
    const { store: { registry, clock }, requestId, alsoFor } = this;
    registry.transaction(() => {
      registry.resources.intend(resource, clock.now());
      registry.leases.hold(requestId, resource.key, clock.now());
      registry.uses.record(resource.key, this.owner, requestId);
      if (!this.disposable) registry.resources.endDisposable(resource.key);
      if (!alsoFor) return;
      registry.workspaces.ensure(alsoFor.workspace);
      registry.uses.record(resource.key, { workspace: alsoFor.workspace.id, stack: alsoFor.ownerName }, requestId);
    });
  }

  /** Claims the resource with that id, if there is one and `counts` accepts it. Returns its row as it was. */
  async use(kind: ObjectKind, id: string, counts: (row: Resource) => boolean): Promise<Resource | undefined> {
    const key = resourceKey(kind, id);
    using _lock = await this.store.locks.acquire(key);
    const row = this.store.registry.resources.get(key);
    if (!row || !counts(row)) return undefined;
    this.claim(row);
    return row;
  }

  /** Claims an object that this request has just made the engine create. `more` runs in the same transaction. */
  async register(resource: NewResource, engineId: string, more?: () => void): Promise<void> {
    const { registry, locks } = this.store;
    using _lock = await locks.acquire(resource.key);
    registry.transaction(() => {
      // An earlier volume of that name has left its evidence in the row.
      const earlier = registry.resources.get(resource.key);
      if (earlier && earlier.generation !== resource.generation) this.#replaceRow(resource);
      this.claim(resource);
      registry.resources.markLive(resource.key, engineId);
      more?.();
    });
  }

  /** Holds the name of an object that this request is about to create, so that nothing removes it before `register`. */
  async expect(resource: NewResource): Promise<void> {
    const { registry, locks, clock } = this.store;
    using _lock = await locks.acquire(resource.key);
    registry.ifWritable(() => {
      registry.resources.intend(resource, clock.now());
      registry.leases.hold(this.requestId, resource.key, clock.now());
    });
  }

  /** Holds those that exist until the request claims them or drops them. That is not yet a use. */
  reserve(keys: readonly string[]): void {
    const { registry, clock } = this.store;
    registry.transaction(() => {
      for (const key of keys) if (registry.resources.get(key)) registry.leases.hold(this.requestId, key, clock.now());
    });
  }

  drop(key: string): void {
    this.store.registry.leases.drop(this.requestId, key);
  }

  /** Claims the object under its usual name or, if someone else has that, under one with our registry's id. */
  async obtain<T extends EngineObject>(wanted: Wanted<T>): Promise<Obtained<T>> {
    const { registry } = this.store;
    const { kind, name: usual } = wanted.resource;
    const own = secondName(usual, registry.id);
    // Once the second name is in use it stays so, or a cache would go cold when the first came free. Adoption ends that.
    const isAdopted = registry.resources.get(resourceKey(kind, usual))?.proof === "created";
    const names = registry.resources.get(resourceKey(kind, own)) && !isAdopted ? [own, usual] : [usual, own];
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

  /** Leaves the lease to time out, for a command that was not seen to end. */
  abandon(): void {
    this.#abandoned = true;
  }

  [Symbol.dispose](): void {
    const { registry, clock } = this.store;
    this.#closed();
    if (!this.#abandoned) registry.ifWritable(() => registry.leases.release(this.requestId, clock.now()));
  }

  #replaceRow(resource: NewResource): void {
    const { registry, clock } = this.store;
    replaceRow(registry, resource.key, clock.now(), () => registry.resources.intend(resource, clock.now()));
  }

  async #obtainAs<T extends EngineObject>(name: string, wanted: Wanted<T>): Promise<Obtained<T> | { heldBy?: string }> {
    const { registry, locks, pause, remover } = this.store;
    const { kind } = wanted.resource;
    const key = resourceKey(kind, name);
    const resource = { ...wanted.resource, name, key };
    const isOurs = (object: T): boolean => isOwnedBy(registry.id, object);
    if (kind === "volume") await settleAbandoned(this.store);
    using _lock = await locks.acquire(key);
    let object = await wanted.find(name);
    const row = registry.resources.get(key);
    const isAdopted = row?.proof === "created" && object !== undefined && isProven(row, object, registry.id);
    if (object && !isOurs(object) && !isAdopted) return { heldBy: bosnLabelsOf(object.labels)?.registry };
    // A removal that was cut short may have taken half the files. An image goes whole or not at all.
    const halfRemoved = (kind !== "image" && isIncomplete(row)) ||
      (object?.kind === "container" && object.state === "broken");
    if (object && halfRemoved) {
      if (await remover.removeAsSeen(object, { by: "incomplete" }) === "done") object = undefined;
      else if (kind === "volume") throw halfRemovedVolume(name);
    }
    // The adopted volume has gone, and its proof would not fit the one that takes its name.
    if (row?.proof === "created" && !(isAdopted && object)) this.#replaceRow(resource);
    this.claim(resource);
    if (!object) registry.resources.setState(key, "creating");
    await pause("claimed");

    const created = !object && wanted.create !== undefined;
    const labels = this.store.labelsFor(resource, this.workspace, this.owner.stack);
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
