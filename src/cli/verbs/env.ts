import type { Call } from "../call.ts";
import { portsHere } from "../ports_here.ts";

export async function main(call: Call): Promise<number> {
  const env: Record<string, string> = {};
  for (const { service, container, protocol, host } of await portsHere(call)) {
    const name = `BOSN_PORT_${service}_${container}${protocol === "tcp" ? "" : `_${protocol}`}`;
    env[name.toUpperCase().replace(/\W/g, "_")] ??= String(host);
  }
  return call.report({ env }, () => Object.entries(env).map(([name, port]) => `export ${name}=${port}`).join("\n"));
}
