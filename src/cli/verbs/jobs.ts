import { EXIT_BY_CODE } from "../../base/errors.ts";
import { formatDuration } from "../../base/units.ts";
import type { JobSummary } from "../../sandbox/build/job.ts";
import type { Call } from "../call.ts";
import { askDaemon } from "../client.ts";
import { print, printJson, table } from "../output.ts";

export function jobFields(
  { id, state, kind, workspace, stack, product, createdAt, startedAt, endedAt, failure }: JobSummary,
): object {
  const seconds = (ms: number | undefined): number | null => ms === undefined ? null : ms / 1000;
  return {
    id,
    state,
    kind,
    workspace,
    stack,
    coalescing_key: product,
    created_at: seconds(createdAt),
    started_at: seconds(startedAt),
    ended_at: seconds(endedAt),
    returncode: failure ? EXIT_BY_CODE[failure.code] : state === "succeeded" ? 0 : null,
    error: failure?.message ?? null,
  };
}

export async function main(call: Call): Promise<number> {
  const jobs = await askDaemon(call, { verb: "jobs" });
  const rows = jobs.map((
    { id, state, kind, stack, workspace, startedAt, endedAt = Date.now() },
  ) => [id, state, kind, startedAt === undefined ? "" : formatDuration(endedAt - startedAt), stack, workspace]);
  if (call.has("json")) printJson(jobs.map(jobFields));
  else print(jobs.length === 0 ? "No jobs." : table([["JOB", "STATE", "KIND", "TOOK", "STACK", "WORKSPACE"], ...rows]));
  return 0;
}
