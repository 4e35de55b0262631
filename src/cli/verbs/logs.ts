import { ignoring } from "../../base/errors.ts";
import { plural } from "../../base/text.ts";
import type { Results } from "../../daemon/protocol/replies.ts";
import { SERVICE_LINES_KEPT } from "../../sandbox/service.ts";
import { usageError } from "../arguments.ts";
import type { Call } from "../call.ts";
import { askDaemon } from "../client.ts";
import { ComposeProject } from "../compose_project.ts";

const FOLLOW_EVERY_MS = 250;
/** Matches the colour codes, which are taken out of the output. */
const COLOUR = new RegExp(`${String.fromCharCode(27)}\\[[0-9;]*m`, "g");

export async function main(call: Call): Promise<number> {
  const lines = call.count("tail", 100, SERVICE_LINES_KEPT);
  const project = ComposeProject.forServices(call);
  if (project) return await showComposeLogs(call, project, lines);
  const read = (seen?: Record<string, number>): Promise<Results["logs"]> =>
    askDaemon(call, { verb: "logs", ...call.target, lines, seen });
  let services = await read();
  const sections = services.flatMap(({ command, running, restarts, lines }) => [
    `== ${command.trim()} (${running ? "running" : "not running"}${
      restarts > 0 ? `, ${plural(restarts, "restart")}` : ""
    })`,
    ...lines.map((line) => line.replace(COLOUR, "")),
  ]);
  const fields = (): object => ({ services: services.map(({ seen: _, ...service }) => service) });
  call.report(fields(), () => sections.join("\n") || "No services have run in this sandbox since the daemon started.");

  for (let shown = services.at(-1)?.command; call.has("follow");) {
    await new Promise((resolve) => setTimeout(resolve, FOLLOW_EVERY_MS));
    const seen = Object.assign({}, ...services.map((service) => service.seen));
    const next = await read(seen).catch(ignoring("daemon.lost", "daemon.stopped"));
    services = next ?? services;
    const fresh = (next ?? []).filter((service) => service.lines.length > 0).flatMap(({ command, lines }) => {
      const heading = command === shown ? [] : [`== ${command.trim()}`];
      shown = command;
      return [...heading, ...lines.map((line) => line.replace(COLOUR, ""))];
    });
    if (fresh.length > 0) call.report(fields(), () => fresh.join("\n"));
  }
  return 0;
}

async function showComposeLogs(call: Call, project: ComposeProject, tail: number): Promise<number> {
  const logs = ["logs", "--tail", String(tail)];
  if (!call.has("json")) {
    await project.run([...logs, ...call.has("follow") ? ["--follow"] : [], "--", ...call.positionals]);
    return 0;
  }
  if (call.has("follow")) throw usageError("In a Compose project, --follow cannot go with --json.", call.verb);
  const services = [];
  for (const service of call.positionals.length > 0 ? call.positionals : await project.services()) {
    const output = await project.outputOf([...logs, "--no-log-prefix", "--no-color", "--", service]);
    services.push({ service, lines: output === "" ? [] : output.replace(/\n$/, "").split("\n") });
  }
  return call.report({ services }, () => "");
}
