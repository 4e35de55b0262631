// What may go, and why. model/cache_or_data.ts says what is a cache, and store/claims.ts who still wants it.
//
// 1. Facts exist only for what is ours or what `manage = "engine"` covers (inventory.ts), so nothing else can be planned.
// 2. `protection` comes before every clock and every kind of pressure.
// 3. Nothing goes while a container that stays still holds it.
// 4. Carrying a plan out may skip an entry and never adds one, and proves each again first (store/remover.ts).
import { MINUTE, SECOND } from "../../base/clock.ts";
import { isUsedWithoutLease } from "../../model/resource.ts";
import type { Policy } from "../../config/policy/policy_keys.ts";
import { traitsOf } from "../../model/traits.ts";
import type { RemoveReason } from "../../store/remover.ts";
import type { ResourceFacts } from "./facts.ts";
import { worthOf } from "./worth.ts";

export type Protection = "leased" | "pinned" | "in-use" | "unknown" | "kept-data" | "running" | "keep" | "young";
export type KeepReason =
  | Protection
  | "one-shot"
  | "worktree-missing"
  | "older-build"
  | "quiet-period"
  | "unwatched"
  | "warm"
  | "machine-scope"
  | "awaits-pressure";

export type Verdict =
  | { readonly action: "keep"; readonly reason: KeepReason; /** When its clock runs out. */ readonly until?: number }
  | { readonly action: "stop"; readonly reason: "warm"; readonly until: number }
  | { readonly action: "remove"; readonly reason: RemoveReason };

/** A pull is slow to repeat, and someone may be about to use what we fetched. */
const PULL_GRACE_MS = 10 * MINUTE;
/** A Docker client makes a thing in one call and uses it in a later one, with no lease between. */
const CLIENT_GRACE_MS = 2 * MINUTE;
/** Compose makes a network just before the containers that join it. */
const NETWORK_GRACE_MS = 5 * SECOND;
/** Docker's default address pools hold 31 networks, and other programs need some too. */
const EMPTY_NETWORKS_KEPT = 10;
/** What took this long to make is kept for `costly_cache_ttl`. */
const COSTLY_MS = 5 * SECOND;

/** Why nothing may remove it now. Not knowing is such a reason. */
function protection(facts: ResourceFacts, policy: Policy, now: number): Protection | undefined {
  if (facts.leased || facts.isInOpenWrap) return "leased";
  if (facts.retention === "pinned") return "pinned";
  if (facts.matchesKeep) return "keep";
  if (facts.otherUsers !== "none") return facts.otherUsers === "some" ? "in-use" : "unknown";
  if (facts.retention === "kept" && now < (facts.unfitUntil ?? 0)) return "kept-data";
  if (facts.claim === "done" || isOverdue(facts, policy, now)) return undefined;
  if (facts.others && facts.running) return "running";
  const { standsForData, runsUsersProgram } = traitsOf(facts);
  if (standsForData || (facts.retention === "kept" && !isBoundForTrash(facts))) return "kept-data";
  const isAwaited = facts.claim !== "gone" || now < awaitedUntil(facts, policy);
  if (runsUsersProgram && facts.running && isAwaited) return "running";
  if (now < youngUntil(facts, policy)) return "young";
}

/** Under `manage = "engine"`, a job may come back within `min_age` to what it has made or used, through bosn or not. */
function youngUntil(facts: ResourceFacts, policy: Policy): number {
  const isOfJob = facts.others !== undefined || isUsedWithoutLease(facts) || traitsOf(facts).expiry === "as-pull";
  const applies = policy.manage === "engine" && isOfJob && facts.retention === "cache" && !facts.halfRemoved;
  return applies ? facts.lastUsedAt + policy.min_age * SECOND : 0;
}

/** Until when a job that began during the last gap in the engine's events may still be running. */
function unwatchedUntil({ watchedSince }: ResourceFacts, policy: Policy, now: number): number {
  return (watchedSince ?? now) + policy.min_age * SECOND;
}

function isUnwatched(facts: ResourceFacts, policy: Policy, now: number): boolean {
  return facts.others !== undefined && now < unwatchedUntil(facts, policy, now);
}

/** Whether it is a container that has run for longer than any job should. */
function isOverdue(facts: ResourceFacts, policy: Policy, now: number): boolean {
  const { manage, max_container_age: limit, min_age } = policy;
  return manage === "engine" && limit > 0 &&
    now >= (facts.runningSince ?? Infinity) + Math.max(limit, min_age) * SECOND &&
    now >= unwatchedUntil(facts, policy, now);
}

/** The policy key that says how long each kind of others' objects may go unused. */
const OTHERS_CLOCKS = {
  "container": "container_remove",
  "network": "container_remove",
  "volume": "warm_volume_ttl",
  "build-cache": "warm_volume_ttl",
  "image": "pulled_image_ttl",
} as const;

/** The verdict on something of others that nothing protects. Its use before bosn first saw it is unknown. */
function decideOnOthers(facts: ResourceFacts, firstSeenAt: number, policy: Policy, now: number): Verdict {
  if (isUnwatched(facts, policy, now)) {
    return { action: "keep", reason: "unwatched", until: unwatchedUntil(facts, policy, now) };
  }
  if (facts.invalidatedBytes !== undefined) return { action: "keep", reason: "warm" };
  const clock = facts.others?.isLeftover ? "container_remove" : OTHERS_CLOCKS[facts.kind];
  // Docker has addresses for only 31 networks, and no ceiling would notice that.
  const seconds = facts.kind === "network" ? policy.min_age : policy[clock];
  const until = Math.max(facts.lastUsedAt, firstSeenAt) + seconds * SECOND;
  return now >= until ? { action: "remove", reason: "idle" } : { action: "keep", reason: "warm", until };
}

/** The data that goes to the trash with no `done`. */
export function isBoundForTrash(facts: ResourceFacts): boolean {
  return isAbandoned(facts) || facts.isOneShot === true || facts.isReplaced === true;
}

function isAbandoned({ abandonment, outlives }: ResourceFacts): boolean {
  return abandonment?.isConfirmed === true && !outlives;
}

/** A worktree whose directory is missing may have been moved with `mv`, and gets this long to turn up. */
function awaitedUntil({ abandonment }: ResourceFacts, policy: Policy): number {
  return (abandonment?.missingSince ?? -Infinity) + policy.container_idle_stop * SECOND;
}

/** The verdict on data that nothing protects. */
function decideOnData(facts: ResourceFacts, policy: Policy, now: number): Verdict {
  const at = (until: number, reason: RemoveReason, meanwhile: KeepReason): Verdict =>
    now >= until ? { action: "remove", reason } : { action: "keep", reason: meanwhile, until };
  if (facts.halfRemoved) return { action: "remove", reason: "interrupted" };
  if (facts.claim === "done") return { action: "remove", reason: "workspace-done" };
  if (isAbandoned(facts)) return at(awaitedUntil(facts, policy), "workspace-gone", "worktree-missing");
  if (facts.isReplaced) return { action: "remove", reason: "superseded" };
  return at(facts.lastUsedAt + policy.container_remove * SECOND, "idle", "one-shot");
}

/** When a pin that has vanished from its manifest turns into kept data. */
export function pinLapsesAt({ unlistedAt }: Pick<ResourceFacts, "unlistedAt">, policy: Policy): number | undefined {
  return unlistedAt === undefined ? undefined : unlistedAt + policy.pin_grace * SECOND;
}

/** Whether a Docker client's prune may take it. `users` are all the workspaces that have used it. */
export function yieldsToPrune(facts: ResourceFacts, users: readonly string[], workspace: string): boolean {
  const { retention, leased, otherUsers, running, holders } = facts;
  const isCache = retention === "cache" && traitsOf(facts).isPrunable === true && !facts.matchesKeep;
  // Nobody can come back to these by name, so a prune sends them to the trash.
  const isNameless = retention === "kept" && (isClientsAnonymousVolume(facts) || facts.isOneShot === true);
  const isIdle = !leased && otherUsers === "none" && !running && holders.length === 0 &&
    facts.invalidatedBytes === undefined;
  const isOwn = (users.length > 0 && users.every((user) => user === workspace)) ||
    (isNameless && facts.claim === "gone");
  return (isCache || isNameless) && isIdle && !facts.machineWide && isOwn;
}

function isClientsAnonymousVolume(facts: ResourceFacts): boolean {
  return traitsOf(facts).isAnonymous === true && isUsedWithoutLease(facts);
}

/** The networks that may go when the engine has no address left, oldest first. */
export function emptyNetworks(inventory: readonly ResourceFacts[], policy: Policy, now: number): ResourceFacts[] {
  return inventory.filter((facts) =>
    facts.kind === "network" && facts.retention === "cache" && !protection(facts, policy, now) &&
    facts.holders.length === 0 && now >= facts.lastUsedAt + NETWORK_GRACE_MS
  ).sort((a, b) => Number(!a.project) - Number(!b.project) || a.lastUsedAt - b.lastUsedAt);
}

/**
 * Returns the verdict by the clocks alone, with no regard to pressure. `surplus` says that more of its purpose exist
 * than are kept, or that `gc --all` asks for it.
 */
export function decide(facts: ResourceFacts, policy: Policy, now: number, surplus: boolean = false): Verdict {
  const { claim, lastUsedAt } = facts;
  const { expiry, mayBeWantedAgain } = traitsOf(facts);
  const remove = (reason: RemoveReason): Verdict => ({ action: "remove", reason });
  const after = (seconds: number, reason: RemoveReason): Verdict => {
    const until = lastUsedAt + seconds * SECOND;
    return now >= until ? remove(reason) : { action: "keep", reason: "warm", until };
  };

  const protectedBy = protection(facts, policy, now);
  if (protectedBy === "pinned" && now >= (pinLapsesAt(facts, policy) ?? Infinity)) {
    return { action: "keep", reason: "kept-data" };
  }
  if (protectedBy === "young") return { action: "keep", reason: protectedBy, until: youngUntil(facts, policy) };
  if (protectedBy) return { action: "keep", reason: protectedBy };
  if (isOverdue(facts, policy, now)) return remove("overdue");
  if (facts.others) return decideOnOthers(facts, facts.others.firstSeenAt, policy, now);
  if (facts.retention === "kept") return decideOnData(facts, policy, now);

  const { neededByTrashUntil = 0 } = facts;
  if (now < neededByTrashUntil) return { action: "keep", reason: "warm", until: neededByTrashUntil };
  if (expiry === "as-pull") return after(Math.max(policy.pulled_image_ttl, PULL_GRACE_MS / SECOND), "idle");
  if (facts.halfRemoved) return remove("interrupted");
  if (expiry === "when-orphaned") return remove("orphaned");
  if (facts.ground === "older-build") return { action: "keep", reason: "older-build" };
  // No later container can get an anonymous volume that none has now.
  const isStranded = isClientsAnonymousVolume(facts) && facts.ground === "recognised" && facts.holders.length === 0;
  if (isStranded && claim !== "done") return remove("orphaned");
  if (facts.invalidatedBytes !== undefined && !facts.machineWide) return { action: "keep", reason: "awaits-pressure" };
  if (expiry === "at-once") return remove("superseded");
  if (facts.machineWide) return { action: "keep", reason: "machine-scope" };
  if (claim === "done") return remove("workspace-done");
  if (now < facts.quietUntil) return { action: "keep", reason: "quiet-period", until: facts.quietUntil };

  if (expiry === "as-service") {
    if (surplus) return remove("surplus");
    return claim === "gone" ? remove("workspace-gone") : after(policy.container_remove, "idle");
  }
  if (facts.untagged === "replaced") return after(CLIENT_GRACE_MS / SECOND, "superseded");
  if (claim === "superseded" || claim === "dropped") {
    // A branch that has the volume or the stack may be checked out again soon.
    return mayBeWantedAgain || claim === "dropped"
      ? after(Math.min(policy.superseded_cap, policy.warm_volume_ttl), "superseded")
      : remove("superseded");
  }
  if (surplus) return remove("surplus");
  const isCurrentImage = expiry === "when-replaced" && !facts.untagged && claim === "active";
  if (isCurrentImage) return { action: "keep", reason: "warm" };
  const isCostly = claim === "active" && (facts.costMs ?? 0) >= COSTLY_MS;
  if (expiry !== "as-sandbox") {
    return after(Math.max(policy.warm_volume_ttl, isCostly ? policy.costly_cache_ttl : 0), "idle");
  }

  if (claim === "gone") return remove("workspace-gone");
  const verdict = after(policy.container_remove, "idle");
  if (verdict.action === "remove" || !facts.running) return verdict;
  const until = lastUsedAt + policy.container_remove * SECOND;
  const stopDue = now >= lastUsedAt + policy.container_idle_stop * SECOND;
  return stopDue ? { action: "stop", reason: "warm", until } : { action: "keep", reason: "running", until };
}

/** From least to most valuable. */
export const TIERS = [
  "superseded-image",
  "superseded",
  "done",
  "gone",
  "expired",
  "warm",
  "old-machine",
  "young-machine",
  "quiet",
] as const;
export type Tier = typeof TIERS[number];

function tierOf(facts: ResourceFacts, verdict: Verdict, policy: Policy, now: number): Tier {
  const { expiry, isSpent, isOthers, isAnonymous } = traitsOf(facts);
  if (verdict.reason === "quiet-period" || verdict.reason === "unwatched") return "quiet";
  if (facts.others) return facts.others.isLeftover || verdict.action === "remove" ? "expired" : "warm";
  if (verdict.reason === "awaits-pressure") {
    // Removing this cache invalidates other cache, so it ranks low only if it is larger than what would be lost.
    const isJunk = isSpent || facts.claim !== "active";
    return isJunk && (facts.bytes ?? 0) >= (facts.invalidatedBytes ?? 0) ? "expired" : "old-machine";
  }
  if (verdict.reason === "machine-scope") {
    if (now < facts.quietUntil) return "quiet";
    const young = now - facts.lastUsedAt < policy.warm_volume_ttl * SECOND;
    return young && !isOthers ? "young-machine" : "old-machine";
  }
  if (isSpent || facts.untagged === "replaced") return "superseded-image";
  if (expiry !== "as-pull") {
    if (facts.claim === "superseded") return facts.kind === "image" ? "superseded-image" : "superseded";
    if (facts.claim !== "active") return facts.claim === "dropped" ? "gone" : facts.claim;
  }
  // A sandbox's anonymous volume is due only in name while its sandbox is warm.
  const followsSandbox = isAnonymous && expiry === "when-orphaned";
  return verdict.action === "remove" && !followsSandbox ? "expired" : "warm";
}

function yieldsToPressure(facts: ResourceFacts, policy: Policy, now: number): boolean {
  // Under `manage = "engine"`, `min_age` takes the place of both graces.
  if (policy.manage === "engine") return !protection(facts, policy, now) && !facts.serving;
  if (isUsedWithoutLease(facts) && facts.claim === "active" && now < facts.lastUsedAt + CLIENT_GRACE_MS) {
    return false;
  }
  return !protection(facts, policy, now) && !facts.serving &&
    !(traitsOf(facts).expiry === "as-pull" && now < facts.lastUsedAt + PULL_GRACE_MS);
}

export interface Step {
  readonly facts: ResourceFacts;
  readonly reason: RemoveReason;
  readonly tier: Tier;
  /** Within its tier, the lowest goes first. */
  readonly worth: number;
  readonly idleMs: number;
  /** What holds it, which must go first. */
  readonly holders: readonly ResourceFacts[];
}

export interface Plan {
  /** The verdict on every object, by its key. */
  readonly verdicts: ReadonlyMap<string, Verdict>;
  /** What goes whatever the pressure, least valuable first. */
  readonly due: readonly Step[];
  /** What may go under pressure, least valuable first. */
  readonly evictable: readonly Step[];
}

function surplusKeys(inventory: readonly ResourceFacts[], policy: Policy, now: number, all: boolean): Set<string> {
  const packs = inventory.filter((facts) =>
    traitsOf(facts).isCounted && facts.claim !== "superseded" && facts.claim !== "done"
  );
  return new Set([
    ...packs.sort((a, b) => b.lastUsedAt - a.lastUsedAt).slice(all ? 0 : policy.packs_keep_last),
    ...emptyNetworks(inventory, policy, now).filter(({ project }) => project).slice(0, -EMPTY_NETWORKS_KEPT),
    ...inventory.filter((facts) => all && traitsOf(facts).expiry === "as-sandbox" && !facts.running),
  ].map(({ key }) => key));
}

/** Gives each object a verdict, and orders those that may go. With `all`, stopped sandboxes and packs are due too. */
export function plan(inventory: readonly ResourceFacts[], policy: Policy, now: number, all: boolean = false): Plan {
  const surplus = surplusKeys(inventory, policy, now, all);
  const verdictOn = (facts: ResourceFacts): Verdict => decide(facts, policy, now, surplus.has(facts.key));
  const byKey = new Map(inventory.map((facts) => [facts.key, facts]));
  const verdicts = new Map<string, Verdict>();
  const due: Step[] = [];
  const evictable: Step[] = [];

  for (const facts of inventory) {
    const verdict = verdictOn(facts);
    const holders = facts.holders.flatMap((key) => byKey.get(key) ?? []);
    const allKnown = holders.length === facts.holders.length;
    const free = allKnown && holders.every((holder) => verdictOn(holder).action === "remove");
    const idleMs = Math.max(0, now - facts.lastUsedAt);
    const tier = holders.some((holder) => isUnwatched(holder, policy, now))
      ? "quiet"
      : tierOf(facts, verdict, policy, now);
    const step = { facts, holders, idleMs, tier, worth: worthOf(facts, idleMs) };
    verdicts.set(facts.key, verdict.action === "remove" && !free ? { action: "keep", reason: "in-use" } : verdict);

    if (verdict.action === "remove" && free) due.push({ ...step, reason: verdict.reason });
    else if (
      allKnown && [facts, ...holders].every((one) => yieldsToPressure(one, policy, now))
    ) {
      evictable.push({ ...step, reason: "pressure" });
    }
  }
  return { verdicts, due: due.sort(byValue), evictable: evictable.sort(byValue) };
}

/** Whether carrying the step out sends data to the trash, which can take long. */
export function needsTrash({ facts, holders }: Step): boolean {
  return [facts, ...holders].some(({ retention }) => retention === "kept");
}

/** The reason for which one of a step's objects goes. Pressure only brings forward the day on which data goes to the trash. */
export function reasonFor(facts: ResourceFacts, cause: RemoveReason): RemoveReason {
  return facts.retention === "kept" && cause === "pressure" && isAbandoned(facts) ? "workspace-gone" : cause;
}

/** Whether it is useless build cache that stays only because removing it would invalidate other cache. */
export function isWaitingCache(facts: ResourceFacts): boolean {
  const { isSpent = false, isAttempt = false } = traitsOf(facts);
  return facts.invalidatedBytes !== undefined && (isSpent || (isAttempt && facts.claim === "done"));
}

/** Returns when another pass could find work: now if something runs or failed to go, or else at the next expiry. */
export function nextDueAt(kept: readonly ResourceFacts[], { verdicts }: Plan, now: number): number {
  return kept.reduce((earliest, { key, running, leased }) => {
    const verdict = verdicts.get(key);
    return Math.min(earliest, running || leased || verdict?.action !== "keep" ? now : verdict.until ?? Infinity);
  }, Infinity);
}

/** Orders steps from least to most valuable. Among equals, containers go first as the cheapest, and then the largest. */
function byValue({ facts: a, ...stepA }: Step, { facts: b, ...stepB }: Step): number {
  return TIERS.indexOf(stepA.tier) - TIERS.indexOf(stepB.tier) ||
    stepA.worth - stepB.worth ||
    a.lastUsedAt - b.lastUsedAt ||
    Number(b.kind === "container") - Number(a.kind === "container") ||
    (b.bytes ?? 0) - (a.bytes ?? 0) ||
    (a.key < b.key ? -1 : 1);
}
