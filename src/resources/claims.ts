// Whether anyone still has a claim on a resource.
import type { ClaimStatus } from "../gc/plan.ts";
import { type Resource, UNLABELLED } from "../registry/resources.ts";
import type { SandboxRecord } from "../registry/sandbox_records.ts";
import { isClientOwner, stackOf, type Use } from "../registry/uses.ts";
import type { KnownWorkspace } from "../registry/workspaces.ts";
import { Declarations, type DeclaredRecords } from "./declarations.ts";
import { subjectOf } from "./keeping.ts";
import type { WorkspaceFiles } from "./workspace_files.ts";

export interface ClaimRecords extends DeclaredRecords {
  readonly sandboxes: readonly SandboxRecord[];
}

const LONGEST_CLAIM_FIRST: readonly ClaimStatus[] = ["active", "gone", "dropped", "superseded", "done"];

function sandboxId(scope: string | null | undefined, ownerName: string): string {
  return `${scope} ${stackOf(ownerName)}`;
}

/** What `done --keep-data` spares. A worktree's named volume is a cache, but whoever asks that means its database. */
export function mayHoldData({ role, kind, generation }: Resource): boolean {
  return role === "door-kept" || (role === "door-cache" && kind === "volume" && generation !== UNLABELLED);
}

export class Claims {
  readonly declarations: Declarations;
  readonly #files: WorkspaceFiles;
  readonly #usesOf: ReadonlyMap<string, readonly Use[]>;
  readonly #workspaces: ReadonlyMap<string, KnownWorkspace>;
  readonly #records: ReadonlyMap<string, SandboxRecord>;
  readonly #subjects: ReadonlySet<string>;
  /** For each sandbox that has a container, the turn that last used one. */
  readonly #newestRequestId = new Map<string, number>();
  readonly #newestPack = new Map<string, number>();

  constructor(records: ClaimRecords, files: WorkspaceFiles) {
    const { resources, uses, workspaces, sandboxes } = records;
    this.declarations = new Declarations(records, files);
    this.#files = files;
    this.#usesOf = Map.groupBy(uses.toSorted((a, b) => b.requestId - a.requestId), ({ resource }) => resource);
    this.#workspaces = new Map(workspaces.map((workspace) => [workspace.id, workspace]));
    this.#records = new Map(sandboxes.map((record) => [sandboxId(record.key, record.stack), record]));
    this.#subjects = new Set(resources.filter(({ role }) => role === "door-kept").map(subjectOf));
    const raise = (map: Map<string, number>, key: string, value: number): unknown =>
      map.set(key, Math.max(value, map.get(key) ?? 0));
    for (const { key, role, sandbox, generation, createdAt } of resources.filter(({ state }) => state === "live")) {
      if (role === "pack") raise(this.#newestPack, generation, createdAt);
      if (role === "sandbox") {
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
    return this.#records.get(sandboxId(sandbox, this.usesOf(key)[0]?.stack ?? ""));
  }

  /** Where a workspace is now, or where it last was. */
  directoryOf(workspace: string): string {
    const known = this.#workspaces.get(workspace);
    return known ? this.#files.whereIs(known).directory : workspace;
  }

  of(resource: Resource): ClaimStatus {
    const { key, role, generation, createdAt } = resource;
    // A pack is the machine's, so no one workspace ends it.
    if (role === "pack") return createdAt < (this.#newestPack.get(generation) ?? 0) ? "superseded" : "active";
    if (role === "keep" && !this.#subjects.has(generation)) return "done";
    if (role === "door-kept" || role === "keep") return this.#ofKeptData(this.usesOf(key));
    const record = this.recordOf(resource);
    if (record && this.#hasEnded(record)) return "done";
    return longestOf(
      this.usesOf(key).map((use) => {
        const claim = this.ofRequest(use, this.#isSuperseded(resource, use), mayHoldData(resource));
        // Nothing supersedes a use through the door but the end of its `wrap --done`.
        if (claim === "superseded" && role === "door-cache") return "done";
        return claim === "active" && role === "built" && this.declarations.isDropped(use) ? "dropped" : claim;
      }),
    );
  }

  /** Of a cache that one request made. A workspace of which nothing is known counts as active. */
  ofRequest(
    request: Pick<Use, "workspace" | "stack" | "requestId">,
    superseded: boolean = false,
    mayBeData: boolean = false,
  ): ClaimStatus {
    const { workspace, stack, requestId } = request;
    if (requestId <= (this.#workspaces.get(workspace)?.[mayBeData ? "doneRequestId" : "cachesDoneRequestId"] ?? -1)) {
      return "done";
    }
    if (superseded) return "superseded";
    // The door's objects belong to the checkout, so a branch that lacks their directory does not end them.
    const state = this.#stateOf(workspace);
    return state === "gone" || (state === "missing" && !isClientOwner(stack)) ? "gone" : "active";
  }

  /** Whether no command will come to this scope again. */
  isOver(record: SandboxRecord): boolean {
    return this.#hasEnded(record) || this.#stateOf(record.workspaceId) !== "present";
  }

  /** Only `done` ends a claim on data. Nobody can say that in a deleted worktree, so it goes along with the others. */
  #ofKeptData(uses: readonly Use[]): ClaimStatus {
    const open = uses.filter(({ workspace, requestId }) =>
      requestId > (this.#workspaces.get(workspace)?.doneRequestId ?? -1)
    );
    if (open.some(({ workspace }) => this.#stateOf(workspace) !== "gone") || uses.length === 0) return "active";
    const onlyWorktrees = open.every(({ workspace }) => this.#workspaces.get(workspace)?.checkout?.kind === "linked");
    return open.length < uses.length && onlyWorktrees ? "done" : "gone";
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
    { role, sandbox, generation }: Resource,
    { requestId, stack, currentRequestId, currentGeneration }: Use,
  ): boolean {
    if (role !== "sandbox") return requestId < (currentRequestId ?? 0);
    // A request that needs no container, or another scope's, still leaves this one current.
    const replaced = requestId < (this.#newestRequestId.get(sandboxId(sandbox, stack)) ?? 0);
    return replaced || (requestId <= (currentRequestId ?? -1) && generation !== currentGeneration);
  }
}

function longestOf(claims: readonly ClaimStatus[]): ClaimStatus {
  return LONGEST_CLAIM_FIRST.find((claim) => claims.includes(claim)) ?? "active";
}
