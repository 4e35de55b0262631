import { homeDirectory } from "../../base/platform/host.ts";
import { explain } from "../../daemon/views/why.ts";
import type { Call } from "../call.ts";
import { ownNameOf } from "../../daemon/views/names_here.ts";
import { restoreCommand } from "../screens/disposals.ts";
import { whyScreen } from "../screens/why.ts";
import { openReader } from "../views.ts";

export async function main(call: Call): Promise<number> {
  const [typed = ""] = call.positionals;
  using reader = await openReader(call);
  const name = ownNameOf(call, reader.registry, typed) ?? typed;
  const context = { name, now: Date.now(), home: homeDirectory(call.host), undo: restoreCommand(call, [name]) };
  const { fields, text } = whyScreen(await explain(reader, name), context);
  return call.report(fields, () => text);
}
