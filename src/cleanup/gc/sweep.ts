// Carries a plan out: removes what is due, then evicts for as long as pressure lasts.
import type { Policy } from "../../config/policy/policy_keys.ts";
import type { Space } from "../../store/registry/measurement.ts";
import type { RemoveReason } from "../../store/remover.ts";
import { type Plan, reasonFor, type Step } from "./plan.ts";
import type { ResourceFacts } from "./facts.ts";
import {
  afterFreeing,
  canRestoreFloor,
  type EvictionGoal,
  evictionPressure,
  isCounted,
  isShortOfInodes,
  relieves,
  type Usage,
} from "./pressure.ts";

/** A real run and a dry one differ only in these. */
export interface SweepEffects {
  /** Whether it is gone. */
  remove(facts: ResourceFacts, reason: RemoveReason): Promise<boolean>;
  space(last: ResourceFacts): Promise<Space | undefined>;
}

export interface Swept {
  readonly removed: ReadonlyMap<string, { readonly facts: ResourceFacts; readonly reason: RemoveReason }>;
  readonly usage: Usage;
}

/** Removes what is due, then evicts in order for as long as some pressure calls for it. */
export async function sweep(
  plan: Plan,
  before: Usage,
  policy: Policy,
  goal: EvictionGoal,
  effects: SweepEffects,
): Promise<Swept> {
  const removed = new Map<string, { facts: ResourceFacts; reason: RemoveReason }>();
  const skipped = new Set<string>();
  const dueReasons = new Map(plan.due.map(({ facts, reason }) => [facts.key, reason]));
  let usage = before;
  const freed = (): number => before.bytes - usage.bytes;
  const wantsMore = (): boolean => freed() < (goal.freeBytes ?? Infinity);

  const take = async ({ facts: target, holders, reason: cause }: Step): Promise<void> => {
    for (const facts of [...holders, target]) {
      if (removed.has(facts.key)) continue;
      const reason = dueReasons.get(facts.key) ?? reasonFor(facts, cause);
      if (skipped.has(facts.key) || !await effects.remove(facts, reason)) return void skipped.add(facts.key);
      removed.set(facts.key, { facts, reason });
      usage = { ...usage, count: usage.count - Number(isCounted(facts)), bytes: usage.bytes - (facts.bytes ?? 0) };
      usage = { ...usage, space: await effects.space(facts) };
    }
  };

  for (const step of plan.due) if (wantsMore()) await take(step);
  const floorRestorable = canRestoreFloor(plan.evictable, usage.space, policy);
  for (const step of plan.evictable) {
    if (!wantsMore()) break;
    const disk = { floorRestorable, shortOfInodes: isShortOfInodes(usage.space?.engine) };
    if (relieves(step, evictionPressure(usage, policy, goal), policy, disk)) await take(step);
  }
  return { removed, usage };
}

/** What a real run would remove, if each removal freed what was measured. */
export function dryRun(plan: Plan, before: Usage, policy: Policy, goal: EvictionGoal): Promise<Swept> {
  let { space } = before;
  return sweep(plan, before, policy, goal, {
    remove: () => Promise.resolve(true),
    space: (last) => Promise.resolve(space &&= { ...space, engine: afterFreeing(space.engine, [last]) }),
  });
}
