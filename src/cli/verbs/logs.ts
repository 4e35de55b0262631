import { plural } from "../../base/text.ts";
import { SERVICE_LINES_KEPT } from "../../sandbox/service.ts";
import type { Call } from "../call.ts";
import { askDaemon } from "../client.ts";

/** Colours are dropped, where other control characters are spelled out. */
const COLOUR = new RegExp(`${String.fromCharCode(27)}\\[[0-9;]*m`, "g");

export async function main(call: Call): Promise<number> {
  const lines = call.count("tail", 100, SERVICE_LINES_KEPT);
  const services = await askDaemon(call, { verb: "logs", ...call.target, lines });
  const sections = services.flatMap(({ command, running, restarts, lines }) => [
    `== ${command.trim()} (${running ? "running" : "not running"}${
      restarts > 0 ? `, ${plural(restarts, "restart")}` : ""
    })`,
    ...lines.map((line) => line.replace(COLOUR, "")),
  ]);
  return call.report(
    { services },
    () => sections.join("\n") || "No services have run in this sandbox since the daemon started.",
  );
}
