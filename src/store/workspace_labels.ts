// A workspace in an object's labels, from which its row is rebuilt when the database is lost.
import { dirname, relative, sep } from "node:path";
import * as v from "valibot";
import type { BosnLabels } from "../model/labels.ts";
import { opaqueWorkspaceId } from "../model/names.ts";
import type { Registry } from "./registry/registry.ts";
import type { CheckoutIdentity, Workspace } from "./registry/workspaces.ts";

type WorkspaceLabels = Pick<BosnLabels, "workspace" | "workspace-id" | "checkout">;

const KIND = v.picklist(["main", "linked", "directory"]);

/** The `checkout` mark is `KIND,DEPTH,INODE,TOKEN`. The depth is that of the workspace below the checkout's root. */
export function workspaceLabels({ id, directory, checkout }: Workspace): WorkspaceLabels {
  const depth = checkout && relative(checkout.root, directory).split(sep).filter(Boolean).length;
  return {
    "workspace": directory,
    "workspace-id": id === directory ? undefined : id,
    "checkout": checkout ? [checkout.kind, depth, checkout.inode, checkout.token].join(",") : undefined,
  };
}

/** For a container, whose labels would carry a path into any image that is committed from it. */
export function opaqueWorkspaceLabels({ id }: Workspace): WorkspaceLabels {
  return { workspace: opaqueWorkspaceId(id) };
}

/** Gives the uses that were read back from opaque labels to their workspaces, where those are known by now. */
export function resolveOpaqueWorkspaces({ workspaces, uses }: Registry): void {
  const ids = new Set(workspaces.all().map(({ id }) => id));
  if (!ids.values().some((id) => id.startsWith("#"))) return;
  for (const id of ids) if (ids.has(opaqueWorkspaceId(id))) uses.transfer(opaqueWorkspaceId(id), id);
}

export function workspaceInLabels(metadata: WorkspaceLabels): Workspace {
  const { workspace: directory, "workspace-id": id = directory } = metadata;
  const [kind, depth, inode, token] = metadata.checkout?.split(",") ?? [];
  let root = directory;
  for (let left = Number(depth); left > 0 && dirname(root) !== root; left--) root = dirname(root);
  const checkout: CheckoutIdentity | null = v.is(KIND, kind)
    ? { root, kind: v.parse(KIND, kind), inode: inode || undefined, token: token || undefined }
    : null;
  return { id, directory, device: null, checkout };
}

/** Records the use that an object's labels tell of, and its workspace if the labels say more than the registry does. */
export function recordUseInLabels(
  { workspaces, uses }: Registry,
  key: string,
  metadata: BosnLabels,
  requestId: number,
): void {
  const hidden = metadata.workspace.startsWith("#") &&
    workspaces.all().find(({ id }) => opaqueWorkspaceId(id) === metadata.workspace);
  const labelled = hidden || workspaceInLabels(metadata);
  const known = workspaces.get(labelled.id);
  // Objects from before and after a move name different directories. With no device, the row came from labels too.
  const isLater = known?.device === null && labelled.checkout &&
    (!known.checkout || labelled.directory !== labelled.id);
  if (!known || isLater) workspaces.save(labelled);
  uses.record(key, { workspace: labelled.id, stack: metadata.stack }, requestId);
}
