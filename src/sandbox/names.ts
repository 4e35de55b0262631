// Volume names are Python bosn's, so that its users keep their caches.
import { sha256 } from "../base/hash.ts";
import type { Stack, Volume } from "../config/stack.ts";

export function volumeName(stack: Stack, volume: Volume, workspace: string, generation: string): string {
  if (volume.scope === "machine") return `bosn-m-${stack.family ?? stack.name}-${volume.name}`;
  const owner = `${stack.name}-${sha256(workspace).slice(0, 10)}`;
  if (volume.scope === "stack") return `bosn-s-${owner}-${volume.name}`;
  return `bosn-g-${owner}-${generation.slice("sha256:".length).slice(0, 12)}-${volume.name}`;
}

/** `shape` is whatever cannot change in a container, so an outdated sandbox can drain beside its successor. */
export function sandboxName(stack: string, scopeKey: string, shape: unknown): string {
  return `bosn-${stack}-${scopeKey.slice("sb-".length)}-${sha256(JSON.stringify(shape)).slice(0, 8)}`;
}

/**
 * Labels cannot change, so a pin is an empty volume of its own, one for each stack that asks. The closing word keeps
 * the pinned volume's name apart from a suffix that the pin may get.
 */
export function pinName(volume: string, workspace: string, stack: string): string {
  return `bosn-p-${sha256(`${workspace}\0${stack}`).slice(0, 10)}-${volume}.pin`;
}

export function pinnedVolume(pin: string): string | undefined {
  return /^bosn-p-[0-9a-f]{10}-(.+)\.pin(-[0-9a-f]{8})?$/.exec(pin)?.[1];
}
