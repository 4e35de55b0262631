// Sorts the engine's cache records into what stays with an image, what may go, and what is not ours.
import { totalBytes } from "../../base/units.ts";
import type { CacheRecord } from "../../engine/buildkit/cache_records.ts";
import type { Policy } from "../../config/policy/policy_keys.ts";
import type { Ledger, Need } from "../../store/registry/build_cache.ts";
import type { CacheGroup } from "../../store/registry/measurement.ts";
import type { CacheRecords } from "./backend.ts";
import { isBaseRecord } from "./buildkit/step_text.ts";
import { reach } from "./graph.ts";

export type CacheMode = Policy["build_cache"];

export interface CacheFacts {
  readonly ledger: Ledger;
  readonly records: CacheRecords;
  /** When each registered image was last used, by key. */
  readonly images: ReadonlyMap<string, number>;
  readonly mode: CacheMode;
  readonly containerdStore: boolean;
}

export interface PlannedGroup {
  readonly group: CacheGroup;
  readonly records: readonly CacheRecord[];
}

export interface CachePlan {
  readonly groups: readonly PlannedGroup[];
  /** What each image's cache takes beyond the image's layers, by key. */
  readonly imageBytes: ReadonlyMap<string, number>;
  readonly ownBytes: number;
  readonly unattributedBytes: number;
  readonly records: CacheRecords;
}

export const SPENT_KEY = "spent";
const LONGEST_NAME = 60;

export function attemptKey({ workspace, stack }: Need["builder"]): string {
  return `attempt:${JSON.stringify([workspace, stack])}`;
}

/** Puts each record in one group. A shared record goes with the most recently used image, which is removed last. */
export function planCache(facts: CacheFacts): CachePlan {
  const { records, mode, ledger: { claims, needs } } = facts;
  const bytesOf = (list: readonly CacheRecord[]): number => totalBytes(list.filter((one) => takesRoom(one, facts)));
  if (mode === "off") {
    return {
      groups: [],
      imageBytes: new Map(),
      ownBytes: 0,
      unattributedBytes: bytesOf([...records.values()]),
      records,
    };
  }
  const placed = new Set<string>();
  const take = (ids: Iterable<string>): CacheRecord[] =>
    reach(ids, (id) => records.get(id)?.parents ?? [], placed).flatMap((id) => records.get(id) ?? []);
  const groupOf = (members: CacheRecord[], group: Omit<CacheGroup, "bytes">): PlannedGroup[] =>
    members.length === 0 ? [] : [{ group: { ...group, bytes: bytesOf(members) }, records: members }];
  const isOurs = ({ id }: CacheRecord): boolean => claims.get(id)?.usedByOthers === false;

  const imageBytes = new Map<string, number>();
  for (const [key] of [...facts.images].sort(([, a], [, b]) => b - a)) {
    const need = needs.get(key);
    if (need) imageBytes.set(key, bytesOf(take(need.records).filter(isOurs)));
  }

  const theirs = take(neededByOthers(facts));
  const groups: PlannedGroup[] = [];
  const attempts = [...needs.values()].filter(({ imageKey }) => imageKey === null).sort((a, b) => b.usedAt - a.usedAt);
  for (const [key, tries] of Map.groupBy(attempts, ({ builder }) => attemptKey(builder))) {
    const { builder, usedAt: lastUsedAt } = tries[0] as Need;
    const name = `unfinished build of ${builder.stack}`;
    const members = take(tries.flatMap((need) => need.records));
    groups.push(...groupOf(members, { key, name, purpose: "attempt", lastUsedAt, builder }));
  }
  for (const [id, { kind, builder, usedAt: lastUsedAt }] of claims) {
    if (kind !== "mount") continue;
    const name = /^cached mount (.*?) from exec/s.exec(records.get(id)?.description ?? "")?.[1] ?? id;
    const group = { key: `mount:${id}`, name: `cache mount ${name}`, purpose: "mount", lastUsedAt, builder } as const;
    groups.push(...groupOf(take([id]), group));
  }
  const spent = take(claims.keys());
  const lastUsedAt = spent.reduce((latest, { id }) => Math.max(latest, claims.get(id)?.usedAt ?? 0), 0);
  groups.push(...groupOf(spent, { key: SPENT_KEY, name: "spent build cache", purpose: "spent", lastUsedAt }));

  const ownBytes = totalBytes(groups.map(({ group }) => group)) + [...imageBytes.values()].reduce((a, b) => a + b, 0);
  if (mode === "all") {
    groups.push(...othersGroups(theirs, facts).flatMap(([members, group]) => groupOf(members, group)));
  }
  return {
    groups: facts.containerdStore ? withCosts(groups, records) : groups,
    imageBytes,
    ownBytes,
    unattributedBytes: bytesOf([...records.values()]) - ownBytes,
    records,
  };
}

/** With the containerd store a record has files of its own beside the image's, unless it stands for a base image. */
function takesRoom(record: CacheRecord, { containerdStore, ledger }: CacheFacts): boolean {
  return !record.shared || containerdStore && ledger.claims.get(record.id)?.kind !== "base";
}

/** What is not ours, and what someone else's image or running build has, with all that it was made from. */
function neededByOthers({ records, ledger: { claims, needs, builds }, images, containerdStore }: CacheFacts): string[] {
  const weAreBuilding = [...builds.values()].some(({ state }) => state === "running");
  const inOurImages = new Set([...images.keys()].flatMap((key) => needs.get(key)?.records ?? []));
  const roots = [...records.values()].filter(({ id, shared, inUse, uses }) => {
    const claim = claims.get(id);
    if (!claim || claim.usedByOthers) return true;
    // The containerd store can call a layer shared for as long as its base image exists. An image there has its own
    // copy of the layer, so it loses nothing with the record.
    const inImage = shared && (!containerdStore || claim.kind === "base");
    const inTheirBuild = inUse && !weAreBuilding && claim.kind === "layer" && uses >= claim.uses;
    return !inOurImages.has(id) && (inImage || inTheirBuild);
  });
  const madeFrom = (id: string): string[] => [...records.get(id)?.parents ?? [], ...claims.get(id)?.sources ?? []];
  return reach(roots.map(({ id }) => id), madeFrom);
}

/** One group for each last layer, with the layers below it that nothing used later has. */
function othersGroups(theirs: readonly CacheRecord[], facts: CacheFacts): [CacheRecord[], Omit<CacheGroup, "bytes">][] {
  const { records, ledger: { claims, needs } } = facts;
  const parentsOf = (id: string): readonly string[] => records.get(id)?.parents ?? [];
  const held = [...records.values()].filter((record) => record.inUse || !takesRoom(record, facts)).map(({ id }) => id);
  const mounts = [...claims].filter(([, { kind, usedByOthers }]) => kind === "mount" && !usedByOthers).map(([id]) =>
    id
  );
  const placed = new Set(
    reach([...held, ...mounts, ...[...needs.values()].flatMap((need) => need.records)], parentsOf),
  );
  const offered = new Set(theirs.map(({ id }) => id));
  const parents = new Set(theirs.flatMap((record) => record.parents));
  return theirs.filter(({ id }) => !parents.has(id)).sort((a, b) => b.lastUsedAt - a.lastUsedAt).map((last) => [
    reach([last.id], parentsOf, placed).flatMap((id) => offered.has(id) && records.get(id) || []),
    {
      key: `others:${last.id}`,
      name: `build cache ${last.description.replace(/\s+/g, " ").slice(0, LONGEST_NAME)}`,
      purpose: "others",
      lastUsedAt: Math.floor(last.lastUsedAt),
    },
  ]);
}

/** With the containerd store, any removal makes BuildKit forget the cache of all that is built on a local image. */
function withCosts(groups: readonly PlannedGroup[], records: CacheRecords): PlannedGroup[] {
  const children = Map.groupBy(records.values(), ({ parents }) => parents[0]);
  const bases = [...records.values()].filter(isBaseRecord).map(({ id }) => id);
  const spent = new Set(groups.find(({ group }) => group.purpose === "spent")?.records);
  const warm = reach(bases, (id) => children.get(id)?.map((child) => child.id) ?? [])
    .flatMap((id) => records.get(id) ?? []).filter((record) => !isBaseRecord(record) && !spent.has(record));
  return groups.map(({ group, records: members }) => {
    const leaving = new Set(members);
    const cooled = warm.filter((record) => !leaving.has(record));
    return { group: cooled.length > 0 ? { ...group, invalidatedBytes: totalBytes(cooled) } : group, records: members };
  });
}
