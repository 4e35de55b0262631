// Records that a main checkout has used an object, so that no worktree's end takes the object away.
//
// A Compose project is kept as a whole, whoever creates its containers again. The record must outlast the database:
// an object's labels name the workspace that made it, and a marker volume names any other that keeps it.
import type { EngineObject } from "../engine/objects.ts";
import {
  bosnLabelsOf,
  COMPOSE_DIRECTORY,
  COMPOSE_ONE_OFF,
  COMPOSE_PROJECT,
  DOOR_SCOPES,
  isFromDoor,
} from "../model/labels.ts";
import { keepMarkerName, opaqueWorkspaceId } from "../model/names.ts";
import { CLIENTS, roleNamed } from "../model/owner.ts";
import { newResource, type Resource, resourceKey } from "../model/resource.ts";
import type { Registry } from "./registry/registry.ts";
import { isWorktree } from "./registry/workspaces.ts";
import { workspaceInLabels } from "./workspace_labels.ts";

/** What is kept as one: `project:NAME`, or one object as `KIND:ID:GENERATION`. A marker has it as its generation. */
export type Subject = string;

export function projectSubject(project: string): Subject {
  return `project:${project}`;
}

/** A volume with a fixed name is shared by several projects, so it is kept apart from the project that made it. */
export function subjectOf({ project, key, generation, evidence }: Resource): Subject {
  return project && !evidence.fixedName ? projectSubject(project) : `${key}:${generation}`;
}

export function keepMarkerKey(subject: Subject, workspace: string): string {
  return resourceKey("volume", keepMarkerName(subject, workspace));
}

export type Described = Pick<Resource, "project" | "keeper">;

/** What the labels of one of the door's objects say. */
export function describedBy({ kind, labels }: EngineObject): Described {
  const metadata = bosnLabelsOf(labels);
  // A container may only have inherited the label from its image, and that of `compose run` is no lasting part.
  const belongs = kind !== "container" ||
    (COMPOSE_DIRECTORY in labels && labels[COMPOSE_ONE_OFF] !== "True");
  return {
    project: belongs && kind !== "image" ? labels[COMPOSE_PROJECT] ?? "" : "",
    keeper: metadata && isFromDoor(metadata) && metadata.scope !== DOOR_SCOPES.disposable &&
        roleNamed(metadata.stack).kind !== "wrap"
      ? workspaceInLabels(metadata).id
      : null,
  };
}

export function membersOf({ resources }: Registry, subject: Subject): Resource[] {
  const [kind = "", id = ""] = subject.split(":");
  const rows = kind === "project" ? resources.ofProject(id) : [resources.get(`${kind}:${id}`) ?? []].flat();
  return rows.filter((row) => subjectOf(row) === subject);
}

function isKeeper({ keeper }: Resource, workspace: string): boolean {
  return keeper === workspace || keeper === opaqueWorkspaceId(workspace);
}

/** Records this workspace as a user of all the subject's members. Returns the key of the marker that says so, if one is needed. */
export function keepFor(
  registry: Registry,
  subject: Subject,
  workspace: string,
  requestId: number,
  now: number,
  members: readonly Resource[] = membersOf(registry, subject),
): string | undefined {
  const { resources, uses } = registry;

  const data = members.filter(({ kind }) => kind !== "network");
  const owner = { workspace, stack: CLIENTS };
  for (const { key } of members) uses.record(key, owner, requestId);
  for (const { key } of data) resources.endDisposable(key);

  const key = keepMarkerKey(subject, workspace);
  const name = keepMarkerName(subject, workspace);
  // What has no labels is known by its recorded id, whose copy has its uses too.
  const labelsSuffice = data.every((row) => isKeeper(row, workspace) || row.proof !== "nonce");
  if (labelsSuffice && !resources.get(key)) return undefined;
  resources.intend(newResource("keep", name, subject), now);
  uses.record(key, owner, requestId);
  return key;
}

/**
 * Extends to a subject's members what any main checkout keeps of it, unless that checkout has been declared done since.
 * A new member that a `wrap --done` made stays disposable, unless the keepers were just read back from `labels`.
 */
export function spreadKeeping(registry: Registry, subject: Subject, now: number, from?: "labels"): void {
  const { resources, uses, workspaces } = registry;
  const markers = resources.withPurpose("keep").filter(({ generation }) => generation === subject);
  const members = membersOf(registry, subject);
  const claims = [
    ...markers.flatMap(({ key }) => uses.on(key)),
    ...members.flatMap((row) => uses.on(row.key).filter((use) => isKeeper(row, use.workspace))),
  ];
  const reached = members.filter(({ evidence }) => !evidence.disposable || (from === "labels" && markers.length > 0));
  for (const [id, own] of Map.groupBy(claims, (use) => use.workspace)) {
    const requestId = Math.max(...own.map((use) => use.requestId));
    const workspace = workspaces.get(id);
    const hasMarker = markers.some(({ key }) => key === keepMarkerKey(subject, id));
    if (!workspace || isWorktree(workspace) || requestId <= (workspace.doneRequestId ?? -1)) continue;
    // On a host where `door_data` is `cache`, formats 1 and 2 labelled a main checkout's objects as caches too.
    const isKept = hasMarker || members.some((row) => isKeeper(row, id) && !row.evidence.labelledCache);
    if (isKept) keepFor(registry, subject, id, requestId, now, reached);
  }
}
