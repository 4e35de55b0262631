import type { Resource } from "../model/resource.ts";
import type { Registry } from "../registry/registry.ts";
import { Declarations } from "./declarations.ts";
import { readRecords } from "./records.ts";
import type { WorkspaceFiles } from "./workspace_files.ts";

/** For one volume, outside a pass. It reads the manifests. */
export function isPinned(registry: Registry, files: WorkspaceFiles, { purpose, name }: Resource): boolean {
  return purpose === "volume" &&
    new Declarations(readRecords(registry), files).pins().some(({ volume }) => volume === name);
}
