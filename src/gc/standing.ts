// Whether anyone still has a claim on a resource, from the registry alone.
import { type Resource, resourceKey } from "../registry/resources.ts";
import type { SandboxRecord } from "../registry/sandbox_records.ts";
import { type KnownWorkspace, stackOfLane, type Use } from "../registry/uses.ts";
import { pinnedVolume } from "../sandbox/names.ts";
import type { Standing } from "./plan.ts";

export type GoneTest = (workspace: string, device: string | null) => boolean;

export interface Claims {
  readonly resources: readonly Resource[];
  readonly uses: readonly Use[];
  readonly workspaces: readonly KnownWorkspace[];
  readonly sandboxes: readonly SandboxRecord[];
}

const LONGEST_CLAIM_FIRST: readonly Standing[] = ["active", "gone", "superseded", "done"];

/** Nothing supersedes a use through the door but the end of its `wrap --done`, which gives back only caches. */
const AFTER_WRAP: Partial<Record<Resource["role"], Standing>> = { "door-cache": "done", "door-kept": "active" };

function sandboxId(scope: string | null | undefined, lane: string): string {
  return `${scope} ${stackOfLane(lane)}`;
}

export class Standings {
  readonly #isGone: GoneTest;
  readonly #usesOf: ReadonlyMap<string, readonly Use[]>;
  readonly #workspaces: ReadonlyMap<string, KnownWorkspace>;
  readonly #records: ReadonlyMap<string, SandboxRecord>;
  /** For each sandbox that has a container, the turn that last used one. */
  readonly #newestTurn = new Map<string, number>();
  readonly #newestPack = new Map<string, number>();
  readonly #gone = new Map<string, boolean>();
  /** The keys of what no clock or pressure may take. */
  readonly pinned: ReadonlySet<string>;

  constructor({ resources, uses, workspaces, sandboxes }: Claims, isGone: GoneTest) {
    this.#isGone = isGone;
    this.#usesOf = Map.groupBy(uses.toSorted((a, b) => b.turn - a.turn), ({ resource }) => resource);
    this.#workspaces = new Map(workspaces.map((workspace) => [workspace.path, workspace]));
    this.#records = new Map(sandboxes.map((record) => [sandboxId(record.key, record.stack), record]));
    const raise = (map: Map<string, number>, key: string, value: number): unknown =>
      map.set(key, Math.max(value, map.get(key) ?? 0));
    for (const { key, role, sandbox, generation, createdAt } of resources.filter(({ state }) => state === "live")) {
      if (role === "pack") raise(this.#newestPack, generation, createdAt);
      if (role === "sandbox") {
        this.usesOf(key).forEach(({ stack, turn }) => raise(this.#newestTurn, sandboxId(sandbox, stack), turn));
      }
    }
    // A pin outlasts `done` and its workspace. It ends when a later converge no longer asks for it.
    const pins = resources.filter((pin) =>
      pin.role === "pin" && this.usesOf(pin.key).some((use) => !this.#isSuperseded(pin, use))
    );
    this.pinned = new Set([
      ...pins.flatMap(({ key, name }) => [key, resourceKey("volume", pinnedVolume(name) ?? name)]),
      ...sandboxes.flatMap((record) => record.snapshot && !this.isOver(record) ? [record.snapshot] : []),
    ]);
  }

  /** Latest first. */
  usesOf(key: string): readonly Use[] {
    return this.#usesOf.get(key) ?? [];
  }

  recordOf({ key, sandbox }: Resource): SandboxRecord | undefined {
    return this.#records.get(sandboxId(sandbox, this.usesOf(key)[0]?.stack ?? ""));
  }

  of(resource: Resource): Standing {
    // A pack is the machine's, so no one workspace ends it.
    if (resource.role === "pack") {
      return resource.createdAt < (this.#newestPack.get(resource.generation) ?? 0) ? "superseded" : "active";
    }
    const record = this.recordOf(resource);
    if (record && this.#hasEnded(record)) return "done";
    const standings = this.usesOf(resource.key).map(({ workspace, turn, ...use }) =>
      this.ofRequest(workspace, turn, this.#isSuperseded(resource, { workspace, turn, ...use }))
    ).map((standing) => standing === "superseded" ? AFTER_WRAP[resource.role] ?? standing : standing);
    return LONGEST_CLAIM_FIRST.find((standing) => standings.includes(standing)) ?? "active";
  }

  /** Of something that one request made. A workspace of which nothing is known counts as active. */
  ofRequest(workspace: string, turn: number, superseded: boolean = false): Standing {
    if (turn <= (this.#workspaces.get(workspace)?.doneTurn ?? -1)) return "done";
    if (superseded) return "superseded";
    return this.#workspaceIsGone(workspace) ? "gone" : "active";
  }

  /** Whether no command will come to this scope again. */
  isOver(record: SandboxRecord): boolean {
    return this.#hasEnded(record) || this.#workspaceIsGone(record.workspace);
  }

  /** A fork lasts as long as its parent has a container. */
  #hasEnded({ done, parent, stack }: SandboxRecord): boolean {
    return done === true || (parent !== undefined && !this.#newestTurn.has(sandboxId(parent, stack)));
  }

  #workspaceIsGone(workspace: string): boolean {
    const gone = this.#gone.get(workspace) ?? this.#isGone(workspace, this.#workspaces.get(workspace)?.device ?? null);
    this.#gone.set(workspace, gone);
    return gone;
  }

  #isSuperseded(
    { role, sandbox, generation }: Resource,
    { turn, stack, currentTurn, currentGeneration }: Use,
  ): boolean {
    if (role !== "sandbox") return turn < (currentTurn ?? 0);
    // A request that needs no container, or another scope's, still leaves this one current.
    const replaced = turn < (this.#newestTurn.get(sandboxId(sandbox, stack)) ?? 0);
    return replaced || (turn <= (currentTurn ?? -1) && generation !== currentGeneration);
  }
}
