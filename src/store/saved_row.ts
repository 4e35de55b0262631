// A resource's row with its uses, in a form that can be kept outside the database and registered again.
import * as v from "valibot";
import { EVIDENCE } from "../model/evidence.ts";
import { RESOURCE, type Resource } from "../model/resource.ts";
import type { Registry } from "./registry/registry.ts";
import { workspaceInLabels, workspaceLabels } from "./workspace_labels.ts";

const optionalText = v.optional(v.string());

export const SAVED_WORKSPACE = v.object({
  "workspace": v.string(),
  "workspace-id": optionalText,
  "checkout": optionalText,
});

export const SAVED_ROW = v.object({
  ...v.pick(RESOURCE, ["key", "kind", "purpose", "origin", "proof", "scope", "name", "generation", "project"]).entries,
  evidence: v.optional(EVIDENCE, {}),
  engineId: v.string(),
  tags: v.array(v.string()),
  uses: v.array(v.object({ ...SAVED_WORKSPACE.entries, stack: v.string() })),
});
export type SavedRow = v.InferOutput<typeof SAVED_ROW>;

export function saveRow({ uses, workspaces }: Registry, row: Resource): SavedRow {
  return v.parse(SAVED_ROW, {
    ...row,
    engineId: row.engineId ?? row.name,
    uses: uses.on(row.key).flatMap(({ workspace, stack }) => {
      const known = workspaces.get(workspace);
      return known ? [{ stack, ...workspaceLabels(known) }] : [];
    }),
  });
}

/** Registers the row unless its key is taken. Its clocks start afresh, and no earlier `done` counts against it. */
export function registerSavedRow(registry: Registry, row: SavedRow, now: number): void {
  const { resources, uses, workspaces, leases } = registry;
  if (!resources.intend({ ...row, sandbox: null }, now)) return;
  resources.markLive(row.key, row.engineId);
  resources.rename(row.key, row.name, row.tags);
  // With no project, the labels are read at the next reconciliation.
  resources.describe(row.key, { project: row.proof === "nonce" ? null : row.project, keeper: null });
  for (const { stack, ...labels } of row.uses) {
    const workspace = workspaceInLabels(labels);
    workspaces.ensure(workspace);
    uses.record(row.key, { workspace: workspace.id, stack }, leases.newRequestId(now));
  }
}
