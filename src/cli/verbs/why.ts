import { homeDirectory } from "../../base/platform/host.ts";
import { explain } from "../../daemon/views/why.ts";
import type { Call } from "../call.ts";
import { ownNameOf } from "../names_here.ts";
import { restoreCommand } from "../screens/disposals.ts";
import { whyScreen } from "../screens/why.ts";
import { openReader } from "../views.ts";

export async function main(call: Call): Promise<number> {
  const [typed = ""] = call.positionals;
  const name = ownNameOf(call, typed) ?? typed;
  using reader = await openReader(call);
  const context = { name, now: Date.now(), home: homeDirectory(call.host), undo: restoreCommand(call, [name]) };
  const { fields, text } = whyScreen(await explain(reader, name), context);
  return call.report(fields, () => text);
}
