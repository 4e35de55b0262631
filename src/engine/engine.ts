// Connects to an engine, and finds out what it can do.
import * as v from "valibot";
import { BosnError, hasCode, messageOf } from "../base/errors.ts";
import { type Address, describeAddress } from "../base/platform/socket.ts";
import { EngineApi } from "./api.ts";
import { DELETER, type EngineDeleter } from "./deleter.ts";
import type { Candidate } from "./discovery.ts";
import { DockerObjects } from "./docker_objects.ts";
import type { Objects } from "./objects.ts";
import { PodmanObjects } from "./podman/objects.ts";

const ARCHITECTURES: Readonly<Record<string, string>> = { x86_64: "amd64", aarch64: "arm64", armv7l: "arm" };

const engineInfo = v.pipe(
  v.object({
    ServerVersion: v.string(),
    DockerRootDir: v.string(),
    Architecture: v.string(),
    SystemTime: v.string(),
    SecurityOptions: v.nullish(v.array(v.string()), []),
    Name: v.nullish(v.string(), ""),
    OperatingSystem: v.nullish(v.string(), ""),
    CgroupDriver: v.nullish(v.string(), ""),
    LoggingDriver: v.nullish(v.string(), ""),
    DefaultAddressPools: v.nullish(v.array(v.object({ Base: v.string() })), []),
    Driver: v.nullish(v.string(), ""),
    DriverStatus: v.nullish(v.array(v.array(v.string())), []),
  }),
  v.transform((info) => ({
    version: info.ServerVersion,
    dataRoot: info.DockerRootDir,
    platform: `linux/${ARCHITECTURES[info.Architecture] ?? info.Architecture}`,
    /** The engine's clock when it answered. */
    time: Date.parse(info.SystemTime),
    /** Root in its containers is the user who runs it. */
    rootless: info.SecurityOptions.some((option) => option.includes("name=rootless")),
    selinux: info.SecurityOptions.some((option) => option.includes("name=selinux")),
    /** The engine maps its containers' users to other host users, by `userns-remap`. */
    remapsUsers: info.SecurityOptions.some((option) => option.includes("name=userns")),
    canPause: info.CgroupDriver !== "none",
    /** Empty unless they were configured. */
    addressPools: info.DefaultAddressPools.map(({ Base }) => Base),
    logDriver: info.LoggingDriver,
    hostname: info.Name,
    operatingSystem: info.OperatingSystem,
    driver: info.Driver,
    containerdStore: info.DriverStatus.some(([, value]) => value?.startsWith("io.containerd.snapshotter")),
  })),
);

/** All that code outside engine/ needs to know about the differences between the products. */
const PRODUCTS = {
  docker: {
    product: "Docker",
    builder: "buildkit",
    startsExecSlowly: false,
    copiesVolumesExactly: true,
    hasDockersLayout: true,
  },
  podman: {
    product: "Podman",
    builder: "buildah",
    startsExecSlowly: true,
    copiesVolumesExactly: false,
    hasDockersLayout: false,
  },
} as const;

export type EngineInfo = v.InferOutput<typeof engineInfo> & typeof PRODUCTS[keyof typeof PRODUCTS];

export interface Engine {
  readonly api: EngineApi;
  readonly info: EngineInfo;
  readonly objects: Objects;
  readonly [DELETER]: EngineDeleter;
}

export async function readEngineInfo(api: EngineApi): Promise<EngineInfo> {
  const info = await api.json({ method: "GET", path: "/info" }, engineInfo);
  return { ...info, ...PRODUCTS[api.podman ? "podman" : "docker"] };
}

/** Takes over the API version, time limit and settings of a newer connection to the same engine. */
export function refreshEngine(engine: Engine, { api, info }: Engine): void {
  Object.assign(engine.api, api);
  Object.assign(engine.info, info);
}

/**
 * The `LogConfig` that caps a container's log. `driver` is the one that the client chose, if any. Undefined if the
 * driver has its own cap, or refuses these options.
 */
export function cappedLog({ api, info }: Engine, driver: string, fileSize: string, files: number): object | undefined {
  // Podman does not say which driver it uses, and applies this to the one that writes files.
  if (api.podman) {
    return ["", "json-file"].includes(driver) ? { Type: driver, Config: { "max-size": fileSize } } : undefined;
  }
  const Config = { "max-size": fileSize, "max-file": String(files) };
  return (driver || info.logDriver) === "json-file" ? { Type: "json-file", Config } : undefined;
}

/** With links resolved, since /var/run/docker.sock is often one. */
function resolveAddress(address: Address): Address {
  return address.transport === "unix" ? { transport: "unix", path: Deno.realPathSync(address.path) } : address;
}

/** The first candidate that answers. */
export async function connectEngine(candidates: readonly Candidate[], timeoutMs: number): Promise<Engine> {
  const failures: unknown[] = [];
  for (const { address } of candidates) {
    try {
      const api = await EngineApi.negotiate(resolveAddress(address), timeoutMs, timeoutMs);
      const info = await readEngineInfo(api);
      const objects = new (api.podman ? PodmanObjects : DockerObjects)(api, info);
      return { api, info, objects, [DELETER]: objects };
    } catch (error) {
      // An engine is there, so trying the next would silently switch engines while this one has a problem.
      if (hasCode(error, "engine.unsupported", "engine.timeout")) throw error;
      failures.push(error instanceof BosnError ? error.cause ?? error : error);
    }
  }
  const tried = candidates.map(({ address, origin }, i) =>
    `  ${describeAddress(address)} (${origin}): ${briefly(failures[i])}`
  );
  throw new BosnError(
    "engine.unreachable",
    `No container engine answered. Tried:\n${tried.join("\n")}`,
    failures.some((failure) => failure instanceof Deno.errors.PermissionDenied)
      ? "Give your user access to that socket, usually by joining the `docker` group, logging in again and running `bosn daemon stop`."
      : /podman|CONTAINER_HOST/i.test(candidates[0]?.origin ?? "")
      ? "Run `systemctl --user start podman.socket` or `podman machine start`, or set CONTAINER_HOST to a socket."
      : "Start Docker, or set DOCKER_HOST to where it listens.",
  );
}

function briefly(failure: unknown): string {
  if (failure instanceof Deno.errors.NotFound) return "no such socket";
  if (failure instanceof Deno.errors.PermissionDenied) return "permission denied";
  return failure instanceof Deno.errors.ConnectionRefused ? "nothing is listening" : messageOf(failure);
}

/** What a registry knows its engine by. The engine's own id is not stable everywhere. */
export interface EngineIdentity {
  readonly address: Address;
  readonly dataRoot: string;
}

export function identityOf({ api, info }: Engine): EngineIdentity {
  return { address: api.address, dataRoot: info.dataRoot };
}

export function isSameEngine(a: EngineIdentity, b: EngineIdentity): boolean {
  return describeAddress(a.address) === describeAddress(b.address) && a.dataRoot === b.dataRoot;
}

export function engineMismatch(bound: EngineIdentity, found: EngineIdentity): BosnError {
  const describe = ({ address, dataRoot }: EngineIdentity): string =>
    `${describeAddress(address)} (data in ${dataRoot})`;
  return new BosnError(
    "engine.mismatch",
    `This state directory keeps track of the engine at ${describe(bound)}, not the one at ${describe(found)}.`,
    "Give the other engine a state directory of its own with --state-dir DIR, or switch back.",
  );
}
