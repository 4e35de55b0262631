import type { Call } from "../call.ts";
import { askDaemon } from "../client.ts";
import { disposalFields, disposalLines } from "../screens/disposals.ts";

export async function main(call: Call): Promise<number> {
  const [volume = ""] = call.positionals;
  const request = {
    verb: "reset",
    ...call.target,
    volume,
    noTrash: call.has("no-trash"),
  } as const;
  const { removed, disposals } = await askDaemon(call, request);
  const outcome = removed ? `Removed ${removed}. The next command makes it again.` : `${volume} does not exist yet.`;
  return call.report(
    { removed, trash: disposalFields(disposals) },
    () => [outcome, ...disposalLines(call, disposals)].join("\n"),
  );
}
