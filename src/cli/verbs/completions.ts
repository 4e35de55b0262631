import { suggest } from "../../base/nearest.ts";
import { usageError } from "../arguments.ts";
import type { Call } from "../call.ts";
import { offerFor } from "../completions/candidates.ts";
import { lookupsFor } from "../completions/lookups.ts";
import { SHELLS } from "../completions/shells.ts";
import { readTypedLine } from "../completions/typed_line.ts";

export function main(call: Call): Promise<number> {
  const [name = "", line, replaced = ""] = call.positionals;
  const shell = SHELLS.get(name);
  if (!shell) {
    const problem = name ? `There are no completions for "${name}".` : "completions needs a shell.";
    throw usageError(problem, call.verb, suggest(name, SHELLS.keys()));
  }
  if (!call.has("reply")) {
    if (line !== undefined) throw usageError(`completions does not take "${line}".`, call.verb);
    return Promise.resolve(call.report({ shell: name, script: shell.script }, () => shell.script));
  }
  const typed = readTypedLine(line ?? "");
  const offer = offerFor(typed, lookupsFor(call));
  const reply = offer === "files" ? [offer] : ["words", ...offer.map((one) => shell.format(one, typed, replaced))];
  return Promise.resolve(call.report({ reply }, () => reply.join("\n")));
}
