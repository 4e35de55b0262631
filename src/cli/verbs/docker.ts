import { SECOND } from "../../base/clock.ts";
import { realDocker } from "../../engine/real_docker.ts";
import { readDockerCall } from "../integrations/docker_arguments.ts";
import { load } from "../../base/platform/load.ts";
import type { Results } from "../../daemon/protocol/replies.ts";
import type { Call } from "../call.ts";
import { ask, dial } from "../client.ts";
import { routeCall } from "../docker_route.ts";
import { requireDoor, runThroughDoor } from "../door.ts";
import { warn } from "../output.ts";

const PROGRESS_EVERY_MS = 2 * SECOND;

export async function main(call: Call): Promise<number> {
  requireDoor(call.host);
  // This fails first if there is no real Docker, or if that has called bosn again.
  realDocker(call.host, call.positionals);
  const { removesData } = readDockerCall(call.positionals);
  const { args, env: variables, notes, door } = await routeCall(call, call.positionals, Deno.pid, removesData);
  notes.forEach((note) => warn(note));
  const { argv, env } = realDocker(call.host, args);
  const socket = removesData ? door?.socket : undefined;
  const progress = socket ? setInterval(progressPrinter(call, socket), PROGRESS_EVERY_MS) : undefined;
  const status = await runThroughDoor(call, argv, { ...env, ...variables }, "ends with us");
  clearInterval(progress);
  if (socket) await printReport(call, socket);
  return status;
}

async function readReport(call: Call, socket: string): Promise<Results["door-report"] | undefined> {
  using connection = await dial(call.paths).catch(() => undefined);
  return connection && await ask(connection, { verb: "door-report", socket }).catch(() => undefined);
}

function progressPrinter(call: Call, socket: string): () => Promise<void> {
  let shown: string | undefined;
  return async () => {
    const { progress = shown } = await readReport(call, socket) ?? {};
    if (progress !== undefined && progress !== shown) warn(shown = progress);
  };
}

/** Says what a prune spared, and how to undo what was removed. If the daemon has died, `bosn why` still has the answer. */
async function printReport(call: Call, socket: string): Promise<void> {
  const report = await readReport(call, socket);
  report?.notes.forEach((note) => warn(note));
  // Docker has printed a refusal itself.
  const removed = report?.disposals.filter(({ outcome }) => outcome !== "spared") ?? [];
  if (removed.length === 0) return;
  const { disposalLines } = await load<typeof import("../screens/disposals.ts")>("cli/screens/disposals.ts");
  // Each line that bosn adds to Docker's output starts with "bosn:", so a command cannot go on over several lines.
  disposalLines(call, removed).forEach((line) => warn(line.replaceAll(" \\\n ", "")));
}
