import { usageError } from "../arguments.ts";
import type { Call } from "../call.ts";
import { askDaemon } from "../client.ts";
import { restoreCommand } from "../screens/disposals.ts";

export async function main(call: Call): Promise<number> {
  const [names, as] = [[...call.positionals], call.value("as")];
  if (names.length === 0) throw usageError("restore needs a NAME. `bosn trash` lists them.", call.verb);
  if (as !== undefined && names.length > 1) throw usageError("--as goes with one NAME.", call.verb);
  if (as !== undefined && !/^[a-zA-Z0-9][\w.-]{1,254}$/.test(as)) {
    throw usageError(`"${as}" cannot name a volume: use letters, digits, dots, hyphens and underscores.`, call.verb);
  }
  const restored = await askDaemon(call, {
    verb: "restore",
    caller: call.caller,
    names,
    as,
    replace: call.has("replace"),
  });
  return call.report(
    { restored },
    () =>
      restored.map(({ kind, name, replaced, differences }) =>
        `Restored ${kind === "volume" ? "" : `the ${kind} `}${name}${
          differences.length > 0 ? `, but ${differences.join(", and ")}` : ""
        }.${replaced ? ` The one that it replaced is in the trash: ${restoreCommand(call, [name, "--replace"])}` : ""}`
      ).join("\n"),
  );
}
