// Completes the rows that were read back from labels, or that an earlier release wrote.
import { isAbsolute } from "node:path";

import type { EngineObject, Listing } from "../engine/objects.ts";
import { evidenceInLabels } from "../model/decode.ts";
import { subjectKeptBy } from "../model/generation.ts";
import { type BosnLabels, bosnLabelsOf, COMPOSE_DIRECTORY, isFromDoor } from "../model/labels.ts";
import { CLIENTS } from "../model/owner.ts";
import { isUsedWithoutLease, type Resource, resourceKey } from "../model/resource.ts";
import type { Policy } from "../config/policy/policy_keys.ts";
import type { Registry } from "../store/registry/registry.ts";
import { isWorktree } from "../store/registry/workspaces.ts";
import { describedBy, keepFor, spreadKeeping, subjectOf } from "../store/keeping.ts";
import { matchObjects } from "../store/proof.ts";
import { workspaceInLabels } from "../store/workspace_labels.ts";
import { recordWorkspace } from "../store/scope/known_workspaces.ts";
import { locate, workspaceInCheckout } from "../store/scope/workspace.ts";
import { composeEvidence } from "./new_evidence.ts";
import { clientOf, hasFixedName, isKeeping, mainCheckoutOwning, ownerOfClient, owningClient } from "./owners.ts";

export function hasUnreadLabels({ resources }: Registry): boolean {
  return resources.all().some(isUnread);
}

function isUnread({ project, proof, purpose, scope, state, evidence }: Resource): boolean {
  if (purpose === "volume") return scope === "machine" && state === "live" && evidence.madeIn === undefined;
  return project === null && (proof === "nonce" || purpose === "unnamed-data" || purpose === "keep");
}

/** Fills in each such row's project and evidence from its object's labels, and finds out which main checkouts keep it. */
export function readLabels(registry: Registry, listing: Listing, policy: Policy, now: number): void {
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
    const metadata = bosnLabelsOf(object.labels);
    if (row?.purpose === "volume" && metadata) resources.note(key, { madeIn: workspaceInLabels(metadata).id });
    if (row && metadata && isFromDoor(metadata)) readDoorLabels(registry, row, object, metadata, policy, now);
  }
  const rows = [...objects.keys()].flatMap((key) => resources.get(key) ?? []);
  for (const subject of new Set(rows.map((row) => subjectKeptBy(row) ?? subjectOf(row)))) {
    spreadKeeping(registry, subject, now, "labels");
  }
}

function readDoorLabels(
  registry: Registry,
  row: Resource,
  object: EngineObject,
  metadata: BosnLabels,
  policy: Policy,
  now: number,
): void {
  const { resources, uses, workspaces, leases } = registry;
  const { key } = row;
  const maker = workspaces.get(workspaceInLabels(metadata).id);
  const users = uses.on(key).filter(({ role }) => role.kind !== "wrap");
  const { disposable } = evidenceInLabels(object, metadata);
  if (disposable && row.evidence.labelledCache && users.length === 0) resources.note(key, { disposable });
  if (!maker || disposable) return;

  const caller = clientOf(maker, CLIENTS, policy);
  const owner = owningClient(object.labels, caller, registry, policy);
  const fixedName = object.kind === "volume" && hasFixedName(object.id, object.labels, owner, registry);
  const main = mainCheckoutOwning(object.labels, fixedName, owner, registry, policy);
  resources.note(key, composeEvidence(object, fixedName, main ?? owner));
  // Format 1 gave a project to whichever checkout called Compose, and format 2 gave a `wrap --done` what it only replaced.
  if (owner !== caller || users.length === 0) uses.record(key, ownerOfClient(owner), leases.newRequestId(now));

  const isFinished = users.length > 0 &&
    users.every((use) => use.requestId <= (workspaces.get(use.workspace)?.doneRequestId ?? -1));
  const subject = subjectOf(resources.get(key) ?? row);
  const others = users.flatMap(({ workspace }) => workspaces.get(workspace) ?? []).map((user) =>
    clientOf(user, CLIENTS, policy)
  );
  if (main && !others.some(isKeeping)) resources.note(key, { heldForMain: true });
  for (const keeper of isFinished ? [] : [main ?? owner, ...others].filter(isKeeping)) {
    const requestId = users.find(({ workspace }) => workspace === keeper.workspace.id)?.requestId ??
      leases.newRequestId(now);
    keepFor(registry, subject, keeper.workspace.id, requestId, now);
  }
}

/** A Compose container that bypassed the door names its directory, which shows one more user of our volumes. */
export function noteOutsideUses(registry: Registry, { containers }: Listing, now: number): void {
  const { resources, uses, leases } = registry;
  for (const { id, labels, volumes } of containers) {
    const directory = labels[COMPOSE_DIRECTORY];
    const rows = volumes.flatMap((name) => resources.get(resourceKey("volume", name)) ?? []).filter(isUsedWithoutLease);
    if (directory === undefined || rows.length === 0 || resources.get(resourceKey("container", id))) continue;
    if (!isAbsolute(directory) || !locate(directory)?.exists) continue;
    const workspace = recordWorkspace(registry, workspaceInCheckout(directory));
    for (const row of rows.filter(({ key }) => uses.on(key).every((use) => use.workspace !== workspace.id))) {
      const requestId = leases.newRequestId(now);
      if (isWorktree(workspace)) uses.record(row.key, { workspace: workspace.id, stack: CLIENTS }, requestId);
      else keepFor(registry, subjectOf(row), workspace.id, requestId, now);
    }
  }
}
