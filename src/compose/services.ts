// The Compose project that a stack starts beside its sandbox.
import { dirname, join, resolve } from "node:path";
import * as v from "valibot";
import { attempt, BosnError } from "../base/errors.ts";
import { sha256 } from "../base/hash.ts";
import { suggest } from "../base/nearest.ts";
import { formatDuration } from "../base/units.ts";
import type { EngineApi } from "../engine/api.ts";
import type { ComposeServices } from "../config/manifest/stack.ts";
import { COMPOSE_PROJECT, COMPOSE_SERVICE } from "../model/labels.ts";
import type { Host } from "../base/platform/host.ts";
import { readConfig } from "./config.ts";

const text = v.optional(v.string());
const table = v.optional(v.record(v.string(), v.unknown()), {});
const mount = v.object({
  type: v.string(),
  source: v.optional(v.string(), ""),
  target: v.string(),
  read_only: v.optional(v.boolean(), false),
  bind: table,
  volume: table,
  tmpfs: table,
});
const words = v.nullish(v.array(v.string()));
const envFile = v.pipe(
  v.unknown(),
  v.transform((one): unknown => typeof one === "string" ? { path: one } : one),
  v.object({ path: v.string(), required: v.optional(v.boolean(), true), format: text }),
);
const port = v.object({
  target: v.number(),
  published: v.optional(v.unknown()),
  protocol: v.optional(v.string(), "tcp"),
});
const limit = v.union([v.number(), v.object({ soft: v.optional(v.number(), 0), hard: v.optional(v.number(), 0) })]);
const device = v.union([v.string(), v.object({ source: v.string(), target: text, permissions: text })]);
const service = v.looseObject({
  image: text,
  build: v.optional(v.looseObject({ context: text, dockerfile: text, target: text, args: table })),
  environment: v.optional(v.record(v.string(), v.nullable(v.string())), {}),
  env_file: v.optional(v.array(envFile), []),
  volumes: v.optional(v.array(mount), []),
  depends_on: v.optional(v.record(v.string(), v.object({ condition: text })), {}),
  networks: v.optional(v.record(v.string(), v.nullable(v.looseObject({ aliases: words }))), {}),
  network_mode: text,
  profiles: v.optional(v.array(v.string()), []),
  user: text,
  entrypoint: words,
  command: words,
  working_dir: text,
  ports: v.optional(v.array(port), []),
  tmpfs: v.optional(v.array(v.string()), []),
  ulimits: v.optional(v.record(v.string(), limit)),
  devices: v.optional(v.array(device)),
  security_opt: words,
  hostname: text,
  ipc: text,
  pid: text,
});
export type DeclaredService = v.InferOutput<typeof service>;
const network = v.object({ name: text, external: v.optional(v.unknown()), internal: v.optional(v.boolean()) });
const fileOf = v.optional(v.record(v.string(), v.object({ file: text })), {});
/** The part of `docker compose config` that bosn reads. */
export const PROJECT = v.object({
  name: text,
  services: v.record(v.string(), service),
  networks: v.optional(v.record(v.string(), v.nullish(network, {})), {}),
  volumes: v.optional(
    v.record(
      v.string(),
      v.nullish(v.object({ external: v.optional(v.unknown()), driver: text, driver_opts: table }), {}),
    ),
    {},
  ),
  secrets: fileOf,
  configs: fileOf,
});

export interface DeclaredProject extends v.InferOutput<typeof PROJECT> {
  /** Changes with the files, those that they name, and the variables that they use. */
  readonly fingerprint: string;
  /** The services that `up` starts. */
  readonly wanted: readonly string[];
}

const MOST_FILES = 100;

function fingerprintOf(files: readonly string[], { env }: Host): string {
  const texts = new Map<string, string>();
  const paths = new Set(files.flatMap((file) => [file, join(dirname(file), ".env")]));
  for (const path of paths) {
    const content = attempt(() => Deno.statSync(path).isFile ? Deno.readTextFileSync(path) : "") ?? "";
    texts.set(path, content);
    for (const [word] of content.matchAll(/[^\s"'\[\],:]*\.(ya?ml|env)\b[\w.-]*/g)) {
      if (paths.size < MOST_FILES) paths.add(resolve(dirname(path), word));
    }
  }
  const all = [...texts.values()].join("\0");
  const used = Object.entries(env).filter(([name]) =>
    name.startsWith("COMPOSE_") || (name.length > 1 && all.includes(name))
  );
  return sha256(JSON.stringify([[...texts], used]));
}

export function fileFlags({ files }: ComposeServices): string[] {
  return files.flatMap((file) => ["--file", file]);
}

/** Reads a stack's Compose project, and works out which of its services to start. */
export async function readProject(compose: ComposeServices, cwd: string, host: Host): Promise<DeclaredProject> {
  const fingerprint = fingerprintOf(compose.files, host);
  const project = await readConfig(host, cwd, fileFlags(compose), PROJECT, fingerprint);

  const { services } = project;
  const unknown = [...compose.services, compose.replaced].find((name) =>
    name !== undefined && !Object.hasOwn(services, name)
  );
  if (unknown) {
    throw new BosnError(
      "compose.failed",
      `${compose.files[0]} has no service "${unknown}".`,
      suggest(unknown, Object.keys(services)),
    );
  }
  const active = host.env.COMPOSE_PROFILES?.split(",") ?? [];
  const usual = Object.keys(services).filter((name) => {
    const profiles = services[name]?.profiles ?? [];
    return profiles.length === 0 || profiles.some((profile) => active.includes(profile));
  });
  const needsOf = (name: string = ""): string[] => Object.keys(services[name]?.depends_on ?? {});
  const asked = (compose.services.length > 0 ? compose.services : usual).filter((name) => name !== compose.replaced);
  const wanted = new Set([...asked, ...needsOf(compose.replaced)]);
  for (const name of wanted) for (const needed of needsOf(name)) if (needed in services) wanted.add(needed);
  return { ...project, fingerprint, wanted: [...wanted].sort() };
}

export interface ServiceContainer {
  readonly id: string;
  readonly service: string;
  /** `finished` is a job that ran once and succeeded. */
  readonly state: "ready" | "starting" | "finished" | "failed";
  readonly status: string;
  readonly networks: readonly string[];
}

const listed = v.object({
  Id: v.string(),
  State: v.string(),
  Status: v.string(),
  Labels: v.record(v.string(), v.string()),
  NetworkSettings: v.nullish(
    v.object({ Networks: v.nullish(v.record(v.string(), v.object({ NetworkID: v.string() })), {}) }),
    {},
  ),
});

export async function listServices(api: EngineApi, project: string): Promise<ServiceContainer[]> {
  const label = [`${COMPOSE_PROJECT}=${project}`, "com.docker.compose.oneoff=False"];
  const query = { all: "1", filters: JSON.stringify({ label }) };
  const all = await api.json({ method: "GET", path: "/containers/json", query }, v.array(listed));
  return all.map(({ Id, State, Status, Labels, NetworkSettings }): ServiceContainer => {
    const runs = State === "running" || State === "paused";
    const isStarting = State === "restarting" || (runs && Status.includes("starting"));
    const settled = runs && !Status.includes("unhealthy")
      ? "ready"
      : Status.startsWith("Exited (0)")
      ? "finished"
      : "failed";
    return {
      id: Id,
      service: Labels[COMPOSE_SERVICE] ?? "",
      state: isStarting ? "starting" : settled,
      status: Status,
      networks: Object.entries(NetworkSettings.Networks).filter(([name]) => !["host", "none"].includes(name))
        .flatMap(([, { NetworkID }]) => NetworkID || []),
    };
  }).sort((a, b) => a.id.localeCompare(b.id));
}

/**
 * Returns a service that is still starting, if any. Throws if one has failed, or if one is still starting once
 * `waitedMs` has passed `limitMs`. `adviceOn` gives the next step for either failure.
 */
export function startingService(
  containers: readonly ServiceContainer[],
  { waitedMs, limitMs }: { readonly waitedMs: number; readonly limitMs: number },
  adviceOn: (container: ServiceContainer) => string,
): string | undefined {
  const failed = containers.find(({ state }) => state === "failed");
  if (failed) {
    const message = `The service ${failed.service} is not running well: ${failed.status}.`;
    throw new BosnError("compose.failed", message, adviceOn(failed));
  }
  const starting = containers.find(({ state }) => state === "starting");
  if (!starting || waitedMs <= limitMs) return starting?.service;
  const message = `The service ${starting.service} was not healthy within ${formatDuration(limitMs)}.`;
  throw new BosnError("ready.timeout", message, adviceOn(starting));
}
