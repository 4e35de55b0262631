// Completes a stack with what its Compose files and dev container features add.
import { type DeclaredProject, readProject } from "../../compose/services.ts";
import type { Stack } from "../../config/manifest/stack.ts";
import type { Host } from "../../base/platform/host.ts";
import { withService } from "./compose_service.ts";
import { type Feature, type FeatureCache, findFeatures } from "./features.ts";
import { withFeatures } from "./merge.ts";

export interface CompleteStack {
  readonly stack: Stack;
  readonly project?: DeclaredProject;
  readonly features: readonly Feature[];
}

/** Adds what the stack's Compose files and features say. It runs nothing of theirs, and needs no engine. */
export async function completeStack(
  stack: Stack,
  worktree: string,
  host: Host,
  cache: FeatureCache,
): Promise<CompleteStack> {
  const project = stack.compose && await readProject(stack.compose, worktree, host);
  const dev = stack.devContainer;
  if (!dev) return { stack, project, features: [] };
  const features = await findFeatures(dev, host, cache);
  return { stack: withFeatures(project ? withService(dev, project) : dev, features), project, features };
}
