// What `clean` takes. It is the user's own decision about things that may not be ours, so it is the narrowest reading
// of what they asked: nothing that runs, and nothing that a container which stays refers to.
import { HOUR } from "../../base/clock.ts";
import { BosnError } from "../../base/errors.ts";
import { nearest } from "../../base/nearest.ts";
import { isBosnsOwn } from "../../model/labels.ts";
import { reach } from "../buildcache/graph.ts";
import type { CacheRecord } from "../../engine/buildkit/cache_records.ts";
import { type EngineObject, isRunning, nameOf } from "../../engine/objects.ts";
import { RANDOM_NAME } from "../../model/decode.ts";
import { isMadeUp, isMarkerName } from "../../model/names.ts";
import type { Group, Member } from "./groups.ts";

export const BUILD_CACHE = "build-cache";

export interface CleanRequest {
  readonly orphans: boolean;
  readonly names: readonly string[];
  /** From `--older-than`: unused images, stopped containers and build cache go if their last use was before this. */
  readonly idleSince?: number;
}

export interface Removal {
  readonly member: Member;
  /** The project's name, or why else it goes. */
  readonly reason: string;
  /** The directory of the object's Compose project. */
  readonly directory?: string;
}

export interface CleanPlan {
  /** Containers, then what can be made again, and volumes last, once the rest has made room for their archives. */
  readonly removals: readonly Removal[];
  readonly skipped: readonly { readonly name: string; readonly reason: string }[];
}

const KIND_ORDER = ["container", "network", "image", "volume"];

/** An id may be cut short, as Docker shows it. */
function answersTo({ kind, id, names }: EngineObject, typed: string): boolean {
  return names.includes(typed) || (kind === "image" && names.includes(`${typed}:latest`)) ||
    (typed.length >= 12 && /^(sha256:)?[0-9a-f]{64}$/.test(id) &&
      id.replace("sha256:", "").startsWith(typed.replace("sha256:", "")));
}

/** `KIND:NAME` tells apart what shares a name. */
function named(groups: readonly Group[], typed: string): { members: readonly Member[]; group?: Group } {
  const [, kind, name = typed] = /^(project|container|volume|network|image):(.+)$/.exec(typed) ?? [];
  const whole = groups.filter((group) =>
    group.name === name && ["project", "container", "builder"].includes(group.kind)
  )
    .filter((group) => (kind ?? group.kind) === group.kind);
  const single = groups.flatMap(({ members }) => members)
    .filter((member) => answersTo(member.object, name) && (kind ?? member.object.kind) === member.object.kind)
    .filter((member) => !whole.some(({ members }) => members.includes(member)));
  const kinds = [...whole.map((group) => group.kind), ...single.map(({ object }) => object.kind)];
  if (kinds.length === 1) return { members: whole[0]?.members ?? single, group: whole[0] };
  if (kinds.length > 1) {
    const choices = kinds.map((one) => `${one}:${name}`).join(" or ");
    throw new BosnError("clean.failed", `Several things are named ${name}.`, `Write ${choices}.`);
  }
  const close = nearest(
    name,
    groups.flatMap((group) => [group.name, ...group.members.map(({ object }) => nameOf(object))]),
  );
  throw new BosnError(
    "object.unknown",
    `The engine has no project or object named ${typed}.`,
    close ? `Did you mean "${close}"?` : "`bosn scan --all` lists them.",
  );
}

/** Whether all checkouts give the volume one name. Its label then names only the checkout that started first. */
function hasFixedName({ object: { kind, id }, row }: Member, project: string): boolean {
  return kind === "volume" && !RANDOM_NAME.test(id) && !isMadeUp(id, project) && !(row && /-[0-9a-f]{8}$/.test(id));
}

/** Decides what `clean` takes, and why the rest stays. `isProtected` says why one of ours must stay. */
export function planClean(
  groups: readonly Group[],
  { orphans, names, idleSince }: CleanRequest,
  isProtected: (member: Member) => string | undefined,
): CleanPlan {
  const wanted = new Map<Member, { reason: string; asked: boolean }>();
  const skipped: { name: string; reason: string }[] = [];
  const want = (members: readonly Member[], reason: string, asked: boolean): void =>
    members.forEach((member) => wanted.set(member, { reason, asked }));
  const all = groups.flatMap(({ members }) => members);

  const isOld = ({ lastUsedAt }: Member): boolean => idleSince === undefined || (lastUsedAt ?? 0) < idleSince;
  const takesLeftovers = names.length === 0 || orphans;
  // Ours and another bosn's have clocks of their own.
  const unowned = all.filter((member) => takesLeftovers && !member.row && !member.isAnothers && isOld(member));
  const mayAge = ({ object, isAnothers }: Member): boolean =>
    !isAnothers && (object.kind === "image" || object.kind === "container") && !isBosnsOwn(object);
  if (idleSince !== undefined && takesLeftovers) {
    want(all.filter((member) => mayAge(member) && isOld(member)), "old", false);
  }
  want(unowned.filter(({ object }) => object.kind === "image" && object.names.length === 0), "dangling", false);
  want(unowned.filter(({ object }) => object.kind === "network"), "unused", false);
  for (const { kind, name, members, running, directoryState, namesake } of orphans ? groups : []) {
    const own = members.filter(({ isAnothers }) => !isAnothers);
    if (kind === "anonymous-volumes") want(own, "anonymous", false);
    if (kind !== "project" || directoryState !== "gone") continue;
    if (running) skipped.push({ name, reason: "its directory is gone, but it runs" });
    else if (namesake) {
      want(own.filter(({ object }) => object.kind === "container"), name, true);
      skipped.push({ name: `the volumes and images of ${name}`, reason: `${namesake} has a project of that name too` });
    } else {
      const { fixed = [], rest = [] } = Object.groupBy(own, (member) => hasFixedName(member, name) ? "fixed" : "rest");
      want(rest, name, true);
      for (
        const { object } of fixed.filter(({ object }) =>
          !names.some((one) => [name, object.id].includes(one.replace(/^\w+:/, "")))
        )
      ) {
        skipped.push({
          name: object.id,
          reason: "every checkout of its project has it by this name; name it to remove it",
        });
      }
    }
  }
  for (const typed of names.filter((name) => name !== BUILD_CACHE)) {
    const { members, group } = named(groups, typed);
    if (group?.running) skipped.push({ name: typed, reason: "it runs" });
    else want(members, group?.name ?? "named", true);
  }

  const children = Map.groupBy(all, ({ object }) => object.kind === "image" ? object.parentId : "");
  const containers = new Map(
    all.filter(({ object }) => object.kind === "container").map((one) => [one.object.id, one]),
  );
  const obstacleTo = (member: Member): string | undefined => {
    const { object, users } = member;
    if (isRunning(object)) return "it runs";
    if (object.kind === "volume" && isMarkerName(object.id)) return "it is a marker of bosn's";
    const user = users.find(({ id }) => !goes(containers.get(id)));
    if (user) return `the container ${nameOf(user)} refers to it`;
    const child = object.kind === "image" ? children.get(object.id)?.find((one) => !goes(one)) : undefined;
    return child ? `the image ${nameOf(child.object)} is built on it` : isProtected(member);
  };
  const verdicts = new Map<Member, string | undefined>();
  const verdictOn = (member: Member): string | undefined => verdicts.getOrInsertComputed(member, obstacleTo);
  const goes = (member?: Member): boolean =>
    member !== undefined && wanted.has(member) && verdictOn(member) === undefined;
  const depth = ({ object }: Member): number =>
    object.kind === "image" ? Math.max(-1, ...children.get(object.id)?.map(depth) ?? []) + 1 : 0;

  for (const [member, { asked }] of wanted) {
    const reason = verdictOn(member);
    if (reason && asked) skipped.push({ name: nameOf(member.object), reason });
  }
  const directories = new Map(groups.flatMap(({ members, directory }) => members.map((member) => [member, directory])));
  const removals = [...wanted].filter(([member]) => goes(member)).map(([member, { reason }]) => ({
    member,
    reason,
    directory: directories.get(member),
  }));
  const rank = ({ member }: Removal): number => KIND_ORDER.indexOf(member.object.kind);
  return { removals: removals.sort((a, b) => rank(a) - rank(b) || depth(a.member) - depth(b.member)), skipped };
}

/** A build's records are made before its image, and seldom this long before. */
const LONGEST_BUILD_MS = HOUR;

/**
 * The build cache that goes: what has been unused since `idleSince`, and what was made for an image that goes. A record
 * is taken to be from the first image that was created after it. `images` are oldest first.
 */
export function cacheToClean(
  records: readonly CacheRecord[],
  images: readonly { readonly createdAt: number; readonly goes: boolean }[],
  idleSince: number,
): CacheRecord[] {
  const byId = new Map(records.map((record) => [record.id, record]));
  const isWanted = ({ createdAt, lastUsedAt, type, inUse }: CacheRecord): boolean => {
    const image = type === "regular" ? images.find((one) => one.createdAt >= createdAt) : undefined;
    return !inUse &&
      (lastUsedAt < idleSince || (image?.goes === true && image.createdAt - createdAt < LONGEST_BUILD_MS));
  };
  // A cache hit refreshes only the last record of a chain.
  const needed = new Set(
    reach(records.filter((record) => !isWanted(record)).map(({ id }) => id), (id) => byId.get(id)?.parents ?? []),
  );
  return records.filter(({ id }) => !needed.has(id));
}
