// `bosn reset` for a stack: removes one of its volumes or of its Compose project's, so that the next command makes it afresh.
import { BosnError } from "../../base/errors.ts";
import { suggest } from "../../base/nearest.ts";
import { seedSourceOf } from "../../door/isolation/seeding.ts";
import { endOrphans } from "../../sandbox/exec/orphans.ts";
import { COMPOSE_PROJECT, COMPOSE_VOLUME } from "../../model/labels.ts";
import { type Resource, resourceKey } from "../../model/resource.ts";
import { mainCheckoutsVolume } from "../../sandbox/volumes.ts";
import { linkedWorktreeOf } from "../../store/scope/worktree.ts";
import type { Results } from "../protocol/replies.ts";
import type { RequestOf } from "../protocol/requests.ts";
import { pinCheck } from "../../store/pinned.ts";
import { isProven } from "../../store/proof.ts";
import { type Disposal, TrashOverflow, type TrashWishes } from "../../store/trash/trash.ts";
import { ownerNameOf } from "../../sandbox/target.ts";
import { namesOf } from "../../sandbox/volume_names.ts";
import { readCheckout, requireOwn } from "../../compose/snapshots/checkout_volumes.ts";
import type { Needs, Sender } from "./app.ts";
import { targetOf } from "./open_request.ts";
import { NOTHING_TO_RESET } from "./reset_project.ts";

export async function reset(
  app: Needs<"registry" | "link" | "services" | "policy">,
  request: RequestOf<"reset">,
  sender: Pick<Sender, "show">,
): Promise<Results["reset"]> {
  const { registry, registry: { resources, uses }, services } = app;
  const target = await targetOf(app, request);
  const { stack, record, workspace: { id: workspace } } = target;
  const { store, store: { engine: { objects }, remover }, lookAtWorkspaces } = await app.link.forCaller(
    request.caller.host,
  );
  await endOrphans(store);
  const listing = await objects.list();
  const { containers, volumes } = listing;
  const declared = stack.volumes.find(({ name, source }) => name === request.volume || source === request.volume);
  const ofProject = volumes.filter(({ labels }) =>
    record.compose && labels[COMPOSE_PROJECT] === record.compose.project
  );
  const generation = uses.currentGeneration({ workspace, stack: ownerNameOf(target) });
  const names = declared
    ? namesOf(registry, stack, declared, { workspace, generation, fork: record.parent && record.key })
    : ofProject.filter(({ labels }) => labels[COMPOSE_VOLUME] === request.volume).map(({ id }) => id);
  // A row outlasts its volume until the next pass, and someone else may have taken the name.
  const row = names.flatMap((name) => resources.get(resourceKey("volume", name)) ?? [])
    .find((one) => volumes.every((volume) => volume.id !== one.name || isProven(one, volume, registry.id)));
  const found = readCheckout(store, listing, target.workspace, request.caller).volumes
    .find(({ volume, role }) => row ? volume.id === row.name : !declared && role === request.volume);
  if (found && (found.isData || found.project)) requireOwn(found, "reset");
  if (!row && declared) return NOTHING_TO_RESET;
  if (!row) {
    const known = [
      ...stack.volumes.map(({ name }) => name),
      ...ofProject.flatMap(({ labels }) => labels[COMPOSE_VOLUME] ?? []),
    ];
    throw new BosnError(
      "volume.unknown",
      `The stack "${stack.name}" has no volume "${request.volume}" of bosn's.`,
      suggest(request.volume, known),
    );
  }

  const busy = (by: string): BosnError =>
    new BosnError("sandbox.busy", `The volume ${row.name} is in use by ${by}.`, "Stop that first, then try again.");
  const rows = resources.all();
  const holders = containers.filter((one) => one.volumes.includes(row.name)).map((container): Resource => {
    const holder = rows.find(({ engineId }) => engineId === container.id);
    const isOwn = holder && uses.on(holder.key).every((use) => use.workspace === workspace);
    // Another workspace's stopped sandbox is made again by its next command.
    const mayGo = holder?.purpose === "sandbox"
      ? isOwn || container.state === "stopped"
      : isOwn && holder.project === record.compose?.project;
    if (!holder || !mayGo) throw busy(container.names[0] ?? container.id);
    if (!resources.isUntouched(holder)) throw busy("a command");
    return holder;
  });
  const disposals: Disposal[] = [];
  const policy = app.policy.forRequest(request.caller.overrides);
  const wishes: TrashWishes = {
    policy,
    noTrash: request.noTrash,
    tell: (disposal) => disposals.push(disposal),
    progress: (text) => sender.show({ type: "note", text }),
  };
  const remove = async (resource: Resource): Promise<void> => {
    const outcome = await remover.remove(resources.get(resource.key) ?? resource, { by: "consent" }, wishes);
    const spared = disposals.find((disposal) => disposal.outcome === "spared");
    if (spared?.outcome === "spared") throw new TrashOverflow(spared.name, spared.cause);
    if (outcome !== "done") throw busy("a command");
  };
  for (const holder of holders) {
    for (const set of services.running()) if (set.containerId === holder.engineId) await services.stop(set.record);
    if (holder.purpose === "service") await objects.stop(holder.engineId ?? holder.name);
    if (!resources.isUntouched(holder)) throw busy("a command");
    await remove(holder);
  }
  if (pinCheck(registry, lookAtWorkspaces())(row)) resources.note(row.key, { wasPinned: true });
  await remove(row);
  const source = declared
    ? declared.seed && !record.parent &&
      await mainCheckoutsVolume({ store, workspace: target.workspace }, stack, declared)
    : found && await seedSourceOf(store, policy, linkedWorktreeOf(target.workspace), found.volume);
  return {
    removed: row.name,
    disposals,
    seededFrom: source ? declared?.name ?? source.id : null,
    restarted: [],
    notes: [],
  };
}
