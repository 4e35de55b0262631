import { BosnError, hasCode } from "../../base/errors.ts";
import { nearest } from "../../base/nearest.ts";
import type { Call } from "../call.ts";
import { execute } from "../execute.ts";
import { VERBS } from "../verb_table.ts";

export async function main(call: Call): Promise<number> {
  try {
    return await execute(call, () => ({ argv: call.positionals, task: call.word }));
  } catch (error) {
    // The word may as well be a mistyped verb.
    const verb = nearest(call.word, [...VERBS.map(({ name }) => name), "--version"]);
    if (!verb || !hasCode(error, "task.unknown", "manifest.missing") || error.next.startsWith("Did you mean")) {
      throw error;
    }
    throw new BosnError(
      error.code,
      `"${call.word}" is neither a verb nor a task. ${error.message}`,
      `Did you mean "${verb}"?`,
    );
  }
}
