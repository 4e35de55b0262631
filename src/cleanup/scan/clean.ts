// Plans `clean` on the engine as it is now, and carries that out.
import { SECOND } from "../../base/clock.ts";
import { hasCode, messageOf } from "../../base/errors.ts";
import { plural } from "../../base/text.ts";
import { eachAnswered } from "../disk/each_answered.ts";
import { type CacheRecord, listCacheRecords } from "../../engine/buildkit/cache_records.ts";
import type { Engine } from "../../engine/engine.ts";
import { isBuiltFromDockerfile } from "../../engine/image_transfer.ts";
import { readImageChange, readImageCreation } from "../../engine/inventory_usage.ts";
import { isRunning, nameOf } from "../../engine/objects.ts";
import type { ObjectKind } from "../../model/resource.ts";
import type { Host } from "../../base/platform/host.ts";
import type { Policy } from "../../config/policy/policy_keys.ts";
import { readLedger } from "../../store/registry/build_cache.ts";
import type { Registry } from "../../store/registry/registry.ts";
import { Classifier, NO_ROWS, rowsIn } from "../../store/classifier.ts";
import type { EngineLookups } from "../../store/engine_lookups.ts";
import { pinCheck } from "../../store/pinned.ts";
import type { Outcome } from "../../store/remover.ts";
import type { ResourceStore } from "../../store/store.ts";
import type { Disposal, TrashWishes } from "../../store/trash/trash.ts";
import type { WorkspaceFiles } from "../../store/workspace_files.ts";
import { cacheToClean, type CleanPlan, type CleanRequest, planClean, type Removal } from "./clean_plan.ts";
import { type Contents, readContents, withSeenUses } from "./engine_contents.ts";
import { groupContents, type Member } from "./groups.ts";
import { BUILD_CACHE, labelOf } from "./names.ts";

export interface Cleaned {
  readonly kind: ObjectKind | "build-cache";
  readonly name: string;
  readonly bytes: number | null;
  readonly reason: string;
  /** The object is data, so it goes to the trash unless the user declines that. */
  readonly data: boolean;
  /** A container that has to be stopped first. */
  readonly running: boolean;
}

/** Without `--apply`, `removed` is what would go. */
export interface CleanReport {
  readonly removed: readonly Cleaned[];
  readonly skipped: CleanPlan["skipped"];
  readonly disposals: readonly Disposal[];
  /** Removing build cache on this engine makes other builds cold. */
  readonly coolsBuilds: boolean;
}

export interface CleanSource {
  readonly engine: Engine;
  readonly registry: Registry | undefined;
  readonly files: WorkspaceFiles;
  readonly host: Host;
  readonly cwd: string;
  readonly policy: Policy;
  readonly progress: (text: string) => void;
  readonly isStillServed: EngineLookups["isStillServed"];
}

interface Prepared extends CleanPlan {
  readonly contents: Contents;
  readonly cache: readonly CacheRecord[];
  /** The members that are data. */
  readonly data: ReadonlySet<Member>;
}

const REFUSALS: Readonly<Record<Exclude<Outcome, "done" | "unfit">, string>> = {
  "leased": "a command is using it",
  "in-use": "something has begun to use it",
  "unproven": "it changed after the plan",
};

async function isData(
  { engine: { api, objects }, isStillServed }: CleanSource,
  classifier: Classifier,
  member: Member,
): Promise<boolean> {
  const { object, row, users } = member;
  if (row) return classifier.groundOf(row, object) === undefined;
  if (object.kind !== "image") {
    const mountedAt = users.flatMap(({ mounts }) => mounts).filter(({ volume }) => volume === object.id).map((
      { path },
    ) => path);
    return classifier.groundOfForeign(object, { mountedAt }) === undefined;
  }
  // The door saw no build of this image, so its history must show that a Dockerfile can make it again.
  const builtIn = await isBuiltFromDockerfile(api, object.id) ? "elsewhere" : undefined;
  const details = await objects.image(object.id);
  if (classifier.groundOfForeign(object, { builtIn })) return false;
  if (!details || object.names.length > 1) return true;
  const unservedAt = await isStillServed(details) ? undefined : Date.now();
  return classifier.groundOfForeign(object, { unservedAt }, "pulled") === undefined;
}

/** An image that was built long ago and tagged yesterday is not old. */
async function withTagTimes({ api }: Engine, contents: Contents): Promise<Contents> {
  const changedAt = new Map<string, number>();
  await eachAnswered(
    contents.listing.images,
    async ({ id }) => void changedAt.set(id, await readImageChange(api, id) ?? 0),
  );
  const items = contents.items.map((item) => ({
    ...item,
    lastUsedAt: Math.max(item.lastUsedAt ?? 0, changedAt.get(item.object.id) ?? 0) || null,
  }));
  return { ...contents, items };
}

/** Says why an object of bosn's must stay, if it must. */
export function protection(
  registry: Registry | undefined,
  files: WorkspaceFiles,
): (member: Member) => string | undefined {
  const isPinned = registry && pinCheck(registry, files);
  return ({ row }) => {
    if (!registry || !row) return undefined;
    if (isPinned?.(row)) return "it is pinned; `bosn done --pinned` ends that";
    if (row.purpose === "snapshot") return "it is a pack; `bosn pack rm` removes that";
    return registry.resources.isLeased(row.key) ? "a command is using it" : undefined;
  };
}

async function prepare(source: CleanSource, request: CleanRequest): Promise<Prepared> {
  const { engine, registry, files, host, cwd, policy, progress } = source;
  const seen = withSeenUses(await readContents(engine, host, progress), registry);
  const contents = request.idleSince === undefined ? seen : await withTagTimes(engine, seen);
  const plan = planClean(groupContents(contents, registry, cwd), request, protection(registry, files));
  const going = new Set(plan.removals.map(({ member }) => member.object));
  const images: { createdAt: number; goes: boolean }[] = [];
  const dated = contents.cacheRecords.length > 0 && contents.listing.images.some((image) => going.has(image));
  await eachAnswered(dated ? contents.listing.images : [], async (image) => {
    images.push({ createdAt: await readImageCreation(engine.api, image.id) ?? 0, goes: going.has(image) });
  });
  const usualIdleSince = request.names.length > 0 ? -Infinity : Date.now() - policy.warm_volume_ttl * SECOND;
  const idleSince = request.idleSince ?? (request.names.includes(BUILD_CACHE) ? Infinity : usualIdleSince);
  // Ours has clocks of its own.
  const ours = registry && idleSince < Infinity ? readLedger(registry.database).claims : undefined;
  const records = contents.cacheRecords.map((record) => ours?.has(record.id) ? { ...record, inUse: true } : record);
  // An image's layer frees nothing, and is what makes its next build quick.
  const cache = cacheToClean(records, images.sort((a, b) => a.createdAt - b.createdAt), idleSince)
    .filter((record) => !record.shared || contents.roomOf(record) > 0);

  const classifier = new Classifier(registry ? rowsIn(registry) : NO_ROWS, files, policy.door_data);
  const data = new Set<Member>();
  await eachAnswered(plan.removals, async ({ member }) => {
    if (await isData(source, classifier, member).catch(() => true)) data.add(member);
  });
  return { ...plan, contents, cache, data };
}

function cleanedOf({ member, reason }: Removal, data: Prepared["data"]): Cleaned {
  return {
    kind: member.object.kind,
    name: nameOf(member.object),
    bytes: member.bytes,
    reason,
    data: data.has(member),
    running: isRunning(member.object),
  };
}

function cacheEntry(records: readonly CacheRecord[], { roomOf }: Contents): Cleaned[] {
  const bytes = records.reduce((total, record) => total + roomOf(record), 0);
  return records.length > 0
    ? [{
      kind: "build-cache",
      name: plural(records.length, "record"),
      bytes,
      reason: "unused",
      data: false,
      running: false,
    }]
    : [];
}

export async function planOnly(source: CleanSource, request: CleanRequest): Promise<CleanReport> {
  const { removals, skipped, cache, contents, data } = await prepare(source, request);
  const coolsBuilds = source.engine.info.containerdStore && cache.length > 0;
  return {
    removed: [...removals.map((removal) => cleanedOf(removal, data)), ...cacheEntry(cache, contents)],
    skipped,
    disposals: [],
    coolsBuilds,
  };
}

/** Each object is inspected again just before it goes. */
export async function applyClean(
  store: ResourceStore,
  source: CleanSource,
  request: CleanRequest & { readonly noTrash: boolean },
): Promise<CleanReport> {
  const { removals, cache, contents, data, ...plan } = await prepare(source, request);
  const removed: Cleaned[] = [];
  const skipped = [...plan.skipped];
  const disposals: Disposal[] = [];
  const wishes: TrashWishes = {
    policy: source.policy,
    noTrash: request.noTrash,
    needsArchive: true,
    tell: (one) => disposals.push(one),
    progress: source.progress,
  };
  const { objects } = store.engine;
  await Promise.all(
    removals.filter(({ member }) => isRunning(member.object)).map(async ({ member: { object } }) => {
      // The engine would delete a `--rm` container and its anonymous volumes at the stop, before they reach the trash.
      if ((await objects.container(object.id))?.details?.removesItself === false) await objects.stop(object.id);
    }),
  );
  const remove = async (removal: Removal): Promise<void> => {
    const { object, row } = removal.member;
    const isData = data.has(removal.member);
    const archive = isData ? { ...wishes, from: removal.directory ?? source.cwd, by: "cleaned" } : undefined;
    if (isData) source.progress(`removing ${labelOf(removal.member)}`);
    // A container takes its anonymous data along.
    if (row && !store.registry.resources.get(row.key)) return void removed.push(cleanedOf(removal, data));
    try {
      const outcome = row
        ? await store.remover.remove(row, { by: "consent", onlyIdle: true }, wishes)
        : await store.remover.removeAsSeen(object, { by: "consent" }, { onlyIdle: true, archive });
      if (outcome === "unfit") return;
      if (outcome !== "done") return void skipped.push({ name: labelOf(removal.member), reason: REFUSALS[outcome] });
      removed.push(cleanedOf(removal, data));
      const event = { at: store.clock.now(), kind: "removed", subject: nameOf(object), detail: "cleaned" };
      if (!row) store.registry.ifWritable(() => store.registry.history.record(event));
    } catch (error) {
      if (!hasCode(error, "engine.refused")) throw error;
      skipped.push({ name: nameOf(object), reason: messageOf(error) });
    }
  };

  const firstToGo = ({ member }: Removal): "leftovers" | "others" | "volumes" => {
    if (data.has(member)) return member.object.kind === "volume" ? "volumes" : "others";
    return member.object.kind !== "container" && member.users.length === 0 ? "leftovers" : "others";
  };
  // What is deleted for good makes room for the archives, so it goes first wherever nothing holds it.
  const { leftovers = [], others = [], volumes = [] } = Object.groupBy(removals, firstToGo);
  const hasChild = ({ member }: Removal): boolean =>
    contents.listing.images.some(({ parentId }) => parentId === member.object.id);
  const { early = [], late = [] } = Object.groupBy(leftovers, (removal) => hasChild(removal) ? "late" : "early");
  source.progress(`removing ${plural(removals.length, "object")}`);
  const rest = removals.filter((removal) => others.includes(removal) || late.includes(removal));
  for (const removal of [...early, ...rest]) await remove(removal);

  const { api, info } = store.engine;
  if (contents.cacheRecords.length > 0 && (cache.length > 0 || removed.some(({ kind }) => kind === "image"))) {
    // The classic store keeps a removed image's layers for as long as the cache has them.
    const wasShared = new Set(contents.cacheRecords.filter(({ shared }) => shared).map(({ id }) => id));
    const planned = new Map(cache.map(({ id, uses }) => [id, uses]));
    const going = (await listCacheRecords(api)).filter(({ id, shared, uses, inUse }) =>
      !inUse && (planned.get(id) === uses || (wasShared.has(id) && !shared))
    );
    const deleted = await store.remover.removeCacheRecords(going, { by: "consent" });
    removed.push(...cacheEntry(contents.cacheRecords.filter(({ id }) => deleted.has(id)), contents));
  }
  for (const removal of volumes) await remove(removal);
  return {
    removed,
    skipped,
    disposals,
    coolsBuilds: info.containerdStore && removed.some(({ kind }) => kind === "build-cache"),
  };
}
