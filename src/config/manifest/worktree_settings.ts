// What a manifest says about linked worktrees. A mistake in a stack must not stop `docker`, so the rest is not read.
import * as v from "valibot";
import { BosnError } from "../../base/errors.ts";
import { parseToml } from "../../base/platform/toml_file.ts";
import type { ComposeIsolation } from "../policy/policy_keys.ts";
import { MANIFEST_FORMAT, readManifestText } from "./manifest_file.ts";
import { WORKTREE_ENTRIES } from "./manifest_schema.ts";
import { explain } from "./schema_parts.ts";

export interface WorktreeSettings {
  /** Undefined leaves it to the policy. */
  readonly isolation?: ComposeIsolation;
  /** `moved` turns the router off for this project. */
  readonly ports?: "routed" | "moved";
  readonly shared: readonly string[];
  readonly seed: readonly string[];
  readonly caches: readonly string[];
  readonly files: readonly string[];
}

export function readWorktreeSettings(path: string | undefined): WorktreeSettings {
  const text = path === undefined ? "" : readManifestText(path);
  if (path === undefined || !/compose|worktree_files/.test(text)) {
    return { shared: [], seed: [], caches: [], files: [] };
  }
  const parsed = v.safeParse(v.object(WORKTREE_ENTRIES), parseToml(path, text, MANIFEST_FORMAT), { abortEarly: true });
  if (!parsed.success) {
    const { key, problem, remedy } = explain(parsed.issues[0]);
    throw new BosnError("manifest.invalid", `${path}: ${key} ${problem}.`, remedy);
  }
  const {
    compose: { isolation, ports, shared = [], seed = [], caches = [], worktree_files: more = [] } = {},
    worktree_files = [],
  } = parsed.output;
  return { isolation, ports, shared, seed, caches, files: [...worktree_files, ...more] };
}
