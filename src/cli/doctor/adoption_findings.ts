// What `doctor` says about objects that `adopt` could take.

import { FAMILIES, planLegacy } from "../../store/adopt/legacy.ts";
import { pythonRegistryId, warmPythonVolumes } from "../../store/adopt/python.ts";
import { objectsByRegistry, withoutAdopted } from "../../store/adopt/registries.ts";
import { BosnError } from "../../base/errors.ts";
import { plural, shellWord } from "../../base/text.ts";
import type { EngineObject, Listing, Volume } from "../../engine/objects.ts";
import { ownLabels } from "../../model/labels.ts";
import { mayChangeId } from "../../store/registry/adoption.ts";
import { keptId, type Registry } from "../../store/registry/registry.ts";
import type { Call } from "../call.ts";
import { bosnCommand, type Finding, finding } from "./finding.ts";

export function adoptionFindings(call: Call, listing: Listing, registry: Registry | undefined): Finding[] {
  const ours = registry?.id ?? keptId(call.paths);
  const settled = withoutAdopted(listing, registry);
  const python = pythonsPart(call, settled, ours);
  const registries = objectsByRegistry(settled);
  const empty = (!registry || mayChangeId(registry)) && (ours === undefined || !registries.has(ours));

  const others = [...registries].flatMap(([id, objects]) => {
    // Python bosn's registry is reported only after its warm volumes have been adopted.
    const covered = objects.some((object) => python.objects.has(object));
    return id === ours || covered ? [] : [otherRegistry(call, id, objects, empty)];
  });
  const legacy = FAMILIES.flatMap((family) => {
    const { length } = planLegacy(family, settled, ours ?? "", 0).adoptable;
    const detail = `${family.name} left ${plural(length, "volume")} that nothing counts or collects.`;
    const adopt = bosnCommand(call, "adopt", "--legacy", family.name, "--yes");
    return length > 0 ? [finding("legacy", "warn", detail, adopt)] : [];
  });
  return [...listing.volumes.flatMap(stagingFinding), ...python.findings, ...others, ...legacy];
}

/** Formats 1 and 2 adopted a volume by way of a staging volume, which a crash could leave as the only whole copy. */
function stagingFinding({ id, labels }: Volume): Finding[] {
  if (labels["com.zackees.bosn.relabel.staging"] !== id) return [];
  const detail =
    `An earlier release left the copy of a volume in the directory \`data\` of ${id}. bosn never removes it.`;
  return [finding("relabel", "warn", detail, `docker volume inspect ${shellWord(id)}`)];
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
  const has = plural(objects.length, "object");
  const fix = (advice: string, command: string): Finding =>
    finding("registries", "warn", `The registry ${id} has ${has} here. If it is no longer in use, ${advice}.`, command);
  if (empty) return fix("take its place", bosnCommand(call, "adopt", "--from-registry", id));

  // Its containers go first, since they reference its volumes and images.
  const containers = namesOf("container");
  const volumes = namesOf("volume");
  const images = namesOf("image");
  const steps = [
    containers.length > 0 && `docker rm -f ${containers.map(shellWord).join(" ")}`,
    volumes.length > 0 && bosnCommand(call, "adopt", ...volumes.flatMap((name) => ["--transfer", `volume:${name}`])),
    images.length > 0 && `docker rmi ${images.map(shellWord).join(" ")}`,
  ];
  return fix("take any volumes and remove the rest", steps.filter(Boolean).join(" && "));
}
