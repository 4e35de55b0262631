import * as v from "valibot";
import { journalsIn } from "../adopt/journal.ts";
import { familyNamed, planLegacy } from "../adopt/legacy.ts";
import { isPythons, pythonRegistryId, warmPythonVolumes } from "../adopt/python.ts";
import { chooseRegistry, objectsByRegistry, reownSpec, transferSpec } from "../adopt/registries.ts";
import { type Adopter, throwIfBlocked } from "../adopt/relabel.ts";
import type { AdoptReport, Refusal } from "../adopt/report.ts";
import { relabelsOf } from "../adopt/reservation.ts";
import { resumeListed } from "../adopt/resume.ts";
import { candidates, obstacleTo, type Taken, takeVolumes } from "../adopt/take_volumes.ts";
import { BosnError, type Code } from "../base/errors.ts";
import { plural } from "../base/text.ts";
import { adoptProject, projectsBelow, projectsLeftBy } from "../compose/adoption.ts";
import type { Host } from "../platform/host.ts";
import type { StatePaths } from "../platform/state_paths.ts";
import type { RequestOf } from "../protocol/requests.ts";
import { mayChangeId, recordAdoption } from "../registry/adoption.ts";
import { compare, reconcile } from "../resources/reconcile.ts";
import { readRecords } from "../resources/records.ts";
import type { ResourceStore } from "../resources/store.ts";
import { refreshWorkspaces } from "../scope/known_workspaces.ts";
import { realPath } from "../scope/workspace.ts";
import type { Needs, Sender } from "./app.ts";

type Outcome = Partial<Omit<AdoptReport, "registryId">>;

/** It goes on if the caller leaves, since a relabel is better finished than undone. */
export async function adopt(
  app: Needs<"link" | "log" | "work" | "clock" | "registry" | "paths" | "policy">,
  request: RequestOf<"adopt">,
  sender: Sender,
): Promise<AdoptReport> {
  const { store, disk, watch } = await app.link.forCaller(request.caller.host);
  if (request.compose !== undefined) return await adoptCompose(store, request.compose);
  const stopped = new AbortController();
  const note = (text: string): void => {
    app.log(text);
    sender.show({ type: "note", text });
  };
  const outcome = adoptAsAsked(app.paths, { store, disk, note, signal: stopped.signal }, request);
  using _ = app.work.add({
    description: "an adoption",
    startedAt: app.clock.now(),
    stop: async (reason) => {
      stopped.abort(reason);
      await outcome.catch(() => {});
    },
  });
  watch();
  return { adopted: [], transferred: [], refused: [], ...await outcome, registryId: app.registry.id };
}

async function adoptCompose(
  { registry, engine, clock }: ResourceStore,
  path: string,
): Promise<AdoptReport> {
  const [directory, listing] = [realPath(path), await engine.objects.list()];
  const below = projectsBelow(listing, [directory]);
  const projects = below.length > 0 ? below : projectsLeftBy(listing, directory);
  if (projects.length === 0) {
    throw new BosnError(
      "adopt.failed",
      `The engine has no Compose project from ${directory}.`,
      "`bosn scan` shows each project's directory.",
    );
  }
  const adopted = projects.flatMap((project) => adoptProject(registry, listing, project, clock.now()));
  return { registryId: registry.id, adopted, transferred: [], refused: [] };
}

function adoptAsAsked(paths: StatePaths, adopter: Adopter, request: RequestOf<"adopt">): Promise<Outcome> {
  if (request.legacy !== undefined) return adoptLegacy(adopter, request.legacy, request.yes);
  if (request.transfers.length > 0) return transfer(adopter, request.transfers);
  if (request.python && request.fromRegistry === undefined) return adoptPython(paths, adopter, request.caller.host);
  return adoptRegistry(paths, adopter, request.fromRegistry);
}

async function adoptLegacy(adopter: Adopter, name: string, applied: boolean): Promise<Outcome> {
  const { registry, clock } = adopter.store;
  const family = familyNamed(name);
  const listing = await adopter.store.engine.objects.list();
  const volumes = candidates(adopter, listing);
  const { specs, refused, skippedImmutable } = planLegacy(family, { ...listing, volumes }, registry.id, clock.now());
  const legacy = { family: name, applied, skippedImmutable, wouldAdopt: [] };
  if (applied) {
    const taken = await takeVolumes(adopter, specs);
    const failed = failuresOf(taken, "adopt.legacy_relabel_failed");
    return { adopted: taken.volumes, refused: [...refused, ...failed.refused], failure: failed.failure, legacy };
  }

  const wouldAdopt: string[] = [];
  const obstructed: Refusal[] = [];
  for (const { volume } of specs) {
    const obstacle = await obstacleTo(adopter, volume, listing);
    if (obstacle) obstructed.push({ name: volume, reason: obstacle.message });
    else wouldAdopt.push(volume);
  }
  const failure = {
    code: "adopt.confirmation_required",
    message: `Nothing was changed; ${plural(wouldAdopt.length, "volume")} of ${name} would be adopted.`,
    next: `To relabel them, run \`bosn adopt --legacy ${name} --yes\`.`,
  } as const;
  return { refused: [...refused, ...obstructed], failure, legacy: { ...legacy, wouldAdopt } };
}

async function transfer(adopter: Adopter, selectors: readonly string[]): Promise<Outcome> {
  const listing = await adopter.store.engine.objects.list();
  const volumes = candidates(adopter, listing);
  const specs = [...new Set(selectors)].map((one) => transferSpec(one, volumes, adopter.store.registry.id));
  for (const { volume } of specs) throwIfBlocked(await obstacleTo(adopter, volume, listing));
  const taken = await takeVolumes(adopter, specs);
  return { transferred: taken.volumes, ...failuresOf(taken) };
}

/** It relabels even for an empty registry: under a shared id, Python's daemon could still collect the volumes. */
async function adoptPython(paths: StatePaths, adopter: Adopter, host: Host): Promise<Outcome> {
  const { registry } = adopter.store;
  const identities = { ours: registry.id, python: pythonRegistryId(host, paths) };
  const volumes = warmPythonVolumes(candidates(adopter, await adopter.store.engine.objects.list()), identities);
  const specs = volumes.map((volume) => reownSpec(volume, registry.id));
  const taken = await takeVolumes(adopter, specs, (container) => isPythons(container, identities));
  return { transferred: taken.volumes, ...failuresOf(taken) };
}

async function adoptRegistry(paths: StatePaths, adopter: Adopter, asked?: string): Promise<Outcome> {
  const { registry, clock } = adopter.store;
  const records = readRecords(registry);
  const listing = await adopter.store.engine.objects.list();
  const found = objectsByRegistry(listing);
  const id = chooseRegistry(asked, [...found.keys()].filter((one) => v.is(v.pipe(v.string(), v.uuid()), one)));
  if (id === undefined) return {};

  // Nothing waits from here until the unfinished relabels are reserved, so no command sees a part of the change.
  if (id !== registry.id) {
    if (!mayChangeId(registry) || found.has(registry.id) || relabelsOf(adopter.store).underWay.size > 0) {
      throw new BosnError(
        "adopt.failed",
        `This registry has resources or leases under its own id, ${registry.id}, so it cannot become ${id}.`,
        "Take volumes with `bosn adopt --transfer volume:NAME`, or Python bosn's with `bosn adopt --python`.",
      );
    }
    registry.setId(paths, id);
  }
  const { unregistered } = compare({ ...records, registryId: id }, listing);
  registry.transaction(() => {
    reconcile(registry, { unregistered }, clock.now());
    refreshWorkspaces(registry);
    recordAdoption(registry, unregistered.map(({ resource }) => resource.key), id, clock.now());
  });
  await resumeListed(adopter, listing);
  const resumed = journalsIn(listing).map(({ volume }) => volume)
    .filter((volume) => relabelsOf(adopter.store).unreported.delete(volume));
  return { adopted: [...new Set([...unregistered.map(({ resource }) => resource.name), ...resumed])].sort() };
}

function failuresOf({ failures }: Taken, code?: Code): Pick<AdoptReport, "refused" | "failure"> {
  const [first] = failures;
  return {
    refused: failures.map(({ volume, message }) => ({ name: volume, reason: message })),
    failure: first && {
      code: code ?? first.code,
      message: [...new Set(failures.map(({ message }) => message))].join("\n  "),
      next: [...new Set(failures.map(({ next }) => next))].join("\n  "),
    },
  };
}
