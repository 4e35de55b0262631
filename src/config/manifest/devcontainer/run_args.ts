// The usual flags of `docker run`, as the keys of a stack.
import { parseArgs } from "node:util";
import type { RunOptions } from "../../../engine/objects.ts";
import { type DevMount, parseMount } from "./schema.ts";

const WITH_VALUE = (
  "cap-add cap-drop security-opt network net add-host shm-size memory:m cpus pids-limit ulimit device gpus env:e env-file " +
  "volume:v mount tmpfs publish:p hostname:h ipc pid platform user:u"
).split(" ").map((flag) => flag.split(":"));
/** A sandbox has these anyway, or has no use for them. */
const NEEDLESS = ["init", "rm", "interactive", "i", "tty", "t"];

export interface RunArgs {
  /** To be validated as a stack's are. */
  readonly keys: Readonly<Record<string, unknown>>;
  /** The run options for which a manifest has no key. */
  readonly options: RunOptions;
  readonly mounts: readonly DevMount[];
  readonly ports: readonly string[];
  readonly env: Readonly<Record<string, string | undefined>>;
  readonly user?: string;
  readonly unknown: readonly string[];
}

function pair(text: string): [string, string | undefined] {
  const [, name = "", value] = /^([^=]*)(?:=(.*))?$/s.exec(text) ?? [];
  return [name, value];
}

function shortMount(text: string): DevMount {
  const [source = "", target, mode = ""] = text.split(/(?<!^[A-Za-z](?=:\\)):/);
  const type = /^([./~]|[A-Za-z]:)/.test(source) && target ? "bind" : "volume";
  const modes = mode.split(",");
  const options = modes.filter((one) => !/^(|ro|rw|cached|delegated|consistent)$/.test(one));
  return { type, source: target ? source : "", target: target ?? source, readonly: modes.includes("ro"), options };
}

/** In the form of `docker run --tmpfs`. */
export function tmpfsMount(text: string): DevMount {
  const [target = "", settings] = text.split(":");
  const options = settings?.split(",").filter((one) => !/^(rw|exec)$/.test(one));
  return { type: "tmpfs", source: "", target, readonly: false, options };
}

export function readRunArgs(args: readonly string[]): RunArgs {
  const options = Object.fromEntries(
    WITH_VALUE.map(([name, short]) => [name, { type: "string", ...short && { short } } as const]),
  );
  const flags = parseArgs({ args: [...args], options, strict: false, tokens: true }).tokens.filter((token) =>
    token.kind === "option"
  );
  const all = (...names: string[]): string[] =>
    flags.flatMap(({ name, value }) => names.includes(name) ? value ?? [] : []);
  const some = (name: string): string[] | undefined => all(name).length > 0 ? all(name) : undefined;
  const last = (...names: string[]): string | undefined => all(...names).at(-1);
  return {
    keys: {
      memory: last("memory")?.replace(/(?<=[kmg])b$/i, ""),
      cpus: last("cpus"),
      pids: last("pids-limit"),
      shm_size: last("shm-size")?.replace(/(?<=[kmg])b$/i, ""),
      ulimits: some("ulimit") && Object.fromEntries(all("ulimit").map(pair)),
      network: last("network", "net"),
      extra_hosts: some("add-host"),
      cap_add: some("cap-add"),
      cap_drop: some("cap-drop"),
      devices: some("device"),
      gpus: last("gpus"),
      env_file: some("env-file"),
      platform: last("platform"),
    },
    options: {
      privileged: flags.some(({ name, value }) => name === "privileged" && value !== "false") || undefined,
      securityOpt: some("security-opt"),
      hostname: last("hostname"),
      ipc: last("ipc"),
      pid: last("pid"),
    },
    mounts: [
      ...all("volume").map(shortMount),
      ...all("mount").map(parseMount),
      ...all("tmpfs").map(tmpfsMount),
    ],
    ports: all("publish"),
    env: Object.fromEntries(all("env").map(pair)),
    user: last("user"),
    unknown: flags.filter(({ name }) => !(name in options) && name !== "privileged" && !NEEDLESS.includes(name)).map((
      { rawName },
    ) => rawName),
  };
}
