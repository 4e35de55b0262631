import { chosenBuilder } from "../engine/docker_config.ts";
import type { Environment, Host } from "../platform/host.ts";

const FLAGS_WITH_VALUE = /^(-[Hcl]|--(host|context|config|log-level|tlscacert|tlscert|tlskey|builder))$/;
/** These make nothing. At a door they would show, or store, its address in place of the user's own choice. */
const WITHOUT_DOOR = /^(|context .*|help .*|completion .*|(buildx|builder) (use|ls))$/;

export interface DockerCall {
  readonly needsDoor: boolean;
  /** The arguments after `compose`, if it is Compose. */
  readonly compose: readonly string[] | false;
  /** What it needs in order to behave at a door as it would without one. */
  readonly env: Environment;
}

function fromVerb(args: readonly string[]): readonly string[] {
  let at = 0;
  while (args[at]?.startsWith("-")) at += FLAGS_WITH_VALUE.test(args[at] ?? "") ? 2 : 1;
  return args.slice(at);
}

export function readDockerCall(args: readonly string[], host: Host): DockerCall {
  const [verb, ...rest] = fromVerb(args);
  const words = verb === undefined ? "" : `${verb} ${fromVerb(rest)[0] ?? ""}`;
  if (WITHOUT_DOOR.test(words)) return { needsDoor: false, compose: false, env: {} };
  // buildx remembers a builder for one address at a time, and forgets it when it is called with another.
  const viaAlias = /^(build|builder|image build)\b(?!x)/.test(words);
  const builder = (viaAlias || verb === "buildx" || verb === "compose") && !host.env.BUILDX_BUILDER &&
    chosenBuilder(host, viaAlias);
  return { needsDoor: true, compose: verb === "compose" && rest, env: builder ? { BUILDX_BUILDER: builder } : {} };
}
