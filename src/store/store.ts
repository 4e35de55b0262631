// Holds together the parts through which resources are leased, trashed and removed.
import type { Clock } from "../base/clock.ts";
import { KeyedLock } from "../base/keyed_lock.ts";
import type { Engine } from "../engine/engine.ts";
import { createdLabel, type Labels, labelsOf } from "../model/labels.ts";
import { stackOf } from "../model/owner.ts";
import { isIncomplete, type NewResource, resourceKey } from "../model/resource.ts";
import type { Pause } from "../base/platform/pause_points.ts";
import type { ProcessIdentity } from "../base/platform/process.ts";
import type { StatePaths } from "../base/platform/state_paths.ts";
import type { Policy } from "../config/policy/policy_keys.ts";
import { UseWatch } from "./outside/use_watch.ts";
import type { PendingCreation } from "./registry/creations.ts";
import type { DiskSpace } from "./registry/measurement.ts";
import type { Registry } from "./registry/registry.ts";
import type { Workspace } from "./registry/workspaces.ts";
import { Classifier, rowsIn } from "./classifier.ts";
import type { EngineLookups } from "./engine_lookups.ts";
import { halfRemovedVolume, Lease } from "./lease.ts";
import { Operations, volumesOf } from "./operations.ts";
import { Pauses } from "./pauses.ts";
import { Remover } from "./remover.ts";
import type { Archiver } from "./trash/archiver.ts";
import { settleAbandoned } from "./trash/settle.ts";
import { Trash } from "./trash/trash.ts";
import type { VolumeAccess } from "./volumes/access.ts";
import type { WorkspaceFiles } from "./workspace_files.ts";
import { opaqueWorkspaceLabels, workspaceLabels } from "./workspace_labels.ts";

export interface StoreParts {
  readonly paths: Pick<StatePaths, "trash" | "snapshots" | "operations">;
  readonly volumes: (store: ResourceStore) => VolumeAccess;
  /** Whether a daemon that has handed over still works under a lease. */
  readonly isOpenElsewhere?: (requestId: number) => boolean;
  /** The free space of the engine's disk. Undefined if it cannot be read. */
  readonly space: () => Promise<DiskSpace | undefined>;
  /** Until the result is disposed of, a new daemon starts at once if this one is killed. */
  readonly restartIfKilled: () => Disposable;
  readonly archiver: Archiver;
  readonly policy: () => Policy;
  readonly lookAtWorkspaces: () => WorkspaceFiles;
  readonly lookups: (store: ResourceStore) => EngineLookups;
}

/**
 * Where requests take resources and where they are deleted. Both hold the resource's lock while they talk to the
 * engine, so a request that arrives during a removal waits for it and then makes a new object.
 * Locks on resources are taken in this order:
 *
 * 1. A job: `build`, `pack` or `setup`.
 * 2. A container.
 * 3. A volume, image or network.
 * 4. The collector's pass.
 * 5. A marker.
 *
 * The remover may run under 3 and 4, so it only tries a resource's lock and never waits for it.
 */
export class ResourceStore {
  readonly locks: KeyedLock = new KeyedLock();
  readonly remover: Remover = new Remover(this);
  readonly outsideUses: UseWatch = new UseWatch(this);
  readonly trash: Trash;
  readonly pauses: Pauses;
  readonly operations: Operations;
  readonly volumes: VolumeAccess;
  readonly space: StoreParts["space"];
  /** The names of the helper containers and images that are at work. */
  readonly helpersInUse: Set<string> = new Set();
  readonly lookups: EngineLookups;
  readonly policy: () => Policy;
  readonly lookAtWorkspaces: () => WorkspaceFiles;
  readonly #open = new Set<number>();
  readonly #isOpenElsewhere: (requestId: number) => boolean;
  isSuperseded: boolean = false;

  constructor(
    readonly registry: Registry,
    readonly engine: Engine,
    readonly clock: Clock,
    readonly pause: Pause,
    parts: StoreParts,
  ) {
    this.policy = parts.policy;
    this.lookAtWorkspaces = parts.lookAtWorkspaces;
    this.space = parts.space;
    this.#isOpenElsewhere = parts.isOpenElsewhere ?? (() => false);
    this.trash = new Trash(this, parts.paths.trash, parts.paths.snapshots, parts.archiver);
    this.pauses = new Pauses(registry, engine.objects, parts.restartIfKilled);
    this.operations = new Operations(parts.paths.operations, parts.restartIfKilled);
    this.volumes = parts.volumes(this);
    this.lookups = parts.lookups(this);
  }

  /** Tells caches from data by the registry as it is now. Take a new one for each decision. */
  classifier(policy: Policy = this.policy()): Classifier {
    return new Classifier(rowsIn(this.registry), this.lookAtWorkspaces(), policy.door_data);
  }

  lease(holder: ProcessIdentity, workspace: Workspace, ownerName: string, purpose: string): Lease {
    this.registry.workspaces.ensure(workspace);
    const requestId = this.registry.leases.open(holder, purpose, this.clock.now());
    this.#open.add(requestId);
    return new Lease(this, requestId, workspace, ownerName, () => this.#open.delete(requestId));
  }

  /** Whether this daemon, or one that has handed over to it, is still working under that lease. */
  isOpen(requestId: number): boolean {
    return this.#open.has(requestId) || this.#isOpenElsewhere(requestId);
  }

  /** Stops all deleting, for a daemon that another has taken over from. Returns the leases that it still works under. */
  supersede(): number[] {
    this.isSuperseded = true;
    this.outsideUses.stop();
    return [...this.#open];
  }

  /** The creates whose outcome nobody is waiting for, since their daemon died or lost the engine. */
  abandonedCreations(): PendingCreation[] {
    return this.registry.creations.all().filter(({ requestId }) => !this.isOpen(requestId));
  }

  /** A volume whose removal was cut short may lack files, so it is removed for good before a client can get it. */
  async discardIfHalfRemoved(name: string): Promise<void> {
    const { registry: { resources }, locks, remover } = this;
    const key = resourceKey("volume", name);
    // A removal that is under way, or that another request has just taken up, ends first.
    for (let outcome = "leased"; outcome === "leased";) {
      (await locks.acquire(key))[Symbol.dispose]();
      const isUnsettled = (): boolean =>
        this.operations.abandoned().some(({ value }) => volumesOf(value).includes(name));
      if (isUnsettled()) await settleAbandoned(this);
      if (isUnsettled()) throw halfRemovedVolume(name);
      const row = resources.get(key);
      if (!row || !isIncomplete(row)) return;
      outcome = resources.isLeased(key) ? "in-use" : await remover.remove(row, { by: "plan", reason: "interrupted" });
      if (outcome === "in-use") throw halfRemovedVolume(name);
    }
  }

  /** The labels of an object that is created now. `name` is left out for one that is not proven by its name. */
  labelsFor(
    { kind, scope, generation, name, sandbox }: Pick<NewResource, "kind" | "generation"> & {
      readonly scope: string;
      readonly name?: string;
      readonly sandbox?: string | null;
    },
    workspace: Workspace,
    ownerName: string,
    place: "plain" | "opaque" = "plain",
  ): Labels {
    const own = { registry: this.registry.id, stack: stackOf(ownerName), created: createdLabel(this.clock.now()) };
    return labelsOf({
      ...own,
      ...place === "plain" ? workspaceLabels(workspace) : opaqueWorkspaceLabels(workspace),
      kind,
      scope,
      generation,
      name,
      sandbox: sandbox ?? undefined,
    });
  }
}
