// Starting Deno takes twice as long as `docker ps`. So the answer to "which door does this call take?" is kept as a
// ticket: a few lines of shell that check that the answer still holds, and then set the variables. A shim or the hook
// reads the ticket without starting any program. The daemon revokes all tickets by deleting their directory.

import { dirname } from "node:path";
import { attempt } from "../../../base/errors.ts";
import { shellWord } from "../../../base/text.ts";
import type { TicketTerms } from "../../../door/tickets.ts";
import { ENGINE_VARIABLES, isDoorAddress, OUTER } from "../../../engine/client_variables.ts";
import { exists, ifExists } from "../../../base/platform/files.ts";
import type { Environment, Host } from "../../../base/platform/host.ts";
import type { StatePaths } from "../../../base/platform/state_paths.ts";
import { POLICY_KEYS, variableOf } from "../../../config/policy/policy_keys.ts";

/** A ticket holds only while these variables have the values that it was issued for. None is a secret. */
const DECIDING_VARIABLES = [
  ...ENGINE_VARIABLES.flatMap((name) => [name, OUTER + name]),
  ...["DOCKER_CONFIG", "HOME", "BOSN_ENGINE", "CONTAINER_HOST", "BOSN_CONFIG", "XDG_CONFIG_HOME"],
  ...["BUILDX_BUILDER", "BUILDX_CONFIG", "COMPOSE_PROJECT_NAME", "COMPOSE_FILE", "COMPOSE_ENV_FILES"],
  ...["COMPOSE_PATH_SEPARATOR", "COMPOSE_PROFILES"],
  ...POLICY_KEYS.map(variableOf),
];

export interface Ticket {
  /** The directory as the shell names it, and as it really is. */
  readonly logicalCwd: string;
  readonly cwd: string;
  /** What kind of call it is for. The shim's script works out the same word. */
  readonly kind: string;
  /** More shell variables that must have these values. */
  readonly expected: Environment;
  readonly terms: TicketTerms;
  readonly socket: string;
  /** The shell line that sends a call to the door. */
  readonly action: string;
  /** When the daemon was asked. A file that has changed since then voids the ticket. */
  readonly askedAt: Date;
}

/**
 * Defines `_bosn_ticket KIND`, which applies a ticket or fails. It needs `_bosn_state`, and works in sh, bash and zsh.
 *
 * A frozen daemon's sockets still accept connections. So the daemon keeps the time of `alive` a few seconds ahead, and
 * the shell compares that with a file that it has just touched. Linux also shows at once that a process is stopped.
 */
export const READ_TICKET = `_bosn_ticket() {
  case \${DOCKER_HOST-} in */door-*.sock) _bosn_under=\${DOCKER_HOST##*/} ;; *) _bosn_under=top ;; esac
  _bosn_file=$_bosn_state/run/tickets$PWD/.$1.$_bosn_under
  [ -f "$_bosn_file" ] && true 2>/dev/null >|"$_bosn_state/run/now" || return 1
  [ "$_bosn_state/run/alive" -nt "$_bosn_state/run/now" ] || return 1
  read -r _bosn_pid 2>/dev/null <"$_bosn_state/run/alive" && kill -0 "$_bosn_pid" 2>/dev/null || return 1
  if read -r _bosn_pid 2>/dev/null <"/proc/$_bosn_pid/stat"; then
    case $_bosn_pid in *') '[TtZ]' '*) return 1 ;; esac
  fi
  if [ -n "\${ZSH_VERSION-}" ]; then . "$_bosn_file"; else command . "$_bosn_file"; fi 2>/dev/null
}`;

/** Returns the path of an empty file that was last modified at that time, for the shell to compare with. */
function stampAt({ tickets }: StatePaths, ms: number): string {
  const path = `${tickets}/.at.${ms}`;
  if (exists(path)) return path;
  const partial = `${path}.${Deno.pid}`;
  Deno.writeTextFileSync(partial, "");
  Deno.utimeSync(partial, new Date(ms), new Date(ms));
  Deno.renameSync(partial, path);
  return path;
}

/**
 * The shell test that a file is as it is now. Its time must be the same, since `cp -p` can make it older. Its directory
 * must be unchanged too, since `mv` can put another file with the same time in its place.
 */
function unchangedTest(paths: StatePaths, path: string): string {
  const file = shellWord(path);
  const modifiedAt = ifExists(() => Deno.statSync(path))?.mtime?.getTime();
  if (modifiedAt === undefined) return `[ ! -e ${file} ]`;
  const places = new Set([path, dirname(path), dirname(Deno.realPathSync(path))]);
  return [
    `[ -e ${file} ]`,
    ...places.values().map((place) => `[ ${shellWord(place)} -ot "$_bosn_file" ]`),
    `! [ ${file} -ot ${shellWord(stampAt(paths, modifiedAt - 1))} ]`,
    `! [ ${file} -nt ${shellWord(stampAt(paths, modifiedAt + 1))} ]`,
  ].join(" && ");
}

function ticketText(paths: StatePaths, { cwd, expected, terms, socket, action }: Ticket, { env }: Host): string {
  const variables = [
    ...DECIDING_VARIABLES.map((name) => [name, env[name] ?? ""] as const),
    ...Object.entries(expected),
  ];
  const { set = [], unset = [] } = Object.groupBy(variables, ([, value]) => value === "" ? "unset" : "set");
  const conditions = [
    `[ -e ${shellWord(terms.token)} ] && [ -S ${shellWord(socket)} ] && [ . -ef ${shellWord(cwd)} ]`,
    `[ -z "${unset.map(([name]) => `\${${name}-}`).join("")}" ]`,
    ...set.map(([name, value]) => `[ "\${${name}-}" = ${shellWord(value)} ]`),
    ...[...new Set(terms.files)].map((path) => unchangedTest(paths, path)),
  ];
  return `${conditions.join(" &&\n")} || return 1\n${action}\n`;
}

/** A ticket only saves time, so one that cannot be written is no failure. */
export function writeTicket(paths: StatePaths, host: Host, ticket: Ticket): void {
  const under = isDoorAddress(host.env.DOCKER_HOST) ? host.env.DOCKER_HOST?.replace(/.*\//, "") : "top";
  const directory = paths.tickets + ticket.logicalCwd;
  attempt(() => {
    const partial = `${directory}/.${Deno.pid}.new`;
    Deno.mkdirSync(directory, { recursive: true });
    Deno.writeTextFileSync(partial, ticketText(paths, ticket, host));
    Deno.utimeSync(partial, ticket.askedAt, ticket.askedAt);
    Deno.renameSync(partial, `${directory}/.${ticket.kind}.${under}`);
  });
}
