// What every handler at the door is given with a request.
import { messageOf } from "../base/errors.ts";
import type { BuildCache } from "../cleanup/buildcache/build_cache.ts";
import type { Disk } from "../cleanup/disk/disk.ts";
import type { Collector } from "../cleanup/gc/collector.ts";
import type { DiskGuard } from "../cleanup/guard/disk_guard.ts";
import type { Policy } from "../config/policy/policy_keys.ts";
import type { DoorVariant } from "../store/registry/doors.ts";
import type { Lease } from "../store/lease.ts";
import type { ResourceStore } from "../store/store.ts";
import type { Disposal, TrashWishes } from "../store/trash/trash.ts";
import type { Seeder } from "../store/volumes/seeder.ts";
import type { WorkspaceFiles } from "../store/workspace_files.ts";
import type { Worktree } from "../store/scope/worktree.ts";
import type { ClientWriters } from "../cleanup/guard/client_writers.ts";
import type { Client } from "./owners.ts";
import type { Proxies } from "./proxies.ts";
import type { RouterControl } from "./router/control.ts";

/** One call through the door: the workspace that made it, and the parts that serve it. */
export interface DoorRequest extends DoorBackend {
  readonly caller: Client;
  readonly policy: Policy;
  /** Where a call that has a door of its own gathers what its caller is to be told. */
  readonly report?: DoorReport;
  /** What bosn knows of the Compose calls at this door. Absent if it has not seen their arguments. */
  readonly compose?: DoorVariant["compose"];
  /** The linked worktree whose names the call means. */
  readonly worktree?: Worktree;
  /** Absent unless the engine has an entry of its own. */
  readonly proxies?: Proxies;
  readonly router: Pick<RouterControl, "ask">;
  /** For the path of a door's socket, the one that a container should mount in its place. */
  mountable(path: string): string;
  /** Work that goes on after the client has its answer, and is followed by a collection. */
  inBackground(work: Promise<void>): void;
  /** Asks for a collection pass, without waiting for it. */
  collect(): void;
  log(text: string): void;
}

export interface DoorReport {
  readonly disposals: Disposal[];
  readonly notes: string[];
  /** How far a slow removal is. */
  progress?: string;
}

/** How a removal at the door uses the trash. */
export function trashWishesOf({ policy, report }: DoorRequest): TrashWishes & { readonly policy: Policy } {
  const progress = (text: string): void => void (report && (report.progress = text));
  return { policy, progress, tell: (disposal) => report?.disposals.push(disposal) };
}

export interface DoorBackend {
  readonly store: ResourceStore;
  readonly buildCache: Pick<BuildCache, "watch">;
  readonly collector: Pick<Collector, "prune" | "evictNetwork">;
  readonly writers: Pick<ClientWriters, "add" | "expect" | "noticeFor">;
  readonly disk: Pick<Disk, "isLocal" | "releaseImages">;
  readonly seeder: Seeder;
  readonly guard: Pick<DiskGuard, "requireFreeSpace">;
  readonly lookAtWorkspaces: () => WorkspaceFiles;
}

/** A lease for as long as the call lasts. What it claims is used by the caller and by `owner`. */
export function leaseFor({ store, caller }: DoorRequest, owner: Client = caller): Lease {
  const { workspace, ownerName } = caller;
  const purpose = `a Docker client in ${workspace.directory}`;
  const lease = store.lease({ pid: Deno.pid, startedAt: null }, workspace, ownerName, purpose);
  if (owner !== caller) lease.alsoFor = owner;
  lease.disposable = caller.disposable && owner.disposable;
  return lease;
}

/** Once the engine has acted, the client must hear of it even if the registry cannot be written. */
export async function logErrors({ log }: DoorRequest, work: () => Promise<unknown>): Promise<void> {
  await work().catch((error) => log(`recording a call through the door: ${messageOf(error)}`));
}
