import { BosnError } from "../../base/errors.ts";
import { usageError } from "../arguments.ts";
import type { Call } from "../call.ts";
import { portsHere } from "../ports_here.ts";

export async function main(call: Call): Promise<number> {
  const [service, given = "", ...rest] = call.positionals;
  const [, number, protocol = "tcp"] = /^(\d+)(?:\/(\w+))?$/.exec(given) ?? [];
  if (!number || rest.length > 0) throw usageError("port takes a service and its port, as in `db 5432`.", call.verb);
  const all = await portsHere(call);
  const ports = all.filter((port) => port.service === service && port.protocol === protocol);
  // People know a port by either of the two numbers in the file.
  const found = ports.find(({ container }) => container === Number(number)) ??
    ports.find(({ original, host }) => (original ?? host) === Number(number));
  if (found) return call.report({ ...found }, () => String(found.host));
  const known = all.map((port) =>
    `${port.service} ${port.container}${port.protocol === "tcp" ? "" : `/${port.protocol}`}`
  );
  throw new BosnError(
    "port.unknown",
    `No service ${service} of this checkout publishes port ${given}.`,
    known.length > 0 ? `It has: ${known.join(", ")}.` : "Start the project with `docker compose up -d`.",
  );
}
