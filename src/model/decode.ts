// The one place that reads a resource out of an object's labels, whichever release wrote them.
import { type BosnLabels, type Labelled, retentionInLabels } from "./labels.ts";
import { isBuilderState, pinnedVolume, SCRATCH_PREFIX } from "./names.ts";
import {
  type NewResource,
  newResource,
  type ObjectKind,
  type Purpose,
  resourceKey,
  type Retention,
  UNLABELLED,
} from "./resource.ts";

export const RANDOM_NAME = /^[0-9a-f]{64}$/;
const CLIENT_PURPOSES = { container: "service", volume: "data", image: "image", network: "network" } as const;

export function decodeResource(object: Labelled & { readonly id: string }, metadata: BosnLabels): NewResource {
  const { kind, id, names: [shown = id] } = object;
  const { generation, scope, sandbox = null } = metadata;
  const retention = retentionInLabels(metadata);
  if (retention) {
    const key = resourceKey(kind, id);
    const traits = { key, origin: "door", proof: "nonce" } as const;
    return kind === "volume" && isBuilderState(id)
      ? newResource("builder-state", id, generation, traits)
      : newResource(CLIENT_PURPOSES[kind], shown, generation, { ...traits, retention });
  }
  const name = kind === "volume" ? id : metadata.name ?? id;
  const purpose = purposeByName(kind, name, generation);
  return newResource(purpose, name, generation, {
    proof: purpose === "anonymous" ? "id" : "name",
    scope: scope === "machine" || scope === "spec" ? scope : "stack",
    sandbox,
  });
}

export function purposeByName(kind: ObjectKind, name: string, generation: string): Purpose {
  if (kind === "network") return "network";
  // An imported volume may have such a name too, but has no digest.
  if (kind === "volume" && RANDOM_NAME.test(name) && generation.startsWith("sha256:")) return "anonymous";
  if (kind === "volume" && /^bosn-k-[0-9a-f]{10}-.*\.keep$/.test(name)) return "keep";
  if (kind === "volume") return pinnedVolume(name) ? "pin" : "volume";
  if (kind === "container") return name.startsWith(SCRATCH_PREFIX) ? "scratch" : "sandbox";
  return (["pack", "snapshot"] as const).find((purpose) => name.startsWith(`bosn-${purpose}:`)) ?? "built";
}

/** The volumes that the engine made for a client's container: all with a random name but those in `others`. */
export function unnamedVolumesOf(
  { volumes }: { readonly volumes: readonly string[] },
  others: readonly string[],
  retention: Retention,
): NewResource[] {
  return volumes.filter((name) => RANDOM_NAME.test(name) && !others.includes(name))
    .map((name) => newResource("unnamed-data", name, UNLABELLED, { origin: "door", retention, proof: "id" }));
}
