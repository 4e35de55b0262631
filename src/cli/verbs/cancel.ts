import type { Call } from "../call.ts";
import { ask, requireDaemon } from "../client.ts";
import { jobFields } from "./jobs.ts";

export async function main(call: Call): Promise<number> {
  using connection = await requireDaemon(call);
  const job = await ask(connection, { verb: "cancel", job: call.positionals[0] ?? "" });
  return call.report(
    jobFields(job),
    () => job.state === "cancelled" ? `cancelled ${job.id}` : `${job.id} ${job.state} before it could be cancelled`,
  );
}
