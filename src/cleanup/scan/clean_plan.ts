// What `clean` takes. It is the user's own decision about things that may not be ours, so it is the narrowest reading
// of what they asked. It leaves all that a container which stays refers to. It leaves what runs, unless that is a named
// project whose directory is gone.
import { HOUR } from "../../base/clock.ts";
import { isBosnsOwn } from "../../model/labels.ts";
import { reach } from "../buildcache/graph.ts";
import type { CacheRecord } from "../../engine/buildkit/cache_records.ts";
import { isRunning, nameOf } from "../../engine/objects.ts";
import { RANDOM_NAME } from "../../model/decode.ts";
import { isMadeUp, isMarkerName } from "../../model/names.ts";
import type { Group, Member } from "./groups.ts";
import { BUILD_CACHE, findNamed, labelOf, SHARED_LAYERS, tagsNotNamed } from "./names.ts";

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

/** Whether all checkouts give the volume one name. Its label then names only the checkout that started first. */
function hasFixedName({ object: { kind, id }, row }: Member, project: string): boolean {
  return kind === "volume" && !RANDOM_NAME.test(id) && !isMadeUp(id, project) && !(row && /-[0-9a-f]{8}$/.test(id));
}

/** A directory that would give a project the same name may be this project's new home. */
export function isAbandoned({ kind, directoryState, namesake }: Group): boolean {
  return kind === "project" && directoryState === "gone" && namesake === undefined;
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
    if (running) skipped.push({ name, reason: "its directory is gone, but it runs; name it to stop and remove it" });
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
  const mayStop = new Set<Member>();
  for (const typed of names.filter((name) => name !== BUILD_CACHE)) {
    if (typed === SHARED_LAYERS) {
      skipped.push({ name: typed, reason: "they go with the last image that has them" });
      continue;
    }
    const named = findNamed(groups, typed);
    const [single] = named.groups.length === 0 ? named.members : [];
    const unnamedTags = single ? tagsNotNamed(single.object, names) : [];
    if (unnamedTags.length > 0) {
      skipped.push({
        name: typed,
        reason: `the same image is also ${unnamedTags.join(" and ")}; name each tag, or its id`,
      });
      continue;
    }
    const running = named.groups.filter((group) => group.running);
    const project = named.groups.find(({ kind }) => kind === "project");
    if (running.every(isAbandoned)) {
      running.forEach(({ members }) => members.forEach((member) => mayStop.add(member)));
      want(named.members, (project ?? named.groups[0])?.name ?? "named", true);
    } else skipped.push({ name: typed, reason: "it runs" });
  }

  const children = Map.groupBy(all, ({ object }) => object.kind === "image" ? object.parentId : "");
  const containers = new Map(
    all.filter(({ object }) => object.kind === "container").map((one) => [one.object.id, one]),
  );
  const obstacleTo = (member: Member): string | undefined => {
    const { object, users } = member;
    if (isRunning(object) && !mayStop.has(member)) return "it runs";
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
    if (reason && asked) skipped.push({ name: labelOf(member), reason });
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
