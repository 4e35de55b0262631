import { sha256 } from "../base/hash.ts";

/** The identity of a sandbox: `sb-` and 12 hex digits. */
export function scopeKey(workspace: string): string {
  return `sb-${sha256(JSON.stringify(["worktree", workspace])).slice(0, 12)}`;
}
