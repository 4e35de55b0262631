// What the door learns about an object while a client creates it.
import { findProject, projectNameIn, usualName } from "../compose/files.ts";
import type { Container, EngineObject } from "../engine/objects.ts";
import { familiarName } from "../engine/pull/reference.ts";
import type { Evidence } from "../model/evidence.ts";
import {
  COMPOSE_DIRECTORY,
  COMPOSE_ONE_OFF,
  COMPOSE_PROJECT,
  COMPOSE_SERVICE,
  COMPOSE_VOLUME,
  type Labels,
  serviceSlot,
} from "../model/labels.ts";
import type { Registry } from "../store/registry/registry.ts";
import { isWorktree, type Workspace } from "../store/registry/workspaces.ts";
import { branchOf } from "../store/scope/git.ts";
import { flagAt, type JsonObject, objectAt, textAt } from "./json_body.ts";
import type { Client } from "./owners.ts";
import type { DoorRequest } from "./request.ts";

/** What Compose calls the container of a `compose run` that was given no name. */
const UNNAMED_RUN = /-run-[0-9a-f]{12}$/;

/** What Compose's labels say about one of its objects, whose owner is known. */
export function composeEvidence(
  { kind, labels }: Pick<EngineObject, "kind" | "labels">,
  fixedName: boolean,
  owner: Client,
): Evidence {
  if (kind === "volume") return { composeKey: labels[COMPOSE_VOLUME], fixedName: fixedName || undefined };
  const isOwn = kind === "container" && isWorktree(owner.workspace) && isNamedForWorktree(labels, owner.workspace);
  return { worktreeProject: isOwn || undefined };
}

/** A name that a flag or a variable gave, and that says nothing of the worktree, may be used from any checkout. */
function isNamedForWorktree(labels: Labels, { checkout }: Workspace): boolean {
  const { [COMPOSE_PROJECT]: project = "", [COMPOSE_DIRECTORY]: directory } = labels;
  if (directory === undefined) return false;
  const branch = checkout?.adminDir && branchOf(checkout.adminDir);
  const hints = [directory, checkout?.root ?? directory, ...branch ? [branch] : []].map(usualName).filter(Boolean);
  return /-[0-9a-f]{8}$/.test(project) || hints.some((hint) => project.includes(hint)) ||
    projectNameIn(directory) === project;
}

/** What the body of a container's create says. `name` is empty if the client gave none. */
export function containerEvidence(name: string, body: JsonObject): Evidence {
  const restarts = !["", "no"].includes(textAt(objectAt(objectAt(body, "HostConfig"), "RestartPolicy"), "Name"));
  const isUnnamed = name === "" ||
    (textAt(objectAt(body, "Labels"), COMPOSE_ONE_OFF) === "True" && UNNAMED_RUN.test(name));
  return { restarts, oneShot: isUnnamed && !restarts && !flagAt(body, "Tty") ? "created" : undefined };
}

/** Marks the anonymous volumes that the container's service had at the same paths before. */
export function noteReplacedVolumes({ resources }: Registry, container: Container): void {
  const service = serviceSlot(container.labels);
  if (service === undefined) return;
  const project = container.labels[COMPOSE_PROJECT];
  for (const { key, name, purpose, evidence } of project ? resources.ofProject(project) : []) {
    if (purpose !== "unnamed-data") continue;
    if (container.volumes.includes(name)) resources.note(key, { service, replaced: undefined });
    else if (evidence.service === service && container.mounts.some(({ path }) => evidence.mountedAt?.includes(path))) {
      resources.note(key, { replaced: true });
    }
  }
}

/** Whether Compose chose these tags itself, for a service that has no `image`. */
export function isNamedByCompose(labels: Labels, tags: readonly string[], { store, caller }: DoorRequest): boolean {
  const { [COMPOSE_PROJECT]: project, [COMPOSE_SERVICE]: service } = labels;
  const chosen = ["-", "_"].map((separator) => familiarName(`${project}${separator}${service}`));
  if (project === undefined || tags.length === 0 || !tags.every((tag) => chosen.includes(tag))) return false;
  // A file may spell out the very name that Compose would have chosen.
  const named = store.registry.composeProjects.all().find(({ name }) => name === project);
  const written = findProject(named?.directory ?? caller.workspace.directory, {}, [])?.writtenNames ?? [];
  return !written.some((name) => chosen.includes(familiarName(name)));
}
