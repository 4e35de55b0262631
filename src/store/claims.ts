// Whether anyone still has a claim on a resource.
import { subjectKeptBy } from "../model/generation.ts";
import { roleNamed, stackOf } from "../model/owner.ts";
import { isUsedWithoutLease, type Resource } from "../model/resource.ts";
import type { Policy } from "../config/policy/policy_keys.ts";
import type { SandboxRecord } from "./registry/sandbox_records.ts";
import type { Use } from "./registry/uses.ts";
import { isWorktree, type KnownWorkspace } from "./registry/workspaces.ts";
import { Classifier, type Rows } from "./classifier.ts";
import { Declarations, type DeclaredRecords } from "./declarations.ts";
import { subjectOf } from "./keeping.ts";
import type { WorkspaceFiles } from "./workspace_files.ts";

export interface ClaimRecords extends DeclaredRecords {
  readonly sandboxes: readonly SandboxRecord[];
}

/**
 * Across all of a resource's owners, the claim that keeps it longest. `gone`: the workspace's directory was deleted.
 * `dropped`: it is the image of a stack that the manifest no longer has.
 */
export type ClaimStatus = "active" | "gone" | "dropped" | "superseded" | "done";

/** How many of a resource's finished uses are remembered. */
const FINISHED_USES_KEPT = 100;
const LONGEST_CLAIM_FIRST: readonly ClaimStatus[] = ["active", "gone", "dropped", "superseded", "done"];

function sandboxId(scope: string | null | undefined, ownerName: string): string {
  return `${scope} ${stackOf(ownerName)}`;
}

/** What the deletion of its linked worktrees means for a resource that no other workspace has a claim on. */
export interface Abandonment {
  /** Git says that the worktrees are deleted or missing. False if their repository is gone too, and may have moved. */
  readonly isConfirmed: boolean;
  /** Since when the last of them that may only have moved has been missing. */
  readonly missingSince?: number;
}

export class Claims {
  readonly declarations: Declarations;
  readonly classifier: Classifier;
  readonly #files: WorkspaceFiles;
  readonly #usesOf: ReadonlyMap<string, readonly Use[]>;
  readonly #workspaces: ReadonlyMap<string, KnownWorkspace>;
  readonly #records: ReadonlyMap<string, SandboxRecord>;
  readonly #subjects: ReadonlySet<string>;
  /** For each sandbox that has a container, the id of the request that last used one. */
  readonly #newestRequestId = new Map<string, number>();
  readonly #newestPack = new Map<string, number>();

  constructor(records: ClaimRecords, files: WorkspaceFiles, doorData: Policy["door_data"]) {
    const { resources, uses, workspaces, sandboxes } = records;
    this.declarations = new Declarations(records, files);
    this.#files = files;
    this.#usesOf = Map.groupBy(uses.toSorted((a, b) => b.requestId - a.requestId), ({ resource }) => resource);
    this.#workspaces = new Map(workspaces.map((workspace) => [workspace.id, workspace]));
    this.#records = new Map(sandboxes.map((record) => [sandboxId(record.key, record.stack), record]));
    this.#subjects = new Set(
      resources.filter(isUsedWithoutLease).filter(({ kind }) => kind !== "network").map(subjectOf),
    );
    const byKey = new Map(resources.map((row) => [row.key, row]));
    const rows: Rows = {
      row: (key) => byKey.get(key),
      usesOf: (key) => this.usesOf(key),
      workspace: (id) => this.#workspaces.get(id),
      builtImages: () => resources.filter(({ purpose }) => purpose === "image"),
    };
    this.classifier = new Classifier(rows, files, doorData);
    const raise = (map: Map<string, number>, key: string, value: number): unknown =>
      map.set(key, Math.max(value, map.get(key) ?? 0));
    for (const { key, purpose, sandbox, generation, createdAt } of resources.filter(({ state }) => state === "live")) {
      if (purpose === "pack") raise(this.#newestPack, generation, createdAt);
      if (purpose === "sandbox") {
        this.usesOf(key).forEach(({ stack, requestId }) =>
          raise(this.#newestRequestId, sandboxId(sandbox, stack), requestId)
        );
      }
    }
  }

  /** Latest first. */
  usesOf(key: string): readonly Use[] {
    return this.#usesOf.get(key) ?? [];
  }

  recordOf({ key, sandbox }: Resource): SandboxRecord | undefined {
    const [use] = this.usesOf(key);
    return use && this.#records.get(sandboxId(sandbox, use.stack));
  }

  /** Where a workspace is now, or where it last was. */
  directoryOf(workspace: string): string {
    const known = this.#workspaces.get(workspace);
    return known ? this.#files.whereIs(known).directory : workspace;
  }

  of(resource: Resource, isData: boolean): ClaimStatus {
    const { key, purpose, generation, createdAt } = resource;
    // A pack is the machine's, so no one workspace ends it.
    if (purpose === "pack") return createdAt < (this.#newestPack.get(generation) ?? 0) ? "superseded" : "active";
    const subject = subjectKeptBy(resource);
    if (subject !== undefined && !this.#subjects.has(subject)) return "done";
    // A pulled image is the machine's too.
    if (isData && purpose === "pulled") return "active";
    if (isData || subject !== undefined) return this.#ofData(resource);
    const record = this.recordOf(resource);
    if (record && this.#hasEnded(record)) return "done";
    return longestOf(
      this.usesOf(key).map((use) => {
        const claim = this.#ofUse(resource, use);
        return claim === "active" && purpose === "built" && this.declarations.isDropped(use) ? "dropped" : claim;
      }),
    );
  }

  /** The uses that no longer affect `of`, because enough newer ones say the same. */
  needlessUses(resource: Resource): Use[] {
    const { key, scope, purpose } = resource;
    const uses = this.usesOf(key);
    // What belongs to the machine outlasts its owners, and needs them only to be shown under.
    if (scope === "machine" || purpose === "pack" || purpose === "snapshot") return uses.slice(FINISHED_USES_KEPT);
    if (uses.length <= FINISHED_USES_KEPT) return [];

    const finished = Map.groupBy(uses, (use) => {
      if (!isUsedWithoutLease(resource) && purpose !== "keep") return this.#ofUse(resource, use);
      if (use.role.kind === "wrap") return this.#ofUse(resource, use);
      // The resource may be data or become data, and a deleted main checkout still keeps its data.
      const claim = this.ofRequest(use, false, true);
      const workspace = this.#workspaces.get(use.workspace);
      return claim === "gone" && !(workspace && isWorktree(workspace)) ? "active" : claim;
    });
    return [...finished].flatMap(([claim, alike]) => claim === "active" ? [] : alike.slice(FINISHED_USES_KEPT));
  }

  /** Of a cache that one request made. A workspace of which nothing is known counts as active. */
  ofRequest(
    request: Pick<Use, "workspace" | "stack" | "requestId">,
    superseded: boolean = false,
    isData: boolean = false,
  ): ClaimStatus {
    const { workspace, stack, requestId } = request;
    if (requestId <= (this.#workspaces.get(workspace)?.[isData ? "doneRequestId" : "cachesDoneRequestId"] ?? -1)) {
      return "done";
    }
    if (superseded) return "superseded";
    // The door's objects belong to the checkout, so a branch that lacks their directory does not end them.
    const state = this.#stateOf(workspace);
    return state === "gone" || (state === "missing" && roleNamed(stack).kind === "stack") ? "gone" : "active";
  }

  /** Whether no command will come to this scope again. */
  isOver(record: SandboxRecord): boolean {
    return this.#hasEnded(record) || this.#stateOf(record.workspaceId) !== "present";
  }

  #ofUse(resource: Resource, use: Use): ClaimStatus {
    const claim = this.ofRequest(use, this.#isSuperseded(resource, use));
    // Only the end of its `wrap --done` supersedes a client's use.
    return claim === "superseded" && isUsedWithoutLease(resource) ? "done" : claim;
  }

  /** Undefined unless every workspace that has not given the resource up is a deleted linked worktree. */
  abandonmentOf({ key }: Resource, isData: boolean, now: number): Abandonment | undefined {
    const open = this.#openUses(key, isData).map(({ workspace }) => this.#workspaces.get(workspace));
    const places = open.map((workspace) => ({
      workspace,
      listing: workspace && this.#files.whereIs(workspace).listing,
    }));
    if (places.length === 0 || places.some(({ listing }) => listing === undefined)) return undefined;
    const awaited = places.filter(({ listing }) => listing !== "unlisted");
    return {
      isConfirmed: places.every(({ listing }) => listing !== "unknown"),
      missingSince: awaited.length > 0
        ? Math.max(...awaited.map(({ workspace }) => workspace?.missingSince ?? now))
        : undefined,
    };
  }

  /** The uses that no `done` has ended. */
  #openUses(key: string, isData: boolean): Use[] {
    return this.usesOf(key).filter((use) => use.role.kind !== "wrap" && this.ofRequest(use, false, isData) !== "done");
  }

  /** Only `done` ends a claim on data. A deleted worktree cannot run `done`, so it counts as done once the other users are. */
  #ofData(resource: Resource): ClaimStatus {
    const all = this.usesOf(resource.key).filter(({ role }) => role.kind !== "wrap");
    const open = this.#openUses(resource.key, true);
    if (all.length === 0 || open.some(({ workspace }) => this.#stateOf(workspace) !== "gone")) return "active";
    const isGivenUp = ({ workspace }: Use): boolean => {
      const known = this.#workspaces.get(workspace);
      return known !== undefined && this.#files.whereIs(known).listing === "unlisted";
    };
    return open.length < all.length && open.every(isGivenUp) ? "done" : "gone";
  }

  /** A fork lasts as long as its parent has a container. */
  #hasEnded({ done, parent, stack }: SandboxRecord): boolean {
    return done === true || (parent !== undefined && !this.#newestRequestId.has(sandboxId(parent, stack)));
  }

  #stateOf(workspace: string): "present" | "missing" | "gone" {
    const known = this.#workspaces.get(workspace);
    return known ? this.#files.whereIs(known).state : "present";
  }

  #isSuperseded(
    { purpose, sandbox, generation }: Resource,
    { requestId, stack, currentRequestId, currentGeneration }: Use,
  ): boolean {
    if (purpose !== "sandbox") return requestId < (currentRequestId ?? 0);
    // A request that needs no container, or another scope's, still leaves this one current.
    const replaced = requestId < (this.#newestRequestId.get(sandboxId(sandbox, stack)) ?? 0);
    return replaced || (requestId <= (currentRequestId ?? -1) && generation !== currentGeneration);
  }
}

function longestOf(claims: readonly ClaimStatus[]): ClaimStatus {
  return LONGEST_CLAIM_FIRST.find((claim) => claims.includes(claim)) ?? "active";
}
