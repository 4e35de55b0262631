import { usageError } from "../arguments.ts";
import type { Call } from "../call.ts";
import { execute } from "../execute.ts";

export function main(call: Call): Promise<number> {
  return execute(call, () => {
    const [task, stack, image] = [call.value("task"), call.value("stack"), call.value("image")];
    if (task === undefined && call.positionals.length === 0) {
      throw usageError("run needs a command, as in `bosn run -- ls`.", call.verb);
    }
    if (image !== undefined && (task ?? stack) !== undefined) {
      throw usageError("--image stands in for the manifest, so it cannot go with --stack or --task.", call.verb);
    }
    return { argv: [...call.positionals], task, stack, image };
  });
}
