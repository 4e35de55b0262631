import type { Call } from "../call.ts";
import { askDaemon } from "../client.ts";

export async function main(call: Call): Promise<number> {
  const result = await askDaemon(call, { verb: "ensure", ...call.target });
  return call.report(result, () => `${result.stack} is ready at ${result.digest}`);
}
