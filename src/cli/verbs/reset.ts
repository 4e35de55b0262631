import type { Call } from "../call.ts";
import { askDaemon } from "../client.ts";
import { ComposeProject } from "../compose_project.ts";
import { warn, wrapped } from "../output.ts";
import { disposalFields, disposalLines } from "../screens/disposals.ts";

export async function main(call: Call): Promise<number> {
  const [volume = ""] = call.positionals;
  const isInPlace = ComposeProject.find(call) !== undefined;
  const request = { ...call.target, volume, noTrash: call.has("no-trash") };
  const { removed, disposals, seededFrom, restarted, notes } = await askDaemon(call, {
    ...request,
    verb: isInPlace ? "reset-in-project" : "reset",
  });
  notes.forEach((note) => warn(note));
  const seeded = seededFrom === null ? "" : `, seeded from the main checkout's ${seededFrom}`;
  const outcome = removed === null
    ? `${volume} does not exist yet.`
    : isInPlace
    ? `Made ${volume} afresh${seeded}${restarted.length > 0 ? `, and started ${restarted.join(" and ")} again` : ""}.`
    : `Removed ${removed}. The next command makes it again${seeded}.`;
  return call.report(
    { removed, seeded_from: seededFrom, restarted, trash: disposalFields(disposals) },
    () => [...wrapped(outcome), ...disposalLines(call, disposals, isInPlace ? ["--replace"] : [])].join("\n"),
  );
}
