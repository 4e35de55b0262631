// Whose a request through the door is, and whose the objects that it makes are.
import { isAbsolute } from "node:path";
import { COMPOSE_DIRECTORY, COMPOSE_PROJECT } from "../model/labels.ts";
import { clientOwnerName, type Owner } from "../model/owner.ts";
import type { Retention } from "../model/resource.ts";
import type { Policy } from "../policy/policy_keys.ts";
import type { Registry } from "../registry/registry.ts";
import type { Workspace } from "../registry/workspaces.ts";
import { retentionOf } from "../resources/keeping.ts";
import { owningCheckout } from "../scope/git.ts";
import { recordWorkspace } from "../scope/known_workspaces.ts";
import { locate, pathBelow, realPath, workspaceInCheckout } from "../scope/workspace.ts";

export interface Client {
  readonly workspace: Workspace;
  readonly ownerName: string;
  /** Of whatever may hold its data. */
  readonly retention: Retention;
}

export function clientOf(workspace: Workspace, ownerName: string, { door_data: setting }: Policy): Client {
  return {
    workspace,
    ownerName,
    retention: retentionOf(setting, ownerName !== clientOwnerName() || workspace.checkout?.kind === "linked"),
  };
}

/** A Compose object belongs to the checkout that holds its project's directory. Any other belongs to the caller. */
export function owningClient(
  labels: Readonly<Record<string, unknown>>,
  caller: Client,
  registry: Registry,
  policy: Policy,
): Client {
  const project = labels[COMPOSE_PROJECT];
  if (typeof project !== "string") return caller;
  // Only a container's labels have the directory. For the rest, it is the one that bosn gave this name to.
  const stated = labels[COMPOSE_DIRECTORY] ??
    registry.composeProjects.all().find(({ name }) => name === project)?.directory;
  if (typeof stated !== "string" || !isAbsolute(stated) || !locate(stated)?.exists) return caller;

  const directory = realPath(stated);
  const root = owningCheckout(directory)?.root;
  // Outside git it may be a temporary directory of a `wrap --done`, which is to give back all that it makes.
  const isCallers = (root === undefined || root === caller.workspace.checkout?.root) &&
    (caller.ownerName !== clientOwnerName() || pathBelow(caller.workspace.directory, directory) !== undefined);
  return isCallers
    ? caller
    : clientOf(recordWorkspace(registry, workspaceInCheckout(directory)), clientOwnerName(), policy);
}

export function ownerOfClient({ workspace, ownerName }: Client): Owner {
  return { workspace: workspace.id, stack: ownerName };
}
