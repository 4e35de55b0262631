// Identifies other processes, and tells whether they still run.
import { attempt } from "../errors.ts";
import { decode } from "../text.ts";
import { ifExists } from "./files.ts";
import type { Host } from "./host.ts";
import { load } from "./load.ts";

/** A PID is reused; a PID with its start time is not. */
export interface ProcessIdentity {
  readonly pid: number;
  /** Opaque, and null if it could not be read. */
  readonly startedAt: string | null;
}

export type ProcessStatus =
  | { readonly state: "running"; readonly startedAt: string }
  | { readonly state: "gone" | "unknown" };

export type ProcessProbe = (pid: number) => Promise<ProcessStatus>;

/** The fields of /proc/PID/stat after the name, which may itself hold spaces and brackets. */
function statFields(pid: number | "self"): string[] | undefined {
  const text = ifExists(() => Deno.readTextFileSync(`/proc/${pid}/stat`));
  return text?.slice(text.lastIndexOf(")") + 2).split(" ");
}

function ps(fields: string, pid: number, signal?: AbortSignal): Deno.Command {
  const args = [...fields.split(" ").flatMap((field) => ["-o", `${field}=`]), "-p", String(pid)];
  return new Deno.Command("/bin/ps", { args, env: { LC_ALL: "C", TZ: "UTC" }, signal });
}

async function probeWithPs(pid: number): Promise<ProcessStatus> {
  const { stdout, stderr, signal } = await ps("stat lstart", pid, AbortSignal.timeout(10_000)).output();
  const [, state, startedAt] = /^(\S)\S*\s+(.+)/.exec(decode(stdout).trim()) ?? [];
  if (signal) return { state: "unknown" };
  if (startedAt) return state === "Z" ? { state: "gone" } : { state: "running", startedAt };
  return { state: stderr.length === 0 ? "gone" : "unknown" };
}

export function processProbe({ os }: Pick<Host, "os">): ProcessProbe {
  return async (pid) => {
    try {
      if (os === "darwin") return await probeWithPs(pid);
      if (os === "windows") {
        return (await load<typeof import("./windows_process.ts")>("base/platform/windows_process.ts")).probeOnWindows(
          pid,
        );
      }
      const fields = statFields(pid);
      if (!fields || fields[0] === "Z") return { state: "gone" };
      return fields[19] ? { state: "running", startedAt: fields[19] } : { state: "unknown" };
    } catch {
      return { state: "unknown" };
    }
  };
}

/** False if the probe could not answer, so that such a process counts as alive. */
export function hasEnded(process: ProcessIdentity, status: ProcessStatus): boolean {
  if (status.state !== "running") return status.state === "gone";
  return process.startedAt !== null && process.startedAt !== status.startedAt;
}

/** A background job that reads its terminal is suspended, so it must leave the terminal alone. */
export function isBackgroundJob({ os }: Pick<Host, "os">): boolean {
  const [own, foreground] = processGroups(os);
  return Number(foreground) > 0 && own !== foreground;
}

/** Our process group, and the terminal's foreground group. Windows has neither. */
function processGroups(os: Host["os"]): (string | undefined)[] {
  if (os === "darwin") return decode(ps("pgid tpgid", Deno.pid).outputSync().stdout).trim().split(/\s+/);
  const fields = os === "linux" ? statFields("self") : undefined;
  return [fields?.[2], fields?.[5]];
}

/** The signals that reach this process, each with the one that a Linux command expects in its place. */
export function heardSignals({ os }: Pick<Host, "os">): [Deno.Signal, "INT" | "TERM" | "HUP" | "QUIT"][] {
  // On Windows, Ctrl-Break is the harder stop, and closing the console is the hang-up.
  return [["SIGINT", "INT"], ["SIGTERM", "TERM"], ["SIGHUP", "HUP"], [
    os === "windows" ? "SIGBREAK" : "SIGQUIT",
    "QUIT",
  ]];
}

/** Undefined outside Linux. A PID means the same process only to those who have the same namespace. */
export function pidNamespace(): string | undefined {
  return attempt(() => Deno.readLinkSync("/proc/self/ns/pid"));
}

/** The process that a caller means by a PID. Undefined if the caller is in another PID namespace, as in a sandbox. */
export async function identify(
  probe: ProcessProbe,
  pid: number,
  callersNamespace: string | undefined,
): Promise<ProcessIdentity | undefined> {
  if (callersNamespace !== undefined && callersNamespace !== pidNamespace()) return undefined;
  const seen = await probe(pid);
  return { pid, startedAt: seen.state === "running" ? seen.startedAt : null };
}
