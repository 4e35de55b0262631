// Which workspaces keep the door's objects as data. Use only ever raises an object from cache to kept.
//
// A Compose project is kept as a whole, whoever creates its containers again. A workspace keeps what its own labels
// say that it keeps, and anything else by a marker.
import type { EngineObject } from "../engine/objects.ts";
import { bosnLabelsOf, COMPOSE_DIRECTORY, COMPOSE_PROJECT, retentionInLabels } from "../model/labels.ts";
import { isBuilderState, keepMarkerName } from "../model/names.ts";
import { clientOwnerName } from "../model/owner.ts";
import { newResource, type Resource, resourceKey, type Retention } from "../model/resource.ts";
import type { Policy } from "../policy/policy_keys.ts";
import type { Registry } from "../registry/registry.ts";
import { workspaceInLabels } from "./workspace_labels.ts";

/** What is kept as one: `project:NAME`, or one object as `KIND:ID:GENERATION`. A marker has it as its generation. */
export type Subject = string;

export function projectSubject(project: string): Subject {
  return `project:${project}`;
}

export function subjectOf({ project, key, generation }: Resource): Subject {
  return project ? projectSubject(project) : `${key}:${generation}`;
}

export function keepMarkerKey(subject: Subject, workspace: string): string {
  return resourceKey("volume", keepMarkerName(subject, workspace));
}

export type Described = Pick<Resource, "project" | "keeper">;

/** What the labels of one of the door's objects say. */
export function describedBy({ kind, id, labels }: EngineObject): Described {
  const metadata = bosnLabelsOf(labels);
  // A container may only have inherited the label from its image, and that of `compose run` is no lasting part.
  const belongs = kind !== "container" ||
    (COMPOSE_DIRECTORY in labels && labels["com.docker.compose.oneoff"] !== "True");
  return {
    project: belongs && kind !== "image" ? labels[COMPOSE_PROJECT] ?? "" : "",
    keeper: metadata && retentionInLabels(metadata) === "kept" && !isBuilderState(id)
      ? workspaceInLabels(metadata).id
      : null,
  };
}

export function membersOf({ resources }: Registry, subject: Subject): Resource[] {
  const [kind = "", id = ""] = subject.split(":");
  if (kind === "project") return resources.ofProject(subject.slice("project:".length));
  const row = resources.get(`${kind}:${id}`);
  return row && subjectOf(row) === subject ? [row] : [];
}

/** Makes it kept data that this workspace uses. Returns the key of the marker that says so, if one is needed. */
export function keepFor(
  registry: Registry,
  subject: Subject,
  workspace: string,
  requestId: number,
  now: number,
): string | undefined {
  const { resources, uses } = registry;
  const members = membersOf(registry, subject);
  const data = members.filter(({ kind }) => kind !== "network");
  const owner = { workspace, stack: clientOwnerName() };
  for (const { key } of members) uses.record(key, owner, requestId);
  for (const { key } of data) resources.raiseToKept(key);

  const [key, name] = [keepMarkerKey(subject, workspace), keepMarkerName(subject, workspace)];
  // What has no labels is known by its recorded id, whose copy has its retention too.
  const labelsSuffice = data.every(({ keeper, proof }) => keeper === workspace || proof !== "nonce");
  if (labelsSuffice && !resources.get(key)) return undefined;
  resources.intend(newResource("keep", name, subject), now);
  uses.record(key, owner, requestId);
  return key;
}

/** Extends to all of a subject what any workspace keeps of it, unless that workspace has been declared done since. */
export function spreadKeeping(registry: Registry, subject: Subject, now: number): void {
  const { resources, uses, workspaces } = registry;
  const markers = resources.withPurpose("keep").filter(({ generation }) => generation === subject);
  const claims = [
    ...markers.flatMap(({ key }) => uses.on(key)),
    ...membersOf(registry, subject).flatMap(({ key, keeper }) =>
      uses.on(key).filter((use) => use.workspace === keeper)
    ),
  ];
  for (const [workspace, own] of Map.groupBy(claims, (use) => use.workspace)) {
    const requestId = Math.max(...own.map((use) => use.requestId));
    if (requestId > (workspaces.get(workspace)?.doneRequestId ?? -1)) {
      keepFor(registry, subject, workspace, requestId, now);
    }
  }
}

/** `throwaway`: a linked worktree, or a `wrap --done`. */
export function retentionOf(setting: Policy["door_data"], throwaway: boolean): Retention {
  return setting === "cache" || (setting === "auto" && throwaway) ? "cache" : "kept";
}
