// A seeded week of several projects under one ceiling, through the real plan and sweep. The times are the model's.
import { DAY, HOUR, MINUTE, SECOND } from "../src/base/clock.ts";
import { GIB, MIB, totalBytes } from "../src/base/units.ts";
import { plan } from "../src/cleanup/gc/plan.ts";
import type { ResourceFacts } from "../src/cleanup/gc/facts.ts";
import { usageOf } from "../src/cleanup/gc/pressure.ts";
import { dryRun } from "../src/cleanup/gc/sweep.ts";
import { defaultPolicy } from "../src/config/policy/policy_keys.ts";
import { seededRandom } from "./support/random.ts";
import { formatRatio, table } from "./support/report.ts";
import { median } from "./support/timing.ts";

const PROJECTS = 12;
const CACHES_EACH = 3;
const SESSIONS_A_DAY = 16;
const WEEKS = 20;

/** Sizes from 100 MiB to 4 GiB, and times from 10 s to 20 min, spread evenly over their orders of magnitude. */
function cachesOf(project: number, random: () => number): ResourceFacts[] {
  const between = (least: number, most: number): number => least * (most / least) ** random();
  return Array.from({ length: CACHES_EACH }, (_, index) => ({
    ...{ key: `${project}-${index}`, name: "", kind: "volume", purpose: "volume", retention: "cache", workspace: "" },
    ...{ stack: "", machineWide: false, claim: "active", lastUsedAt: 0, quietUntil: 0, leased: false, running: false },
    ...{ halfRemoved: false, holders: [], otherUsers: "none" },
    bytes: between(100 * MIB, 4 * GIB),
    costMs: between(10 * SECOND, 20 * MINUTE),
  } as const));
}

/** The time spent on making caches again. The ceiling is half of what all the projects have. */
export async function replayWeek(seed: number, knowsCosts: boolean): Promise<number> {
  const random = seededRandom(20260813 + seed);
  const projects = Array.from({ length: PROJECTS }, (_, project) => cachesOf(project, random));
  // No clock runs out, so that only the order of eviction differs.
  const policy = { ...defaultPolicy(2), shared_cache_ceiling: totalBytes(projects.flat()) / 2, warm_volume_ttl: 1e9 };
  const [present, made] = [new Map<string, ResourceFacts>(), new Set<string>()];
  let rebuildMs = 0;
  for (let session = 0; session < 7 * SESSIONS_A_DAY; session++) {
    const now = Math.floor(session / SESSIONS_A_DAY) * DAY + (session % SESSIONS_A_DAY) * HOUR / 2;
    // A few projects get most of the work.
    const used = projects[Math.floor(PROJECTS * random() ** 2)] ?? [];
    for (const cache of used) {
      if (made.has(cache.key) && !present.has(cache.key)) rebuildMs += cache.costMs ?? 0;
      made.add(cache.key);
      present.set(cache.key, { ...cache, lastUsedAt: now, costMs: knowsCosts ? cache.costMs : undefined });
    }
    const inventory = [...present.values()].map((facts) => ({ ...facts, leased: facts.lastUsedAt === now }));
    const { removed } = await dryRun(plan(inventory, policy, now), usageOf(inventory, undefined), policy, {});
    for (const key of removed.keys()) present.delete(key);
  }
  return rebuildMs;
}

export async function evictionBenchmark(): Promise<string> {
  const ratios: number[] = [];
  for (let seed = 1; seed <= WEEKS; seed++) ratios.push(await replayWeek(seed, true) / await replayWeek(seed, false));
  return `eviction: rebuild time against least recently used alone, over ${WEEKS} seeded weeks\n${
    table([
      ["first", "median", "best", "worst"],
      [ratios[0] ?? NaN, median(ratios), Math.min(...ratios), Math.max(...ratios)].map(formatRatio),
    ])
  }`;
}
