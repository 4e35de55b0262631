// The plain words for each reason why an object stays or goes.
import { DAY } from "../../base/clock.ts";
import { plural } from "../../base/text.ts";
import type { KeepReason } from "../../cleanup/gc/plan.ts";
import type { RemoveReason } from "../../store/remover.ts";

/** For each reason, a few words for a table and a sentence for `why`. */
export const REASONS: Readonly<Record<KeepReason | RemoveReason, readonly [brief: string, whole: string]>> = {
  "leased": ["in a command", "a command or build holds it"],
  "pinned": ["pinned", "it is a pinned volume, a named pack, or what a scope starts from"],
  "in-use": ["in use", "a container that stays uses it, or someone has tagged it"],
  "unknown": ["unknown", "the engine could not say whether it is in use"],
  "running": ["running", "it is a running container that was used recently, or that you started with Docker"],
  "kept-data": ["kept data", "it may hold data, so it stays until you remove it or run `bosn done --data`"],
  "keep": ["on the keep list", "a pattern under `keep` in the policy matches it"],
  "young": ["just used", "it was made or used within min_age, so a job may still need it"],
  "unwatched": ["use unknown", "bosn has seen the engine's events for less than min_age, so a job may still need it"],
  "overdue": ["ran too long", "it had run for longer than max_container_age"],
  "one-shot": ["ran once", "it is an unnamed container that ran once, and goes to the trash when its time is up"],
  "worktree-missing": [
    "worktree missing",
    "its worktree may have been moved, and it goes to the trash unless that turns up",
  ],
  "older-build": ["older build", "five newer images have its name, so it goes when room is needed"],
  "quiet-period": ["newly adopted", "it was adopted less than a day ago"],
  "warm": ["warm", "it is a warm cache"],
  "machine-scope": ["shared", "it is shared by the whole machine, and goes only under pressure"],
  "awaits-pressure": [
    "awaiting pressure",
    "removing build cache on this engine makes every other build cold, so it waits until room is needed",
  ],
  "superseded": ["replaced", "something newer took its place"],
  "workspace-done": ["finished", "its workspace was declared done"],
  "workspace-gone": ["directory deleted", "its workspace's directory was deleted"],
  "idle": ["long unused", "it went unused for longer than the policy allows"],
  "orphaned": ["left behind", "the container that it belonged to went"],
  "surplus": ["surplus", "newer packs or empty networks are enough, or `gc --all` asked for it"],
  "interrupted": ["half removed", "an earlier removal was cut short"],
  "cleaned": ["on request", "you asked for it with `bosn clean`, `bosn reset` or `bosn restore --replace`"],
  "pruned": ["pruned", "a Docker client in its workspace pruned it"],
  "pressure": ["to make room", "room was needed, and it was the least valuable thing left"],
};

export function pinGraceText(pinnedUntil: number, now: number): string {
  return `its manifest no longer pins it; it is kept data in ${plural(Math.ceil((pinnedUntil - now) / DAY), "day")}`;
}
