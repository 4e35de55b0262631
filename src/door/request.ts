// What one request through the door writes in the registry. It holds a lease for as long as the request lasts.
import { messageOf } from "../base/errors.ts";
import type { Storage } from "../disk/types.ts";
import type { Engine } from "../engine/engine.ts";
import type { Container, EngineObject } from "../engine/objects.ts";
import type { Collector } from "../gc/collector.ts";
import {
  COMPOSE_DIRECTORY,
  COMPOSE_PROJECT,
  createdMark,
  type DoorClass,
  isDoorClass,
  type Labels,
  labelsOf,
  marksOf,
} from "../model/labels.ts";
import type { Policy } from "../policy/policy_keys.ts";
import { type Draft, type Resource, resourceKey, UNLABELLED } from "../registry/resources.ts";
import type { Consumer } from "../registry/uses.ts";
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
import { draftOf } from "../resources/reconcile.ts";
import type { Custody, Lease } from "../resources/store.ts";
import { workspaceMarks } from "../resources/workspace_labels.ts";
import { ownerOf, type Party } from "./owners.ts";
import type { Proxies } from "./proxies.ts";

export interface Backend {
  readonly engine: Engine;
  readonly custody: Custody;
  readonly storage: Storage;
  readonly collector: Collector;
}

/** Whose request it is, and what serves it. */
export interface Visit extends Backend {
  readonly caller: Party;
  readonly policy: Policy;
  /** Whether a Compose call whose arguments bosn has seen is running at this door. */
  readonly composeWasNamed: boolean;
  /** Absent unless the engine has an entry of its own. */
  readonly proxies?: Proxies;
  /** For the path of a door's socket, the one that a container should mount in its place. */
  mountable(path: string): string;
  /** Bookkeeping that goes on after the client has its answer, and is followed by a collection. */
  afterwards(work: Promise<void>): void;
  log(text: string): void;
}

export function consumerOf({ workspace, lane }: Party): Consumer {
  return { workspace: workspace.id, stack: lane };
}

export class Books implements Disposable {
  /** Whose the objects are that the request makes. */
  readonly owner: Party;
  readonly #visit: Visit;
  readonly #lease: Lease;

  /** `labels` are those that the request asks for. */
  constructor(visit: Visit, labels: Readonly<Record<string, unknown>> = {}) {
    const { custody, caller, policy } = this.#visit = visit;
    const purpose = `a Docker client in ${caller.workspace.directory}`;
    this.owner = ownerOf(labels, caller, custody.registry, policy);
    this.#lease = custody.lease({ pid: Deno.pid, startedAt: null }, caller.workspace, caller.lane, purpose);
  }

  get turn(): number {
    return this.#lease.turn;
  }

  /** `name` is for a container that the user named. */
  labels(kind: Resource["kind"], scope: DoorClass, generation: string, name?: string): Labels {
    const { custody: { registry, clock } } = this.#visit;
    const { workspace, lane: stack } = this.owner;
    const created = createdMark(clock.now());
    return labelsOf({
      ...workspaceMarks(workspace),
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
    const { registry, locks } = this.#visit.custody;
    const key = resourceKey(kind, id);
    using _lock = await locks.acquire(key);
    const row = registry.resources.get(key);
    if (!row || !(isDoorClass(row.role) || row.role === "pulled" || row.role === "volume")) return undefined;
    this.#claimForAll(row);
    return row;
  }

  /** Returns the rows of it and of its volumes. */
  async useContainer({ id, imageId, volumes, networks = [] }: Container): Promise<Resource[]> {
    const { resources } = this.#visit.custody.registry;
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
    const lasting = Boolean(describedBy(container).project || marksOf(labels)?.name);
    const rows = (await this.useContainer(container))
      .filter(({ role, kind, generation }) =>
        isDoorClass(role) && (lasting || (kind === "volume" && generation !== UNLABELLED))
      );
    await this.share([...project ? [projectSubject(project)] : [], ...rows.map(subjectOf)]);
  }

  /** Records a use of all that belongs to each subject. A party that keeps its data keeps these from now on. */
  async share(subjects: readonly Subject[]): Promise<void> {
    const { custody, engine, caller } = this.#visit;
    const { registry, locks, clock } = custody;
    const keepers = [...new Set([caller, this.owner])].filter(({ dataClass }) => dataClass === "door-kept");
    for (const subject of new Set(subjects)) {
      for (const { kind, engineId } of membersOf(registry, subject)) await this.use(kind, engineId ?? "");
      for (const { workspace: { id } } of keepers) {
        using _lock = await locks.acquire(keepMarkerKey(subject, id));
        registry.transaction(() => {
          const marker = keepFor(registry, subject, id, this.turn, clock.now());
          if (marker) registry.leases.hold(this.turn, marker, clock.now());
        });
      }
    }
    if (subjects.length > 0) await writeMarkers(custody, engine.objects);
  }

  /** For an object that carries the labels which this request gave it. */
  async claimLabelled(object: EngineObject): Promise<void> {
    const marks = marksOf(object.labels);
    if (marks) await this.#claim(draftOf(object, marks), object.id, describedBy(object));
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
    const draft = { key: resourceKey(kind, id), kind, name, role, scope, generation, sandbox: null };
    return this.#claim(draft, id, { project, keeper: null });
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

  #claimForAll(draft: Draft): void {
    const { registry } = this.#visit.custody;
    registry.transaction(() => {
      this.#lease.claim(draft);
      registry.workspaces.ensure(this.owner.workspace);
      registry.uses.record(draft.key, consumerOf(this.owner), this.turn);
    });
  }

  async #claim(draft: Draft, id: string, described: Pick<Resource, "project" | "keeper">): Promise<void> {
    const { registry, locks, clock } = this.#visit.custody;
    using _lock = await locks.acquire(draft.key);
    registry.transaction(() => {
      // An earlier volume of that name may have been of another class.
      const earlier = registry.resources.get(draft.key);
      if (earlier && earlier.generation !== draft.generation) registry.resources.forget(draft.key);
      this.#claimForAll(draft);
      registry.resources.markLive(draft.key, id);
      registry.resources.describe(draft.key, described);
      if (described.project) spreadKeeping(registry, projectSubject(described.project), clock.now());
    });
  }
}
