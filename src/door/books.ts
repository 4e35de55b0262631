// What one request through the door writes in the registry. It holds a lease for as long as the request lasts.
import { messageOf } from "../base/errors.ts";
import type { Policy } from "../config/policy_keys.ts";
import type { Engine } from "../engine/engine.ts";
import { createdMark, type DoorClass, isDoorClass, type Labels, labelsOf, marksOf } from "../engine/labels.ts";
import type { Container, EngineObject } from "../engine/objects.ts";
import type { Collector } from "../gc/collector.ts";
import { draftOf } from "../gc/reconcile.ts";
import type { Custody, Lease } from "../registry/custody.ts";
import { type Draft, type Resource, resourceKey, UNLABELLED } from "../registry/resources.ts";
import type { Consumer } from "../registry/uses.ts";
import { locate } from "../scope/workspace.ts";
import type { Storage } from "../storage/storage.ts";

export interface Backend {
  readonly engine: Engine;
  readonly custody: Custody;
  readonly storage: Storage;
  readonly collector: Collector;
}

/** Whose request it is, and what serves it. */
export interface Visit extends Backend {
  readonly consumer: Consumer;
  readonly policy: Policy;
  /** The class of whatever may hold someone's data. */
  readonly dataClass: DoorClass;
  /** For the path of a door's socket, the one that a container should mount in its place. */
  mountable(path: string): string;
  /** Bookkeeping that goes on after the client has its answer, and is followed by a collection. */
  afterwards(work: Promise<void>): void;
  log(text: string): void;
}

/** `throwaway`: a linked worktree, or a `wrap --done`. */
export function dataClassOf(setting: Policy["door_data"], throwaway: boolean): DoorClass {
  return setting === "cache" || (setting === "auto" && throwaway) ? "door-cache" : "door-kept";
}

export class Books implements Disposable {
  readonly #visit: Visit;
  readonly #lease: Lease;

  constructor(visit: Visit) {
    const { custody, consumer } = this.#visit = visit;
    const found = locate(consumer.workspace);
    const purpose = `a Docker client in ${consumer.workspace}`;
    const device = found?.exists ? found.device : undefined;
    this.#lease = custody.lease({ pid: Deno.pid, startedAt: null }, consumer, purpose, device);
  }

  get turn(): number {
    return this.#lease.turn;
  }

  labels(kind: Resource["kind"], scope: DoorClass, generation: string): Labels {
    const { custody: { registry, clock }, consumer } = this.#visit;
    return labelsOf({ ...consumer, registry: registry.id, kind, scope, generation, created: createdMark(clock.now()) });
  }

  /** Records that the workspace needs it, if it is the door's or was pulled. Returns its row. */
  async use(kind: Resource["kind"], id: string): Promise<Resource | undefined> {
    const { registry, locks } = this.#visit.custody;
    const key = resourceKey(kind, id);
    using _lock = await locks.acquire(key);
    const row = registry.resources.get(key);
    if (!row || !(isDoorClass(row.role) || row.role === "pulled")) return undefined;
    this.#lease.claim(row);
    return row;
  }

  async useContainer({ id, imageId, volumes, networks = [] }: Container): Promise<void> {
    const { resources } = this.#visit.custody.registry;
    await this.use("container", id);
    await this.use("image", imageId);
    for (const name of volumes) await this.use("volume", name);
    for (const name of networks) {
      for (const network of resources.idsNamed("network", name)) await this.use("network", network);
    }
  }

  /** For an object that carries the labels which this request gave it. */
  async claimLabelled(object: EngineObject): Promise<void> {
    const marks = marksOf(object.labels);
    if (marks) await this.#claim(draftOf(object, marks), object.id);
  }

  /** For an object that takes no labels, and that this request is known to have made. */
  claimNew(kind: Resource["kind"], id: string, name: string, role: DoorClass | "pulled"): Promise<void> {
    const [scope, generation] = role === "pulled" ? ["machine", id] as const : ["stack", UNLABELLED] as const;
    return this.#claim({ key: resourceKey(kind, id), kind, name, role, scope, generation, sandbox: null }, id);
  }

  /** The tags become ours to take back, if the image is one that the door built. */
  async useImage(id: string, tags: readonly string[]): Promise<Resource | undefined> {
    const row = await this.use("image", id);
    if (row?.role !== "door-cache") return row;
    const all = [...new Set([...row.tags, ...tags])];
    this.#visit.custody.registry.resources.rename(row.key, all[0] ?? row.name, all);
    return row;
  }

  /** Once the engine has acted, the client must hear of it even if the registry cannot be written. */
  async quietly(work: () => Promise<unknown>): Promise<void> {
    await work().catch((error) => this.#visit.log(`keeping the door's books: ${messageOf(error)}`));
  }

  [Symbol.dispose](): void {
    this.#lease[Symbol.dispose]();
  }

  async #claim(draft: Draft, id: string): Promise<void> {
    const { registry, locks } = this.#visit.custody;
    using _lock = await locks.acquire(draft.key);
    registry.transaction(() => {
      // An earlier volume of that name may have been of another class.
      const earlier = registry.resources.get(draft.key);
      if (earlier && earlier.generation !== draft.generation) registry.resources.forget(draft.key);
      this.#lease.claim(draft);
      registry.resources.markLive(draft.key, id);
    });
  }
}
