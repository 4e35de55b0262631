// What `doctor` says about objects that `adopt` could take.
import { type Journal, journalsIn } from "../../adopt/journal.ts";
import { FAMILIES, planLegacy } from "../../adopt/legacy.ts";
import { pythonRegistryId, warmPythonVolumes } from "../../adopt/python.ts";
import { objectsByRegistry } from "../../adopt/registries.ts";
import { BosnError } from "../../base/errors.ts";
import { plural, shellWord } from "../../base/text.ts";
import type { EngineObject, Listing } from "../../engine/objects.ts";
import { bosnLabelsOf, ownLabels } from "../../model/labels.ts";
import { mayChangeId } from "../../registry/adoption.ts";
import { keptId, type Registry } from "../../registry/registry.ts";
import type { Call } from "../call.ts";
import { bosnCommand, type Finding, finding } from "./finding.ts";

export function adoptionFindings(call: Call, listing: Listing, registry: Registry | undefined): Finding[] {
  const ours = registry?.id ?? keptId(call.paths);
  const unfinished = journalsIn(listing).filter((journal) => journal.registry === ours);
  const volumes = listing.volumes.filter(({ id }) => !unfinished.some(({ volume }) => volume === id));
  const settled = { ...listing, volumes };
  const python = pythonsPart(call, settled, ours);
  const registries = objectsByRegistry(settled);
  const empty = (!registry || mayChangeId(registry)) && !registries.has(ours ?? "");

  const others = [...registries].flatMap(([id, objects]) => {
    // Python bosn's registry is reported only after its warm volumes have been adopted.
    const covered = objects.some((object) => python.objects.has(object));
    return id === ours || covered ? [] : [otherRegistry(call, id, objects, empty)];
  });
  const legacy = FAMILIES.flatMap((family) => {
    const { length } = planLegacy(family, settled, ours ?? "", 0).specs;
    const detail = `${family.name} left ${plural(length, "volume")} that nothing counts or collects.`;
    const adopt = bosnCommand(call, "adopt", "--legacy", family.name, "--yes");
    return length > 0 ? [finding("legacy", "warn", detail, adopt)] : [];
  });
  return [...unfinished.map((journal) => unfinishedRelabel(call, journal)), ...python.findings, ...others, ...legacy];
}

function unfinishedRelabel(call: Call, { volume, staging, from }: Journal): Finding {
  const family = FAMILIES.find(({ prefix }) => from[`${prefix}managed`] === "true");
  const form = family && !bosnLabelsOf(from) ? ["--legacy", family.name, "--yes"] : ["--transfer", `volume:${volume}`];
  const detail = `Relabelling ${volume} has not finished. ${staging} may hold its only whole copy.`;
  return finding("relabel", "warn", detail, bosnCommand(call, "adopt", ...form));
}

function pythonsPart(
  call: Call,
  listing: Listing,
  ours: string | undefined,
): { findings: Finding[]; objects: Set<EngineObject> } {
  let python: string | undefined;
  try {
    python = pythonRegistryId(call.host, call.paths);
  } catch (error) {
    if (!(error instanceof BosnError)) throw error;
    // `--python` would fail too, so its volumes are offered like any other registry's.
    return { findings: [], objects: new Set() };
  }
  const warm = warmPythonVolumes(listing.volumes, { ours, python });
  const detail = `Python bosn has ${plural(warm.length, "warm volume")} that commands here do not use yet.`;
  const findings = warm.length > 0 ? [finding("python", "warn", detail, bosnCommand(call, "adopt", "--python"))] : [];
  return { findings, objects: new Set(warm) };
}

function otherRegistry(call: Call, id: string, objects: readonly EngineObject[], empty: boolean): Finding {
  const namesOf = (kind: EngineObject["kind"]): string[] =>
    objects.filter((object) => object.kind === kind).map((object) => ownLabels(object)?.name ?? object.id);
  const has = objects.length > 0 ? plural(objects.length, "object") : "an unfinished relabel";
  const fix = (advice: string, command: string): Finding =>
    finding("registries", "warn", `The registry ${id} has ${has} here. If it is no longer in use, ${advice}.`, command);
  if (empty) return fix("take its place", bosnCommand(call, "adopt", "--from-registry", id));
  if (objects.length === 0) {
    const elsewhere = ["bosn", "--state-dir", `${call.paths.root}-${id.slice(0, 8)}`, "adopt", "--from-registry", id];
    return fix("finish that from a new state directory", elsewhere.map(shellWord).join(" "));
  }

  // Its containers go first, since they reference its volumes and images.
  const [containers, volumes, images] = [namesOf("container"), namesOf("volume"), namesOf("image")];
  const steps = [
    containers.length > 0 && `docker rm -f ${containers.map(shellWord).join(" ")}`,
    volumes.length > 0 && bosnCommand(call, "adopt", ...volumes.flatMap((name) => ["--transfer", `volume:${name}`])),
    images.length > 0 && `docker rmi ${images.map(shellWord).join(" ")}`,
  ];
  return fix("take any volumes and remove the rest", steps.filter(Boolean).join(" && "));
}
