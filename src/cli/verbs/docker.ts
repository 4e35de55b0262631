import { SECOND } from "../../base/clock.ts";
import { ignoring } from "../../base/errors.ts";
import { realDocker } from "../../engine/real_docker.ts";
import { readDockerCall } from "../../integrations/docker_arguments.ts";
import { load } from "../../platform/load.ts";
import type { Results } from "../../protocol/replies.ts";
import type { Call } from "../call.ts";
import { ask, dial } from "../client.ts";
import { leavingDoor, openDoor, requireDoor, runThroughDoor } from "../door.ts";
import { printJson, warn } from "../output.ts";

const REMOVING = ["rm", "remove", "down", "prune"];
const PROGRESS_EVERY_MS = 2 * SECOND;
const GOVERNED =
  "init compose run create build buildx start restart pull tag rename network volume image container system";
const FORWARDED =
  "version info login logout exec stop kill rm rmi push cp save load export import commit attach ps logs " +
  "inspect top stats events port diff wait search";

export async function main(call: Call): Promise<number> {
  const args = call.positionals;
  if (args.includes("--supported") && args.every((word) => word === "--supported" || word === "--json")) {
    printJson(supported());
    return 0;
  }
  requireDoor(call.host);
  const { argv, env } = realDocker(call.host, args);
  const { needsDoor, compose, builds } = readDockerCall(args);
  if (!needsDoor) return await runThroughDoor(call, argv, { ...env, ...leavingDoor(call.host) });

  const reports = args.some((word) => REMOVING.includes(word));
  const door = await openDoor(call, { compose, builds, reports })
    // Docker says so in its own words, or does not need the engine.
    .catch(ignoring("engine.unreachable"));
  const progress = door && reports ? setInterval(progressPrinter(call, door.socket), PROGRESS_EVERY_MS) : undefined;
  const status = await runThroughDoor(call, argv, { ...env, ...door?.env });
  clearInterval(progress);
  if (door && reports) await printReport(call, door.socket);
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
  disposalLines(call, removed).forEach((line) => warn(line));
}

/** In the form that Python bosn gave it. Nothing is refused, so no flags are listed. */
function supported(): object {
  const rows = (verbs: string, category: string, summary: string): object[] =>
    verbs.split(" ").map((verb) => ({ verb, category, summary, remedy: null }));
  return {
    ok: true,
    schema_version: 1,
    verbs: [
      ...rows(GOVERNED, "governed", "What it makes is accounted to the workspace"),
      ...rows(FORWARDED, "forward", "Passed to Docker, as is any verb that is not listed"),
    ],
    compose: { commands: "up down logs ps build config run exec".split(" "), global_flags: [], flags: {} },
  };
}
