// Which sandbox a command belongs in.
import { basename, dirname, join, relative } from "node:path";
import { BosnError } from "../../base/errors.ts";
import { sha256 } from "../../base/hash.ts";
import type { Isolation, Scoping } from "../../config/manifest/stack.ts";
import type { Environment } from "../../base/platform/host.ts";
import type { Workspace } from "../registry/workspaces.ts";
import { checkoutAround } from "./git.ts";
import { realPath } from "./workspace.ts";

export interface AgentId {
  readonly id: string;
  /** The flag or variable that gave it. */
  readonly origin: string;
}

export interface AgentIds {
  readonly session?: AgentId;
  readonly agent?: AgentId;
}

export interface Scope {
  /** `sb-` and 12 hex digits. */
  readonly key: string;
  /** In force, after any degrading. */
  readonly isolation: Isolation;
  /** The workspace that owns the caches: the caller's or, under `repo`, its counterpart in the main worktree. */
  readonly workspace: string;
  readonly workspaceId: string;
  readonly session?: string;
  readonly inside: boolean;
}

export interface Resolution {
  readonly scope: Scope;
  readonly workspace: Workspace;
  /** What went into the key, for people. */
  readonly reason: string;
  /** Why it is coarser than was asked for, if it is. */
  readonly degraded?: string;
}

export function agentIds(flags: { readonly session?: string; readonly agent?: string }, env: Environment): AgentIds {
  const first = (flag: "session" | "agent", ...variables: string[]): AgentId | undefined =>
    [{ id: flags[flag] ?? "", origin: `--${flag}` }, ...variables.map((origin) => ({ id: env[origin] ?? "", origin }))]
      .find(({ id }) => id.trim() !== "");
  return {
    session: first("session", "BOSN_SESSION_ID", "CLAUDE_CODE_SESSION_ID", "CODEX_SESSION_ID"),
    agent: first("agent", "BOSN_AGENT_ID", "CODEX_THREAD_ID"),
  };
}

export function keyOf(...parts: readonly unknown[]): string {
  return `sb-${sha256(JSON.stringify(parts)).slice(0, 12)}`;
}

/** The same directory in the repository's main worktree; a bare repository stands for itself. */
function repositoryWorkspace(workspace: string): string {
  const checkout = checkoutAround(workspace);
  if (!checkout?.link) return workspace;
  const common = realPath(checkout.commonDir);
  return join(basename(common) === ".git" ? dirname(common) : common, relative(checkout.root, workspace));
}

export function resolveScope(
  workspace: string,
  { isolation: wanted, onMissingId }: Scoping,
  ids: AgentIds,
  inside: boolean,
  workspaceIn: (directory: string) => Workspace,
): Resolution {
  const needs = ({ repo: [], worktree: [], session: ["session"], subagent: ["session", "agent"] } as const)[wanted];
  const missing = needs.find((kind) => !ids[kind]);
  const remedy = missing && `Pass --${missing} ID or set BOSN_${missing.toUpperCase()}_ID`;
  if (missing && onMissingId === "fail") {
    throw new BosnError(
      "scope.missing_id",
      `isolation is "${wanted}", but there is no ${missing} id.`,
      `${remedy}, or set on_missing_id = "degrade".`,
    );
  }
  const isolation = missing === "session" ? "worktree" : missing === "agent" ? "session" : wanted;
  const used = needs.slice(0, missing && needs.findIndex((kind) => kind === missing));
  const owner = workspaceIn(isolation === "repo" ? repositoryWorkspace(workspace) : workspace);
  const reasons = [
    `the ${isolation === "repo" ? "repository" : "worktree"} ${owner.directory}`,
    ...used.map((kind) => `the ${kind} id from ${ids[kind]?.origin}`),
    ...inside ? ["--inside"] : [],
  ];
  return {
    scope: {
      key: keyOf(isolation, owner.id, used.map((kind) => ids[kind]?.id), inside),
      isolation,
      workspace: owner.directory,
      workspaceId: owner.id,
      session: used.length > 0 ? ids.session?.id : undefined,
      inside,
    },
    workspace: owner,
    reason: reasons.join(", "),
    degraded: missing && `there is no ${missing} id, so isolation is "${isolation}" and not "${wanted}". ${remedy}.`,
  };
}
