// Docker Desktop stops its virtual machine after five idle minutes, and a pass would keep it awake. So timed passes
// skip such an engine until something may have changed.
import * as v from "valibot";
import { DAY } from "../base/clock.ts";
import { sha256 } from "../base/hash.ts";
import type { Policy } from "../config/policy/policy_keys.ts";
import type { MetaKey, Registry } from "../store/registry/registry.ts";
import { lookAtWorkspaces } from "../store/workspace_files.ts";

/** Passes are skipped for no longer than this, because changes that others make on the engine go unseen meanwhile. */
const LONGEST_SKIP_MS = DAY;

const SKIP_PASSES: MetaKey<{ until: number; circumstances: string }> = {
  name: "rest",
  schema: v.object({ until: v.number(), circumstances: v.string() }),
};

/** A hash of everything that can give a pass work and is known without asking the engine. */
export function passInputsHash(registry: Registry, policy: Policy): string {
  const files = lookAtWorkspaces();
  const places = registry.workspaces.all().map((
    workspace,
  ) => [workspace.cachesDoneRequestId, files.whereIs(workspace)]);
  return sha256(JSON.stringify([policy, registry.leases.latestRequestId(), places]));
}

export function skipPassesUntil(registry: Registry, circumstances: string, nextDueAt: number, now: number): void {
  registry.ifWritable(() =>
    registry.set(SKIP_PASSES, { until: Math.min(nextDueAt, now + LONGEST_SKIP_MS), circumstances })
  );
}

export function canSkipPass(registry: Registry, policy: Policy, now: number): boolean {
  const rest = registry.get(SKIP_PASSES);
  return rest !== undefined && now < rest.until && rest.circumstances === passInputsHash(registry, policy);
}
