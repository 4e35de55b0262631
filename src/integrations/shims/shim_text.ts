// Where the shims are, and what they say.
import { shellWord } from "../../base/text.ts";
import { homeDirectory, type Host } from "../../platform/host.ts";
import { type Installation, selfCommand } from "../../platform/self.ts";
import { markerOf } from "./lookup.ts";

export const SHIM_NAMES = ["docker", "docker-compose"] as const;
export type ShimName = typeof SHIM_NAMES[number];

/** Counts the shims that a call has passed, one letter each, to detect a loop. */
const DEPTH = "BOSN_SHIM_DEPTH";
const TOO_DEEP = "xxxx";
const RECURSION = "bosn: [docker.recursion] A docker on PATH keeps calling the bosn shim. Take one of them off PATH.";

export function shimDirectory(host: Host): string {
  return host.env.BOSN_SHIM_DIR || `${homeDirectory(host)}/.bosn/shims`;
}

export function shimText(name: ShimName, installation: Installation): string {
  const leading = name === "docker" ? [] : ["compose"];
  const argv = selfCommand(installation, [":docker", ...leading]);
  const { compiled, executable, root } = installation;
  const needed = compiled ? [executable] : [executable, `${root}/main.ts`];
  const installed = needed.map((path) => `[ -f ${shellWord(path)} ]`).join(" && ");
  return `#!/bin/sh
# ${markerOf(name)}
# Written by \`bosn shims install\`, and removed by \`bosn shims remove\`.
export ${DEPTH}="x\${${DEPTH}-}"
case $${DEPTH} in
  x) ${installed} && exec ${argv.map(shellWord).join(" ")} "$@" ;;
  ${TOO_DEEP}*) echo ${shellWord(RECURSION)} >&2; exit 1 ;;
esac

# Either this call is under bosn already, or bosn is gone. Both want the real Docker.
set -f
IFS=:
for _bosn_directory in $PATH; do
  _bosn_docker=\${_bosn_directory:-.}/docker _bosn_line=
  [ -f "$_bosn_docker" ] && [ -x "$_bosn_docker" ] || continue
  { read -r _bosn_line; read -r _bosn_line; } 2>/dev/null <"$_bosn_docker"
  case $_bosn_line in *${shellWord(markerOf(""))}*) continue ;; esac
  exec ${['"$_bosn_docker"', ...leading].join(" ")} "$@"
done
echo "bosn: There is no docker on PATH but this shim. Install Docker's CLI." >&2
exit 127
`;
}

/** The shell line that puts the shims first. */
export function pathLine(directory: string): string {
  return `export PATH=${shellWord(directory)}:"$PATH"`;
}
