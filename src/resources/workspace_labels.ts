// A workspace in an object's labels, from which its row is rebuilt when the database is lost.
import { dirname, relative, sep } from "node:path";
import * as v from "valibot";
import type { Marks } from "../model/labels.ts";
import type { Registry } from "../registry/registry.ts";
import type { CheckoutIdentity, Workspace } from "../registry/workspaces.ts";

type WorkspaceMarks = Pick<Marks, "workspace" | "workspace-id" | "checkout">;

const KIND = v.picklist(["main", "linked", "directory"]);

/** The `checkout` mark is `KIND,DEPTH,INODE,TOKEN`. The depth is that of the workspace below the checkout's root. */
export function workspaceMarks({ id, directory, checkout }: Workspace): WorkspaceMarks {
  const depth = checkout && relative(checkout.root, directory).split(sep).filter(Boolean).length;
  return {
    "workspace": directory,
    "workspace-id": id === directory ? undefined : id,
    "checkout": checkout ? [checkout.kind, depth, checkout.inode, checkout.token].join(",") : undefined,
  };
}

export function workspaceInMarks(marks: WorkspaceMarks): Workspace {
  const { workspace: directory, "workspace-id": id = directory } = marks;
  const [kind, depth, inode, token] = marks.checkout?.split(",") ?? [];
  let root = directory;
  for (let left = Number(depth); left > 0 && dirname(root) !== root; left--) root = dirname(root);
  const checkout: CheckoutIdentity | null = v.is(KIND, kind)
    ? { root, kind: v.parse(KIND, kind), inode: inode || undefined, token: token || undefined }
    : null;
  return { id, directory, device: null, checkout };
}

/** Records the use that an object's labels tell of, and its workspace if the labels say more than the registry does. */
export function recordUseInMarks({ workspaces, uses }: Registry, key: string, marks: Marks, turn: number): void {
  const labelled = workspaceInMarks(marks);
  const known = workspaces.get(labelled.id);
  // Objects from before and after a move name different directories. With no device, the row came from labels too.
  const isLater = known?.device === null && labelled.checkout &&
    (!known.checkout || labelled.directory !== labelled.id);
  if (!known || isLater) workspaces.save(labelled);
  uses.record(key, { workspace: labelled.id, stack: marks.stack }, turn);
}
