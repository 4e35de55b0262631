// What a shim and the hook's preamble evaluate when they have no ticket. Each answer leaves a ticket for the next call.

import { failureOf } from "../../base/errors.ts";
import { printable, shellWord } from "../../base/text.ts";
import { realDocker } from "../../engine/real_docker.ts";
import { readDockerCall } from "../integrations/docker_arguments.ts";
import { exportLine } from "../integrations/hook/preamble.ts";
import { callShimVariables, shellVariables } from "../integrations/shims/call_shims.ts";
import { type Ticket, writeTicket } from "../integrations/shims/tickets.ts";
import type { Environment } from "../../base/platform/host.ts";
import { currentInstallation } from "../../base/platform/self.ts";
import type { Call } from "../call.ts";
import { routeCall } from "../docker_route.ts";
import { asShellNamesIt, openDoor, type OpenedDoor } from "../door.ts";
import { ownCommand } from "./own_command.ts";

function echoLines(lines: readonly string[]): string[] {
  return lines.map((line) => `printf '%s\\n' ${shellWord(printable(`bosn: ${line}`))} >&2`);
}

function ticketFor(
  call: Call,
  { socket, terms }: OpenedDoor,
  more: Omit<Ticket, "cwd" | "logicalCwd" | "socket" | "terms">,
): void {
  if (!terms) return;
  const { compiled, executable, root } = currentInstallation();
  const files = [...terms.files, compiled ? executable : `${root}/src/base/version.ts`];
  const place = { cwd: call.cwd, logicalCwd: asShellNamesIt(call.cwd, call.host) };
  writeTicket(call.paths, call.host, { ...more, ...place, socket, terms: { ...terms, files } });
}

export async function variablesForShell(call: Call, holderPid: number): Promise<Environment> {
  const askedAt = new Date();
  const door = await openDoor(call, { holderPid });
  const env = { ...door.env, ...callShimVariables(call) };
  ticketFor(call, door, {
    kind: `shell-${holderPid}`,
    expected: shellVariables(call.host),
    action: exportLine(env),
    askedAt,
  });
  return env;
}

/** The lines that prepare the shim to become the real Docker, or that end the shim. */
export async function answerForCall(call: Call, holderPid: number, args: readonly string[]): Promise<string> {
  const askedAt = new Date();
  const { removesData, ticket } = readDockerCall(args);
  // Only a process that outlasts Docker can say how to undo the removal.
  if (removesData) return `exec ${ownCommand(call, ":docker").map(shellWord).join(" ")} "$@"`;
  try {
    const route = await routeCall(call, args, holderPid, false);
    const { argv: [program = "", ...rest], env } = realDocker(call.host, route.args);
    const isStandalone = rest.length < route.args.length;
    const action = [
      exportLine({ ...route.env, ...env.PATH ? { PATH: env.PATH } : {} }),
      `_bosn_real=${shellWord(program)}`,
      // A ticket is read inside a function, which cannot change the shim's arguments.
      ...isStandalone ? ["_bosn_skips=1"] : [],
    ].join("\n");
    if (route.door && ticket && route.notes.length === 0) {
      const expected = { _bosn_flags: ticket.flags, PATH: call.host.env.PATH ?? "" };
      ticketFor(call, route.door, {
        kind: ticket.kind,
        expected,
        action: `[ -x ${shellWord(program)} ] || return 1\n${action}`,
        askedAt,
      });
    }
    const changed = route.args.length === args.length ? [] : [`set -- ${route.args.map(shellWord).join(" ")}`];
    return [...echoLines(route.notes), ...changed, action].join("\n");
  } catch (error) {
    const { code, message, next } = failureOf(error);
    return [...echoLines([`[${code}] ${message} ${next}`]), "exit 1"].join("\n");
  }
}
