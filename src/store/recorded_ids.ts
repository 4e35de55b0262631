// A copy of what only the database knows, in a file from which a lost database gets it back: the rows of objects that
// have no labels of ours or several users, the sources of dev containers' volumes, and the workspaces that opaque labels stand for.
import * as v from "valibot";
import { attempt } from "../base/errors.ts";
import type { Listing } from "../engine/objects.ts";
import type { Resource } from "../model/resource.ts";
import type { Registry } from "./registry/registry.ts";
import { everyObject } from "./proof.ts";
import { registerSavedRow, SAVED_ROW, SAVED_WORKSPACE, saveRow } from "./saved_row.ts";
import { workspaceInLabels, workspaceLabels } from "./workspace_labels.ts";

const FILE = v.pipe(
  v.string(),
  v.parseJson(),
  v.object({
    registry: v.string(),
    resources: v.array(SAVED_ROW),
    workspaces: v.optional(v.array(SAVED_WORKSPACE), []),
  }),
);

function needsCopy({ uses }: Registry, { key, proof, purpose, state, evidence }: Resource): boolean {
  const isShared = (purpose === "data" || purpose === "service") &&
    new Set(uses.on(key).map((use) => use.workspace)).size > 1;
  const hasNoLabels = (proof === "id" || proof === "created") && purpose !== "anonymous";
  return state === "live" && (hasNoLabels || isShared || evidence.devContainerSource !== undefined);
}

/** The file's text. */
export function recordedIds(registry: Registry): string {
  return JSON.stringify({
    registry: registry.id,
    resources: registry.resources.all().filter((row) => needsCopy(registry, row)).map((row) => saveRow(registry, row)),
    workspaces: registry.workspaces.all().map(workspaceLabels),
  });
}

/** Registers those in the file that the engine still has. Their clocks start afresh. */
export function restoreRecordedIds(registry: Registry, path: string, listing: Listing, now: number): void {
  const saved = attempt(() => v.parse(FILE, Deno.readTextFileSync(path)));
  if (saved?.registry !== registry.id) return;
  const present = new Set(everyObject(listing).map(({ id }) => id));
  registry.transaction(() => {
    for (const labels of saved.workspaces) registry.workspaces.ensure(workspaceInLabels(labels));
    for (const row of saved.resources) if (present.has(row.engineId)) registerSavedRow(registry, row, now);
  });
}
