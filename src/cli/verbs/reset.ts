import type { Call } from "../call.ts";
import { askDaemon } from "../client.ts";
import { ComposeProject } from "../compose_project.ts";
import { print, wrapped } from "../output.ts";
import { disposalFields, disposalLines } from "../screens/disposals.ts";

export async function main(call: Call): Promise<number> {
  const [volume = ""] = call.positionals;
  const request = { verb: "reset", ...call.target, volume, noTrash: call.has("no-trash") } as const;
  const { removed, disposals, seededFrom, stoppedServices } = await askDaemon(call, request);
  const project = stoppedServices.length > 0 ? ComposeProject.find(call) : undefined;
  // The name is taken again once the services run, so the undo must replace that volume.
  const undo = disposalLines(call, disposals, project ? ["--replace"] : []);
  await project?.up(stoppedServices, ["--no-deps"]).catch((error) => {
    if (!call.has("json")) print(undo.join("\n"));
    throw error;
  });
  const seeded = seededFrom === null ? "" : `, seeded from the main checkout's ${seededFrom}`;
  const outcome = removed === null
    ? `${volume} does not exist yet.`
    : project
    ? `Made ${volume} afresh${seeded}, and started ${stoppedServices.join(" and ")} again.`
    : `Removed ${removed}. The next command makes it again${seeded}.`;
  return call.report(
    { removed, seeded_from: seededFrom, restarted: project ? stoppedServices : [], trash: disposalFields(disposals) },
    () => [...wrapped(outcome), ...undo].join("\n"),
  );
}
