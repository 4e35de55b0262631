// Where an engine may be: first what Docker's own CLI would use, then the sockets that the usual products make.
import * as v from "valibot";
import { BosnError, messageOf } from "../base/errors.ts";
import { ifExists } from "../base/platform/files.ts";
import { below, homeDirectory, type Host } from "../base/platform/host.ts";
import type { Address, TlsFiles } from "../base/platform/socket.ts";
import { configDirectory } from "./client_variables.ts";
import { contextFile } from "./docker_config.ts";
import { podmanSockets } from "./podman/sockets.ts";

export const ADDRESS = v.variant("transport", [
  v.object({ transport: v.literal("unix"), path: v.string() }),
  v.object({ transport: v.literal("pipe"), path: v.string() }),
  v.object({
    transport: v.literal("tcp"),
    hostname: v.string(),
    port: v.number(),
    tls: v.optional(v.object({ ca: v.string(), cert: v.string(), key: v.string() })),
  }),
]);

export interface Candidate {
  readonly address: Address;
  /** Why it is tried, for the message when nothing answers. */
  readonly origin: string;
}

/** A choice that the user made is the only candidate: quietly using another engine would be worse than failing. */
export function engineCandidates(host: Host): Candidate[] {
  const { BOSN_ENGINE: product, CONTAINER_HOST: podmanHost } = host.env;
  if (product === "podman") return podmanCandidates(host);
  if (product && product !== "docker") {
    throw new BosnError("parse.invalid", `BOSN_ENGINE is "${product}".`, "Set it to docker or podman, or unset it.");
  }
  const chosen = chosenEngine(host);
  if (chosen) return [chosen];
  // A remote Podman must not get in the way of someone who also has Docker.
  const alsoPodman = !product && (!podmanHost || podmanHost.startsWith("unix://"));
  return [...dockerCandidates(host), ...alsoPodman ? podmanCandidates(host) : []];
}

function podmanCandidates(host: Host): Candidate[] {
  const origin = "CONTAINER_HOST";
  const chosen = host.env[origin];
  if (chosen) return [{ origin, address: parseHost(host, chosen, origin, undefined) }];
  if (host.os === "windows") return [atPipe("podman machine", "podman-machine-default")];
  return podmanSockets(host).map(([origin, path]) => ({ origin, address: { transport: "unix", path } }));
}

function atPipe(origin: string, name: string): Candidate {
  return { origin, address: { transport: "pipe", path: `\\\\.\\pipe\\${name}` } };
}

function dockerCandidates(host: Host): Candidate[] {
  // Docker Desktop's own comes first, since the other may be an engine for Windows containers.
  if (host.os === "windows") {
    return [atPipe("Docker Desktop", "dockerDesktopLinuxEngine"), atPipe("Docker", "docker_engine")];
  }
  const home = homeDirectory(host);
  const runtime = host.env.XDG_RUNTIME_DIR || `/run/user/${host.uid}`;
  const usual: [origin: string, path: string][] = [
    ["Docker", "/var/run/docker.sock"],
    ["Docker Desktop", `${home}/.docker/run/docker.sock`],
    ["Docker Desktop", `${home}/.docker/desktop/docker.sock`],
    ["rootless Docker", `${runtime}/docker.sock`],
    ["Colima", `${host.env.COLIMA_HOME || `${home}/.colima`}/default/docker.sock`],
    ["Colima", `${host.env.XDG_CONFIG_HOME || `${home}/.config`}/colima/default/docker.sock`],
    ["OrbStack", `${home}/.orbstack/run/docker.sock`],
  ];
  return usual.map(([origin, path]) => ({ origin, address: { transport: "unix", path } }));
}

function chosenEngine(host: Host): Candidate | undefined {
  const { env } = host;
  const directory = configDirectory(host);
  if (env.DOCKER_HOST) {
    const tls = env.DOCKER_TLS_VERIFY ? tlsFilesIn(host, env.DOCKER_CERT_PATH || directory) : undefined;
    return { origin: "DOCKER_HOST", address: parseHost(host, env.DOCKER_HOST, "DOCKER_HOST", tls) };
  }
  const settings = v.object({ currentContext: v.optional(v.string()) });
  const name = env.DOCKER_CONTEXT || readJson(below(host, directory, "config.json"), settings)?.currentContext;
  return name && name !== "default" ? contextEngine(host, directory, name) : undefined;
}

function contextEngine(host: Host, directory: string, name: string): Candidate {
  const origin = `Docker context "${name}"`;
  const contexts = below(host, directory, "contexts");
  for (const { name: id } of ifExists(() => [...Deno.readDirSync(below(host, contexts, "meta"))]) ?? []) {
    const context = readJson(below(host, contexts, "meta", id, "meta.json"), contextFile);
    if (context?.Name !== name) continue;
    const tls = tlsFilesIn(host, below(host, contexts, "tls", id, "docker"));
    const secured = ifExists(() => Deno.statSync(tls.ca));
    return { origin, address: parseHost(host, context.Endpoints.docker.Host, origin, secured && tls) };
  }
  throw new BosnError(
    "engine.unreachable",
    `The ${origin} is not in ${contexts}.`,
    "Pick one from `docker context ls`.",
  );
}

function tlsFilesIn(host: Host, directory: string): TlsFiles {
  return {
    ca: below(host, directory, "ca.pem"),
    cert: below(host, directory, "cert.pem"),
    key: below(host, directory, "key.pem"),
  };
}

function parseHost({ os }: Host, text: string, origin: string, tls: TlsFiles | undefined): Address {
  const windows = os === "windows";
  if (text.startsWith("unix://") && !windows) return behindDoor(text.slice("unix://".length));
  const pipe = /^npipe:\/\/(.+)/.exec(text)?.[1]?.replaceAll("\\", "/");
  if (pipe && windows) return { transport: "pipe", path: pipe.replace(/^\/*/, "//").replaceAll("/", "\\") };
  // A Unix socket can stand in for a pipe. A real one, as in a context that WSL shares with Windows, is out of reach.
  if (pipe && /^\/[^/]/.test(pipe)) return { transport: "pipe", path: pipe };
  const url = URL.parse(text.includes("://") ? text : `tcp://${text}`);
  if (url?.protocol === "tcp:" && url.hostname) {
    return { transport: "tcp", hostname: url.hostname, port: Number(url.port) || (tls ? 2376 : 2375), tls };
  }
  throw new BosnError(
    "engine.unsupported",
    `${origin} is ${url?.host ? `an address over ${url.protocol}//` : `"${text}"`}, which bosn cannot use.`,
    `Use ${windows ? "npipe:////./pipe/NAME" : "unix:///PATH"} or tcp://HOST:PORT, ` +
      "for an engine that can see this machine's files.",
  );
}

/** A file beside the doors' sockets that names the engine behind them, even while no daemon runs. */
export const DOOR_ENGINE_FILE = "engine.json";

function behindDoor(path: string): Address {
  const directory = /^(.*)\/door-[0-9a-f]{12}\.sock$/.exec(path)?.[1];
  return (directory && readJson(`${directory}/${DOOR_ENGINE_FILE}`, ADDRESS)) || { transport: "unix", path };
}

function readJson<T>(path: string, schema: v.GenericSchema<unknown, T>): T | undefined {
  try {
    const text = ifExists(() => Deno.readTextFileSync(path))?.trim();
    const parsed = text ? v.safeParse(schema, JSON.parse(text)) : undefined;
    return parsed?.success ? parsed.output : undefined;
  } catch (error) {
    // A syntax error's message quotes the file, which holds passwords.
    const problem = error instanceof SyntaxError ? "it is not valid JSON" : messageOf(error);
    throw new BosnError("engine.unreachable", `Cannot read ${path}: ${problem}.`, "Fix the file, or set DOCKER_HOST.");
  }
}
