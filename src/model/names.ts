// Volume names are Python bosn's, so that its users keep their caches.
import { sha256 } from "../base/hash.ts";
import { randomHex } from "../base/text.ts";
import type { Resource } from "./resource.ts";

/** Where a sandbox has its door. It is a directory, since the socket in it is new after each restart of the daemon. */
export const DOOR_DESTINATION = "/bosn/.door";

export function volumeName(
  stack: { readonly name: string; readonly family?: string },
  volume: Pick<Resource, "name" | "scope">,
  workspace: string,
  generation: string = "",
): string {
  if (volume.scope === "machine") return `bosn-m-${stack.family ?? stack.name}-${volume.name}`;
  const owner = `${stack.name}-${sha256(workspace).slice(0, 10)}`;
  if (volume.scope === "stack") return `bosn-s-${owner}-${volume.name}`;
  return `bosn-g-${owner}-${generation.slice("sha256:".length).slice(0, 12)}-${volume.name}`;
}

/** Whether it is the name that some repository has for a stack's machine volume with no `family`. */
export function isRepositoryVolume(name: string, stack: string, volume: string): boolean {
  return new RegExp(`^bosn-m-${RegExp.escape(stack)}(-[0-9a-f]{10})?-${RegExp.escape(volume)}(-[0-9a-f]{8})?$`).test(
    name,
  );
}

/** `shape` is whatever cannot change in a container, so an outdated sandbox can drain beside its successor. */
export function sandboxName(stack: string, scopeKey: string, shape: unknown): string {
  return `${sandboxPrefix(stack, scopeKey)}${sha256(JSON.stringify(shape)).slice(0, 8)}`;
}

export function sandboxPrefix(stack: string, scopeKey: string): string {
  return `bosn-${stack}-${scopeKey.slice("sb-".length)}-`;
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

/** As a pin, one for each workspace that keeps the subject. */
export function keepMarkerName(subject: string, workspace: string): string {
  const label = subject.split(":")[1]?.replace(/[^\w.-]/g, "").slice(0, 40);
  return `bosn-k-${sha256(`${workspace}\0${subject}`).slice(0, 10)}-${label}.keep`;
}

export function isMarkerName(volume: string): boolean {
  return /^bosn-[pk]-[0-9a-f]{10}-/.test(volume);
}

/** The name that an object of ours has when someone else holds its usual one. */
export function secondName(usual: string, registryId: string): string {
  return `${usual}-${registryId.slice(0, 8)}`;
}

export function forkVolumeName(stack: string, scopeKey: string, volume: string): string {
  return `bosn-f-${stack}-${scopeKey.slice("sb-".length)}-${volume}`;
}

/** Compose starts the names that it makes up with the project's. A name in a file may start so by chance. */
export function isMadeUp(name: string, project: string): boolean {
  return name.startsWith(`${project}_`) || name.startsWith(`${project}-`);
}

/** Stands for a workspace in the labels of a container, which `docker commit` copies into an image. */
export function opaqueWorkspaceId(workspace: string): string {
  return `#${sha256(workspace).slice(0, 16)}`;
}

export function isBuilderState(volume: string): boolean {
  return /^buildx_buildkit_.+_state$/.test(volume);
}

export const SCRATCH_PREFIX = "bosn.scratch-";

export function scratchName(): string {
  return `${SCRATCH_PREFIX}${randomHex(6)}`;
}

/** Each is new, so a pack can be made afresh while sandboxes still run on the last. */
export function committedTag(purpose: "pack" | "snapshot"): string {
  return `bosn-${purpose}:${randomHex(8)}`;
}

/** A pack's name is a second tag on a snapshot, which keeps it in the engine and lets it move. */
export function namedPackTag(registryId: string, name: string): string {
  return `bosn-named-${registryId.slice(0, 8)}:${name}`;
}

export function packNames(registryId: string, tags: readonly string[]): string[] {
  const prefix = namedPackTag(registryId, "");
  return tags.filter((tag) => tag.startsWith(prefix)).map((tag) => tag.slice(prefix.length));
}

/** A name that is an id is cut to the twelve digits that Docker shows. */
export function shortName(name: string): string {
  return name.replace(/^(?:sha256:)?([0-9a-f]{12})[0-9a-f]{52}$/, "$1");
}

/** What people call a resource: the name in their manifest, or else the name that Docker shows. */
export function titleOf(
  { kind, purpose, name, stack }: { kind: string; purpose: string; name: string; stack: string },
): string {
  const ofStack = stack === "default" || stack === "" || stack.startsWith("(") ? "" : ` of ${stack}`;
  if (kind === "build-cache") return name.replace(/^build cache .*/s, "build cache");
  if (purpose === "sandbox" || purpose === "pack" || purpose === "snapshot") return purpose + ofStack;
  if (purpose === "built") return `image${ofStack}`;
  if (purpose === "scratch") return "helper container";
  if (isMarkerName(name)) return "marker";
  if (/^(sha256:)?[0-9a-f]{64}$/.test(name)) return `${kind === "image" ? "untagged" : "anonymous"} ${kind}`;
  const own = purpose === "volume" ? /^bosn-(?:m|[sgf]-.*?(?:-[0-9a-f]{10,12})+)-(.+)/.exec(name)?.[1] : undefined;
  return `${kind} ${own ?? name}`;
}
