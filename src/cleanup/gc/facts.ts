// What the plan is told of each object.
import type { CacheGround } from "../../model/cache_or_data.ts";
import type { Purpose, Resource } from "../../model/resource.ts";
import type { RowlessPurpose } from "../../model/traits.ts";
import type { Abandonment, ClaimStatus } from "../../store/claims.ts";

/** All that the plan may know of a resource or a group of build cache. Where it came from is left out on purpose. */
export interface ResourceFacts {
  readonly key: string;
  readonly name: string;
  readonly kind: Resource["kind"] | "build-cache";
  readonly purpose: Purpose | RowlessPurpose;
  /** `kept` is data, which goes to the trash if it goes at all. */
  readonly retention: "cache" | "kept" | "pinned";
  /** Why it is a cache. */
  readonly ground?: CacheGround;
  /** Set if only deleted linked worktrees have a claim on it. */
  readonly abandonment?: Abandonment;
  /** The deletion of its worktree does not end it: it runs or restarts outside that worktree's own Compose project, or did. */
  readonly outlives?: boolean;
  /** An unnamed container that ran once in the foreground, with no terminal, and has exited. */
  readonly isOneShot?: boolean;
  /** A linked worktree's anonymous volume, whose service has a new one. */
  readonly isReplaced?: boolean;
  /** Until when no pass tries again to fit it in the trash. */
  readonly unfitUntil?: number;
  /** Until when the trash has a container that needs the image. Only pressure takes the image before that. */
  readonly neededByTrashUntil?: number;
  /** The directory of its latest user. */
  readonly workspace: string;
  readonly stack: string;
  readonly machineWide: boolean;
  readonly claim: ClaimStatus;
  readonly lastUsedAt: number;
  readonly quietUntil: number;
  readonly leased: boolean;
  /** Since when no manifest has had its pin. */
  readonly unlistedAt?: number;
  readonly running: boolean;
  /** A sandbox whose services run. Its clocks apply, but pressure does not take it or what it holds. */
  readonly serving?: boolean;
  /** For build cache whose removal makes the engine forget other cache too, how much it would forget. */
  readonly invalidatedBytes?: number;
  /** A user's image that has no tag: a later build took it, or it never had one. */
  readonly untagged?: "replaced" | "always";
  /** Its removal was begun and not seen to end. */
  readonly halfRemoved: boolean;
  /** The keys of our containers and images that must go before it, in that order. */
  readonly holders: readonly string[];
  /** `unknown` when the engine could not be asked. */
  readonly otherUsers: "none" | "some" | "unknown";
  /** As last measured; null if unknown. */
  readonly bytes: number | null;
  /** How many files it has, where those were counted. */
  readonly files?: number;
  /** The object may have been written to since it was measured. */
  readonly mayHaveGrown?: boolean;
  /** How long it took to make, where that was measured. */
  readonly costMs?: number;
  /** Its Compose project. */
  readonly project?: string;
  /** A `wrap --done` that has used it is still running. */
  readonly isInOpenWrap?: boolean;
  /** A pattern in the policy's `keep` matches it. */
  readonly matchesKeep?: boolean;
  /** Someone else's tag keeps the image, so its removal frees nothing. */
  readonly losesOnlyTags?: boolean;
  /** When a running container started, if `max_container_age` may end it. */
  readonly runningSince?: number;
  /** Under `manage = "engine"`, since when the engine's events have been followed without a gap. */
  readonly watchedSince?: number;
  /** Set for what bosn did not make. */
  readonly others?: {
    readonly firstSeenAt: number;
    readonly timesUsed: number;
    /** No later job is likely to ask for it: it is a stopped container, a network, or has no name. */
    readonly isLeftover: boolean;
  };
}
