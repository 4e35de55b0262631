// `bosn reset`: removes one volume of a stack or of a Compose project, so that the next start makes it afresh.
import { BosnError, ignoring } from "../../base/errors.ts";
import { suggest } from "../../base/nearest.ts";
import { findProject } from "../../compose/files.ts";
import { type CheckoutVolume, readCheckout, requireOwn } from "../../compose/snapshots/checkout_volumes.ts";
import { seedSourceOf } from "../../door/isolation/seeding.ts";
import { type Container, isRunning, nameOf, type Volume } from "../../engine/objects.ts";
import { RANDOM_NAME } from "../../model/decode.ts";
import { COMPOSE_SERVICE, ownLabels, serviceSlot } from "../../model/labels.ts";
import { type Resource, resourceKey } from "../../model/resource.ts";
import { endOrphans } from "../../sandbox/exec/orphans.ts";
import { ownerNameOf, type Target } from "../../sandbox/target.ts";
import { namesOf } from "../../sandbox/volume_names.ts";
import { mainCheckoutsVolume } from "../../sandbox/volumes.ts";
import { pinCheck } from "../../store/pinned.ts";
import { isProven } from "../../store/proof.ts";
import type { Registry } from "../../store/registry/registry.ts";
import type { Workspace } from "../../store/registry/workspaces.ts";
import type { Outcome } from "../../store/remover.ts";
import { recordWorkspace } from "../../store/scope/known_workspaces.ts";
import { pathBelow, realPath, workspaceInCheckout } from "../../store/scope/workspace.ts";
import { linkedWorktreeOf } from "../../store/scope/worktree.ts";
import { type Archiving, type Disposal, TrashOverflow } from "../../store/trash/trash.ts";
import type { Results } from "../protocol/replies.ts";
import type { RequestOf } from "../protocol/requests.ts";
import type { Needs, Sender } from "./app.ts";
import { targetOf } from "./open_request.ts";

const NOTHING_TO_RESET: Results["reset"] = { removed: null, disposals: [], seededFrom: null, stoppedServices: [] };

export async function reset(
  app: Needs<"registry" | "link" | "services" | "policy">,
  request: RequestOf<"reset">,
  sender: Pick<Sender, "show">,
): Promise<Results["reset"]> {
  const { registry, registry: { resources }, services } = app;
  const { caller, volume: typed } = request;
  const place = caller.manifest === undefined ? findProject(caller.cwd, caller.host.env, []) : undefined;
  const target = await targetOf(app, request).catch(place ? ignoring("manifest.missing") : undefined);
  const { store, store: { engine: { objects }, remover }, lookAtWorkspaces } = await app.link.forCaller(caller.host);
  const workspace = target?.workspace ?? recordWorkspace(registry, workspaceInCheckout(caller.cwd));
  await endOrphans(store);
  const listing = await objects.list();
  const checkout = readCheckout(store, listing, workspace, caller);
  const ofProject = checkout.volumes.filter(({ project, projectPath, isOfSideProject }) =>
    target
      ? project !== undefined && project === target.record.compose?.project
      : !isOfSideProject && place && projectPath === pathBelow(checkout.root, realPath(place.directory))
  );
  const declared = target?.stack.volumes.find(({ name, source }) => name === typed || source === typed);
  const volume = target && declared
    ? declaredVolume(registry, target, declared, listing.volumes)
    : (ofProject.find(({ role }) => role === typed) ?? ofProject.find((one) => one.volume.id === typed))?.volume;
  if (!volume) {
    if (declared || (!target && place?.volumeKeys.includes(typed))) return NOTHING_TO_RESET;
    throw unknownVolume(typed, target, ofProject);
  }
  const found = checkout.volumes.find((one) => one.volume.id === volume.id);
  if (found && (found.isData || found.project)) requireOwn(found, "reset");

  const busy = (by: string): BosnError =>
    new BosnError("sandbox.busy", `The volume ${volume.id} is in use by ${by}.`, "Stop that first, then try again.");
  const rows = resources.all();
  const rowOf = (id: string): Resource | undefined => rows.find(({ engineId }) => engineId === id);
  const row = resources.get(resourceKey("volume", volume.id));
  const holders = listing.containers.filter(({ volumes }) => volumes.includes(volume.id));
  for (const container of holders) {
    const holder = rowOf(container.id);
    const isService = checkout.services.includes(container) && serviceSlot(container.labels) !== undefined;
    if (!holder && isService) requireNoOtherData(container, volume);
    else if (!holder || !mayRemove(registry, holder, container, workspace, found?.project)) {
      throw busy(nameOf(container));
    }
    if (holder && !resources.isUntouched(holder)) throw busy("a command");
  }
  if (!row && ownLabels(volume)) throw busy("another bosn");

  const disposals: Disposal[] = [];
  const policy = app.policy.forRequest(caller.overrides);
  const wishes: Archiving = {
    policy,
    noTrash: request.noTrash,
    from: caller.cwd,
    by: "cleaned",
    tell: (disposal) => disposals.push(disposal),
    progress: (text) => sender.show({ type: "note", text }),
  };
  const remove = async (object: Container | Volume, own: Resource | undefined): Promise<void> => {
    const archive = object.kind === "volume" ? { ...wishes, needsArchive: true } : undefined;
    const outcome: Outcome = own
      ? await remover.remove(resources.get(own.key) ?? own, { by: "consent" }, wishes)
      : await remover.removeAsSeen(object, { by: "consent" }, { onlyIdle: true, archive });
    const spared = disposals.find((disposal) => disposal.outcome === "spared");
    if (spared?.outcome === "spared") throw new TrashOverflow(spared.name, spared.cause);
    if (outcome !== "done") throw busy("a command");
  };
  for (const container of holders) {
    const holder = rowOf(container.id);
    for (const set of services.running()) if (set.containerId === container.id) await services.stop(set.record);
    if (holder?.purpose !== "sandbox") await objects.stop(container.id);
    if (holder && !resources.isUntouched(holder)) throw busy("a command");
    await remove(container, holder);
  }
  if (row && pinCheck(registry, lookAtWorkspaces())(row)) resources.note(row.key, { wasPinned: true });
  // An anonymous volume may have gone with its container.
  if (await objects.volume(volume.id)) await remove(volume, row);

  const source = target && declared
    ? declared.seed && !target.record.parent && await mainCheckoutsVolume({ store, workspace }, target.stack, declared)
    : await seedSourceOf(store, policy, linkedWorktreeOf(workspace), volume);
  const stopped = holders.filter((one) => isRunning(one) && serviceSlot(one.labels));
  return {
    removed: volume.id,
    disposals,
    seededFrom: source ? declared?.name ?? source.id : null,
    stoppedServices: [...new Set(stopped.flatMap(({ labels }) => labels[COMPOSE_SERVICE] ?? []))],
  };
}

/** A row outlasts its volume until the next pass, and someone else may have taken the name. */
function declaredVolume(
  registry: Registry,
  target: Target,
  declared: Target["stack"]["volumes"][number],
  volumes: readonly Volume[],
): Volume | undefined {
  const { stack, record, workspace: { id: workspace } } = target;
  const generation = registry.uses.currentGeneration({ workspace, stack: ownerNameOf(target) });
  return namesOf(registry, stack, declared, { workspace, generation, fork: record.parent && record.key })
    .flatMap((name) => registry.resources.get(resourceKey("volume", name)) ?? [])
    .flatMap((row) => volumes.find((volume) => volume.id === row.name && isProven(row, volume, registry.id)) ?? [])[0];
}

function mayRemove(
  { uses }: Registry,
  holder: Resource,
  { state }: Container,
  workspace: Workspace,
  project: string | undefined,
): boolean {
  const isOwn = uses.on(holder.key).every((use) => use.workspace === workspace.id);
  // Another workspace's stopped sandbox is made again by its next command.
  if (holder.purpose === "sandbox") return isOwn || state === "stopped";
  return isOwn && project !== undefined && holder.project === project;
}

/** The anonymous volumes of a container that is not bosn's would be left behind, with no way back through the trash. */
function requireNoOtherData(container: Container, { id }: Volume): void {
  const other = container.mounts.find(({ volume }) => volume !== id && RANDOM_NAME.test(volume));
  if (!other) return;
  throw new BosnError(
    "volume.shared",
    `${nameOf(container)} would have to be made again, and it has other data at ${other.path}.`,
    "Run `bosn adopt --compose` first, so that the other data goes to the trash too. Nothing was changed.",
  );
}

function unknownVolume(typed: string, target: Target | undefined, ofProject: readonly CheckoutVolume[]): BosnError {
  return new BosnError(
    "volume.unknown",
    target
      ? `The stack "${target.stack.name}" has no volume "${typed}" of bosn's.`
      : `This checkout's Compose project has no volume "${typed}".`,
    suggest(typed, [...target?.stack.volumes.map(({ name }) => name) ?? [], ...ofProject.map(({ role }) => role)]),
  );
}
