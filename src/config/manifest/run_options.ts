// The keys of a stack that limit its sandbox or give it more of the host.
import * as v from "valibot";
import { MIB, parseBytes } from "../../base/units.ts";
import type { RunOptions } from "../../engine/objects.ts";
import { fault, flag, list, matching, named, oneOf, optional, text } from "./schema_parts.ts";

function scalar<T>(
  read: (written: string) => T | undefined,
  problem: string,
  remedy: string,
): v.GenericSchema<unknown, T> {
  return v.pipe(
    v.unknown(),
    v.transform((value) => typeof value === "object" ? undefined : read(String(value))),
    v.custom<T | undefined>((value) => value !== undefined, fault(problem, remedy)),
    v.metadata({ type: ["number", "string"] }),
  ) as v.GenericSchema<unknown, T>;
}

/** The engine refuses less memory, and a smaller number has most likely lost its unit. */
function size(leastMiB: number): v.GenericSchema<unknown, number> {
  const read = (written: string): number | undefined =>
    [parseBytes(written) ?? 0].find((bytes) => bytes >= leastMiB * MIB);
  return scalar(read, `must be a size of ${leastMiB} MiB or more`, 'Write it as in "512MiB" or "2g".');
}

function numberLike(pattern: RegExp, example: string): v.GenericSchema<unknown, number> {
  return scalar(
    (written) => pattern.test(written) && Number(written) || undefined,
    "must be a number above zero",
    `Write it as in ${example}.`,
  );
}

const ulimit = scalar(
  (written) => {
    const [, soft, hard = soft] = /^(-1|\d+)(?::(-1|\d+))?$/.exec(written) ?? [];
    return soft === undefined ? undefined : { soft: Number(soft), hard: Number(hard) };
  },
  "is not a limit",
  'Write a number, or "SOFT:HARD".',
);
const ULIMITS = "core cpu data fsize locks memlock msgqueue nice nofile nproc rss rtprio rttime sigpending stack".split(
  " ",
);
const capability = matching(/^\w+$/, "SYS_PTRACE", "the name of a capability");

export const RUN_ENTRIES = {
  memory: optional(size(6), "The most memory that the sandbox may use"),
  cpus: optional(numberLike(/^\d*\.?\d+$/, "1.5"), "How many CPUs' worth of time it may use"),
  pids: optional(numberLike(/^\d+$/, "512"), "The most processes and threads"),
  shm_size: optional(size(1), "The size of /dev/shm"),
  ulimits: optional(
    named(oneOf(ULIMITS), ulimit, "ulimits = { nofile = 4096 }"),
    'Limits, each a number or "SOFT:HARD"',
  ),
  network: optional(text("none"), "none, host, or the name of a network"),
  extra_hosts: optional(
    list(matching(/^[^\s:=]+[:=]\S+$/, "api.test:10.0.0.2", "NAME:ADDRESS")),
    "Lines for /etc/hosts",
  ),
  cap_add: optional(list(capability), "Capabilities to add"),
  cap_drop: optional(list(capability), "Capabilities to drop"),
  devices: optional(list(matching(/^\//, "/dev/fuse", "a device's path")), "Host devices"),
  gpus: optional(
    scalar(
      (written) => /^(all|[1-9]\d*|"?device=.+)$/.exec(written)?.[0],
      "names no GPUs",
      'Write "all", a count or "device=0,1".',
    ),
    'GPUs: "all", a count, or "device=0,1"',
  ),
  docker: optional(flag, "Give the sandbox its workspace's door as its Docker socket"),
};

export function runOptionsOf(written: v.InferOutput<v.ObjectSchema<typeof RUN_ENTRIES, undefined>>): RunOptions {
  const { memory, cpus, pids, network, devices, gpus } = written;
  const options = {
    ...{ memory, cpus, pids, network, devices, gpus },
    shmSize: written.shm_size,
    ulimits: written.ulimits && [...written.ulimits].map(([name, limits]) => ({ name, ...limits })),
    extraHosts: written.extra_hosts?.map((line) => line.replace(/^([^:=]+)=/, "$1:")),
    capAdd: written.cap_add,
    capDrop: written.cap_drop,
  };
  return Object.fromEntries(Object.entries(options).filter(([, value]) => value !== undefined));
}
