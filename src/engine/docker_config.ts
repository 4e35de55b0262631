// What Docker's own clients keep for each engine: its proxies, and the chosen buildx builder. They look it up by the
// engine's address, which a door replaces.
import * as v from "valibot";
import { attempt } from "../base/errors.ts";
import { sha256 } from "../base/hash.ts";
import { decode } from "../base/text.ts";
import { exists, ifExists } from "../base/platform/files.ts";
import { below, type Environment, type Host } from "../base/platform/host.ts";
import { configDirectory, isDoorAddress, outerEngineVariables } from "./client_variables.ts";

const text = v.nullish(v.string(), "");
const proxies = v.object({ httpProxy: text, httpsProxy: text, noProxy: text, ftpProxy: text, allProxy: text });
const settings = v.object({
  currentContext: text,
  proxies: v.nullish(v.record(v.string(), v.nullable(proxies)), {}),
  aliases: v.nullish(v.record(v.string(), v.string()), {}),
});
export const contextFile = v.object({
  Name: v.string(),
  Endpoints: v.object({ docker: v.object({ Host: v.string() }) }),
});

/** Docker goes on without a file that it cannot read, and so does this. */
function readIfValid<T>(path: string, schema: v.GenericSchema<unknown, T>): T | undefined {
  return attempt(() => v.parse(schema, JSON.parse(decode(Deno.readFileSync(path)))));
}

function readSettings(host: Host): v.InferOutput<typeof settings> | undefined {
  return readIfValid(below(host, configDirectory(host), "config.json"), settings);
}

/** `address` is the key of its proxies. buildx goes by `context` where there is one. */
function endpointOf(host: Host): { address: string; context?: string } {
  const { DOCKER_HOST, DOCKER_CONTEXT } = outerEngineVariables(host);
  const context = DOCKER_HOST ? "" : DOCKER_CONTEXT || readSettings(host)?.currentContext;
  const usual = host.os === "windows" ? "npipe:////./pipe/docker_engine" : "unix:///var/run/docker.sock";
  if (!context || context === "default") return { address: DOCKER_HOST || usual };
  const meta = below(host, configDirectory(host), "contexts", "meta", sha256(context), "meta.json");
  return { address: readIfValid(meta, contextFile)?.Endpoints.docker.Host ?? usual, context };
}

/** The files by which Docker's clients choose an engine, its proxies and a builder. */
export function engineChoiceFiles(host: Host): string[] {
  const directory = configDirectory(host);
  const buildx = host.env.BUILDX_CONFIG || below(host, directory, "buildx");
  const { context } = endpointOf(host);
  return [
    below(host, directory, "config.json"),
    ...context ? [below(host, directory, "contexts", "meta", sha256(context), "meta.json")] : [],
    ...["current", "instances"].map((name) => below(host, buildx, name)),
  ];
}

/** In both letter cases, as Docker's CLI gives them to builds and containers. They may hold passwords. */
export function proxyVariables(host: Host, entry?: "default"): Environment {
  const all = readSettings(host)?.proxies;
  if (!all || Object.keys(all).length === 0) return {};
  const key = entry ?? endpointOf(host).address;
  return Object.fromEntries(
    Object.entries((Object.hasOwn(all, key) ? all[key] : all.default) ?? {}).flatMap(([setting, value]) => {
      const name = setting.replace("Proxy", "_proxy");
      return value ? [[name, value], [name.toUpperCase(), value]] : [];
    }),
  );
}

/** The builder that `docker buildx use` chose for the engine. `viaAlias`: for `docker build`, which heeds it only so. */
export function chosenBuilder(host: Host, viaAlias: boolean): string | undefined {
  if (viaAlias && readSettings(host)?.aliases.builder !== "buildx") return undefined;
  const directory = host.env.BUILDX_CONFIG || below(host, configDirectory(host), "buildx");
  const endpoint = endpointOf(host);
  const key = endpoint.context ?? endpoint.address;
  const current = readIfValid(
    below(host, directory, "current"),
    v.object({ Key: text, Name: text, Global: v.nullish(v.boolean()) }),
  );
  // `buildx create --use` at a door stores that door's address.
  const applies = current && (current.Global || current.Key === key || isDoorAddress(current.Key));
  if (applies && current.Name) {
    return exists(below(host, directory, "instances", current.Name)) ? current.Name : undefined;
  }
  return ifExists(() => Deno.readTextFileSync(below(host, directory, "defaults", sha256(key).slice(0, 20))));
}
