const FLAGS_WITH_VALUE = /^(-[Hcl]|--(host|context|config|log-level|tlscacert|tlscert|tlskey|builder))$/;
/** These make nothing. At a door they would show, or store, its address in place of the user's own choice. */
const WITHOUT_DOOR = /^(|context .*|help .*|completion .*|(buildx|builder) (use|ls))$/;

export interface DockerCall {
  readonly needsDoor: boolean;
  /** The arguments after `compose`, if it is Compose. */
  readonly compose: readonly string[] | false;
  /** Whether it may build with buildx, by its own name or as `docker build`. */
  readonly builds?: "buildx" | "alias";
}

function fromVerb(args: readonly string[]): readonly string[] {
  let at = 0;
  while (args[at]?.startsWith("-")) at += FLAGS_WITH_VALUE.test(args[at] ?? "") ? 2 : 1;
  return args.slice(at);
}

export function readDockerCall(args: readonly string[]): DockerCall {
  const [verb, ...rest] = fromVerb(args);
  const words = verb === undefined ? "" : `${verb} ${fromVerb(rest)[0] ?? ""}`;
  if (WITHOUT_DOOR.test(words)) return { needsDoor: false, compose: false };
  const builds = /^(build|builder|image build)\b(?!x)/.test(words)
    ? "alias"
    : verb === "buildx" || verb === "compose"
    ? "buildx"
    : undefined;
  return { needsDoor: true, compose: verb === "compose" && rest, builds };
}
