// The one place that reads a resource out of an object's labels, whichever release wrote them.
import { type BosnLabels, type Labelled, retentionInLabels } from "./labels.ts";
import { pinnedVolume, SCRATCH_PREFIX } from "./names.ts";
import { type NewResource, newResource, type ObjectKind, type Purpose, resourceKey } from "./resource.ts";

const CLIENT_PURPOSES = { container: "service", volume: "data", image: "image", network: "network" } as const;

export function decodeResource(object: Labelled & { readonly id: string }, metadata: BosnLabels): NewResource {
  const { kind, id, names: [shown = id] } = object;
  const { generation, scope, sandbox = null } = metadata;
  const retention = retentionInLabels(metadata);
  if (retention) {
    const key = resourceKey(kind, id);
    return newResource(CLIENT_PURPOSES[kind], shown, generation, { key, origin: "door", retention, proof: "nonce" });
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
  if (kind === "volume" && /^[0-9a-f]{64}$/.test(name) && generation.startsWith("sha256:")) return "anonymous";
  if (kind === "volume" && /^bosn-k-[0-9a-f]{10}-.*\.keep$/.test(name)) return "keep";
  if (kind === "volume") return pinnedVolume(name) ? "pin" : "volume";
  if (kind === "container") return name.startsWith(SCRATCH_PREFIX) ? "scratch" : "sandbox";
  return (["pack", "snapshot"] as const).find((purpose) => name.startsWith(`bosn-${purpose}:`)) ?? "built";
}
