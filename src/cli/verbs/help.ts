import { usageError } from "../arguments.ts";
import type { Call } from "../call.ts";
import { showHelp } from "../help.ts";

export function main(call: Call): Promise<number> {
  const [word = "", extra] = call.positionals;
  if (extra !== undefined) throw usageError(`help takes one verb, and not "${extra}" too.`, call.verb);
  return showHelp(call, word);
}
