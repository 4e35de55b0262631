// The one rule for what is a cache. bosn deletes a cache for good. Everything else is data, which at most goes to the trash.
import { BUILDER_STATE_PATH, isCachePlace } from "./cache_places.ts";
import type { Evidence } from "./evidence.ts";
import type { Purpose } from "./resource.ts";

/** Why something is a cache. */
export type CacheGround =
  | "disposable"
  | "manifest"
  | "declared"
  | "recognised"
  | "worktree-service"
  | "compose-network"
  | "build-result"
  | "worktree-build"
  | "older-build"
  | "pulled";

export interface ClassFacts {
  readonly purpose: Purpose;
  readonly evidence: Evidence;
  /** Compose made it, as a lasting part of a project. */
  readonly inProject: boolean;
  /** At least one workspace has used it, and all that have are linked worktrees. */
  readonly onlyWorktrees: boolean;
  /** A pinned volume or a named pack. */
  readonly pinned?: boolean;
  /** A stack's volume that comes from a devcontainer.json. */
  readonly ofDevContainer?: boolean;
  /** `[compose] caches` lists the volume in every workspace that uses it. */
  readonly declaredByAll?: boolean;
  /** The container has an anonymous volume that is data. */
  readonly hasAnonymousData?: boolean;
  /** `lost`: later builds have taken all the image's tags. `foreign`: it has only tags that no build of ours gave it. */
  readonly tags?: "own" | "none" | "lost" | "foreign";
  /** How many newer images of the same name, tag aside, its workspace has built. The least, if it has several names. */
  readonly newerBuilds?: number;
}

/** How many images of one name a main checkout keeps as data. */
const BUILDS_KEPT = 5;

/** Returns why the resource is a cache, or undefined if it is data. */
export function cacheGround(facts: ClassFacts, doorData: "auto" | "cache" | "keep"): CacheGround | undefined {
  const { purpose, evidence, onlyWorktrees, inProject } = facts;
  if (facts.pinned || evidence.wasPinned) return undefined;
  if (evidence.disposable || (evidence.labelledCache && doorData === "cache")) return "disposable";
  const recognised = doorData !== "keep" && isRecognised(evidence) ? "recognised" : undefined;

  switch (purpose) {
    case "sandbox":
    case "scratch":
    case "anonymous":
    case "built":
    case "pack":
    case "snapshot":
    case "pin":
    case "keep":
      return "manifest";
    case "volume":
      if (!facts.ofDevContainer) return "manifest";
      return doorData === "cache" ? "disposable" : recognised;
    case "unnamed-data":
      return recognised;
    case "data":
      if (facts.declaredByAll) return "declared";
      return onlyWorktrees ? recognised : undefined;
    case "builder-state":
      return (evidence.mountedAt ?? []).every((path) => path === BUILDER_STATE_PATH) ? "build-result" : undefined;
    case "service": {
      const isOwn = inProject && evidence.worktreeProject && onlyWorktrees;
      return isOwn && !facts.hasAnonymousData ? "worktree-service" : undefined;
    }
    case "network":
      return inProject ? "compose-network" : undefined;
    case "image":
      return groundOfBuiltImage(facts);
    case "pulled":
      return evidence.unservedAt === undefined ? "pulled" : undefined;
  }
}

function isRecognised({ markedAsCache, mountedAt = [] }: Evidence): boolean {
  return markedAsCache === true || (mountedAt.length > 0 && mountedAt.every(isCachePlace));
}

function groundOfBuiltImage({ evidence, tags, newerBuilds = 0 }: ClassFacts): CacheGround | undefined {
  const { builtIn, builtAs, retagged } = evidence;
  if (builtIn === undefined || retagged || tags === "foreign") return undefined;
  if (builtAs === "step" || builtAs === "compose" || tags === "lost") return "build-result";
  if (builtIn === "worktree") return "worktree-build";
  return newerBuilds >= BUILDS_KEPT ? "older-build" : undefined;
}
