// Completes the rows of door objects that were read back from labels, or that an earlier release wrote.
import { basename, dirname, join } from "node:path";
import { mentionsProject } from "../compose/files.ts";
import { ownName, usualName } from "../compose/project_name.ts";
import type { EngineObject, Listing } from "../engine/objects.ts";
import { bosnLabelsOf, COMPOSE_DIRECTORY, COMPOSE_PROJECT, retentionInLabels } from "../model/labels.ts";
import { clientOwnerName } from "../model/owner.ts";
import { isUsedWithoutLease, type Resource, resourceKey } from "../model/resource.ts";
import type { Policy } from "../policy/policy_keys.ts";
import type { Registry } from "../registry/registry.ts";
import { describedBy, keepFor, membersOf, projectSubject, spreadKeeping, subjectOf } from "../resources/keeping.ts";
import { matchObjects } from "../resources/proof.ts";
import { workspaceInLabels } from "../resources/workspace_labels.ts";
import { owningCheckout } from "../scope/git.ts";
import { recordWorkspace } from "../scope/known_workspaces.ts";
import { locate, pathBelow, realPath, workspaceInCheckout } from "../scope/workspace.ts";
import { type Client, clientOf, ownerOfClient, owningClient } from "./owners.ts";

export function hasUnreadLabels({ resources }: Registry): boolean {
  return resources.all().some(isUnread);
}

function isUnread(row: Resource): boolean {
  return row.project === null && (row.proof === "nonce" || row.purpose === "unnamed-data" || row.purpose === "keep");
}

export function recoverClaims(registry: Registry, listing: Listing, policy: Policy, now: number): void {
  const { resources } = registry;
  const unread = resources.all().filter(isUnread);
  if (unread.length === 0) return;
  const objects = matchObjects(unread, listing, registry.id);
  for (const [key, object] of objects) resources.describe(key, describedBy(object));
  for (const object of objects.values()) {
    const { project } = describedBy(object);
    for (const name of object.kind === "container" && project ? object.volumes : []) {
      const row = resources.get(resourceKey("volume", name));
      if (row?.purpose === "unnamed-data") resources.describe(row.key, { project, keeper: null });
    }
  }
  for (const [key, object] of objects) {
    const row = resources.get(key);
    if (!row) continue;
    if (isUsedWithoutLease(row) && row.purpose !== "builder-state") {
      recoverFirstFormat(registry, row, object, policy, now);
    }
    spreadKeeping(registry, row.purpose === "keep" ? row.generation : subjectOf(row), now);
  }
}

/**
 * Format 1 gave each object to the caller's workspace, never raised one to kept data, and missed an `up` or `exec` in
 * a project that was running. Its labels have no `checkout`.
 */
function recoverFirstFormat(
  registry: Registry,
  row: Resource,
  object: EngineObject,
  policy: Policy,
  now: number,
): void {
  const { uses, workspaces, leases } = registry;
  const metadata = bosnLabelsOf(object.labels);
  const maker = metadata && !metadata.checkout ? workspaces.get(workspaceInLabels(metadata).id) : undefined;
  if (!metadata || !maker || object.kind === "network") return;
  const project = object.kind === "volume" || COMPOSE_DIRECTORY in object.labels
    ? object.labels[COMPOSE_PROJECT]
    : undefined;
  if (object.kind !== "volume" && project === undefined) return;
  const subject = project === undefined ? subjectOf(row) : projectSubject(project);
  const claim = (client: Client, requestId: number): void => {
    for (const { key } of membersOf(registry, subject)) uses.record(key, ownerOfClient(client), requestId);
    if (client.retention === "kept") keepFor(registry, subject, client.workspace.id, requestId, now);
  };

  const open = uses.on(row.key).filter((use) => use.requestId > (workspaces.get(use.workspace)?.doneRequestId ?? -1));
  for (const { workspace, stack, requestId } of open) {
    const user = workspaces.get(workspace);
    if (user?.checkout && stack === clientOwnerName()) claim(clientOf(user, stack, policy), requestId);
  }
  // What was declared done, or was made by a `wrap --done`, was meant to go.
  if (project === undefined || metadata.stack !== clientOwnerName() || open.length === 0) return;
  const caller = clientOf(maker, clientOwnerName(), policy);
  const owner = owningClient(object.labels, caller, registry, policy);
  if (owner !== caller) return claim(owner, leases.newRequestId(now));
  if (retentionInLabels(metadata) !== "cache" || policy.door_data === "cache") return;

  // A worktree's project whose name is not its own may be the main checkout's too. Not knowing means keep.
  const directory = realPath(
    object.labels[COMPOSE_DIRECTORY] ?? rememberedDirectory(registry, project) ?? metadata.workspace,
  );
  const twin = twinInMainCheckout(directory);
  const shared = twin !== undefined && (usualName(twin) === project || mentionsProject(twin, project));
  const isOwn = project === ownName(directory) ||
    (project === usualName(directory) && directory === metadata.workspace);
  const keeper = shared ? recordWorkspace(registry, workspaceInCheckout(twin)) : isOwn ? undefined : maker;
  if (keeper) keepFor(registry, subject, keeper.id, leases.newRequestId(now), now);
}

function rememberedDirectory({ composeProjects }: Registry, project: string): string | undefined {
  return composeProjects.all().find(({ name }) => name === project)?.directory;
}

function twinInMainCheckout(directory: string): string | undefined {
  const checkout = owningCheckout(directory);
  if (!checkout?.link || basename(checkout.commonDir) !== ".git") return undefined;
  const twin = join(realPath(dirname(checkout.commonDir)), pathBelow(checkout.root, directory) ?? "");
  return locate(twin)?.exists ? twin : undefined;
}
