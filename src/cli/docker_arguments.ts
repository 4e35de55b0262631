const FLAGS_WITH_VALUE = /^(-[Hcl]|--(host|context|config|log-level|tlscacert|tlscert|tlskey))$/;
/** These make nothing, and `context` would show the door in place of the user's own choice. */
const WITHOUT_ENGINE = ["context", "help", "completion"];

/** From Docker's arguments: whether the call reaches the engine, and the arguments after `compose` if it is Compose. */
export function readDockerArguments(
  args: readonly string[],
): { needsDoor: boolean; compose: readonly string[] | false } {
  let at = 0;
  while (args[at]?.startsWith("-")) at += FLAGS_WITH_VALUE.test(args[at] ?? "") ? 2 : 1;
  const verb = args[at];
  return {
    needsDoor: verb !== undefined && !WITHOUT_ENGINE.includes(verb),
    compose: verb === "compose" && args.slice(at + 1),
  };
}
