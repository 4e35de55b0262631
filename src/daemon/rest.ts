// Docker Desktop stops its virtual machine when the engine has been idle for five minutes, and a collection is not
// idle. So a timed pass leaves such an engine alone until something may have changed.
import * as v from "valibot";
import { DAY } from "../base/clock.ts";
import { sha256 } from "../base/hash.ts";
import type { Policy } from "../policy/policy_keys.ts";
import type { MetaKey, Registry } from "../registry/registry.ts";
import { lookAtWorkspaces } from "../resources/workspace_files.ts";

/** What others do on the engine is not seen meanwhile. */
const LONGEST_REST_MS = DAY;

const REST: MetaKey<{ until: number; circumstances: string }> = {
  name: "rest",
  schema: v.object({ until: v.number(), circumstances: v.string() }),
};

/** All that can give a pass work and is known without asking the engine. */
export function circumstancesOf(registry: Registry, policy: Policy): string {
  const files = lookAtWorkspaces();
  const places = registry.workspaces.all().map((
    workspace,
  ) => [workspace.cachesDoneRequestId, files.whereIs(workspace)]);
  return sha256(JSON.stringify([policy, registry.leases.latestRequestId(), places]));
}

export function beginRest(registry: Registry, circumstances: string, nextDueAt: number, now: number): void {
  registry.ifWritable(() => registry.set(REST, { until: Math.min(nextDueAt, now + LONGEST_REST_MS), circumstances }));
}

export function isResting(registry: Registry, policy: Policy, now: number): boolean {
  const rest = registry.get(REST);
  return rest !== undefined && now < rest.until && rest.circumstances === circumstancesOf(registry, policy);
}
