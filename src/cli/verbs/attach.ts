import type { Call } from "../call.ts";
import { ask, requireDaemon } from "../client.ts";
import { jobFields } from "./jobs.ts";

export async function main(call: Call): Promise<number> {
  using connection = await requireDaemon(call);
  return call.report(jobFields(await ask(connection, { verb: "attach", job: call.positionals[0] ?? "" })), () => "");
}
