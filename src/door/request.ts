// What one request through the door writes in the registry. It holds a lease for as long as the request lasts.
import { messageOf } from "../base/errors.ts";
import type { Storage } from "../disk/types.ts";
import type { Engine } from "../engine/engine.ts";
import type { Container, EngineObject } from "../engine/objects.ts";
import type { Collector } from "../gc/collector.ts";
import {
  bosnLabelsOf,
  COMPOSE_DIRECTORY,
  COMPOSE_PROJECT,
  createdLabel,
  type DoorClass,
  isDoorClass,
  type Labels,
  labelsOf,
} from "../model/labels.ts";
import type { Policy } from "../policy/policy_keys.ts";
import { type NewResource, type Resource, resourceKey, UNLABELLED } from "../registry/resources.ts";
import type { Owner } from "../registry/uses.ts";
import {
  describedBy,
  keepFor,
  keepMarkerKey,
  membersOf,
  projectSubject,
  spreadKeeping,
  type Subject,
  subjectOf,
} from "../resources/keeping.ts";
import { writeMarkers } from "../resources/markers.ts";
import { decodeResource } from "../resources/reconcile.ts";
import type { Lease, ResourceStore } from "../resources/store.ts";
import { workspaceLabels } from "../resources/workspace_labels.ts";
import { type Client, owningClient } from "./owners.ts";
import type { Proxies } from "./proxies.ts";

export interface Backend {
  readonly engine: Engine;
  readonly store: ResourceStore;
  readonly storage: Storage;
  readonly collector: Collector;
}

/** Whose request it is, and what serves it. */
export interface DoorRequest extends Backend {
  readonly caller: Client;
  readonly policy: Policy;
  /** Whether a Compose call whose arguments bosn has seen is running at this door. */
  readonly composeWasNamed: boolean;
  /** Absent unless the engine has an entry of its own. */
  readonly proxies?: Proxies;
  /** For the path of a door's socket, the one that a container should mount in its place. */
  mountable(path: string): string;
  /** Bookkeeping that goes on after the client has its answer, and is followed by a collection. */
  inBackground(work: Promise<void>): void;
  log(text: string): void;
}

export function ownerOfClient({ workspace, ownerName }: Client): Owner {
  return { workspace: workspace.id, stack: ownerName };
}

export class Books implements Disposable {
  /** Whose the objects are that the request makes. */
  readonly owner: Client;
  readonly #request: DoorRequest;
  readonly #lease: Lease;

  /** `labels` are those that the request asks for. */
  constructor(request: DoorRequest, labels: Readonly<Record<string, unknown>> = {}) {
    const { store, caller, policy } = this.#request = request;
    const purpose = `a Docker client in ${caller.workspace.directory}`;
    this.owner = owningClient(labels, caller, store.registry, policy);
    this.#lease = store.lease({ pid: Deno.pid, startedAt: null }, caller.workspace, caller.ownerName, purpose);
  }

  get requestId(): number {
    return this.#lease.requestId;
  }

  /** `name` is for a container that the user named. */
  labels(kind: Resource["kind"], scope: DoorClass, generation: string, name?: string): Labels {
    const { store: { registry, clock } } = this.#request;
    const { workspace, ownerName: stack } = this.owner;
    const created = createdLabel(clock.now());
    return labelsOf({
      ...workspaceLabels(workspace),
      stack,
      registry: registry.id,
      kind,
      scope,
      generation,
      name,
      created,
    });
  }

  /** Records that the workspace needs it, if it is the door's, a stack's volume or a pulled image. Returns its row. */
  async use(kind: Resource["kind"], id: string): Promise<Resource | undefined> {
    const { registry, locks } = this.#request.store;
    const key = resourceKey(kind, id);
    using _lock = await locks.acquire(key);
    const row = registry.resources.get(key);
    if (!row || !(isDoorClass(row.role) || row.role === "pulled" || row.role === "volume")) return undefined;
    this.#claimForAll(row);
    return row;
  }

  /** Returns the rows of it and of its volumes. */
  async useContainer({ id, imageId, volumes, networks = [] }: Container): Promise<Resource[]> {
    const { resources } = this.#request.store.registry;
    const rows = [await this.use("container", id)];
    await this.use("image", imageId);
    for (const name of volumes) rows.push(await this.use("volume", name));
    for (const name of networks) {
      for (const network of resources.idsNamed("network", name)) await this.use("network", network);
    }
    return rows.filter((row) => row !== undefined);
  }

  /** For a call that creates, starts or enters it, after which the caller may have data in it or in its volumes. */
  async enterContainer(container: Container): Promise<void> {
    const { labels } = container;
    const project = COMPOSE_DIRECTORY in labels ? labels[COMPOSE_PROJECT] : undefined;
    // Only a container that someone can come back to, by its name or its project, may be their database.
    const lasting = Boolean(describedBy(container).project || bosnLabelsOf(labels)?.name);
    const rows = (await this.useContainer(container))
      .filter(({ role, kind, generation }) =>
        isDoorClass(role) && (lasting || (kind === "volume" && generation !== UNLABELLED))
      );
    await this.share([...project ? [projectSubject(project)] : [], ...rows.map(subjectOf)]);
  }

  /** Records a use of all that belongs to each subject. A party that keeps its data keeps these from now on. */
  async share(subjects: readonly Subject[]): Promise<void> {
    const { store, engine, caller } = this.#request;
    const { registry, locks, clock } = store;
    const keepers = [...new Set([caller, this.owner])].filter(({ dataClass }) => dataClass === "door-kept");
    for (const subject of new Set(subjects)) {
      for (const { kind, engineId } of membersOf(registry, subject)) await this.use(kind, engineId ?? "");
      for (const { workspace: { id } } of keepers) {
        using _lock = await locks.acquire(keepMarkerKey(subject, id));
        registry.transaction(() => {
          const marker = keepFor(registry, subject, id, this.requestId, clock.now());
          if (marker) registry.leases.hold(this.requestId, marker, clock.now());
        });
      }
    }
    if (subjects.length > 0) await writeMarkers(store, engine.objects);
  }

  /** For an object that carries the labels which this request gave it. */
  async claimLabelled(object: EngineObject): Promise<void> {
    const metadata = bosnLabelsOf(object.labels);
    if (metadata) await this.#claim(decodeResource(object, metadata), object.id, describedBy(object));
  }

  /** For an object that takes no labels, and that this request is known to have made. */
  claimNew(
    kind: Resource["kind"],
    id: string,
    name: string,
    role: DoorClass | "pulled",
    project: string | null = "",
  ): Promise<void> {
    const [scope, generation] = role === "pulled" ? ["machine", id] as const : ["stack", UNLABELLED] as const;
    const resource = { key: resourceKey(kind, id), kind, name, role, scope, generation, sandbox: null };
    return this.#claim(resource, id, { project, keeper: null });
  }

  /** The tags become ours to take back, if the image is one that the door built. */
  async useImage(id: string, tags: readonly string[]): Promise<Resource | undefined> {
    const row = await this.use("image", id);
    if (row?.role !== "door-cache") return row;
    const all = [...new Set([...row.tags, ...tags])];
    this.#request.store.registry.resources.rename(row.key, all[0] ?? row.name, all);
    return row;
  }

  /** Once the engine has acted, the client must hear of it even if the registry cannot be written. */
  async quietly(work: () => Promise<unknown>): Promise<void> {
    await work().catch((error) => this.#request.log(`keeping the door's books: ${messageOf(error)}`));
  }

  [Symbol.dispose](): void {
    this.#lease[Symbol.dispose]();
  }

  #claimForAll(resource: NewResource): void {
    const { registry } = this.#request.store;
    registry.transaction(() => {
      this.#lease.claim(resource);
      registry.workspaces.ensure(this.owner.workspace);
      registry.uses.record(resource.key, ownerOfClient(this.owner), this.requestId);
    });
  }

  async #claim(resource: NewResource, id: string, described: Pick<Resource, "project" | "keeper">): Promise<void> {
    const { registry, locks, clock } = this.#request.store;
    using _lock = await locks.acquire(resource.key);
    registry.transaction(() => {
      // An earlier volume of that name may have been of another class.
      const earlier = registry.resources.get(resource.key);
      if (earlier && earlier.generation !== resource.generation) registry.resources.forget(resource.key);
      this.#claimForAll(resource);
      registry.resources.markLive(resource.key, id);
      registry.resources.describe(resource.key, described);
      if (described.project) spreadKeeping(registry, projectSubject(described.project), clock.now());
    });
  }
}
