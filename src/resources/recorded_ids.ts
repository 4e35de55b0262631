// Images, anonymous volumes and adopted projects have no labels of ours, so only a recorded id proves that one is ours. A copy of those rows is
// kept in a file, from which a lost database gets them back.
import * as v from "valibot";
import { attempt } from "../base/errors.ts";
import type { Listing } from "../engine/objects.ts";
import { RESOURCE, type Resource } from "../model/resource.ts";
import type { Registry } from "../registry/registry.ts";
import { everyObject } from "./proof.ts";
import { workspaceInLabels, workspaceLabels } from "./workspace_labels.ts";

const optionalText = v.optional(v.string());
const use = v.object({
  "stack": v.string(),
  "workspace": v.string(),
  "workspace-id": optionalText,
  "checkout": optionalText,
});
const entry = v.object({
  ...v.pick(RESOURCE, [
    "key",
    "kind",
    "purpose",
    "origin",
    "retention",
    "proof",
    "scope",
    "name",
    "generation",
    "project",
  ])
    .entries,
  engineId: v.string(),
  tags: v.array(v.string()),
  uses: v.array(use),
});
const FILE = v.pipe(v.string(), v.parseJson(), v.object({ registry: v.string(), resources: v.array(entry) }));

function hasNoLabels({ proof, purpose, state }: Resource): boolean {
  return (proof === "id" || proof === "created") && purpose !== "anonymous" && state === "live";
}

/** The file's text. */
export function recordedIds({ id, resources, uses, workspaces }: Registry): string {
  const entries = resources.all().filter(hasNoLabels).map((row) =>
    v.parse(entry, {
      ...row,
      uses: uses.on(row.key).flatMap(({ workspace, stack }) => {
        const known = workspaces.get(workspace);
        return known ? [{ stack, ...workspaceLabels(known) }] : [];
      }),
    })
  );
  return JSON.stringify({ registry: id, resources: entries });
}

/** Registers those in the file that the engine still has. Their clocks start afresh. */
export function restoreRecordedIds(registry: Registry, path: string, listing: Listing, now: number): void {
  const { resources, uses, workspaces, leases } = registry;
  const saved = attempt(() => v.parse(FILE, Deno.readTextFileSync(path)));
  if (saved?.registry !== registry.id) return;
  const present = new Set(everyObject(listing).map(({ id }) => id));
  registry.transaction(() => {
    for (const row of saved.resources.filter(({ engineId }) => present.has(engineId))) {
      if (!resources.intend({ ...row, sandbox: null }, now)) continue;
      resources.markLive(row.key, row.engineId);
      resources.rename(row.key, row.name, row.tags);
      resources.describe(row.key, { project: row.project, keeper: null });
      for (const { stack, ...labels } of row.uses) {
        const workspace = workspaceInLabels(labels);
        workspaces.ensure(workspace);
        uses.record(row.key, { workspace: workspace.id, stack }, leases.newRequestId(now));
      }
    }
  });
}
