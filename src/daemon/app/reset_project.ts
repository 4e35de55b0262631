// `bosn reset` in a Compose project that has no stack. The volume gets new files in place and its containers are kept,
// so their settings, their own files and their other volumes stay as they are.
import { BosnError } from "../../base/errors.ts";
import { suggest } from "../../base/nearest.ts";
import { findProject } from "../../compose/files.ts";
import { readCheckout, requireOwn } from "../../compose/snapshots/checkout_volumes.ts";
import { seedSourceOf } from "../../door/isolation/seeding.ts";
import { isRunning, nameOf } from "../../engine/objects.ts";
import { COMPOSE_SERVICE, isHelper, ownLabels } from "../../model/labels.ts";
import { recordWorkspace } from "../../store/scope/known_workspaces.ts";
import { pathBelow, realPath, workspaceInCheckout } from "../../store/scope/workspace.ts";
import { linkedWorktreeOf } from "../../store/scope/worktree.ts";
import { listEntries } from "../../store/trash/entries.ts";
import { replaceFiles } from "../../store/trash/replace.ts";
import { settleAbandoned } from "../../store/trash/settle.ts";
import type { Disposal } from "../../store/trash/trash.ts";
import { copyVolumes, requireRoom } from "../../store/volumes/copy.ts";
import { fillAsNew } from "../../store/volumes/first_files.ts";
import type { Results } from "../protocol/replies.ts";
import type { RequestOf } from "../protocol/requests.ts";
import type { Needs, Sender } from "./app.ts";

export const NOTHING_TO_RESET: Results["reset"] = {
  removed: null,
  disposals: [],
  seededFrom: null,
  restarted: [],
  notes: [],
};

export async function resetInProject(
  app: Needs<"link" | "policy">,
  { caller, volume: typed, noTrash }: RequestOf<"reset-in-project">,
  sender: Pick<Sender, "show" | "gone">,
): Promise<Results["reset"]> {
  const { store, store: { registry, trash, engine: { objects } } } = await app.link.forCaller(caller.host);
  const policy = app.policy.forRequest(caller.overrides);
  const place = findProject(caller.cwd, caller.host.env, []);
  const workspace = recordWorkspace(registry, workspaceInCheckout(caller.cwd));
  await settleAbandoned(store);
  const listing = await objects.list();
  const checkout = readCheckout(store, listing, workspace, caller);
  const ofProject = checkout.volumes.filter(({ projectPath, isOfSideProject }) =>
    !isOfSideProject && place && projectPath === pathBelow(checkout.root, realPath(place.directory))
  );
  const found = ofProject.find(({ role }) => role === typed) ?? ofProject.find(({ volume }) => volume.id === typed);
  if (!found && place?.volumeKeys.includes(typed)) return NOTHING_TO_RESET;
  if (!found) {
    const next = suggest(typed, ofProject.map(({ role }) => role));
    throw new BosnError("volume.unknown", `This checkout's Compose project has no volume "${typed}".`, next);
  }
  requireOwn(found, "reset");
  const { volume, isData } = found;
  const holders = listing.containers.filter((one) => one.volumes.includes(volume.id) && !isHelper(one));
  const stranger = holders.find((one) => !checkout.services.includes(one));
  if (stranger || (ownLabels(volume)?.registry ?? registry.id) !== registry.id) {
    const user = stranger ? nameOf(stranger) : "another bosn";
    throw new BosnError("sandbox.busy", `The volume ${volume.id} is in use by ${user}.`, "Remove that first.");
  }

  await using vault = await trash.scratchVault();
  const source = await seedSourceOf(store, policy, linkedWorktreeOf(workspace), volume);
  if (source) {
    const checkRoom = (bytes: number): Promise<void> =>
      requireRoom(store, bytes, { code: "seed.no_space", subject: `Seeding ${volume.id}`, sparing: policy });
    await copyVolumes(store, [{ from: source, to: vault.volume }], { checkRoom, signal: sender.gone });
  } else await fillAsNew(store, vault.volume, volume.id, holders);

  const earlier = new Set(listEntries(trash.directory).map(({ id }) => id));
  const disposals: Disposal[] = [];
  const notes = await replaceFiles(store, [{ volume, source: vault.id }], [], {
    policy,
    from: caller.cwd,
    by: "replaced",
    needsArchive: true,
    tell: (disposal) => disposals.push(disposal),
    progress: (text) => sender.show({ type: "note", text }),
  });
  const isKept = isData && !noTrash;
  const entry = listEntries(trash.directory).find(({ id, name }) => name === volume.id && !earlier.has(id));
  if (entry && !isKept) await trash.expire(entry);
  return {
    removed: volume.id,
    disposals: isKept ? disposals : [],
    seededFrom: source?.id ?? null,
    restarted: [...new Set(holders.filter(isRunning).flatMap(({ labels }) => labels[COMPOSE_SERVICE] ?? []))],
    notes,
  };
}
