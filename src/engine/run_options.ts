// `RunOptions` in the terms of Docker's API.
import type { RunOptions } from "./objects.ts";

export function deviceOf(text: string): { PathOnHost: string; PathInContainer: string; CgroupPermissions: string } {
  const [host = "", ...rest] = text.split(":");
  const permissions = rest.find((part) => /^[rwm]+$/.test(part)) ?? "rwm";
  return {
    PathOnHost: host,
    PathInContainer: rest.find((part) => part.startsWith("/")) ?? host,
    CgroupPermissions: permissions,
  };
}

/** The names that a container has on one of its networks. */
export function aliasesOn(network: string, { alias, moreAliases }: RunOptions): string[] {
  return [...alias ? [alias] : [], ...moreAliases?.[network] ?? []];
}

function gpuRequest(gpus: string): object {
  const ids = /^"?device=([^"]+)/.exec(gpus)?.[1]?.split(",");
  return { Capabilities: [["gpu"]], ...ids ? { DeviceIDs: ids } : { Count: gpus === "all" ? -1 : Number(gpus) } };
}

/**
 * Turns run options into the fields of the Engine API's `HostConfig`. `securityOpt` are the options that the engine
 * itself calls for.
 */
export function hostConfigOf(options: RunOptions, securityOpt: readonly string[] = []): object {
  const { memory, cpus, ulimits, devices, gpus, networks } = options;
  return {
    Memory: memory,
    // Otherwise it could use as much again in swap.
    MemorySwap: memory,
    NanoCpus: cpus && Math.round(cpus * 1e9),
    PidsLimit: options.pids,
    ShmSize: options.shmSize,
    Ulimits: ulimits?.map(({ name, soft, hard }) => ({ Name: name, Soft: soft, Hard: hard })),
    NetworkMode: networks?.[0] ?? options.network,
    ExtraHosts: options.extraHosts,
    CapAdd: options.capAdd,
    CapDrop: options.capDrop,
    Devices: devices?.map(deviceOf),
    DeviceRequests: gpus === undefined ? undefined : [gpuRequest(gpus)],
    Privileged: options.privileged,
    SecurityOpt: [...securityOpt, ...options.securityOpt ?? []],
    IpcMode: options.ipc,
    PidMode: options.pid,
  };
}
