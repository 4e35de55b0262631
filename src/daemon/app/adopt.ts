// The `adopt` use case, in its five forms. None of them changes anything in the engine.
import * as v from "valibot";
import { familyNamed, planLegacy } from "../../store/adopt/legacy.ts";
import { isPythons, pythonRegistryId, warmPythonVolumes } from "../../store/adopt/python.ts";
import {
  alreadyOwn,
  chooseRegistry,
  objectsByRegistry,
  volumeToTransfer,
  withoutAdopted,
} from "../../store/adopt/registries.ts";
import type { AdoptReport, Refusal } from "../../store/adopt/report.ts";
import { obstacleTo, type Taken, takeVolumes } from "../../store/adopt/take_volumes.ts";
import { BosnError, type Code } from "../../base/errors.ts";
import { plural } from "../../base/text.ts";
import { adoptProject, projectsBelow, projectsLeftBy } from "../../compose/adoption.ts";
import { type Container, isRunning, type Listing, nameOf } from "../../engine/objects.ts";
import { isOwnedBy } from "../../model/labels.ts";
import type { Host } from "../../base/platform/host.ts";
import type { StatePaths } from "../../base/platform/state_paths.ts";
import type { RequestOf } from "../protocol/requests.ts";
import { mayChangeId, recordAdoption } from "../../store/registry/adoption.ts";
import { compare, reconcile } from "../../store/reconcile.ts";
import { readRecords } from "../../store/records.ts";
import type { ResourceStore } from "../../store/store.ts";
import { refreshWorkspaces } from "../../store/scope/known_workspaces.ts";
import { realPath } from "../../store/scope/workspace.ts";
import type { Needs } from "./app.ts";

type Outcome = Partial<Omit<AdoptReport, "registryId">>;

export async function adopt(app: Needs<"link" | "paths">, request: RequestOf<"adopt">): Promise<AdoptReport> {
  const { store } = await app.link.forCaller(request.caller.host);
  const outcome = await adoptAsAsked(app.paths, store, request);

  return { adopted: [], transferred: [], refused: [], ...outcome, registryId: store.registry.id };
}

async function adoptCompose({ registry, engine, clock }: ResourceStore, path: string): Promise<Outcome> {
  const directory = realPath(path);
  const listing = await engine.objects.list();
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
  return { adopted };
}

function adoptAsAsked(paths: StatePaths, store: ResourceStore, request: RequestOf<"adopt">): Promise<Outcome> {
  if (request.compose !== undefined) return adoptCompose(store, request.compose);
  if (request.legacy !== undefined) return adoptLegacy(store, request.legacy, request.yes);
  if (request.transfers.length > 0) return transfer(store, request.transfers);
  if (request.python && request.fromRegistry === undefined) return adoptPython(paths, store, request.caller.host);
  return adoptRegistry(paths, store, request);
}

async function listUnadopted({ engine, registry }: ResourceStore): Promise<Listing> {
  return withoutAdopted(await engine.objects.list(), registry);
}

async function adoptLegacy(store: ResourceStore, name: string, applied: boolean): Promise<Outcome> {
  const listing = await listUnadopted(store);
  const { adoptable, refused, skippedImmutable } = planLegacy(
    familyNamed(name),
    listing,
    store.registry.id,
    store.clock.now(),
  );
  const legacy = { family: name, applied, skippedImmutable, wouldAdopt: [] };
  if (applied) {
    const taken = await takeVolumes(store, adoptable);
    const failed = failuresOf(taken, "adopt.legacy_relabel_failed");
    return { adopted: taken.volumes, refused: [...refused, ...failed.refused], failure: failed.failure, legacy };
  }

  const wouldAdopt: string[] = [];
  const obstructed: Refusal[] = [];
  for (const { volume } of adoptable) {
    const obstacle = await obstacleTo(store, volume);
    if (obstacle) obstructed.push({ name: volume.id, reason: obstacle.message });
    else wouldAdopt.push(volume.id);
  }
  const failure = {
    code: "adopt.confirmation_required",
    message: `Nothing was changed; ${plural(wouldAdopt.length, "volume")} of ${name} would be adopted.`,
    next: `To adopt them, run \`bosn adopt --legacy ${name} --yes\`.`,
  } as const;
  return { refused: [...refused, ...obstructed], failure, legacy: { ...legacy, wouldAdopt } };
}

async function transfer(store: ResourceStore, selectors: readonly string[]): Promise<Outcome> {
  const listing = await store.engine.objects.list();
  const { volumes: unadopted } = withoutAdopted(listing, store.registry);
  const wanted = [...new Set(selectors)].map((one) => volumeToTransfer(one, listing.volumes, store.registry.id));
  const repeated = wanted.find(({ volume }) => !unadopted.includes(volume));
  if (repeated) throw alreadyOwn(repeated.volume.id);
  for (const { volume } of wanted) {
    const obstacle = await obstacleTo(store, volume);
    if (obstacle) throw BosnError.from(obstacle);
  }
  const taken = await takeVolumes(store, wanted);
  return { transferred: taken.volumes, ...failuresOf(taken) };
}

async function adoptPython(paths: StatePaths, store: ResourceStore, host: Host): Promise<Outcome> {
  const { registry, engine } = store;
  const identities = { ours: registry.id, python: pythonRegistryId(host, paths) };
  const { volumes } = await listUnadopted(store);
  const wanted = warmPythonVolumes(volumes, identities).sort((a, b) => a.id.localeCompare(b.id))
    .map(({ id }) => volumeToTransfer(`volume:${id}`, volumes, registry.id));
  const isIdleSandbox = async (container: Container): Promise<boolean> =>
    isPythons(container, identities) && !await engine.objects.hasOthersExec(container.id);
  const taken = await takeVolumes(store, wanted, isIdleSandbox);
  return { transferred: taken.volumes, ...failuresOf(taken) };
}

/** Takes another registry's id, and with it every object that is labelled with that id. */
async function adoptRegistry(
  paths: StatePaths,
  store: ResourceStore,
  { fromRegistry, yes }: RequestOf<"adopt">,
): Promise<Outcome> {
  const { registry, clock } = store;
  const records = readRecords(registry);
  const listing = await listUnadopted(store);
  const found = objectsByRegistry(listing);
  const id = chooseRegistry(fromRegistry, [...found.keys()].filter((one) => v.is(v.pipe(v.string(), v.uuid()), one)));
  if (id === undefined) return {};

  // Nothing is awaited from here on, so no command sees a part of the change.
  if (id !== registry.id) {
    if (!mayChangeId(registry) || found.has(registry.id)) {
      throw new BosnError(
        "adopt.failed",
        `This registry has resources or leases under its own id, ${registry.id}, so it cannot become ${id}.`,
        "Take volumes with `bosn adopt --transfer volume:NAME`, or Python bosn's with `bosn adopt --python`.",
      );
    }
    const running = listing.containers.filter((one) => isRunning(one) && isOwnedBy(id, one)).map(nameOf);
    if (running.length > 0 && fromRegistry === undefined && !yes) {
      const failure = {
        code: "adopt.confirmation_required",
        message: `The registry ${id} may still be in use, since it is running ${running.join(", ")}.`,
        next: "If its state directory is lost, run `bosn adopt --yes`.",
      } as const;
      return { failure };
    }
    registry.setId(paths, id);
  }
  const { unregistered } = compare({ ...records, registryId: id }, listing);
  registry.transaction(() => {
    reconcile(registry, { unregistered }, clock.now());
    refreshWorkspaces(registry);
    recordAdoption(registry, unregistered.map(({ resource }) => resource.key), id, clock.now());
  });
  return { adopted: [...new Set(unregistered.map(({ resource }) => resource.name))].sort() };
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
