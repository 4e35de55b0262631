// What the manifests say now about the stacks and volumes in the registry. An edit counts before any command has run.
import { pinnedVolume } from "../model/names.ts";
import { stackOf } from "../model/owner.ts";
import { type Resource, resourceKey } from "../model/resource.ts";
import type { Use } from "./registry/uses.ts";
import type { KnownWorkspace } from "./registry/workspaces.ts";
import { pinSetting } from "./pins.ts";
import type { ManifestReading, WorkspaceFiles } from "./workspace_files.ts";

/** `unlisted`: the manifest lacks the key or the volume. `perhaps`: it cannot be read, and may pin it. */
export type PinStatement = "pinned" | "unpinned" | "unlisted" | "perhaps" | "unknown";

export interface DeclaredRecords {
  readonly registryId: string;
  readonly resources: readonly Resource[];
  readonly uses: readonly Use[];
  readonly workspaces: readonly KnownWorkspace[];
}

/** One stack's pin on one volume. */
export interface Pin {
  readonly volume: string;
  readonly use: Use;
  readonly statement: PinStatement;
  /** Absent while only the manifest asks for it. */
  readonly marker?: Resource;
}

export class Declarations {
  readonly #records: DeclaredRecords;
  readonly #files: WorkspaceFiles;
  readonly #workspaces: ReadonlyMap<string, KnownWorkspace>;
  readonly #usesIn: ReadonlyMap<string, readonly Use[]>;

  constructor(records: DeclaredRecords, files: WorkspaceFiles) {
    this.#records = records;
    this.#files = files;
    this.#workspaces = new Map(records.workspaces.map((workspace) => [workspace.id, workspace]));
    this.#usesIn = Map.groupBy(records.uses, ({ workspace }) => workspace);
  }

  /** Whether the workspace is there, and no manifest of it has the stack any more. */
  isDropped(use: Use): boolean {
    return this.#manifestsOf(use).every((one) => one.state === "read" && !one.stacks.has(stackOf(use.stack)));
  }

  /** Every pin that is in force. */
  pins(): Pin[] {
    const rows = new Map(this.#records.resources.map((row) => [row.key, row]));
    const recorded: Pin[] = [];
    const declared: Pin[] = [];
    for (const use of this.#records.uses) {
      const row = rows.get(use.resource);
      if (row?.purpose === "pin") {
        const volume = pinnedVolume(row.name) ?? row.name;
        const statement = this.#statementOn(use, volume);
        const pointless = statement === "unlisted" && !rows.has(resourceKey("volume", volume));
        if (!pointless) recorded.push({ volume, use, statement, marker: row });
      } else if (row?.purpose === "volume" && row.state === "live" && use.role.kind === "stack") {
        // `done --pinned` outranks the manifest, until a later command uses the volume.
        if (use.requestId <= (this.#workspaces.get(use.workspace)?.unpinnedRequestId ?? -1)) continue;
        const statement = this.#statementOn(use, row.name);
        const current = use.requestId >= (use.currentRequestId ?? 0);
        if (statement === "pinned" || (statement === "perhaps" && current)) {
          declared.push({ volume: row.name, use, statement });
        }
      }
    }
    const idOf = ({ volume, use }: Pin): string => `${volume} ${stackOf(use.stack)} ${use.workspace}`;
    const known = new Set(recorded.map(idOf));
    return [...recorded, ...declared.filter((pin) => !known.has(idOf(pin)))];
  }

  #statementOn(use: Use, volume: string): PinStatement {
    const { workspace } = use;
    const owner = { workspace, registryId: this.#records.registryId, uses: this.#usesIn.get(workspace) ?? [] };
    const statements = this.#manifestsOf(use).map((manifest): PinStatement => {
      if (manifest.state === "unreadable") return manifest.mayPin ? "perhaps" : "unknown";
      const stack = manifest.stacks.get(stackOf(use.stack));
      const setting = stack && pinSetting(stack, volume, owner);
      return setting === undefined ? "unlisted" : setting ? "pinned" : "unpinned";
    });
    const safestFirst = ["pinned", "perhaps", "unknown", "unpinned", "unlisted"] as const;
    return safestFirst.find((statement) => statements.includes(statement)) ?? "unknown";
  }

  #manifestsOf({ workspace, manifest }: Use): ManifestReading[] {
    const known = this.#workspaces.get(workspace);
    const place = known && this.#files.whereIs(known);
    return place?.state === "present"
      ? this.#files.manifests(place.directory, manifest)
      : [{ state: "unreadable", mayPin: false }];
  }
}

/** When the pin's grace began, or begins now. Undefined while its manifest has it. */
export function unlistedSince({ statement, marker }: Pin, now: number): number | undefined {
  if (statement === "pinned") return undefined;
  return marker?.unlistedAt ?? (statement === "unlisted" ? now : undefined);
}
