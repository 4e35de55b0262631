// The names that `scan` prints and `clean` takes.
import { BosnError } from "../../base/errors.ts";
import { nearest } from "../../base/nearest.ts";
import { isShownAs } from "../../base/text.ts";
import { type EngineObject, nameOf } from "../../engine/objects.ts";
import { anonymousLabel } from "../../model/labels.ts";
import { shortName } from "../../model/names.ts";
import type { Group, GroupKind, Member } from "./groups.ts";

export const BUILD_CACHE = "build-cache";
export const SHARED_LAYERS = "shared-layers";
const MACHINE = "machine-caches";

/** The groups that collect loose objects. Each goes by the name of its kind. */
const COLLECTIONS: readonly GroupKind[] = ["anonymous-volumes", "dangling-images", "images-in-use", "networks"];

/** The name to show for an object. */
export function labelOf({ object, users: [user] }: Pick<Member, "object" | "users">): string {
  const asVolume = object.kind === "volume" && user && anonymousLabel(object.id, { ...user, name: nameOf(user) });
  return asVolume || shortName(nameOf(object));
}

/** The word that means this group and no other. */
export function handleOf({ kind, name }: Pick<Group, "kind" | "name">): string {
  if (COLLECTIONS.includes(kind)) return kind;
  if (kind === "workspace" && name === "(machine)") return MACHINE;
  return `${kind}:${name}`;
}

/** An id may be cut short, as Docker shows it. */
function answersTo({ kind, id, names }: EngineObject, typed: string): boolean {
  return names.some((name) => isShownAs(name, typed)) || (kind === "image" && names.includes(`${typed}:latest`)) ||
    (typed.length >= 12 && /^(sha256:)?[0-9a-f]{64}$/.test(id) &&
      id.replace("sha256:", "").startsWith(typed.replace("sha256:", "")));
}

/** An image goes with all of its tags, so each must be named, unless its id is. */
export function tagsNotNamed(image: EngineObject, typed: readonly string[]): string[] {
  const isNamedBy = (names: readonly string[]): boolean =>
    typed.some((one) => answersTo({ ...image, names }, one.replace(/^image:(?=.*:|[0-9a-f]{12})/, "")));
  return image.kind !== "image" || image.names.length < 2 || isNamedBy([])
    ? []
    : image.names.filter((tag) => !isNamedBy([tag]));
}

export interface Named {
  readonly members: readonly Member[];
  /** The groups that are meant whole. */
  readonly groups: readonly Group[];
}

/** Finds what a name or an absolute path means. `KIND:NAME` tells apart what shares a name. Throws if in doubt. */
export function findNamed(groups: readonly Group[], typed: string): Named {
  const whole = (chosen: readonly Group[]): Named => ({
    groups: chosen,
    members: chosen.flatMap((one) => one.members),
  });
  const [, kind, name = typed] = /^(project|workspace|builder|container|volume|network|image):(.+)$/.exec(typed) ?? [];
  const byName = groups.filter((group) =>
    ["project", "container", "builder", "workspace"].includes(group.kind) && (kind ?? group.kind) === group.kind &&
      (kind !== undefined || group.kind !== "workspace") && isShownAs(group.name, name) ||
    (kind === undefined && !handleOf(group).includes(":") && [handleOf(group), group.name].includes(name))
  );
  const byPath = groups.filter((group) =>
    kind === undefined && group.directory !== undefined && group.directoryState !== "likely" &&
    isShownAs(group.directory, name) && !byName.includes(group)
  );
  const single = groups.flatMap(({ members }) => members)
    .filter((member) => answersTo(member.object, name) || isShownAs(labelOf(member), name))
    .filter((member) => (kind ?? member.object.kind) === member.object.kind)
    .filter((member) => ![...byName, ...byPath].some(({ members }) => members.includes(member)));
  const choices = [
    ...[...byName, ...byPath].map(handleOf),
    ...single.map(({ object }) => `${object.kind}:${shortName(nameOf(object))}`),
  ];
  // One directory's project and its sandboxes are one thing to their user.
  const isOneDirectory = byPath.length === choices.length && new Set(byPath.map((one) => one.directory)).size === 1 &&
    byPath.filter((group) => group.kind === "project").length <= 1;
  if (isOneDirectory) return whole(byPath);
  if (choices.length === 1) return single.length > 0 ? { members: single, groups: [] } : whole(byName);
  if (choices.length > 1) {
    throw new BosnError("clean.failed", `Several things are named ${name}.`, `Write ${choices.join(" or ")}.`);
  }
  const close = nearest(name, groups.flatMap((group) => [group.name, ...group.members.map(labelOf)]));
  throw new BosnError(
    "object.unknown",
    `The engine has no project or object named ${typed}.`,
    close ? `Did you mean "${close}"?` : "`bosn scan --all` lists them.",
  );
}
