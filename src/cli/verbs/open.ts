import { attempt, BosnError } from "../../base/errors.ts";
import type { Host } from "../../base/platform/host.ts";
import { usageError } from "../arguments.ts";
import type { Call } from "../call.ts";
import { portsHere } from "../ports_here.ts";

/** Without a SERVICE, one with such a name is preferred. */
const LIKELY_NAMES = /^(web|app|frontend|front|ui|client|site|www|nginx|proxy)$/;

export async function main(call: Call): Promise<number> {
  const [wanted, ...rest] = call.positionals;
  if (rest.length > 0) throw usageError("open takes one service.", call.verb);
  const pages = (await portsHere(call)).flatMap(({ service, url }) => url ? [{ service, url }] : []);
  const page = wanted === undefined
    ? pages.find(({ service }) => LIKELY_NAMES.test(service)) ?? pages[0]
    : pages.find(({ service }) => service === wanted);
  if (!page) {
    throw new BosnError(
      "port.unknown",
      `No service ${wanted === undefined ? "" : `${wanted} `}of this checkout publishes a web port.`,
      pages.length > 0
        ? `These do: ${[...new Set(pages.map(({ service }) => service))].join(", ")}.`
        : "Start the project with `docker compose up -d`.",
    );
  }
  const opened = attempt(() => openInBrowser(call.host, page.url)) ?? false;
  return call.report({ ...page, opened }, () => opened ? page.url : `${page.url}\nNo browser was found to open it.`);
}

function openInBrowser({ os, env }: Host, url: string): true {
  const program = env.BROWSER || { darwin: "open", linux: "xdg-open", windows: "explorer" }[os];
  // A browser that started in this checkout would reach it at plain `localhost` for as long as it runs.
  const options = {
    cwd: "/",
    env: { PWD: "/" },
    detached: true,
    stdin: "null",
    stdout: "null",
    stderr: "null",
  } as const;
  new Deno.Command(program, { args: [url], ...options }).spawn().unref();
  return true;
}
