import { ignoring } from "../../base/errors.ts";
import { readDockerCall } from "../../integrations/docker_arguments.ts";
import { realDocker } from "../../integrations/real_docker.ts";
import type { Call } from "../call.ts";
import { leavingDoor, openDoor, requireDoor, runThroughDoor } from "../door.ts";
import { printJson } from "../output.ts";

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
  const { needsDoor, compose, env: own } = readDockerCall(args, call.host);
  if (!needsDoor) return await runThroughDoor(call, argv, { ...env, ...leavingDoor(call.host) });

  const door = await openDoor(call, { compose })
    // Docker says so in its own words, or does not need the engine.
    .catch(ignoring("engine.unreachable"));
  return await runThroughDoor(call, argv, { ...env, ...own, ...door?.env });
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
