import { hasCode } from "../../base/errors.ts";
import type { Call } from "../call.ts";
import { openDoor, requireDoor, runThroughDoor } from "../door.ts";
import { printJson } from "../output.ts";
import { realDocker } from "../real_docker.ts";

const FLAGS_WITH_VALUE = /^(-[Hcl]|--(host|context|config|log-level|tlscacert|tlscert|tlskey))$/;
/** These make nothing, and `context` would show the door in place of the user's own choice. */
const WITHOUT_ENGINE = ["context", "help", "completion"];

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
  let at = 0;
  while (args[at]?.startsWith("-")) at += FLAGS_WITH_VALUE.test(args[at] ?? "") ? 2 : 1;
  const verb = args[at];
  if (verb === undefined || WITHOUT_ENGINE.includes(verb)) return await runThroughDoor(call, argv, env);

  const door = await openDoor(call, { compose: verb === "compose" && args.slice(at + 1) })
    // Docker says so in its own words, or does not need the engine.
    .catch((error) => hasCode(error, "engine.unreachable") ? undefined : Promise.reject(error));
  return await runThroughDoor(call, argv, { ...env, ...door?.env });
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
