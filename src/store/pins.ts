// A pin is a row and a marker volume, one for each stack that asks. It is in force for as long as it has a use.
import type { Stack, Volume } from "../config/manifest/stack.ts";
import { isRepositoryVolume, pinnedVolume, secondName, volumeName } from "../model/names.ts";
import { stackOf } from "../model/owner.ts";
import type { Resource } from "../model/resource.ts";
import type { Registry } from "./registry/registry.ts";
import type { Use } from "./registry/uses.ts";

const VOLUME_KEY = "volume:";
const ANY_GENERATION = `sha256:${"?".repeat(12)}`;

type NamedUse = Pick<Use, "resource" | "workspace" | "stack" | "requestId">;

/** The name of the volume or pin that is used. Undefined for anything else. */
export function usedVolume({ resource }: NamedUse): string | undefined {
  return resource.startsWith(VOLUME_KEY) ? resource.slice(VOLUME_KEY.length) : undefined;
}

/**
 * The engine name of a pinned volume, less any suffix. Adding `pinned = true` to a volume with no `scope` also turns
 * it from `spec` to `stack`, and then it goes on under its old name so that the data is not left behind.
 */
export function pinnedName(stack: Stack, volume: Volume, workspace: string, uses: readonly NamedUse[]): string {
  const usual = volumeName(stack, volume, workspace, "");
  const names = uses.filter((use) => use.workspace === workspace && stackOf(use.stack) === stack.name)
    .toSorted((a, b) => b.requestId - a.requestId).flatMap((use) => usedVolume(use) ?? []);
  const spec = RegExp.escape(volumeName(stack, { ...volume, scope: "spec" }, workspace, ANY_GENERATION));
  const forms = [RegExp.escape(usual), ...volume.scope === "stack" ? [spec.replaceAll("\\?", "[0-9a-f]")] : []];
  const pattern = new RegExp(`^(${forms.join("|")})(-[0-9a-f]{8})?$`);
  const candidates = [...names.flatMap((name) => pinnedVolume(name) ?? []), ...names];
  return candidates.map((name) => pattern.exec(name)?.[1]).find((name) => name !== undefined) ?? usual;
}

/** What a stack says of one of its workspace's volumes: `pinned`, or undefined if it lacks the key or the volume. */
export function pinSetting(
  stack: Stack,
  name: string,
  { workspace, registryId, uses }: { workspace: string; registryId: string; uses: readonly NamedUse[] },
): boolean | undefined {
  return stack.volumes.find((volume) => {
    if (volume.pinned === undefined) return false;
    if (volume.scope === "machine" && stack.family === undefined) {
      return isRepositoryVolume(name, stack.name, volume.name);
    }
    // Without `scope`, a volume that is no longer pinned is a `spec` one again.
    const usual = pinnedName(stack, volume.scope === "spec" ? { ...volume, scope: "stack" } : volume, workspace, uses);
    return name === usual || name === secondName(usual, registryId);
  })?.pinned;
}

/** Applies what a manifest says to a pin. Only a request after the one that asked for the pin can end it. */
export function applyPinSetting(
  registry: Registry,
  pin: Resource,
  setting: boolean | undefined,
  { workspace, requestId, now }: { workspace: string; requestId?: number; now: number },
): void {
  if (setting === false) return registry.uses.end(pin.key, workspace, requestId);
  registry.resources.setUnlistedAt(pin.key, setting ? null : pin.unlistedAt ?? now);
}

/** Brings a stack's pins in line with the manifest that a request has just read. */
export function reviewPins(registry: Registry, stack: Stack, workspace: string, requestId: number, now: number): void {
  const uses = registry.uses.of(workspace);
  for (const use of uses.filter((one) => stackOf(one.stack) === stack.name && one.requestId <= requestId)) {
    const marker = usedVolume(use);
    const volume = marker === undefined ? undefined : pinnedVolume(marker);
    const pin = volume === undefined ? undefined : registry.resources.get(use.resource);
    if (!pin || volume === undefined) continue;
    const setting = pinSetting(stack, volume, { workspace, registryId: registry.id, uses });
    applyPinSetting(registry, pin, setting, { workspace, requestId, now });
  }
}
