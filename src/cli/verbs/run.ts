import { usageError } from "../arguments.ts";
import type { Call } from "../call.ts";
import { execute } from "../execute.ts";

export function main(call: Call): Promise<number> {
  return execute(call, () => {
    const task = call.value("task");
    if (task === undefined && call.positionals.length === 0) {
      throw usageError("run needs a command, as in `bosn run -- ls`.", call.verb);
    }
    return { argv: call.positionals, task };
  });
}
