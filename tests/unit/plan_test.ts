import assert from "node:assert/strict";
import * as fc from "fast-check";
import { DAY, HOUR, MINUTE } from "../../src/base/clock.ts";
import { decide, plan, TIERS } from "../../src/cleanup/gc/plan.ts";
import type { ResourceFacts } from "../../src/cleanup/gc/facts.ts";
import { type EvictionGoal, usageOf } from "../../src/cleanup/gc/pressure.ts";
import { dryRun, sweep } from "../../src/cleanup/gc/sweep.ts";
import { resolvePolicy } from "../../src/config/policy/policy.ts";
import { defaultPolicy, type Policy } from "../../src/config/policy/policy_keys.ts";
import type { Space } from "../../src/store/registry/measurement.ts";

const NOW = 1000 * DAY;
const POLICY = defaultPolicy(4);
const idle = (ms: number) => ({ lastUsedAt: NOW - ms });
const SANDBOX = { kind: "container", purpose: "sandbox" } as const;
const BUILT = { kind: "image", purpose: "built" } as const;
const PULLED = { kind: "image", purpose: "pulled", machineWide: true } as const;
const KEPT = { purpose: "data", retention: "kept" } as const;
const CACHE = { purpose: "data" } as const;
const SERVICE = { purpose: "service", kind: "container", running: true } as const;

function facts(key: string, change: Partial<ResourceFacts> = {}): ResourceFacts {
  return {
    key,
    name: key,
    kind: "volume",
    purpose: "volume",
    workspace: "/w",
    stack: "s",
    machineWide: false,
    claim: "active",
    lastUsedAt: NOW,
    quietUntil: 0,
    leased: false,
    retention: "cache",
    running: false,
    halfRemoved: false,
    holders: [],
    otherUsers: "none",
    bytes: 100,
    ...change,
  };
}

const rules: [name: string, change: Partial<ResourceFacts>, want: string][] = [
  ["a lease outranks done and age", { leased: true, claim: "done", ...idle(99 * DAY) }, "keep leased"],
  ["a pin outranks done", { retention: "pinned", claim: "done" }, "keep pinned"],
  ["a pin holds to the end of its grace", { retention: "pinned", unlistedAt: NOW - 30 * DAY + 1 }, "keep pinned"],
  ["and is then kept data", { retention: "pinned", unlistedAt: NOW - 30 * DAY, claim: "done" }, "keep kept-data"],
  ["a dropped stack's image waits a day", { ...BUILT, claim: "dropped", ...idle(DAY - 1) }, "keep warm"],
  ["and then goes", { ...BUILT, claim: "dropped", ...idle(DAY) }, "remove superseded"],
  [
    "cache that would cool the rest waits",
    { purpose: "spent-cache", invalidatedBytes: 1, claim: "done", ...idle(99 * DAY) },
    "keep awaits-pressure",
  ],
  ["someone's container protects", { otherUsers: "some", claim: "done" }, "keep in-use"],
  ["a silent engine protects", { otherUsers: "unknown", claim: "done" }, "keep unknown"],
  ["a volume is warm to the last moment", idle(72 * HOUR - 1), "keep warm"],
  ["warmth ends at the limit", idle(72 * HOUR), "remove idle"],
  ["a superseded volume waits a day", { claim: "superseded", ...idle(DAY - 1) }, "keep warm"],
  ["a superseded volume is capped", { claim: "superseded", ...idle(DAY) }, "remove superseded"],
  ["a superseded image goes at once", { ...BUILT, claim: "superseded" }, "remove superseded"],
  ["the current image has no clock", { ...BUILT, ...idle(99 * DAY) }, "keep warm"],
  ["a deleted workspace's image has one", { ...BUILT, claim: "gone", ...idle(72 * HOUR) }, "remove idle"],
  ["a deleted workspace's volume keeps its clock", { claim: "gone" }, "keep warm"],
  ["a deleted workspace's sandbox does not", { ...SANDBOX, claim: "gone" }, "remove workspace-gone"],
  ["a sandbox runs for an hour", { ...SANDBOX, running: true, ...idle(HOUR - 1) }, "keep running"],
  ["then it stops", { ...SANDBOX, running: true, ...idle(HOUR) }, "stop warm"],
  ["and goes after a day", { ...SANDBOX, ...idle(DAY) }, "remove idle"],
  ["done outranks the quiet period", { claim: "done", quietUntil: NOW + 1 }, "remove workspace-done"],
  [
    "the quiet period outranks supersession",
    { claim: "superseded", quietUntil: NOW + 1, ...idle(9 * DAY) },
    "keep quiet-period",
  ],
  [
    "a machine volume outlives done and age",
    { machineWide: true, claim: "done", ...idle(99 * DAY) },
    "keep machine-scope",
  ],
  ["a pulled image outlives done", { ...PULLED, claim: "done", ...idle(14 * DAY - 1) }, "keep warm"],
  ["a pulled image has its own clock", { ...PULLED, ...idle(14 * DAY) }, "remove idle"],
  ["a removal that was begun is finished", { halfRemoved: true, machineWide: true }, "remove interrupted"],
  ["kept data outlives age and its workspace", { ...KEPT, claim: "gone", ...idle(999 * DAY) }, "keep kept-data"],
  ["kept data goes on done", { ...KEPT, claim: "done" }, "remove workspace-done"],
  ["a running service has no clock", { ...SERVICE, ...idle(999 * DAY) }, "keep running"],
  ["a deleted workspace's service is stopped", { ...SERVICE, claim: "gone" }, "remove workspace-gone"],
  ["a door's cache volume has the warm clock", { ...CACHE, ...idle(72 * HOUR) }, "remove idle"],
  ["a door's tagged image has none", { purpose: "image", kind: "image", ...idle(99 * DAY) }, "keep warm"],
  [
    "one that lost its tag goes soon",
    { purpose: "image", kind: "image", untagged: "replaced", ...idle(2 * MINUTE) },
    "remove superseded",
  ],
  ["a time in the future is not old", idle(-9 * DAY), "keep warm"],
];
for (const [name, change, want] of rules) {
  Deno.test(`plan: ${name}`, () => {
    const { action, reason } = decide(facts("x", change), POLICY, NOW);
    assert.equal(`${action} ${reason}`, want);
  });
}

const disk = (freeBytes: number) => ({ freeBytes, totalBytes: 10_000 });
async function removed(inventory: ResourceFacts[], policy: Partial<Policy>, space?: Space, demand: EvictionGoal = {}) {
  const merged = { ...POLICY, ...policy };
  return [...(await dryRun(plan(inventory, merged, NOW), usageOf(inventory, space), merged, demand)).removed.keys()]
    .join(" ");
}

const LADDER = [
  facts("young-machine", { machineWide: true, ...idle(2 * DAY) }),
  facts("old-machine", { machineWide: true, ...idle(9 * DAY) }),
  facts("recent", idle(MINUTE)),
  facts("older", idle(HOUR)),
  facts("gone", { claim: "gone" }),
  facts("superseded", { claim: "superseded" }),
  facts("pinned", { retention: "pinned" }),
  facts("just-pulled", PULLED),
];
const pressures: [name: string, policy: Partial<Policy>, space: Space | undefined, want: string][] = [
  ["no pressure takes nothing", {}, { engine: disk(1000) }, ""],
  ["at 85 % of the ceiling nothing goes", { shared_cache_ceiling: 942 }, undefined, ""],
  ["past that, only what a deleted workspace left", { shared_cache_ceiling: 941 }, undefined, "gone"],
  ["bytes stop when met", { shared_cache_ceiling: 500 }, undefined, "superseded gone older"],
  [
    "bytes reach young machine caches last",
    { shared_cache_ceiling: 1 },
    undefined,
    "superseded gone older recent old-machine young-machine",
  ],
  ["the count spares them", { resource_ceiling: 1 }, undefined, "superseded gone older recent old-machine"],
  ["the floor stops when restored", {}, { engine: disk(750) }, "superseded gone older"],
  ["a floor out of reach spares what is warm", {}, { engine: disk(400) }, "superseded gone"],
  ["so does a short host", {}, { engine: disk(9000), host: disk(400) }, "superseded gone"],
  ["the reserve takes what it needs", { free_space_floor: 9000 }, { engine: disk(0) }, "superseded gone older"],
  [
    "and may take every cache",
    { free_space_reserve: 5000 },
    { engine: disk(0) },
    "superseded gone older recent old-machine young-machine",
  ],
  ["unless it is off", { free_space_reserve: 0 }, { engine: disk(0) }, "superseded gone"],
];
for (const [name, policy, space, want] of pressures) {
  Deno.test(`pressure: ${name}`, async () => assert.equal(await removed(LADDER, policy, space), want));
}

Deno.test("pressure: caches keep a quarter of a ceiling that data fills", async () => {
  const caches = [facts("old", idle(HOUR)), facts("new", idle(MINUTE))];
  const data = [facts("db", { ...KEPT, bytes: 900 }), facts("pin", { retention: "pinned" })];
  const taken = (policy: Partial<Policy>) => removed([...caches, ...data], policy);
  assert.deepEqual(await Promise.all([800, 799, 399].map((bytes) => taken({ shared_cache_ceiling: bytes }))), [
    "",
    "old",
    "old new",
  ]);
  const many = Array.from({ length: 9 }, (_, n) => facts(`db${n}`, KEPT));
  assert.equal(await removed([...caches, ...many], { resource_ceiling: 4 }), "old");
});

Deno.test("pressure: a deleted worktree's stopped containers do not pass their caches off as data", async () => {
  const abandoned = { claim: "gone", abandonment: { isConfirmed: true, missingSince: NOW } } as const;
  const container = facts("run", { ...SERVICE, ...abandoned, retention: "kept", running: false, bytes: 1 });
  const cache = facts("modules", { ...CACHE, ...abandoned, holders: ["run"], bytes: 900 });
  assert.equal(await removed([container, cache], { shared_cache_ceiling: 500 }), "run modules");
});

Deno.test("pressure: of equally cold caches the cheapest for its size goes first", async () => {
  const cache = (key: string, seconds: number, megabytes: number, ms = HOUR) =>
    facts(key, { costMs: seconds * 1000, bytes: megabytes * 1e6, ...idle(ms) });
  const caches = [
    cache("costly", 60, 100),
    cache("large", 60, 900),
    cache("quick", 1, 100),
    cache("stale", 60, 100, 2 * DAY),
  ];
  assert.equal(await removed(caches, { shared_cache_ceiling: 1 }), "quick stale large costly");
});

Deno.test("pressure: inodes have the limits that bytes have", async () => {
  const caches = [facts("old", { bytes: 0, files: 60, ...idle(HOUR) }), facts("new", { files: 60 })];
  const taken = (free: number) => removed(caches, {}, { engine: { ...disk(9000), inodes: { free, total: 1000 } } });
  assert.deepEqual(await Promise.all([100, 99, 30].map(taken)), ["", "old", "old new"]);
});

Deno.test("a costly cache outlives a weekend, unless room is short or the user set its time", async () => {
  const caches = [
    facts("costly", { costMs: MINUTE, ...idle(4 * DAY) }),
    facts("cheap", { costMs: 900, ...idle(4 * DAY) }),
  ];
  assert.equal(await removed(caches, {}), "cheap");
  assert.equal(await removed(caches, {}, { engine: disk(400) }), "cheap costly");
  const chosen = resolvePolicy({ path: "", text: 'warm_volume_ttl = "72h"' }, [], 2).values;
  assert.equal(await removed(caches, chosen), "cheap costly");
});

Deno.test("only ten empty Compose networks are kept", async () => {
  const network = (n: number, more = {}) =>
    facts(`n${n}`, { kind: "network", purpose: "network", project: "p", ...idle(n * MINUTE), ...more });
  const networks = [
    ...Array.from({ length: 12 }, (_, n) => network(n + 1)),
    network(20, { otherUsers: "some" }),
    network(21, { project: undefined }),
  ];
  assert.equal(await removed(networks, {}), "n12 n11");
});

Deno.test("pressure: a victim's idle container goes first, and a leased one saves it", async () => {
  const inventory = (
    leased: boolean,
  ) => [facts("box", { ...SANDBOX, leased, bytes: 0 }), facts("cache", { holders: ["box"], ...idle(HOUR) })];
  assert.equal(await removed(inventory(false), { shared_cache_ceiling: 1 }), "box cache");
  assert.equal(await removed(inventory(true), { shared_cache_ceiling: 1 }), "");
});

Deno.test("pressure: free space is read again after each removal", async () => {
  const taken: string[] = [];
  await sweep(plan(LADDER, POLICY, NOW), usageOf(LADDER, { engine: disk(600) }), POLICY, {}, {
    remove: ({ key }) => Promise.resolve(taken.push(key) > 0),
    space: () => Promise.resolve({ engine: disk(5000) }),
  });
  assert.deepEqual(taken, ["superseded"]);
});

const rarely = fc.nat(5).map((n) => n === 0);
const inventories = fc.array(
  fc.record({
    what: fc.constantFrom<Partial<ResourceFacts>>(
      {},
      { machineWide: true },
      { purpose: "anonymous" },
      SANDBOX,
      SANDBOX,
      BUILT,
      PULLED,
      KEPT,
      CACHE,
      SERVICE,
    ),
    claim: fc.constantFrom("active", "active", "gone", "superseded", "done"),
    lastUsedAt: fc.constantFrom(0, MINUTE, 2 * HOUR, 2 * DAY, 20 * DAY).map((ms) => NOW - ms),
    leased: rarely,
    pinned: rarely,
    halfRemoved: rarely,
    otherUsers: fc.constantFrom("none", "none", "none", "none", "some", "unknown"),
    bytes: fc.option(fc.nat(500)),
    holders: fc.array(fc.nat(), { maxLength: 2 }),
  }),
  { maxLength: 25 },
).map((rows) => {
  const boxes = rows.flatMap(({ what }, index) => what === SANDBOX ? [`k${index}`] : []);
  return rows.map(({ what, holders, pinned, ...rest }, index) =>
    facts(`k${index}`, {
      ...what,
      ...rest,
      ...pinned ? { retention: "pinned" } : {},
      holders: what === SANDBOX || boxes.length === 0 ? [] : holders.map((n) => boxes[n % boxes.length]),
    })
  );
});
const limits = fc.record({
  shared_cache_ceiling: fc.integer({ min: 1, max: 6000 }),
  resource_ceiling: fc.integer({ min: 1, max: 30 }),
});
const SEEDED = { seed: 20261225, numRuns: 1500 };

Deno.test("plan: under any pressure, nothing protected or held goes, even when removals fail", async () => {
  await fc.assert(
    fc.asyncProperty(inventories, limits, fc.nat(3000), fc.nat(), async (inventory, limit, free, failing) => {
      const policy = { ...POLICY, ...limit };
      const decided = plan(inventory, policy, NOW);
      assert.equal(decided.verdicts.size, inventory.length);
      const gone = new Set<string>();
      await sweep(decided, usageOf(inventory, { engine: disk(free) }), policy, {}, {
        remove(victim) {
          assert.ok(
            !victim.leased && victim.retention !== "pinned" && victim.otherUsers === "none" && !gone.has(victim.key),
          );
          assert.ok(victim.holders.every((holder) => gone.has(holder)));
          assert.ok(victim.retention !== "kept" || victim.claim === "done");
          assert.ok(!victim.running || victim.claim === "done" || victim.claim === "gone");
          assert.ok(victim.purpose !== "pulled" || NOW - victim.lastUsedAt >= 10 * MINUTE);
          return Promise.resolve(victim.key !== `k${failing % 25}` && gone.add(victim.key).size > 0);
        },
        space: () => Promise.resolve({ engine: disk(free) }),
      });
    }),
    SEEDED,
  );
});

Deno.test("plan: eviction goes up the tiers, and stops as soon as the ceiling is met", async () => {
  await fc.assert(
    fc.asyncProperty(inventories, limits, async (held, { shared_cache_ceiling }) => {
      const inventory = held.map((one) => ({ ...one, holders: [] }));
      const policy = { ...POLICY, shared_cache_ceiling };
      const decided = plan(inventory, policy, NOW);
      assert.deepEqual(plan(inventory.toReversed(), policy, NOW).evictable, decided.evictable);
      const { removed, usage } = await dryRun(decided, usageOf(inventory, undefined), policy, {});
      const evicted = decided.evictable.filter(({ facts }) => removed.has(facts.key));
      const spared = decided.evictable.filter(({ facts }) => !removed.has(facts.key) && facts.bytes !== 0);
      const last = evicted.at(-1);
      const limit = (share: number) =>
        Math.max(share * shared_cache_ceiling, usage.data!.bytes + shared_cache_ceiling / 4);
      if (usage.bytes > limit(1)) assert.deepEqual(spared, []);
      if (!last) return;
      const before = usage.bytes + (last.facts.bytes ?? 0);
      if (before <= limit(1)) return assert.ok(last.facts.claim === "gone" && before > limit(0.85));
      assert.ok(spared.every(({ tier }) => TIERS.indexOf(tier) >= TIERS.indexOf(last.tier)));
    }),
    SEEDED,
  );
});
