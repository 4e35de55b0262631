// A view comes from the daemon if that is awake, which is quicker. Otherwise the CLI reads it for itself.
import { within } from "../base/abort.ts";
import { VERSION } from "../base/version.ts";
import { load } from "../platform/load.ts";
import { readEndpoint } from "../protocol/endpoint.ts";
import type { Reader } from "../views/reader.ts";
import type { ViewName, ViewOf } from "../views/served.ts";
import type { Call } from "./call.ts";
import { ask, dial } from "./client.ts";

const AWAKE_WITHIN_MS = 250;
const ANSWER_WITHIN_MS = 3000;

export async function readView<Name extends ViewName>(call: Call, name: Name): Promise<ViewOf<Name>> {
  // Whatever went wrong there is found again here, and reported.
  const served = await askIfAwake(call, name).catch(() => undefined);
  if (served) return served as ViewOf<Name>;
  using reader = await openReader(call);
  const { SERVED_VIEWS } = await load<typeof import("../views/served.ts")>("views/served.ts");
  return await SERVED_VIEWS[name](reader) as ViewOf<Name>;
}

async function askIfAwake(call: Call, name: ViewName): Promise<ViewOf<ViewName> | undefined> {
  using connection = await dial(call.paths, AWAKE_WITHIN_MS);
  if (connection?.version !== VERSION) return undefined;
  const answer = ask(connection, { verb: "view", name, ...call.target });
  return await within(ANSWER_WITHIN_MS, answer, () => new Error("the daemon is slow"));
}

export async function openReader(call: Call): Promise<Reader> {
  const [views, { processProbe }] = await Promise.all([
    load<typeof import("../views/reader.ts")>("views/reader.ts"),
    load<typeof import("../platform/process.ts")>("platform/process.ts"),
  ]);
  const endpoint = readEndpoint(call.paths);
  const isAlive = endpoint && (await processProbe(call.host)(endpoint.pid)).state !== "gone";
  return new views.Reader(call, isAlive ? endpoint.policy : undefined);
}
