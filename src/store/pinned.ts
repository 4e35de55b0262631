import type { Resource } from "../model/resource.ts";
import type { Registry } from "./registry/registry.ts";
import { Declarations } from "./declarations.ts";
import { readRecords } from "./records.ts";
import type { WorkspaceFiles } from "./workspace_files.ts";

/** Finds pinned volumes outside a pass. It reads the pins once, so take a new one for each decision. */
export function pinCheck(registry: Registry, files: WorkspaceFiles): (resource: Resource) => boolean {
  let pinned: ReadonlySet<string> | undefined;
  return ({ purpose, name }) => {
    if (purpose !== "volume") return false;
    pinned ??= new Set(new Declarations(readRecords(registry), files).pins().map(({ volume }) => volume));
    return pinned.has(name);
  };
}
