// The state of things, read from the registry and the engine directly, so that a frozen daemon cannot hold it up.
import { SECOND, systemClock } from "../base/clock.ts";
import { type BosnError, hasCode } from "../base/errors.ts";
import type { Call } from "../cli/call.ts";
import { EngineStorage } from "../disk/disk.ts";
import { engineCandidates } from "../engine/discovery.ts";
import { connectEngine, type Engine, engineMismatch, identityOf, isSameEngine } from "../engine/engine.ts";
import type { Listing } from "../engine/objects.ts";
import { lapsedLeases, readRecords, type Records, takeInventory } from "../gc/inventory.ts";
import { pinLapsesAt, plan, type ResourceFacts, type Verdict } from "../gc/plan.ts";
import { advisories, type Usage, usageOf } from "../gc/pressure.ts";
import { dryRun } from "../gc/sweep.ts";
import { processProbe } from "../platform/process.ts";
import { loadPolicy, policyPath, type ResolvedPolicy } from "../policy/policy.ts";
import { type Endpoint, readEndpoint } from "../protocol/endpoint.ts";
import type { LeaseRow } from "../registry/leases.ts";
import { BOUND_ENGINE, type Registry } from "../registry/registry.ts";
import { isMarker } from "../registry/resources.ts";
import { type Census, census, matchObjects } from "../resources/proof.ts";
import { lookAtWorkspaces } from "../resources/workspace_files.ts";

/** These verbs are for when things are wrong, so they do not wait long for an engine that hangs. */
const ENGINE_WITHIN_MS = 5 * SECOND;

export interface Decision {
  readonly facts: ResourceFacts;
  /** What a pass would do now, pressure included. */
  readonly verdict: Verdict;
  readonly leases: readonly LeaseRow[];
  /** For a pin that its manifest no longer has, when it turns into kept data. */
  readonly pinnedUntil?: number;
}

export interface Survey {
  readonly now: number;
  readonly records: Records;
  readonly policy: ResolvedPolicy;
  readonly decisions: readonly Decision[];
  readonly usage: Usage;
  readonly advisories: readonly string[];
  /** Absent when the engine could not be asked; `engineFault` then says why. */
  readonly census?: Census;
  readonly listing?: Listing;
  readonly engineFault?: BosnError;
}

/** The endpoint of a daemon whose process exists, whether or not it answers. */
async function livingDaemon(call: Call): Promise<Endpoint | undefined> {
  const endpoint = readEndpoint(call.paths);
  return endpoint && (await processProbe(call.host)(endpoint.pid)).state !== "gone" ? endpoint : undefined;
}

/** The running daemon's values, else those that a daemon started from here would have; this call's flags on top. */
export async function effectivePolicy(call: Call): Promise<ResolvedPolicy> {
  const own = loadPolicy(call.absolute(policyPath(call.host)), call.overrides);
  const daemon = (await livingDaemon(call))?.policy;
  return daemon
    ? loadPolicy(daemon.path, [...daemon.overrides, ...call.overrides.filter(({ from }) => from === "flag")])
    : own;
}

export async function reachEngine(call: Call, registry: Registry | undefined): Promise<Engine> {
  if (call.visit) return await call.visit.engine();
  const engine = await connectEngine(engineCandidates(call.host), ENGINE_WITHIN_MS);
  const bound = registry?.get(BOUND_ENGINE);
  if (bound && !isSameEngine(bound, identityOf(engine))) throw engineMismatch(bound, identityOf(engine));
  return engine;
}

export async function survey(call: Call, registry: Registry, policy: ResolvedPolicy): Promise<Survey> {
  const now = Date.now();
  const stored = readRecords(registry);
  const lapsed = new Set(
    (await lapsedLeases(stored.leases, processProbe(call.host), now)).map(({ requestId }) => requestId),
  );
  const leases = new Map(
    stored.leases.filter(({ requestId }) => !lapsed.has(requestId)).map((lease) => [lease.requestId, lease]),
  );
  const records = {
    ...stored,
    leases: [...leases.values()],
    holds: stored.holds.filter(({ lease }) => leases.has(lease)),
  };

  let [listing, space, engineFault] = [
    undefined as Listing | undefined,
    records.measurement?.space,
    undefined as BosnError | undefined,
  ];
  try {
    const engine = await reachEngine(call, registry);
    listing = await engine.objects.list();
    space = await new EngineStorage({ engine, registry, host: call.host, clock: systemClock }).space() ?? space;
  } catch (error) {
    if (!hasCode(error, "engine.unreachable", "engine.timeout")) throw error;
    engineFault = error;
  }

  const inventory = takeInventory(records, listing, lookAtWorkspaces(), now);
  const decided = plan(inventory, policy.values, now);
  const usage = usageOf(inventory, space);
  const rehearsal = await dryRun(decided, usage, policy.values, {});
  const holds = Map.groupBy(records.holds, ({ resource }) => resource);
  const decisions = inventory.map((facts): Decision => {
    const reason = rehearsal.removed.get(facts.key)?.reason;
    const lapsesAt = pinLapsesAt(facts, policy.values);
    return {
      facts,
      verdict: reason
        ? { action: "remove", reason }
        : decided.verdicts.get(facts.key) ?? { action: "keep", reason: "unknown" },
      pinnedUntil: isMarker(facts) || lapsesAt === undefined || lapsesAt <= now ? undefined : lapsesAt,
      leases: holds.get(facts.key)?.flatMap(({ lease }) => leases.get(lease) ?? []) ?? [],
    };
  });
  const kept = inventory.filter(({ key }) => !rehearsal.removed.has(key));
  return {
    now,
    records,
    policy,
    decisions,
    usage,
    engineFault,
    listing,
    advisories: listing ? advisories(rehearsal.usage, policy.values, kept) : [],
    census: listing && census(listing, matchObjects(records.resources, listing, registry.id), registry.id),
  };
}

/** Undefined if the engine is away, in which case what the registry knows is still worth showing. */
export async function listIfReachable(call: Call, registry: Registry | undefined): Promise<Listing | undefined> {
  try {
    return await (await reachEngine(call, registry)).objects.list();
  } catch (error) {
    if (!hasCode(error, "engine.unreachable", "engine.timeout")) throw error;
  }
}
