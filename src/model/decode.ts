// The one place that reads a resource out of an object's labels, whichever release wrote them.
import type { Evidence } from "./evidence.ts";
import { type BosnLabels, DOOR_SCOPES, isFromDoor, type Labelled } from "./labels.ts";
import { isBuilderState, pinnedVolume, SCRATCH_PREFIX } from "./names.ts";
import { roleNamed } from "./owner.ts";
import { type NewResource, newResource, type ObjectKind, type Purpose, resourceKey, UNLABELLED } from "./resource.ts";

export const RANDOM_NAME = /^[0-9a-f]{64}$/;
const CLIENT_PURPOSES = { container: "service", volume: "data", image: "image", network: "network" } as const;

/** The purpose that an object has if a Docker client made it. */
export function clientPurposeOf({ kind, id }: Labelled & { readonly id: string }): Purpose {
  if (kind === "volume" && isBuilderState(id)) return "builder-state";
  return kind === "volume" && RANDOM_NAME.test(id) ? "unnamed-data" : CLIENT_PURPOSES[kind];
}

export function decodeResource(object: Labelled & { readonly id: string }, metadata: BosnLabels): NewResource {
  const { kind, id, names: [shown = id] } = object;
  const { generation, scope, sandbox = null } = metadata;
  if (isFromDoor(metadata)) {
    const purpose = clientPurposeOf(object);
    const evidence = evidenceInLabels(object, metadata);
    return newResource(purpose, shown, generation, {
      key: resourceKey(kind, id),
      origin: "door",
      proof: "nonce",
      evidence,
    });
  }
  const name = kind === "volume" ? id : metadata.name ?? id;
  const purpose = purposeByName(kind, name, generation);
  return newResource(purpose, name, generation, {
    proof: purpose === "anonymous" ? "id" : "name",
    scope: scope === "machine" || scope === "spec" ? scope : "stack",
    sandbox,
  });
}

/** Whether the labels of one of the door's objects call it disposable. */
export function evidenceInLabels({ labels }: Labelled, { scope, stack }: BosnLabels): Evidence {
  if (scope === DOOR_SCOPES.disposable) return { disposable: true };
  if (scope !== DOOR_SCOPES.formerCache) return {};
  // Formats 1 and 2 gave a `wrap --done` even the containers that only replaced earlier ones.
  const isNewInWrap = roleNamed(stack).kind === "wrap" && !("com.docker.compose.replace" in labels);
  return isNewInWrap ? { disposable: true } : { labelledCache: true };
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
  { disposable }: Evidence,
): NewResource[] {
  return volumes.filter((name) => RANDOM_NAME.test(name) && !others.includes(name))
    .map((name) =>
      newResource("unnamed-data", name, UNLABELLED, { origin: "door", evidence: { disposable }, proof: "id" })
    );
}
