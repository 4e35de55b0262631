import { BosnError } from "../../base/errors.ts";
import { homeDirectory } from "../../base/platform/host.ts";
import { prepareStateDirectory } from "../../base/platform/state_paths.ts";
import { writeFocus } from "../../door/router/files.ts";
import { placeAround } from "../../compose/ports/places.ts";
import { seeCheckout, withToken } from "../../store/scope/checkout_identity.ts";
import { realPath } from "../../store/scope/workspace.ts";
import type { Call } from "../call.ts";
import { shortPath } from "../output.ts";
import { portsHere } from "../ports_here.ts";

export async function main(call: Call): Promise<number> {
  const directory = realPath(call.cwd);
  // A worktree that bosn has not seen yet would otherwise be another one once it has its token.
  withToken(seeCheckout(directory));
  const place = placeAround(directory);
  if (typeof place !== "object") {
    throw new BosnError(
      "port.unknown",
      `${directory} is not in a git checkout.`,
      "Run this in the checkout that you mean.",
    );
  }
  prepareStateDirectory(call.host, call.paths);
  writeFocus(call.paths, place);
  const ports = [...new Set((await portsHere(call)).flatMap(({ original, routed }) => routed && original || []))];
  return call.report({ checkout: place.root.path, ports }, () =>
    [
      `Browsers and other programs outside a checkout now reach ${
        shortPath(place.root.path, homeDirectory(call.host))
      }` +
      (ports.length > 0
        ? ` at ${ports.map((port) => `localhost:${port}`).join(", ")}.`
        : ", once its services are up."),
      "Connections that are open stay where they are.",
    ].join("\n"));
}
